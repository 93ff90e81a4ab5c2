// Of two definitions of a link the first counts, so in rustdoc these replace the page's own.
#![doc = "[cannot carry]: crate::codec::Loss"]
#![cfg_attr(feature = "websocket", doc = "[WebSockets]: crate::websocket")]
#![doc = include_str!("../../../docs/server.md")]

mod abandoned;
#[cfg(feature = "axum")]
mod axum;
pub(crate) mod body;
mod builders;
mod calls;
#[cfg(feature = "gzip")]
mod gzip;
pub(crate) mod inflight;
pub(crate) mod listen;
pub(crate) mod log;
mod long_call;
mod options;
pub(crate) mod phase;
#[cfg(feature = "client")]
mod pipe;
mod problem;
pub(crate) mod request;
mod responder;
mod run;
mod send_error;
mod service;
mod shared;
mod shutdown;
mod state;
mod supervise;
mod turn;
mod writer;

#[cfg(feature = "axum")]
pub use self::axum::AgentRequest;
pub use body::Body;
pub use builders::{Activity, Step, Streamed, Subagent};
pub use listen::Server;
pub use long_call::LongCall;
pub use options::Options;
#[cfg(feature = "client")]
pub use pipe::Piped;
pub use problem::Problem;
#[cfg(feature = "websocket")]
pub(crate) use problem::RETRY_AFTER_SECONDS;
pub use request::{RunRequest, read_body, read_input};
pub use responder::Responder;
pub use run::Run;
pub use send_error::SendError;
pub use service::AgentService;
pub(crate) use shutdown::SHUTDOWN;
pub use shutdown::Shutdown;
pub use state::{InvalidState, SharedState};
pub use turn::Turn;

pub use super::BoxError;
