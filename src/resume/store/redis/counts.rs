//! Asks the partitions what they hold.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::{join_all, select_ok};
use tokio::time::timeout;

use super::totals::Report;
use super::{Digest, Redis, StoreError, Usage, millis};

/// A shard that is down must not hold up the runs on the others.
pub(super) const COUNT_TIMEOUT: Duration = Duration::from_millis(500);

/// Callers' hashes, each with its score in a sorted set.
type Scores = Vec<(String, f64)>;

impl Redis {
    #[cfg(feature = "gateway")]
    pub(in crate::resume::store) async fn usage(&self) -> Result<Usage, StoreError> {
        if !self.connector.is_cluster() {
            return Ok(self.report(None).await?.usage);
        }
        if self.totals.lock().expire_by_age() {
            self.refresh_totals(COUNT_TIMEOUT).await;
        }
        let snapshot = self.totals.lock();
        let fault =
            crate::resume::store::error::StoreErrorKind::Unavailable("a shard is down".into());
        ((!snapshot.is_partial).then(|| snapshot.total())).ok_or(StoreError(fault))
    }

    /// A Cluster is of use for as long as any shard answers.
    pub(in crate::resume::store) async fn check(&self) -> Result<(), StoreError> {
        let reports = self.partitions().map(|it| Box::pin(self.report(it)));
        select_ok(reports).await.map(drop)
    }

    pub(super) async fn refresh_totals(&self, time_limit: Duration) {
        let refresh = async |partition| {
            let settled = self.totals.lock().settled(partition);
            let report = timeout(time_limit, self.report(partition)).await;
            let report = report.ok().and_then(Result::ok);
            if let Some(report) = &report {
                self.totals.lock().update(partition, report, settled);
            }
            (partition, report)
        };
        let reports = join_all(self.partitions().map(refresh)).await;
        self.totals.lock().finish(&reports);
    }

    /// How many live runs a caller has in all partitions but this one. The script needs the retention
    /// to tell live runs from ended ones.
    pub(super) async fn live_runs_outside(
        &self,
        own: Option<u8>,
        caller: Digest,
        retention: Duration,
    ) -> u64 {
        let count = async |partition| {
            let call =
                (self.call_in(partition, "live_runs", "")).key(&["caller:", caller.as_str()]);
            let call = call.arg(caller.as_str()).arg(millis(retention));
            let runs = timeout(COUNT_TIMEOUT, self.connector.invoke::<u64>(&call)).await;
            runs.ok()?.ok()
        };
        let counts = join_all(self.partitions().filter(|it| *it != own).map(count));
        counts.await.iter().flatten().sum()
    }

    async fn report(&self, partition: Option<u8>) -> Result<Report, StoreError> {
        let call = self.call_in(partition, "usage", "");
        let (runs, bytes, by_runs, by_bytes, free_memory): (_, _, Scores, Scores, _) =
            self.connector.invoke(&call).await?;
        let mut heaviest = HashMap::<_, Usage>::new();
        let parse = |caller: String| Digest::parse(&caller).ok_or_else(StoreError::corrupt);
        for (caller, runs) in by_runs {
            heaviest.entry(parse(caller)?).or_default().runs = runs as u64;
        }
        for (caller, bytes) in by_bytes {
            heaviest.entry(parse(caller)?).or_default().bytes = bytes as u64;
        }
        Ok(Report {
            usage: Usage { runs, bytes },
            heaviest,
            free_memory,
        })
    }
}
