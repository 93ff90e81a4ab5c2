//! What a process knows of the whole store, which no one script can see.
//!
//! On a Cluster, each partition counts its own runs and bytes, and a script checks the limits against
//! those and what this process believes the other partitions to hold. Any Redis may also have less
//! memory than the limits allow. The process asks for both now and then, and in between it adds what
//! it writes itself.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::{Add, Index, IndexMut};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::{Digest, PARTITIONS, Quota, Usage};

/// How long a process goes without learning what the others have added.
const MAX_AGE: Duration = Duration::from_secs(1);

/// It asks sooner once it has itself added one part in this many of what was free. That keeps several
/// processes that write quickly from filling the store before they learn of each other.
const FREE_PER_ADDED: u64 = 16;

/// The memory that Redis takes for a run with hardly any events, and some to spare.
const RUN_BYTES: u64 = 8 << 10;

#[derive(Default)]
pub(super) struct Totals(Mutex<Snapshot>);

#[derive(Default)]
pub(super) struct Snapshot {
    taken: Option<Instant>,
    /// Whether a partition did not answer.
    pub(super) is_partial: bool,
    /// What this process has added since then.
    added: Usage,
    /// What it has counted in advance, and Redis has not yet answered.
    in_flight: Usage,
    all: Spread,
    traffic: Parts<Traffic>,
    /// The heaviest users of each partition, and those whom this process has written for.
    by_caller: HashMap<Digest, Box<Spread>>,
    /// How much the store could hold before the shard of a partition is at its `maxmemory`.
    capacities: BTreeMap<Option<u8>, Usage>,
}

/// What a partition says of itself.
pub(super) struct Report {
    pub(super) usage: Usage,
    pub(super) heaviest: HashMap<Digest, Usage>,
    /// What its shard may still take under `maxmemory`, and the id of that shard.
    pub(super) free_memory: Option<(u64, String)>,
}

/// Something that a user is about to store in a partition.
#[derive(Clone, Copy)]
pub(super) struct Write {
    pub(super) partition: Option<u8>,
    pub(super) caller: Digest,
    pub(super) added: Usage,
}

/// What a script needs to judge a write.
pub(super) struct Room<'t> {
    /// The limits, or less if Redis has no memory for that much.
    pub(super) quota: Quota,
    /// What all users, and this one, hold in the other partitions.
    pub(super) total_outside: Usage,
    pub(super) held_outside: Usage,
    /// The write, if it has been counted in advance. It is on its way until this is dropped.
    reservation: Option<(&'t Totals, &'t Write)>,
}

/// A usage, and its part in each partition.
#[derive(Default)]
struct Spread {
    sum: Usage,
    parts: Parts<Usage>,
}

/// All that this process has ever counted in advance, and how much of it is no longer on its way.
#[derive(Clone, Copy, Default)]
struct Traffic {
    reserved: Usage,
    settled: Usage,
}

/// One value for each partition. A single Redis uses the first.
struct Parts<T>([T; PARTITIONS as usize]);

