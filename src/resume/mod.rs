#![doc = include_str!("../../docs/resumable-runs.md")]

mod admission;
pub(crate) mod agent_paths;
mod approvals;
pub(crate) mod body;
mod compressed;
pub(crate) mod cors;
pub(crate) mod headers;
pub(crate) mod location;
mod options;
mod post;
mod reader;
mod recorder;
pub(crate) mod relay;
pub(crate) mod request;
mod service;
pub(crate) mod sniff;
mod start;
mod store;
pub(crate) mod threads;
pub(crate) mod user;
mod webhook;

use std::sync::OnceLock;

pub use approvals::{ApprovalError, Approvals, Claim, Permit, Receipt};
pub use body::Body;
pub use options::Options;
pub use recorder::Unanswered;
pub use service::{Resumable, ResumableLayer};
pub use store::{Store, StoreError};
pub use user::User;
pub use webhook::{Webhook, WebhookError};

pub use crate::http::RUN_LOCATION;

/// What every request of one wrapper shares.
struct Runs {
    store: Store,
    options: Options,
    /// Set once the tasks run that take over deliveries and delete unused threads.
    has_tasks: OnceLock<()>,
}

/// An extension of the responses that the agent did not give, by which a gateway counts them.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "gateway"), expect(dead_code))]
pub(crate) enum Served {
    /// A preflight's answer or a cancel's, for example.
    Other,
    Rejoin,
    Replay,
    /// It has the cause, where the status does not tell that.
    Refusal(Option<&'static str>),
}
