//! One reader of a run. It pulls from the store at its own pace, and so never holds the run back.

mod response;

use std::sync::Arc;

use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::sync::mpsc;
use tokio::time::timeout;

pub(super) use self::response::respond_with;
use super::Runs;
use super::relay::stored;
use super::store::{self, Handle, Page, Record, RunName, Size, Stage, StoreError, Watch, retry};
use crate::Event;
use crate::server::phase::Phase;

/// A reader's place in a run. While it lives, the run is attended.
pub(super) struct Cursor {
    runs: Arc<Runs>,
    watch: Watch,
    name: RunName,
    /// How many events have been read.
    position: u64,
    /// How many the run is known to have.
    known: u64,
}

enum Read {
    Lines(store::EventLines),
    /// The run's owner has stored its last event.
    End,
    /// No more can be read. `is_behind` says whether the run is known to have more.
    Missing {
        cause: Missing,
        is_behind: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Missing {
    Expired,
    Lost,
    /// The record is damaged, or has another version.
    Unreadable,
    /// This process cannot use the store. The run may well go on, with another ending.
    CutOff,
}

impl Missing {
    /// The code and the message of the `RUN_ERROR` that a reader gets, if it gets an ending.
    fn error(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Expired => Some(("expired", "The run is no longer stored.")),
            Self::Lost => Some(("run_lost", "The server that ran the agent has gone.")),
            Self::Unreadable => Some(("store_unavailable", "The stored run cannot be read.")),
            Self::CutOff => None,
        }
    }
}

impl Cursor {
    pub(super) fn new(runs: Arc<Runs>, handle: Handle, name: RunName) -> Self {
        Self {
            watch: runs.store.watch(handle),
            runs,
            name,
            position: 0,
            known: 0,
        }
    }

    pub(super) fn handle(&self) -> Handle {
        self.watch.handle()
    }

    /// The run's record, once the agent has answered. `None` if it refused, and there is no run.
    pub(super) async fn wait_for_agent(&mut self) -> Result<Option<Record>, StoreError> {
        loop {
            self.watch.current();
            // Only a read asks for news, and shows the owner that someone is waiting.
            self.runs.store.read(self.handle(), u64::MAX).await?;
            match self.runs.store.describe(self.handle()).await? {
                Some(record) if record.stage == Stage::Starting => self.changed().await,
                record => return Ok(record),
            }
        }
    }

    /// Waits until the run has no owner any more.
    pub(super) async fn wait_for_end(&mut self) -> Result<(), StoreError> {
        loop {
            self.watch.current();
            let page = self.runs.store.read(self.handle(), u64::MAX).await?;
            match page.map(|it| it.stage) {
                Some(Stage::Starting | Stage::Running) => self.changed().await,
                _ => return Ok(()),
            }
        }
    }

    /// Whether the run has been cancelled in this process, or is over for a client.
    pub(super) async fn is_ending(&self) -> Result<bool, StoreError> {
        Ok(self.watch.is_cancelled() || self.has_ended().await?)
    }

    /// Whether the run is over for a client, which may be before the agent's response has ended.
    pub(super) async fn has_ended(&self) -> Result<bool, StoreError> {
        Ok(!matches!(
            self.standing().await?,
            Some((
                Stage::Starting | Stage::Running,
                Phase::BeforeRun | Phase::InsideRun,
                _
            ))
        ))
    }

    /// Whether a reader's last event is a `RUN_ERROR`.
    pub(super) async fn has_failed(&self) -> Result<bool, StoreError> {
        let standing = self.standing().await?;
        Ok(standing.is_some_and(|(stage, phase, _)| {
            phase == Phase::Failed || self.lacks_end(stage, phase)
        }))
    }

    /// How many events a reader gets in all, once no more can come.
    pub(super) async fn length(&self) -> Result<Option<u64>, StoreError> {
        Ok(match self.standing().await? {
            Some((stage @ (Stage::Ended | Stage::Lost), phase, count)) => {
                Some(count + u64::from(self.lacks_end(stage, phase)))
            }
            _ => None,
        })
    }

    /// The event that stands for the missing end of a lost run.
    pub(super) async fn error_of_a_lost_run(&self) -> Result<Option<Event<'static>>, StoreError> {
        let lost =
            (self.standing().await?).filter(|&(stage, phase, _)| self.lacks_end(stage, phase));
        let error = lost.zip(Missing::Lost.error());
        Ok(error.and_then(|((_, phase, _), (code, message))| phase.failure(code, message)))
    }

