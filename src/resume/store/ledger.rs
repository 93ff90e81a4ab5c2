//! The records of interrupts, as texts, and those that are kept in memory. Each operation is atomic.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::{Backend, Store, StoreError};

/// The most unsettled claims that one listing gives.
pub(super) const PAGE: usize = 1000;

/// `NAMESPACE:THREAD:INTERRUPT`, each a digest, so that a prefix selects a namespace or a thread.
pub(in crate::resume) type Key = String;

/// A claimed interrupt.
pub(in crate::resume) struct Entry {
    pub proposal: String,
    pub audit: String,
    pub awaits_result: bool,
    pub result: Option<String>,
}

/// An attempt to claim.
pub(in crate::resume) struct Stake {
    /// It must be the stored one, so that a ruling on a forgery claims nothing.
    pub proposal: String,
    pub audit: String,
    /// Otherwise it only learns of an earlier claim.
    pub may_consume: bool,
    pub awaits_result: bool,
    /// Whether [`Ledger::listed_claims`] gives it.
    pub is_listed: bool,
    pub retention: Duration,
}

pub(in crate::resume) enum Stored {
    Kept,
    Full,
    Taken,
}

pub(in crate::resume) enum Claimed {
    Now,
    Earlier(Entry),
    Refused,
}

/// The interrupts of one [`Store`].
#[derive(Clone)]
pub(in crate::resume) struct Ledger(Backend);

macro_rules! on_either {
    ($ledger:ident.$operation:ident($($argument:expr),*)) => {
        match &$ledger.0 {
            Backend::Memory(memory) => Ok(current(&memory.interrupts).$operation($($argument),*)),
            #[cfg(feature = "redis")]
            Backend::Redis(redis) => redis.$operation($($argument),*).await,
        }
    };
}

impl Ledger {
    pub(in crate::resume) fn of(store: &Store) -> Self {
        Self(store.backend.clone())
    }

    pub(in crate::resume) async fn put_entry(
        &self,
        key: &Key,
        proposal: &str,
        retention: Duration,
        max_entries: u64,
    ) -> Result<Stored, StoreError> {
        on_either!(self.put_entry(key, proposal, retention, max_entries))
    }

    /// The thread's open proposals, oldest first, and then those of `named` that are claimed.
    pub(in crate::resume) async fn list_entries(
        &self,
        thread: &str,
        named: &[Key],
    ) -> Result<Vec<String>, StoreError> {
        on_either!(self.list_entries(thread, named))
    }

    /// The thread's claims that can be answered again without their id, oldest first.
    pub(in crate::resume) async fn listed_claims(
        &self,
        thread: &str,
    ) -> Result<Vec<Entry>, StoreError> {
        on_either!(self.listed_claims(thread))
    }

    pub(in crate::resume) async fn claim_entry(
        &self,
        key: &Key,
        stake: &Stake,
    ) -> Result<Claimed, StoreError> {
        on_either!(self.claim_entry(key, stake))
    }

    /// Whether the entry now has this result.
    pub(in crate::resume) async fn settle_entry(
        &self,
        key: &Key,
        result: &str,
        retention: Duration,
    ) -> Result<bool, StoreError> {
        on_either!(self.settle_entry(key, result, retention))
    }

    pub(in crate::resume) async fn unsettled_entries(
        &self,
        namespace: &str,
    ) -> Result<Vec<Entry>, StoreError> {
        on_either!(self.unsettled_entries(namespace))
    }
}

impl fmt::Debug for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ledger").finish_non_exhaustive()
    }
}

/// No caller sees a record that is past its time.
fn current(records: &Mutex<Records>) -> MutexGuard<'_, Records> {
    let mut all = records.lock().unwrap_or_else(PoisonError::into_inner);
    let now = Instant::now();
    while let Some((deadline, key)) = all.deadlines.first().cloned()
        && deadline <= now
    {
        all.deadlines.pop_first();
        all.records.remove(&key);
    }
    all
}

