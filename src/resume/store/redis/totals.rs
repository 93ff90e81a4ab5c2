//! Limits on a Cluster, where no key knows the totals.
//!
//! Each partition counts its own runs and bytes, and a script enforces a limit there exactly. The
//! limit that it is given is the real one, less what this process believes the others to hold.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::time::Instant;

use super::{PARTITIONS, Usage};

#[derive(Default)]
pub(super) struct Totals(Mutex<Snapshot>);

pub(super) struct Snapshot {
    pub(super) taken: Option<Instant>,
    /// Whether every partition answered.
    pub(super) is_whole: bool,
    pub(super) partitions: [Usage; PARTITIONS as usize],
}

impl Default for Snapshot {
    fn default() -> Self {
        Self {
            taken: None,
            is_whole: true,
            partitions: [Usage::default(); _],
        }
    }
}

impl Totals {
    /// What all partitions but this one hold. On a single Redis that is nothing.
    pub(super) fn outside(&self, partition: Option<u8>) -> Usage {
        partition.map_or_else(Usage::default, |own| self.sum(|other| other != own))
    }

    pub(super) fn add(&self, partition: Option<u8>, added: Usage) {
        if let Some(partition) = partition {
            let usage = &mut self.lock().partitions[usize::from(partition)];
            (usage.runs, usage.bytes) = (usage.runs + added.runs, usage.bytes + added.bytes);
        }
    }

    pub(super) fn withdraw(&self, partition: Option<u8>) {
        if let Some(partition) = partition {
            let usage = &mut self.lock().partitions[usize::from(partition)];
            usage.runs = usage.runs.saturating_sub(1);
        }
    }

    pub(super) fn sum(&self, counts: impl Fn(u8) -> bool) -> Usage {
        let snapshot = self.lock();
        let counted = (0..)
            .zip(&snapshot.partitions)
            .filter(|(partition, _)| counts(*partition));
        counted.fold(Usage::default(), |sum, (_, usage)| Usage {
            runs: sum.runs + usage.runs,
            bytes: sum.bytes + usage.bytes,
        })
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Snapshot> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
