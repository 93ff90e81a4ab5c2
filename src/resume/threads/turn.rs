//! A live run's hold on its thread. It journals the run's events now and then, and ends the run there.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::draft::{Draft, Failure, annotate};
use super::record::{INPUT, journal_name};
use crate::client::backoff::Backoff;
use crate::resume::Runs;
use crate::resume::store::documents::{Address, next_journal_time};
use crate::resume::store::{Handle, retry};

const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

/// After [`new`](Self::new) comes either [`withdraw`](Self::withdraw), or [`push`](Self::push) for
/// all lines and then [`end`](Self::end).
pub(in crate::resume) struct Turn {
    shared: Arc<Shared>,
    /// The version that the run's client has once it has read the run, if it had all before that.
    pub(in crate::resume) version: Option<u64>,
    /// The calls in its input that the agent must not get without a result.
    pub(in crate::resume) open_calls: Vec<String>,
}

struct Shared {
    runs: Arc<Runs>,
    address: Address,
    /// Only the end of this run changes it.
    revision: u64,
    handle: Handle,
    /// The lines that no write has been tried for. While there are any, a task waits to write them.
    fresh: Mutex<Vec<u8>>,
    journal: tokio::sync::Mutex<Journal>,
}

#[derive(Default)]
struct Journal {
    /// The number of parts that are stored.
    count: usize,
    /// The next part. A write that failed may yet arrive, so it is repeated with the same lines.
    unconfirmed: Bytes,
    is_closed: bool,
}

impl Turn {
    pub(super) fn new(draft: &Draft, handle: Handle, version: Option<u64>) -> Self {
        let shared = Arc::new(Shared {
            runs: draft.runs.clone(),
            address: draft.address,
            revision: draft.revision,
            handle,
            fresh: Mutex::default(),
            journal: tokio::sync::Mutex::default(),
        });
        Self {
            shared,
            version,
            open_calls: Vec::new(),
        }
    }

    pub(in crate::resume) fn push(&self, lines: &[u8]) {
        let mut fresh = self.shared.fresh();
        if fresh.is_empty() && !lines.is_empty() {
            tokio::spawn(self.shared.clone().save_soon().in_current_span());
        }
        fresh.extend_from_slice(lines);
    }

    /// Stores what has been pushed, so that a client is not told of an ending that a crash could lose.
    pub(in crate::resume) async fn flush(&self) {
        // The run's lease is not renewed meanwhile. A failure is logged by the write that is waiting.
        let _ = timeout(self.shared.runs.options.heartbeat(), self.shared.save()).await;
    }

    /// Folds the run into its thread. If the store cannot take that now, it is tried until it can.
    pub(in crate::resume) async fn end(self, is_whole: bool) {
        let patience = self.shared.runs.options.heartbeat();
        let ending = tokio::spawn(self.shared.end(is_whole).in_current_span());
        let _ = timeout(patience, ending).await;
    }

    /// Takes a run that has no stream out of its thread. Its questions are open again. If the
    /// agent `may_have_acted` on an answer, the run stays instead, as one that failed.
    pub(in crate::resume) async fn withdraw(self, may_have_acted: bool) {
        let attempt = || async {
            match self.shared.withdraw(may_have_acted).await {
                Err(Failure::Store(error)) => Err(error),
                result => Ok(result),
            }
        };
        let result = retry(self.shared.runs.options.lease, attempt).await;
        if let Err(failure) = result.unwrap_or_else(|error| Err(error.into())) {
            tracing::error!("a run that its agent refused will show as failed: {failure}");
        }
    }
}

impl Shared {
    async fn save_soon(self: Arc<Self>) {
        let mut has_failed = false;
        loop {
            next_journal_time().await;
            match Box::pin(self.save()).await {
                Ok(()) | Err(Failure::Changed) => return,
                Err(_) if std::mem::replace(&mut has_failed, true) => {}
                Err(failure) => tracing::warn!("a thread lags behind its live run: {failure}"),
            }
        }
    }

    async fn save(&self) -> Result<(), Failure> {
        let mut journal = self.journal.lock().await;
        // The first round may only repeat a write that failed.
        for _ in 0..1 + usize::from(!journal.unconfirmed.is_empty()) {
            if journal.is_closed {
                break;
            } else if journal.unconfirmed.is_empty() {
                journal.unconfirmed = std::mem::take(&mut *self.fresh()).into();
            }
            if !journal.unconfirmed.is_empty() {
                let name = journal_name(self.handle, journal.count);
                let parts = vec![(name, Some(journal.unconfirmed.clone()))];
                annotate(&self.runs, self.address, self.revision, parts).await?;
                (journal.count, journal.unconfirmed) = (journal.count + 1, Bytes::new());
            }
        }
        Ok(())
    }

    async fn end(self: Arc<Self>, is_whole: bool) {
        let mut journal = self.journal.lock().await;
        journal.is_closed = true;
        let rest = [&journal.unconfirmed[..], &self.fresh()].concat();
        let (mut backoff, mut has_failed) = (
            Backoff::new(Duration::from_millis(50), LONGEST_BACKOFF),
            false,
        );
        loop {
            match self.settle(journal.count, &rest, is_whole).await {
                // Someone else has ended the run, or has deleted the thread.
                Ok(()) | Err(Failure::Changed) => return,
                Err(Failure::Store(error)) if !error.is_unavailable() => {
                    return tracing::error!("cannot end a run in its thread: {error}");
                }
                Err(_) if std::mem::replace(&mut has_failed, true) => {}
                Err(failure) => tracing::error!("a run waits to be kept in its thread: {failure}"),
            }
            sleep(backoff.next_pause()).await;
        }
    }

    async fn settle(&self, parts: usize, rest: &[u8], is_whole: bool) -> Result<(), Failure> {
        let mut draft = self.draft().await?;
        let mut lines = draft.take_journal(self.handle, parts).await?;
        lines.extend_from_slice(rest);
        draft.settle(lines.into(), is_whole).await?;
        draft.commit(None).await
    }

    async fn withdraw(&self, may_have_acted: bool) -> Result<(), Failure> {
        let mut draft = self.draft().await?;
        match draft.head.live.as_ref().and_then(|it| it.answered.clone()) {
            Some(_) if may_have_acted => return self.settle(0, &[], true).await,
            Some(questions) => draft.head.questions = questions,
            None => {}
        }
        draft.head.live = None;
        draft.set(INPUT, None);
        match draft.head.is_new() {
            true => draft.delete().await,
            false => draft.commit(None).await,
        }
    }

    async fn draft(&self) -> Result<Draft, Failure> {
        let draft = Draft::read(&self.runs, self.address, "").await?;
        (draft.revision == self.revision)
            .then_some(draft)
            .ok_or(Failure::Changed)
    }

    fn fresh(&self) -> MutexGuard<'_, Vec<u8>> {
        self.fresh.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