    /// Whether the last of these lines is the last event of a run.
    pub(super) fn ends_a_run(&self, lines: &[u8]) -> bool {
        self.phase_after(lines)
            .is_some_and(|phase| phase != Phase::InsideRun)
    }

    /// Waits until the run has more than `count` events, or will have no more.
    pub(super) async fn wait_for_more_than(&mut self, count: u64) {
        self.position = count;
        self.next().await;
    }

    /// The run's stage, the phase after its last stored event, and the number of its events.
    async fn standing(&self) -> Result<Option<(Stage, Phase, u64)>, StoreError> {
        let read = |after| self.runs.store.read(self.handle(), after);
        let Some(Page { count, stage, .. }) = read(u64::MAX).await? else {
            return Ok(None);
        };
        let last = match count.checked_sub(1) {
            Some(before) => read(before).await?,
            None => None,
        };
        let phase = last.and_then(|page| self.phase_after(&page.batch.lines));
        Ok(Some((stage, phase.unwrap_or_default(), count)))
    }

    fn lacks_end(&self, stage: Stage, phase: Phase) -> bool {
        stage == Stage::Lost && !self.runs.options.mode().is_over(phase)
    }

    fn into_reads(mut self) -> BoxStream<'static, Read> {
        if self.watch.current().is_some() {
            return stream::unfold(self, async |mut cursor| Some((cursor.next().await, cursor)))
                .boxed();
        }
        // An owner elsewhere knows of this reader only by its reads, so those have a task of their
        // own. It also fetches the next page while the last one is being sent.
        let (sender, mut reads) = mpsc::channel(1);
        tokio::spawn(async move {
            while let Ok(permit) = sender.reserve().await {
                let read = tokio::select! {
                    read = self.next() => read,
                    () = sender.closed() => return,
                };
                let is_last = !matches!(read, Read::Lines(_));
                permit.send(read);
                if is_last {
                    return;
                }
            }
        });
        stream::poll_fn(move |cx| reads.poll_recv(cx)).boxed()
    }

    fn phase_after(&self, lines: &[u8]) -> Option<Phase> {
        stored::phase_after(lines, self.runs.options.limits, |id| self.name.is(id))
    }

    async fn next(&mut self) -> Read {
        let cause = loop {
            let local = self.watch.current();
            let is_owner_here = local.is_some();
            if let Some(local) = local {
                self.known = self.known.max(local.count);
                if self.position >= local.count {
                    drop(local);
                    self.watch.changed().await;
                    continue;
                }
                if let Some(batch) = local.latest.filter(|it| it.events.start == self.position) {
                    self.position = batch.events.end;
                    return Read::Lines(batch);
                }
            }
            // These are boxed, so that a reader which only waits for an owner here stays small.
            let page = match Box::pin(self.read()).await {
                Ok(Some(page)) => page,
                Ok(None) => break Missing::Expired,
                Err(error) => {
                    tracing::error!("cannot read a run: {error}");
                    break match error.is_unavailable() {
                        true => Missing::CutOff,
                        false => Missing::Unreadable,
                    };
                }
            };
            self.known = page.count;
            match page.stage {
                _ if self.position < page.count => {
                    self.position = page.batch.events.end;
                    return Read::Lines(page.batch);
                }
                Stage::Starting | Stage::Running if is_owner_here => {}
                Stage::Starting | Stage::Running => Box::pin(self.changed()).await,
                Stage::Ended => return Read::End,
                Stage::Lost => break Missing::Lost,
            }
        };
        let is_behind = self.position < self.known;
        Read::Missing { cause, is_behind }
    }

    /// Waits for a store that is down for longer than the run's owner would, so that no response is
    /// broken off while its run is only waiting.
    async fn read(&self) -> Result<Option<Page>, StoreError> {
        let is_behind = self.position == 0 || self.position < self.known;
        let size = if is_behind { Size::Large } else { Size::Small };
        let read = || self.runs.store.read_as(self.handle(), self.position, size);
        let lease = self.runs.options.lease;
        let page = match self.watch.was_given_up() {
            true => read().await?,
            false => retry(lease + 2 * self.runs.options.heartbeat(), read).await?,
        };
        match page {
            // It has been restored from an older copy.
            Some(page) if page.count < self.known => Err(StoreError::corrupt()),
            page => Ok(page),
        }
    }

    /// Waits for news, or until it is time to see whether an owner elsewhere is still alive.
    async fn changed(&mut self) {
        let _ = timeout(self.runs.options.heartbeat(), self.watch.changed()).await;
    }
}
