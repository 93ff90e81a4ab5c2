#![doc = include_str!("../../../docs/client.md")]

mod body;
mod connect;
mod delivery;
mod error;
mod events;
#[cfg(feature = "gzip")]
mod gzip;
mod input;
mod items;
mod location;
mod refusal;
mod rejoin;
mod request;
mod source;
mod tally;
#[cfg(feature = "tls")]
mod tls;

pub use body::Body;
pub use error::{Error, ErrorKind};
pub use events::Events;
pub use input::input;
pub use items::{Items, format_of};
pub use request::Client;

pub use super::{BoxError, new_id};
