#![doc = include_str!("../../../docs/client.md")]

mod body;
mod capabilities;
mod connect;
mod delivery;
mod error;
mod events;
mod items;
pub(crate) mod refusal;
mod rejoin;
mod request;
#[cfg(feature = "tls")]
mod tls;
#[cfg(feature = "websocket")]
mod websocket;

pub use body::Body;
#[cfg(feature = "resume")]
pub(crate) use body::{Coding, Source};
pub use error::{Error, ErrorKind};
pub use events::Events;
pub use items::{Items, format_of};
#[cfg(feature = "resume")]
pub(crate) use rejoin::jittered;
pub use request::{Client, input};

pub use super::{BoxError, new_id};
