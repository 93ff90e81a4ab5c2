#![doc = include_str!("../../../docs/server.md")]

mod body;
mod error;
#[cfg(feature = "gzip")]
mod gzip;
mod items;
mod listen;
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
pub use items::{Activity, Step, Streamed, Subagent};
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

/// A peer chooses how many warnings there are, and must not be able to flood the log.
const LOGGED_WARNINGS: usize = 10;

fn log_warnings(subject: &'static str, diagnostics: &crate::Diagnostics, already_logged: usize) {
    let warnings = diagnostics.warnings().iter().enumerate();
    for (index, warning) in warnings.take(LOGGED_WARNINGS + 1).skip(already_logged) {
        match index {
            LOGGED_WARNINGS => tracing::warn!("{subject}: further warnings are not logged"),
            _ => tracing::warn!("{subject}: {warning}"),
        }
    }
}
