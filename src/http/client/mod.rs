#![doc = include_str!("../../../docs/client.md")]

mod body;
mod connect;
mod error;
mod events;
#[cfg(feature = "gzip")]
mod gzip;
mod items;
mod location;
mod refusal;
mod rejoin;
mod request;
mod source;
mod tally;

pub use body::Body;
pub use error::{Error, ErrorKind};
pub use events::Events;
pub use items::{Items, format_of};
pub use request::{Client, input};

pub use super::BoxError;
