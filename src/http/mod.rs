//! The HTTP binding, and what its two sides share.

#[cfg(feature = "client")]
pub mod client;
pub(crate) mod headers;
pub(crate) mod idle;
pub mod media;
#[cfg(feature = "websocket")]
pub(crate) mod messages;
#[cfg(feature = "server")]
pub mod server;
pub(crate) mod wake;

use std::time::Duration;

/// Any error that can cross threads.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The response header that says where a resumable run can be rejoined.
#[cfg(feature = "client")]
pub const RUN_LOCATION: http::HeaderName = http::HeaderName::from_static("agui-run-location");

#[cfg(feature = "client")]
pub(crate) const PREFER: http::HeaderName = http::HeaderName::from_static("prefer");

/// The preference (RFC 7240) of a client whose run is to go on when its connection is lost.
#[cfg(feature = "client")]
pub(crate) const RESUMABLE: &str = "resumable";

/// Wherever a time can be turned off, zero does so too.
pub(crate) fn unless_zero(time: impl Into<Option<Duration>>) -> Option<Duration> {
    time.into().filter(|time| !time.is_zero())
}

/// A random id for a thread, a run or a message: a UUID of version 4.
#[must_use]
pub fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}
