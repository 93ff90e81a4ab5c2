//! The HTTP binding, and what its two sides share.

#[cfg(feature = "client")]
pub mod client;
mod keep_alive;
mod media;
#[cfg(feature = "server")]
pub mod server;
mod silence;

/// Any error that can cross threads.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}
