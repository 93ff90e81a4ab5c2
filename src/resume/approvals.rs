//! Pending interrupts in a store, so that an approval is acted on at most once.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use super::store::Digest;
use super::store::ledger::{Claimed, Entry, Key, Ledger, Stake, Stored};
use super::{Store, StoreError};
use crate::contract::{Audit, Proposal, Ruling, Verdict, judge};
use crate::event::{Message, RunAgentInput, ToolCallResultEvent};
use crate::pipeline::expiry::has_expired;

/// The client chooses how many ids an input names, and each is a look-up.
const MAX_ANSWERS: usize = 1000;

/// Far enough to mean for ever, and near enough for any clock.
const MAX_RETENTION: Duration = Duration::from_secs(10 * 365 * 86_400);

/// Keeps the interrupts that an agent has raised, in the [`Store`] of resumable runs.
///
/// [`propose`](Self::propose) before the run interrupts. In the run that resumes,
/// [`judge`](crate::contract::judge) what is [`stored`](Self::stored), and [`claim`](Self::claim)
/// each ruling. Execute only with a [`Permit`].
#[derive(Clone, Debug)]
pub struct Approvals {
    ledger: Ledger,
    namespace: String,
    retention: Duration,
    max_interrupts: u64,
    max_record_size: usize,
}

impl Approvals {
    /// Approvals with the default options. All on one store share their records.
    pub fn new(store: &Store) -> Self {
        Self {
            ledger: Ledger::of(store),
            namespace: String::new(),
            retention: Duration::from_secs(86_400),
            max_interrupts: 100_000,
            max_record_size: 256 << 10,
        }
    }

    /// Keeps these apart from those of any other namespace. Clients choose their thread ids, so
    /// name the authenticated tenant here, and the agent if several share the store.
    #[must_use]
    pub fn with_namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = namespace.into();
        self
    }

    /// Sets how long a record is kept after its last change: a day by default.
    #[must_use]
    pub fn with_retention(mut self, retention: Duration) -> Self {
        self.retention = retention.clamp(Duration::from_millis(1), MAX_RETENTION);
        self
    }

    /// Sets how many records the whole store may hold, settled or not: 100,000 by default.
    #[must_use]
    pub fn with_max_interrupts(mut self, count: u64) -> Self {
        self.max_interrupts = count;
        self
    }

    /// Sets the bytes that a proposal may take, and a result: 256 KiB each by default.
    #[must_use]
    pub fn with_max_record_size(mut self, bytes: usize) -> Self {
        self.max_record_size = bytes;
        self
    }

    /// Stores a question. Repeating this changes nothing, and never reopens one that was claimed.
    pub async fn propose(&self, proposal: &Proposal) -> Result<(), ApprovalError> {
        let (key, text) = (self.key(proposal), proposal.to_json());
        self.admit(&text)?;
        let (retention, max) = (self.retention, self.max_interrupts);
        match self.ledger.put_entry(&key, &text, retention, max).await? {
            Stored::Kept => Ok(()),
            Stored::Full => Err(ApprovalError::Full),
            Stored::Taken => Err(ApprovalError::IdTaken),
        }
    }

    /// The open questions of the input's thread, and the claimed ones that it answers again.
    /// An entry for anything else has no record, so it gets no ruling and nothing is executed.
    pub async fn stored(&self, input: &RunAgentInput<'_>) -> Result<Vec<Proposal>, ApprovalError> {
        let ids = input.resume.iter().flatten().map(|it| &*it.interrupt_id);
        let ids = BTreeSet::from_iter(ids);
        if ids.len() > MAX_ANSWERS {
            return Err(ApprovalError::TooLarge);
        }
        let thread = self.thread(&input.thread_id);
        let named = Vec::from_iter(ids.into_iter().map(|id| self.key_in(&thread, id)));
        let texts = self.ledger.list_entries(&thread, &named).await?;
        let stored = texts.iter().map(|text| read_proposal(text));
        let mut stored = stored.collect::<Result<Vec<_>, _>>()?;
        if input.messages.iter().any(|it| tool_call_id(it).is_some()) {
            // These come second, so that one that is claimed meanwhile is not missed.
            let claims = self.ledger.listed_claims(&thread).await?;
            stored.extend(answered_again(claims, &stored, input)?);
        }
        Ok(stored)
    }

    /// Consumes the ruling's interrupt, atomically. Of all claims on one, only the first counts.
    ///
    /// After an error the claim may stand, though nobody has its permit: it needs reconciliation.
    pub async fn claim(&self, ruling: &Ruling<'_>) -> Result<Claim, ApprovalError> {
        if ruling.verdict().leaves_open() {
            return Ok(Claim::StillOpen);
        }
        let proposal = ruling.proposal();
        let is_approved = ruling.verdict() == Verdict::Approved;
        let expiry = proposal.interrupt().expires_at.as_deref();
        let is_late = expiry.is_some_and(|time| has_expired(time, SystemTime::now()));
        let audit = ruling.audit().to_json().to_string();
        self.admit(&audit)?;
        let stake = Stake {
            proposal: proposal.to_json(),
            audit,
            may_consume: !(is_approved && is_late),
            awaits_result: is_approved,
            is_listed: proposal.call_id_for_tool_message().is_some(),
            retention: self.retention,
        };
        let claimed = self.ledger.claim_entry(&self.key(proposal), &stake).await?;
        Ok(match claimed {
            Claimed::Now if is_approved => Claim::Granted(Permit {
                approvals: self.clone(),
                key: self.key(proposal),
            }),
            Claimed::Now => Claim::Closed,
            Claimed::Earlier(entry) if entry.awaits_result => {
                Claim::NeedsReconciliation(Receipt::read(entry)?)
            }
            Claimed::Earlier(entry) => Claim::Settled(Receipt::read(entry)?),
            Claimed::Refused => Claim::Refused,
        })
    }

    /// The namespace's granted claims that have no result, oldest first and at most 1,000. Each is
    /// being executed now, or its executor died and only the tool's own records can say when.
    pub async fn unreconciled(&self) -> Result<Vec<Receipt>, ApprovalError> {
        let entries = self.ledger.unsettled_entries(&self.space()).await?;
        entries.into_iter().map(Receipt::read).collect()
    }

    /// Records what became of a granted claim. It never permits another execution: for that,
    /// propose the call anew.
    pub async fn reconcile(&self, proposal: &Proposal, result: &str) -> Result<(), ApprovalError> {
        self.settle(&self.key(proposal), result).await
    }

    async fn settle(&self, key: &Key, result: &str) -> Result<(), ApprovalError> {
        self.admit(result)?;
        let is_settled = self
            .ledger
            .settle_entry(key, result, self.retention)
            .await?;
        is_settled.then_some(()).ok_or(ApprovalError::NoOpenClaim)
    }

    fn admit(&self, text: &str) -> Result<(), ApprovalError> {
        let fits = text.len() <= self.max_record_size;
        fits.then_some(()).ok_or(ApprovalError::TooLarge)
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

/// What came of [claiming](Approvals::claim) a ruling.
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
    /// The store has no such proposal, or the approval has expired since it was judged.
    Refused,
}