impl Totals {
    /// Counts a write before it is sent, so that writes to several partitions at once see each other.
    /// One that does not seem to fit is not counted, since it would crowd out those of other users.
    /// `fits` is given the quota, the total and what the user holds.
    pub(super) fn reserve<'t>(
        &'t self,
        write: &'t Write,
        quota: Quota,
        fits: impl Fn(Quota, Usage, Usage) -> bool,
    ) -> Room<'t> {
        let snapshot = &mut *self.lock();
        let (partition, quota) = (write.partition, snapshot.lowered(quota, write.partition));
        // A single Redis knows all that a user holds.
        let own = partition.map(|_| &mut **snapshot.by_caller.entry(write.caller).or_default());
        let (held, held_outside) =
            (own.as_ref()).map_or_else(Default::default, |it| (it.sum, it.outside(partition)));
        let is_reserved = fits(quota, snapshot.all.sum, held);
        if is_reserved {
            snapshot.added = snapshot.added + write.added;
            snapshot.in_flight = snapshot.in_flight + write.added;
            for spread in own.into_iter().chain([&mut snapshot.all]) {
                spread.change(partition, |old| old + write.added);
            }
            let reserved = &mut snapshot.traffic[partition].reserved;
            *reserved = *reserved + write.added;
        }
        Room {
            quota,
            total_outside: snapshot.all.outside(partition),
            held_outside,
            reservation: is_reserved.then_some((self, write)),
        }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Snapshot> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Snapshot {
    #[cfg(feature = "gateway")]
    pub(super) fn total(&self) -> Usage {
        self.all.sum
    }

    /// Says whether it is old. If so the caller must take a new one, and others go on with this.
    pub(super) fn expire_by_age(&mut self) -> bool {
        self.expire_if(self.taken.is_none_or(|it| it.elapsed() >= MAX_AGE))
    }

    /// Like [`expire_by_age`](Self::expire_by_age), if this process is filling the store quickly.
    pub(super) fn expire_by_growth(&mut self, write: &Write, quota: Quota) -> bool {
        let (most, bytes) = (self.most_unseen(write, quota), write.added.bytes);
        self.expire_if(self.added.runs > most.runs || self.added.bytes + bytes > most.bytes)
    }

    /// Whether too much would be on its way with this write, where no other process can see it.
    pub(super) fn is_congested(&self, write: &Write, quota: Quota) -> bool {
        self.in_flight.bytes + write.added.bytes > self.most_unseen(write, quota).bytes
    }

    /// A write that was counted has not happened, or has been undone.
    pub(super) fn release(&mut self, write: &Write) {
        self.added = self.added - write.added;
        let own = self.by_caller.get_mut(&write.caller).map(Box::as_mut);
        for spread in own.into_iter().chain([&mut self.all]) {
            spread.change(write.partition, |old| old - write.added);
        }
    }

    /// Call this before a partition is asked for its report, and give the result to `update`.
    pub(super) fn settled(&self, partition: Option<u8>) -> Usage {
        self.traffic[partition].settled
    }

    /// Writes that were on their way meanwhile may be in the report or not. They must neither be
    /// forgotten nor counted twice, so the old belief stands as far as they can explain it.
    pub(super) fn update(&mut self, partition: Option<u8>, report: &Report, settled: Usage) {
        let doubt = self.traffic[partition].reserved - settled;
        let merge = |old: Usage, reported: Usage| {
            let most = reported + doubt;
            Usage {
                runs: old.runs.clamp(reported.runs, most.runs),
                bytes: old.bytes.clamp(reported.bytes, most.bytes),
            }
        };
        self.all.change(partition, |old| merge(old, report.usage));
        for &caller in report.heaviest.keys() {
            self.by_caller.entry(caller).or_default();
        }
        self.by_caller.retain(|caller, spread| {
            let held = report.heaviest.get(caller).copied().unwrap_or_default();
            spread.change(partition, |old| merge(old, held));
            spread.sum != Usage::default()
        });
    }

    /// Call this when every partition has answered or failed to.
    pub(super) fn finish(&mut self, reports: &[(Option<u8>, Option<Report>)]) {
        self.is_partial = reports.iter().any(|(_, report)| report.is_none());
        let limited = || {
            (reports.iter())
                .filter_map(|(partition, it)| Some((partition, it.as_ref()?.free_memory.as_ref()?)))
        };
        let stored = (reports.iter())
            .map(|(partition, it)| {
                it.as_ref()
                    .map_or(self.all.parts[*partition], |it| it.usage)
            })
            .fold(Usage::default(), Add::add);
        // Runs spread evenly, so a shard fills when each of them has taken as much as it has free.
        let shards: HashSet<_> = limited().map(|(_, (_, shard))| shard).collect();
        let capacities = limited().map(|(&partition, (free, _))| {
            let bytes = free.saturating_mul(shards.len() as u64);
            let runs = bytes / RUN_BYTES;
            (partition, stored + Usage { runs, bytes })
        });
        self.capacities = capacities.collect();
    }

    fn expire_if(&mut self, is_due: bool) -> bool {
        if is_due {
            (self.taken, self.added) = (Some(Instant::now()), Usage::default());
        }
        is_due
    }

    fn most_unseen(&self, write: &Write, quota: Quota) -> Usage {
        let free = self.lowered(quota, write.partition).max - self.all.sum;
        Usage {
            runs: free.runs / FREE_PER_ADDED,
            bytes: free.bytes / FREE_PER_ADDED,
        }
    }

    fn lowered(&self, mut quota: Quota, partition: Option<u8>) -> Quota {
        if let Some(capacity) = self.capacities.get(&partition) {
            quota.max.runs = quota.max.runs.min(capacity.runs);
            quota.max.bytes = quota.max.bytes.min(capacity.bytes);
        }
        quota
    }
}

impl Room<'_> {
    /// The write has been refused.
    pub(super) fn release(&self) {
        if let Some((totals, write)) = self.reservation {
            totals.lock().release(write);
        }
    }
}

impl Drop for Room<'_> {
    fn drop(&mut self) {
        if let Some((totals, write)) = self.reservation {
            let mut snapshot = totals.lock();
            snapshot.in_flight = snapshot.in_flight - write.added;
            let settled = &mut snapshot.traffic[write.partition].settled;
            *settled = *settled + write.added;
        }
    }
}

impl Spread {
    fn change(&mut self, partition: Option<u8>, new: impl FnOnce(Usage) -> Usage) {
        let (outside, part) = (self.outside(partition), &mut self.parts[partition]);
        *part = new(*part);
        self.sum = outside + *part;
    }

    fn outside(&self, partition: Option<u8>) -> Usage {
        self.sum - self.parts[partition]
    }
}

impl<T: Copy + Default> Default for Parts<T> {
    fn default() -> Self {
        Self([T::default(); _])
    }
}

impl<T> Index<Option<u8>> for Parts<T> {
    type Output = T;

    fn index(&self, partition: Option<u8>) -> &T {
        &self.0[partition.map_or(0, usize::from)]
    }
}

impl<T> IndexMut<Option<u8>> for Parts<T> {
    fn index_mut(&mut self, partition: Option<u8>) -> &mut T {
        &mut self.0[partition.map_or(0, usize::from)]
    }
}
