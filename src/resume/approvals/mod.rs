//! Pending interrupts in a store, so that an approval is acted on at most once.

mod claim;
mod error;
mod tool_messages;

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

pub use claim::{Claim, Permit, Receipt};
pub use error::ApprovalError;

use self::tool_messages::{answered_again, read_proposal, tool_call_id};
use super::Store;
use super::store::Digest;
use super::store::LONGEST;
use super::store::interrupts::{ClaimRequest, Claimed, InterruptStore, Key, Stored};
use crate::contract::{Proposal, Ruling, Verdict};
use crate::event::RunAgentInput;
use crate::pipeline::expiry::has_expired;

/// The client chooses how many ids an input names, and each is a look-up.
const MAX_ANSWERS: usize = 1000;

/// Keeps the interrupts that an agent has raised, in the [`Store`] of resumable runs.
///
/// [`propose`](Self::propose) before the run interrupts. In the run that resumes,
/// [`judge`](crate::contract::judge) what is [`stored`](Self::stored), and [`claim`](Self::claim)
/// each ruling. Execute only with a [`Permit`].
///
/// ```
/// use std::time::SystemTime;
/// use agui_wire::contract::{Decision, Proposal, judge};
/// use agui_wire::event::{FunctionCall, RunAgentInput, ToolCall};
/// use agui_wire::resume::{ApprovalError, Approvals, Claim, Store};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), ApprovalError> {
/// let approvals = Approvals::new(Store::memory()).with_namespace("acme");
/// let call = ToolCall::new("c1", FunctionCall::new("pay", r#"{"sum": 5}"#));
/// let proposal = Proposal::new("t", &call);
/// approvals.propose(&proposal).await?;
///
/// let yes = Decision::approve(proposal.interrupt());
/// let input = RunAgentInput::new("t", "r2", []).with_resume([yes.into()]);
/// let stored = approvals.stored(&input).await?;
/// let ruling = &judge(&stored, &input, &[], SystemTime::now())[0];
/// let Claim::Granted(permit) = approvals.claim(ruling).await? else { panic!() };
///
/// // Until the result is recorded, a crash would leave this for `reconcile`.
/// assert_eq!(approvals.unreconciled().await?[0].proposal(), &proposal);
/// permit.record("Paid.").await?;
///
/// // The same answer again gets the first result, and no permit.
/// let Claim::Settled(receipt) = approvals.claim(ruling).await? else { panic!() };
/// assert_eq!(receipt.result(), Some("Paid."));
/// let contradiction = approvals.reconcile(&proposal, "Not paid.").await;
/// assert!(matches!(contradiction, Err(ApprovalError::NoOpenClaim)));
/// # Ok(())
/// # }
/// ```
///
/// # Crashes and restarts
///
/// An answer that races the execution, or follows a crash during it, gets
/// [`Claim::NeedsReconciliation`]. Find out from the tool's own records what happened, and state it with
/// [`reconcile`](Self::reconcile). To make that easy, give the tool the interrupt's id as its idempotency
/// key.
///
/// Unless the store is Redis, a restart forgets every pending approval. In Redis, going back to an older
/// snapshot or a lagging replica can reopen a claimed one. Where that matters, use `appendfsync always`
/// and no automatic failover. At `maxmemory` new proposals are refused, and stored ones can still be
/// settled.
#[derive(Clone, Debug)]
pub struct Approvals {
    store: InterruptStore,
    namespace: String,
    retention: Duration,
    max_interrupts: u64,
    max_record_bytes: u64,
}

impl Approvals {
    /// Approvals with the default options. All on one store share their records.
    pub fn new(store: Store) -> Self {
        Self {
            store: InterruptStore::of(store),
            namespace: String::new(),
            retention: Duration::from_secs(86_400),
            max_interrupts: 100_000,
            max_record_bytes: 256 << 10,
        }
    }

