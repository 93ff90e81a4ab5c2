//! Asks the partitions what they hold.

use std::time::Duration;

use futures_util::future::{join_all, select_ok};
use tokio::time::{Instant, timeout};

use super::{Digest, PARTITIONS, Redis, StoreError, Usage, millis};

/// How long a process goes without learning what the others have added.
const MAX_AGE: Duration = Duration::from_secs(1);

/// A shard that is down must not hold up the runs on the others.
const COUNT_TIMEOUT: Duration = Duration::from_millis(500);

impl Redis {
    #[cfg(feature = "gateway")]
    pub(in crate::resume::store) async fn usage(&self) -> Result<Usage, StoreError> {
        if !self.connector.is_cluster() {
            return Ok(self.count(None, None).await?.0);
        }
        self.refresh_totals().await;
        let is_whole = self.totals.lock().is_whole;
        let fault =
            crate::resume::store::error::StoreErrorKind::Unavailable("a shard is down".into());
        (is_whole.then(|| self.totals.sum(|_| true))).ok_or(StoreError(fault))
    }

    /// A Cluster is of use for as long as any shard answers.
    pub(in crate::resume::store) async fn check(&self) -> Result<(), StoreError> {
        let counts = self.partitions().map(|it| Box::pin(self.count(it, None)));
        select_ok(counts).await.map(drop)
    }

    /// Whoever first finds the snapshot old takes a new one, and the others go on with the old.
    pub(super) async fn refresh_totals(&self) {
        {
            let mut snapshot = self.totals.lock();
            if !self.connector.is_cluster()
                || snapshot.taken.is_some_and(|it| it.elapsed() < MAX_AGE)
            {
                return;
            }
            snapshot.taken = Some(Instant::now());
        }
        let refresh = async |partition| {
            let count = timeout(COUNT_TIMEOUT, self.count(Some(partition), None)).await;
            let (usage, _) = count.ok()?.ok()?;
            self.totals.lock().partitions[usize::from(partition)] = usage;
            Some(())
        };
        let answers = join_all((0..PARTITIONS).map(refresh)).await;
        self.totals.lock().is_whole = answers.iter().all(Option::is_some);
    }

    /// How many live runs a caller has in all partitions but this one.
    pub(super) async fn live_runs_outside(
        &self,
        own: Option<u8>,
        caller: Digest,
        retention: Duration,
    ) -> u64 {
        let count = async |partition| {
            let count = self.count(partition, Some((caller, retention)));
            let (_, runs) = timeout(COUNT_TIMEOUT, count).await.ok()?.ok()?;
            Some(runs)
        };
        let counts = join_all(self.partitions().filter(|it| *it != own).map(count));
        counts.await.iter().flatten().sum()
    }

    /// What one partition holds, and how many live runs a caller has there. The script needs the
    /// retention to tell live runs from ended ones.
    async fn count(
        &self,
        partition: Option<u8>,
        caller: Option<(Digest, Duration)>,
    ) -> Result<(Usage, u64), StoreError> {
        let (caller, retention) =
            (caller.as_ref()).map_or(("", 0), |(it, time)| (it.as_str(), millis(*time)));
        let call = self
            .call_in(partition, "usage", "")
            .key(&["caller:", caller]);
        let call = call.arg(caller).arg(retention);
        let (runs, bytes, of_caller) = self.connector.invoke(&call).await?;
        Ok((Usage { runs, bytes }, of_caller))
    }
}