/// The one right to execute an approved call. Dropping it leaves the claim to be reconciled.
#[derive(Debug)]
#[must_use = "a claim with no recorded result needs reconciliation"]
pub struct Permit {
    approvals: Approvals,
    key: Key,
}

impl Permit {
    /// Stores the call's result, success or failure, for any resume that comes again.
    pub async fn record(self, result: &str) -> Result<(), ApprovalError> {
        self.approvals.settle(&self.key, result).await
    }
}

/// The record of the claim that consumed an interrupt.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Receipt {
    /// What was asked.
    pub proposal: Box<Proposal>,
    /// The decision that counted.
    pub audit: Audit,
    /// What the call returned, if it was executed and that was recorded.
    pub result: Option<String>,
}

impl Receipt {
    /// The recorded result as an event, under the audit of the decision that counted.
    pub fn result_event(&self) -> Option<ToolCallResultEvent<'_>> {
        (self.audit).result(&self.proposal, self.result.as_deref()?.into())
    }

    fn read(entry: Entry) -> Result<Self, ApprovalError> {
        let audit = entry.audit.parse().ok();
        let audit = audit.and_then(|json| Audit::from_json(&json));
        Ok(Self {
            proposal: Box::new(read_proposal(&entry.proposal)?),
            audit: audit.ok_or_else(StoreError::corrupt)?,
            result: entry.result,
        })
    }
}

/// Why [`Approvals`] could not do something. None of these permits an execution.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ApprovalError {
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The store holds as many interrupts as it may.
    #[error("the store holds too many interrupts")]
    Full,
    /// A proposal, a decision's ids or a result is over the record size, or an input answers more
    /// than 1,000 interrupts.
    #[error("the proposal, answer or result is too large to store")]
    TooLarge,
    /// The thread has a different interrupt with the same id.
    #[error("the thread has another interrupt with this id")]
    IdTaken,
    /// The record is gone, was never granted, or has another result.
    #[error("no granted claim awaits this result")]
    NoOpenClaim,
}

/// The claims, beside those `known`, that a tool message of the input answers.
///
/// Such a message stays in the history of every later run. So a settled claim counts only where
/// the input has no other purpose: it ends with the message, and answers nothing else by it or by id.
fn answered_again(
    claims: Vec<Entry>,
    known: &[Proposal],
    input: &RunAgentInput<'_>,
) -> Result<Vec<Proposal>, ApprovalError> {
    let known_ids = BTreeSet::from_iter(known.iter().map(|it| &*it.interrupt().id));
    let mut repeated = BTreeSet::new();
    if input.resume.iter().flatten().next().is_none() {
        repeated.extend(input.messages.iter().rev().map_while(tool_call_id));
    }
    for id in known.iter().filter_map(Proposal::call_id_for_tool_message) {
        repeated.remove(id);
    }
    let mut candidates = Vec::new();
    for claim in claims {
        let proposal = read_proposal(&claim.proposal)?;
        let is_repeated =
            (proposal.call_id_for_tool_message()).is_some_and(|id| repeated.contains(id));
        if (claim.awaits_result || is_repeated) && !known_ids.contains(&*proposal.interrupt().id) {
            candidates.push(proposal);
        }
    }
    let rulings = judge(&candidates, input, &[], SystemTime::now());
    let answered = rulings.iter().filter(|it| !it.verdict().leaves_open());
    Ok(answered.map(|it| it.proposal().clone()).collect())
}

fn tool_call_id<'m>(message: &'m Message<'_>) -> Option<&'m str> {
    match message {
        Message::Tool(result) => Some(&result.tool_call_id),
        _ => None,
    }
}

fn read_proposal(text: &str) -> Result<Proposal, ApprovalError> {
    Proposal::from_json(text).map_err(|_| StoreError::corrupt().into())
}

fn digest(purpose: &str, name: &str) -> String {
    Digest::of(purpose, [name.as_bytes()]).as_str().to_owned()
}