    /// Keeps these apart from those of any other namespace. Clients choose their thread ids, and whoever
    /// knows one can see and cancel its interrupts. So name the authenticated tenant here, and the agent
    /// if several share the store.
    #[must_use]
    pub fn with_namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = namespace.into();
        self
    }

    /// Sets how long a record is kept after its last change: a day by default. Keep it above your
    /// longest expiry.
    #[must_use]
    pub fn with_retention(mut self, retention: Duration) -> Self {
        self.retention = retention.clamp(Duration::from_millis(1), LONGEST);
        self
    }

    /// Sets how many records the whole store may hold, settled or not: 100,000 by default.
    #[must_use]
    pub fn with_max_interrupts(mut self, count: u64) -> Self {
        self.max_interrupts = count;
        self
    }

    /// Sets the bytes that a proposal may take, and a result: 256 KiB each by default. A larger result
    /// leaves its claim unreconciled, so record a reference to it.
    #[must_use]
    pub fn with_max_record_bytes(mut self, bytes: u64) -> Self {
        self.max_record_bytes = bytes;
        self
    }

    /// Stores a question. Repeating this changes nothing, and never reopens one that was claimed.
    pub async fn propose(&self, proposal: &Proposal) -> Result<(), ApprovalError> {
        let (key, text) = (self.key(proposal), proposal.to_json());
        self.admit(&text)?;
        let (retention, max) = (self.retention, self.max_interrupts);
        match self.store.put_entry(&key, &text, retention, max).await? {
            Stored::Kept => Ok(()),
            Stored::Full => Err(ApprovalError::Full),
            Stored::Taken => Err(ApprovalError::IdTaken),
        }
    }

    /// The open questions of the input's thread, and the claimed ones that it answers again.
    /// An entry for anything else has no record, so it gets no ruling and nothing is executed.
    /// One input may answer 1,000 interrupts.
    pub async fn stored(&self, input: &RunAgentInput<'_>) -> Result<Vec<Proposal>, ApprovalError> {
        let ids = input.resume.iter().flatten().map(|it| &*it.interrupt_id);
        let ids = BTreeSet::from_iter(ids);
        if ids.len() > MAX_ANSWERS {
            return Err(ApprovalError::TooManyAnswers { limit: MAX_ANSWERS });
        }
        let thread = self.thread(&input.thread_id);
        let named = Vec::from_iter(ids.into_iter().map(|id| self.key_in(&thread, id)));
        let texts = self.store.list_entries(&thread, &named).await?;
        let stored = texts.iter().map(|text| read_proposal(text));
        let mut stored = stored.collect::<Result<Vec<_>, _>>()?;
        if input.messages.iter().any(|it| tool_call_id(it).is_some()) {
            // These come second, so that one that is claimed meanwhile is not missed.
            let claims = self.store.listed_claims(&thread).await?;
            stored.extend(answered_again(claims, &stored, input)?);
        }
        Ok(stored)
    }

    /// Consumes the ruling's interrupt, atomically. Of all claims on one, only the first counts.
    ///
    /// After an error the claim may stand, though nobody has its permit: it needs reconciliation.
    pub async fn claim(&self, ruling: &Ruling<'_>) -> Result<Claim, ApprovalError> {
        // An entry can name one that is settled already, and only the store knows.
        let leaves_open = ruling.verdict().leaves_open();
        if leaves_open && !ruling.is_named {
            return Ok(Claim::StillOpen);
        }
        let proposal = ruling.proposal();
        let is_approved = ruling.verdict() == Verdict::Approved;
        let expiry = proposal.interrupt().expires_at.as_deref();
        let is_late = expiry.is_some_and(|time| has_expired(time, SystemTime::now()));
        let audit = ruling.audit().to_json();
        self.admit(&audit)?;
        let request = ClaimRequest {
            proposal: proposal.to_json(),
            audit,
            may_consume: !(leaves_open || is_approved && is_late),
            awaits_result: is_approved,
            is_listed: proposal.call_id_for_tool_message().is_some(),
            retention: self.retention,
        };
        let claimed = self
            .store
            .claim_entry(&self.key(proposal), &request)
            .await?;
        Ok(match claimed {
            Claimed::Now if is_approved => Claim::Granted(Permit {
                approvals: self.clone(),
                key: self.key(proposal),
            }),
            Claimed::Now => Claim::Closed,
            Claimed::Earlier(entry)
                if !ruling.has_scope && (entry.awaits_result || entry.result.is_some()) =>
            {
                Claim::Refused
            }
            Claimed::Earlier(entry) if entry.awaits_result => {
                Claim::NeedsReconciliation(Receipt::read(entry)?)
            }
            Claimed::Earlier(entry) => Claim::Settled(Receipt::read(entry)?),
            Claimed::Refused if leaves_open => Claim::StillOpen,
            Claimed::Refused => Claim::Refused,
        })
    }

    /// The namespace's granted claims that have no result, oldest first and at most 1,000. Each is
    /// being executed now, or its executor died and only the tool's own records can say when.
    pub async fn unreconciled(&self) -> Result<Vec<Receipt>, ApprovalError> {
        let entries = self.store.unsettled_entries(&self.space()).await?;
        entries.into_iter().map(Receipt::read).collect()
    }

    /// Records what became of a granted claim. It never permits another execution: for that,
    /// propose the call anew.
    pub async fn reconcile(&self, proposal: &Proposal, result: &str) -> Result<(), ApprovalError> {
        self.settle(&self.key(proposal), result).await
    }

    async fn settle(&self, key: &Key, result: &str) -> Result<(), ApprovalError> {
        self.admit(result)?;
        let is_settled = self.store.settle_entry(key, result, self.retention).await?;
        is_settled.then_some(()).ok_or(ApprovalError::NoOpenClaim)
    }

    fn admit(&self, text: &str) -> Result<(), ApprovalError> {
        let limit = self.max_record_bytes;
        let fits = text.len() as u64 <= limit;
        fits.then_some(()).ok_or(ApprovalError::TooLarge { limit })
    }

    fn space(&self) -> String {
        digest("namespace", &self.namespace)
    }

    fn thread(&self, thread_id: &str) -> String {
        format!("{}:{}", self.space(), digest("thread", thread_id))
    }

    fn key(&self, proposal: &Proposal) -> Key {
        self.key_in(&self.thread(proposal.thread_id()), &proposal.interrupt().id)
    }

    fn key_in(&self, thread: &str, interrupt_id: &str) -> Key {
        format!("{thread}:{}", digest("interrupt", interrupt_id))
    }
}

fn digest(purpose: &str, name: &str) -> String {
    Digest::of(purpose, [name.as_bytes()]).as_str().to_owned()
}
