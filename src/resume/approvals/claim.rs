//! What a claim on an interrupt gives.

use super::{ApprovalError, Approvals, read_proposal};
use crate::contract::{Audit, Proposal};
use crate::event::ToolCallResultEvent;
use crate::resume::StoreError;
use crate::resume::store::interrupts::{Entry, Key};

/// What came of [claiming](Approvals::claim) a ruling. [`Approvals`] has an example.
#[derive(Debug)]
#[must_use = "only a granted claim may be executed"]
#[non_exhaustive]
pub enum Claim {
    /// The approval is yours alone. Execute the stored call, and record its result.
    Granted(Permit),
    /// The verdict was a refusal or an edit, and now stands. Nothing may be executed.
    Closed,
    /// The verdict settles nothing, so interrupt again.
    StillOpen,
    /// An earlier claim settled it.
    Settled(Receipt),
    /// An earlier claim was granted and has no result: the call may or may not have been executed.
    NeedsReconciliation(Receipt),
    /// The store has no such proposal, or the approval has expired since it was judged. Or an
    /// earlier claim was granted, and this caller lacks the scope to learn what came of it.
    Refused,
}

/// The one right to execute an approved call. Dropping it leaves the claim to be reconciled.
#[derive(Debug)]
#[must_use = "a claim with no recorded result needs reconciliation"]
pub struct Permit {
    pub(super) approvals: Approvals,
    pub(super) key: Key,
}

impl Permit {
    /// Stores the call's result, success or failure, for any resume that comes again.
    ///
    /// After an error, try again with [`Approvals::reconcile`].
    pub async fn record(self, result: &str) -> Result<(), ApprovalError> {
        self.approvals.settle(&self.key, result).await
    }
}

/// The record of the claim that consumed an interrupt.
#[derive(Clone, Debug)]
pub struct Receipt {
    proposal: Box<Proposal>,
    audit: Audit,
    result: Option<String>,
}

impl Receipt {
    /// What was asked.
    pub fn proposal(&self) -> &Proposal {
        &self.proposal
    }

    /// The decision that counted.
    pub fn audit(&self) -> &Audit {
        &self.audit
    }

    /// What the call returned, if it was executed and that was recorded.
    pub fn result(&self) -> Option<&str> {
        self.result.as_deref()
    }

    /// The recorded result as an event, under the audit of the decision that counted.
    pub fn result_event(&self) -> Option<ToolCallResultEvent<'_>> {
        (self.audit).result_event(&self.proposal, self.result()?.into())
    }

    pub(super) fn read(entry: Entry) -> Result<Self, ApprovalError> {
        let audit = entry.audit.parse().ok();
        let audit = audit.and_then(|json| Audit::from_tree(&json));
        Ok(Self {
            proposal: Box::new(read_proposal(&entry.proposal)?),
            audit: audit.ok_or_else(StoreError::corrupt)?,
            result: entry.result,
        })
    }
}
