#![doc = include_str!("../../docs/resumable-runs.md")]

mod admission;
mod approvals;
mod body;
mod caller;
pub(crate) mod cors;
mod location;
mod options;
mod reader;
mod recorder;
pub(crate) mod relayed;
pub(crate) mod request;
mod service;
mod start;
mod store;
mod threads;
mod webhook;

use std::sync::{Arc, OnceLock};

pub use approvals::{ApprovalError, Approvals, Claim, Permit, Receipt};
pub use body::Body;
pub use options::Options;
pub use recorder::Unanswered;
pub use service::{Resumable, ResumableLayer};
pub use store::{Store, StoreError};
pub use webhook::{Webhook, WebhookError};

pub use crate::http::RUN_LOCATION;

/// What every request of one wrapper shares.
struct Runs {
    store: Store,
    options: Options,
    /// Set once the task runs that takes over the deliveries of other processes.
    takes_over: OnceLock<()>,
}

impl Runs {
    fn new(store: Store, options: Options) -> Arc<Self> {
        let takes_over = OnceLock::new();
        let runs = Arc::new(Self {
            store,
            options,
            takes_over,
        });
        runs.start_taking_over();
        runs
    }

    /// A wrapper may be made before its runtime, and then the first request does this.
    fn start_taking_over(self: &Arc<Self>) {
        if let Some(webhook) = &self.options.webhook
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
            && self.takes_over.set(()).is_ok()
        {
            runtime.spawn(webhook::delivery::take_over_lapsed(
                Arc::downgrade(self),
                webhook.clone(),
            ));
        }
    }
}

/// An extension of the responses that the agent did not give, by which a gateway counts them.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "gateway"), expect(dead_code))]
pub(crate) enum Served {
    Rejoin,
    Replay,
    /// It has the cause, where the status does not tell that.
    Refusal(Option<&'static str>),
}
