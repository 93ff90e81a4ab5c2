//! The rules of the HTTP binding that need no I/O, which the Python module shares with our server,
//! client and gateway. It is not a stable API.

mod keep_alive;
pub mod lists;
pub mod media;
pub mod peek;
mod phase;
pub mod split;

pub use keep_alive::{KEEP_ALIVE_AFTER, SSE_KEEP_ALIVE, is_keep_alive, keep_alive_event};
pub use phase::{Phase, UNREPRESENTABLE};