#[derive(Default)]
pub(super) struct Records {
    records: BTreeMap<Key, Record>,
    deadlines: BTreeSet<(Instant, Key)>,
}

struct Record {
    proposal: String,
    /// Present once it is claimed.
    audit: Option<String>,
    awaits_result: bool,
    is_listed: bool,
    result: Option<String>,
    deadline: Instant,
}

impl Records {
    fn put_entry(&mut self, key: &Key, proposal: &str, retention: Duration, max: u64) -> Stored {
        match self.records.get(key) {
            Some(record) if record.proposal == proposal => return Stored::Kept,
            Some(_) => return Stored::Taken,
            None if self.records.len() as u64 >= max => return Stored::Full,
            None => {}
        }
        let record = Record {
            proposal: proposal.to_owned(),
            audit: None,
            awaits_result: false,
            is_listed: false,
            result: None,
            deadline: Instant::now() + retention,
        };
        self.deadlines.insert((record.deadline, key.clone()));
        self.records.insert(key.clone(), record);
        Stored::Kept
    }

    fn list_entries(&self, thread: &str, named: &[Key]) -> Vec<String> {
        let open = self.oldest_under(thread, |record| record.audit.is_none());
        let named = named.iter().filter_map(|key| self.records.get(key));
        let all = open.chain(named.filter(|record| record.audit.is_some()));
        all.map(|record| record.proposal.clone()).collect()
    }

    fn listed_claims(&self, thread: &str) -> Vec<Entry> {
        let records = self.oldest_under(thread, |record| record.is_listed);
        records.filter_map(Record::entry).collect()
    }

    fn claim_entry(&mut self, key: &Key, stake: &Stake) -> Claimed {
        let record = self.records.get_mut(key);
        let Some(record) = record.filter(|record| record.proposal == stake.proposal) else {
            return Claimed::Refused;
        };
        match record.entry() {
            Some(entry) => return Claimed::Earlier(entry),
            None if !stake.may_consume => return Claimed::Refused,
            None => {}
        }
        (record.audit, record.awaits_result) = (Some(stake.audit.clone()), stake.awaits_result);
        record.is_listed = stake.is_listed;
        self.renew(key, stake.retention);
        Claimed::Now
    }

    fn settle_entry(&mut self, key: &Key, result: &str, retention: Duration) -> bool {
        match self.records.get_mut(key) {
            Some(record) if record.awaits_result => {
                (record.awaits_result, record.result) = (false, Some(result.to_owned()));
                self.renew(key, retention);
                true
            }
            record => record.is_some_and(|record| record.result.as_deref() == Some(result)),
        }
    }

    fn unsettled_entries(&self, namespace: &str) -> Vec<Entry> {
        let records = self.oldest_under(namespace, |record| record.awaits_result);
        records.take(PAGE).filter_map(Record::entry).collect()
    }

    fn oldest_under(
        &self,
        prefix: &str,
        is_wanted: fn(&Record) -> bool,
    ) -> std::vec::IntoIter<&Record> {
        let range = self.records.range(prefix.to_owned()..);
        let under = range.map_while(|(key, record)| key.starts_with(prefix).then_some(record));
        let mut records = Vec::from_iter(under.filter(|record| is_wanted(record)));
        records.sort_by_key(|record| record.deadline);
        records.into_iter()
    }

    fn renew(&mut self, key: &Key, retention: Duration) {
        if let Some(record) = self.records.get_mut(key) {
            self.deadlines.remove(&(record.deadline, key.clone()));
            record.deadline = Instant::now() + retention;
            self.deadlines.insert((record.deadline, key.clone()));
        }
    }
}

impl Record {
    fn entry(&self) -> Option<Entry> {
        Some(Entry {
            audit: self.audit.clone()?,
            proposal: self.proposal.clone(),
            awaits_result: self.awaits_result,
            result: self.result.clone(),
        })
    }
}
