#![doc = include_str!("../../../docs/server.md")]

mod body;
mod error;
mod families;
#[cfg(feature = "gzip")]
mod gzip;
mod listen;
mod log;
mod long_call;
mod negotiate;
mod options;
mod outlet;
mod pending;
mod problem;
mod request;
mod responder;
mod run;
mod service;
mod shutdown;
mod supervise;

pub use body::Body;
pub use error::SendError;
pub use families::{Activity, Step, Streamed, Subagent};
pub use listen::Server;
pub use long_call::LongCall;
pub use options::Options;
pub use problem::Problem;
pub use request::{RunRequest, read_body, read_input};
pub use responder::Responder;
pub use run::Run;
pub use service::AgentService;
pub use shutdown::Shutdown;

pub use super::BoxError;
