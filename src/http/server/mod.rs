#![doc = include_str!("../../../docs/server.md")]

mod body;
mod builders;
#[cfg(feature = "gzip")]
mod gzip;
mod listen;
mod long_call;
mod options;
mod problem;
mod request;
mod responder;
mod run;
mod service;
mod shared;
mod shutdown;
mod supervise;
mod writer;

pub use body::Body;
#[cfg(feature = "resume")]
pub(crate) use body::EventSource;
pub use builders::{Activity, Step, Streamed, Subagent};
pub use listen::Server;
pub use long_call::LongCall;
pub use options::Options;
pub use problem::Problem;
pub use request::{RunRequest, read_body, read_input};
pub use responder::Responder;
pub use run::{Run, SendError};
pub use service::AgentService;
pub(crate) use shutdown::SHUTDOWN;
pub use shutdown::Shutdown;

pub use super::BoxError;
