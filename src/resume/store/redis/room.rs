//! Tells a script how much room a write has, and reads its refusal.

use std::time::Duration;

use tokio::sync::MutexGuard;
use tokio::time::timeout;

use super::counts::COUNT_TIMEOUT;
use super::script::Call;
use super::totals::{Room, Write};
use super::{Appended, Limit, Purpose, Quota, Redis, SMALL_BYTES, Usage};
use crate::resume::store::quota::Bound;

/// A write to a shard that is down keeps its turn for long, and the others must not lose their leases.
const LONGEST_TURN: Duration = Duration::from_secs(4);

/// A process that fills the store quickly is busy and gets its answers late, just when it needs them.
const BUSY_COUNT_TIMEOUT: Duration = Duration::from_secs(2);

impl Redis {
    /// On a Cluster, a burst of large writes goes one at a time. Otherwise each process could give a
    /// user the whole of its share at once.
    pub(super) async fn take_turn(
        &self,
        write: &Write,
        quota: Quota,
    ) -> Option<MutexGuard<'_, ()>> {
        let is_large = write.added.bytes > SMALL_BYTES as u64;
        let must_wait = is_large
            && self.connector.is_cluster()
            && self.totals.lock().is_congested(write, quota);
        match must_wait {
            true => Box::pin(timeout(LONGEST_TURN, self.turn.lock())).await.ok(),
            false => None,
        }
    }

    pub(super) async fn room_for_run<'t>(&'t self, write: &'t Write, quota: Quota) -> Room<'t> {
        let is_stale = {
            let mut snapshot = self.totals.lock();
            snapshot.expire_by_age() || snapshot.expire_by_growth(write, quota)
        };
        if is_stale {
            self.refresh_totals(COUNT_TIMEOUT).await;
        }
        let fits = |quota: Quota, total, held| quota.check_run(total, held).is_ok();
        self.totals.reserve(write, quota, fits)
    }

    /// The snapshot's age is left to the run's heartbeat, so that a token seldom waits for other shards.
    pub(super) async fn room_for_bytes<'t>(
        &'t self,
        write: &'t Write,
        quota: Quota,
        purpose: Purpose,
    ) -> Room<'t> {
        if self.totals.lock().expire_by_growth(write, quota) {
            Box::pin(self.refresh_totals(BUSY_COUNT_TIMEOUT)).await;
        }
        let fits = |quota: Quota, total, held| {
            (quota.check_bytes(purpose, total, held, write.added.bytes)).is_ok()
        };
        self.totals.reserve(write, quota, fits)
    }
}

impl Room<'_> {
    /// `lack` is a script's answer to a write of bytes.
    pub(super) fn appended(self, lack: Option<String>, configured: Quota) -> Appended {
        let Some(limit) = lack.and_then(|it| self.limit_named(&it, configured)) else {
            return Appended::Stored;
        };
        self.release();
        Appended::Full(limit)
    }

    pub(super) fn bound_runs(&self, call: Call) -> Call {
        self.bound(call, self.quota.on_runs(), |it| it.runs)
    }

    pub(super) fn bound_bytes(&self, call: Call, purpose: Purpose) -> Call {
        self.bound(call, self.quota.on_bytes(purpose), |it| it.bytes)
    }

    /// The limit that a script has named. If it was lower than in `configured`, it stood for memory.
    pub(super) fn limit_named(&self, name: &str, configured: Quota) -> Option<Limit> {
        Some(match name {
            "caller" => Limit::RunsPerCaller,
            "share" => Limit::Share,
            "runs" if self.quota.max.runs == configured.max.runs => Limit::Runs,
            "bytes" if self.quota.max.bytes == configured.max.bytes => Limit::TotalBytes,
            "runs" | "bytes" | "memory" => Limit::Memory,
            _ => return None,
        })
    }

    /// Adds the last five arguments of `lack_of_room` in `record.lua`.
    fn bound(&self, call: Call, bound: Bound, of: fn(Usage) -> u64) -> Call {
        let (total, held) = (of(self.total_outside), of(self.held_outside));
        call.arg(&[bound.max, bound.ceiling, bound.factor.into(), total, held])
    }
}
