#![doc = include_str!("../../docs/resumable-runs.md")]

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
mod rejoin;
mod route;
mod service;
mod start;
mod store;
mod submission;
mod transcript;

pub use approvals::{ApprovalError, Approvals, Claim, Permit, Receipt};
pub use body::Body;
pub use options::Options;
pub use service::{Resumable, Unanswered};
pub use store::{Store, StoreError};

pub use crate::http::RUN_LOCATION;
