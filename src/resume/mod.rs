#![doc = include_str!("../../docs/resumable-runs.md")]

mod agent;
mod approvals;
mod body;
mod caller;
mod cors;
mod follow;
mod lifeline;
mod options;
#[doc(hidden)]
pub mod posted;
mod record;
mod refusal;
mod rejoin;
mod route;
mod runs;
mod service;
mod start;
mod store;
mod submission;
mod transcript;

pub use agent::Unanswered;
pub use approvals::{ApprovalError, Approvals, Claim, Permit, Receipt};
pub use body::Body;
pub use options::Options;
pub use service::Resumable;
pub use store::{Store, StoreError};

pub use crate::http::RUN_LOCATION;
