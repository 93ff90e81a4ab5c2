// Of two definitions of a link the first counts, so in rustdoc these replace the page's own.
#![doc = "[consumer pipeline]: crate::pipeline"]
#![cfg_attr(feature = "resume", doc = "[resumable run]: crate::resume")]
#![doc = include_str!("../../../docs/client.md")]

pub(crate) mod backoff;
pub(crate) mod body;
mod capabilities;
mod connect;
mod delivery;
mod error;
mod events;
mod items;
pub(crate) mod refusal;
mod rejoin;
mod request;
mod run;
#[cfg(feature = "tls")]
mod tls;
#[cfg(feature = "websocket")]
mod websocket;

pub use body::Body;
pub use error::{Error, ErrorKind};
pub use events::Events;
pub use items::{Items, format_of};
pub use request::{Client, input};

pub use super::{BoxError, new_id};
