//! Opens a thread, and ends from its journal a run whose owner has gone.

use std::sync::Arc;

use super::draft::{Draft, Failure};
use super::record::journal_name;
use super::{Named, former};
use crate::resume::Runs;
use crate::resume::store::documents::ABSENT;
use crate::resume::store::{Handle, Stage};

impl Draft {
    /// Reads a thread that a request names. A run that is left in it is truly live.
    pub(super) async fn open(runs: &Arc<Runs>, named: &Named<'_>) -> Result<Self, Failure> {
        let mut draft = Self::read(runs, named.address(), named.id).await?;
        if draft.revision == ABSENT {
            former::carry_over(&mut draft, named).await?;
        }
        draft.recover().await?;
        Ok(draft)
    }

    /// Ends the live run if its owner has gone without doing so.
    pub(super) async fn recover(&mut self) -> Result<(), Failure> {
        let Some(handle) = self.head.live.as_ref().map(|it| it.handle) else {
            return Ok(());
        };
        let runs = self.runs.clone();
        let stage = runs.store.describe(handle).await?.map(|it| it.stage);
        if matches!(stage, Some(Stage::Starting | Stage::Running)) {
            return Ok(());
        }
        let mut lines = self.take_journal(handle, usize::MAX).await?;
        // While the store still has the run, that has the events of its last moments too.
        let mut count = memchr::memchr_iter(b'\n', &lines).count() as u64;
        while let Some(page) = runs.store.read(handle, count).await?
            && count < page.count
        {
            lines.extend_from_slice(&page.batch.lines);
            count = page.batch.events.end;
        }
        self.settle(lines.into(), stage == Some(Stage::Ended)).await
    }

    /// Stores what [`recover`](Self::recover) has done. A store that takes no writes can still be read.
    pub(super) async fn save_if_possible(&mut self) -> Result<(), Failure> {
        if self.has_changes() {
            match self.commit(None).await {
                Err(Failure::Changed) => return Err(Failure::Changed),
                Err(failure) => tracing::warn!("cannot note a run's end in its thread: {failure}"),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    /// Removes a run's journal, and gives the lines in its first `count` parts.
    pub(super) async fn take_journal(
        &mut self,
        run: Handle,
        count: usize,
    ) -> Result<Vec<u8>, Failure> {
        const PARTS_AT_ONCE: usize = 64;
        let (mut lines, mut read) = (Vec::new(), 0);
        while read < count {
            let numbers = read..count.min(read + PARTS_AT_ONCE);
            let names = numbers.clone().map(|it| journal_name(run, it));
            for part in self
                .parts(names.collect())
                .await?
                .into_iter()
                .map_while(|it| it)
            {
                lines.extend_from_slice(&part);
                read += 1;
            }
            if read < numbers.end {
                break;
            }
        }
        // The write of one more may have succeeded without a reply.
        (0..=read).for_each(|number| self.set(journal_name(run, number), None));
        Ok(lines)
    }
}
