#![doc = include_str!("../../../docs/server.md")]

mod abandoned;
#[cfg(feature = "axum")]
mod axum;
mod body;
mod builders;
mod calls;
#[cfg(feature = "gzip")]
mod gzip;
mod listen;
mod long_call;
mod options;
#[cfg(feature = "client")]
mod pipe;
mod problem;
mod request;
mod responder;
mod run;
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
#[cfg(feature = "resume")]
pub(crate) use body::EventSource;
pub use builders::{Activity, Step, Streamed, Subagent};
pub use listen::Server;
#[cfg(feature = "websocket")]
pub(crate) use listen::Upgrades;
pub use long_call::LongCall;
pub use options::Options;
#[cfg(feature = "client")]
pub use pipe::Piped;
pub use problem::Problem;
pub use request::{RunRequest, read_body, read_input};
pub use responder::Responder;
pub use run::{Run, SendError};
pub use service::AgentService;
pub(crate) use shutdown::SHUTDOWN;
pub use shutdown::Shutdown;
pub use state::SharedState;
pub use turn::Turn;

pub use super::BoxError;
