//! The records of interrupts in this process's memory.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use crate::resume::store::interrupts::{ClaimRequest, Claimed, Entry, Key, PAGE, Stored};

#[derive(Default)]
pub(in crate::resume::store) struct Records {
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
    pub(super) fn drop_expired(&mut self) {
        let now = Instant::now();
        while let Some((deadline, key)) = self.deadlines.first().cloned()
            && deadline <= now
        {
            self.deadlines.pop_first();
            self.records.remove(&key);
        }
    }

    pub fn put_entry(
        &mut self,
        key: &Key,
        proposal: &str,
        retention: Duration,
        max: u64,
    ) -> Stored {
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

    pub fn list_entries(&self, thread: &str, named: &[Key]) -> Vec<String> {
        let open = self.oldest_under(thread, |record| record.audit.is_none());
        let named = named.iter().filter_map(|key| self.records.get(key));
        let all = open.chain(named.filter(|record| record.audit.is_some()));
        all.map(|record| record.proposal.clone()).collect()
    }

    pub fn listed_claims(&self, thread: &str) -> Vec<Entry> {
        let records = self.oldest_under(thread, |record| record.is_listed);
        records.filter_map(Record::entry).collect()
    }

    pub fn claim_entry(&mut self, key: &Key, request: &ClaimRequest) -> Claimed {
        let record = self.records.get_mut(key);
        let Some(record) = record.filter(|record| record.proposal == request.proposal) else {
            return Claimed::Refused;
        };
        match record.entry() {
            Some(entry) => return Claimed::Earlier(entry),
            None if !request.may_consume => return Claimed::Refused,
            None => {}
        }
        (record.audit, record.awaits_result) = (Some(request.audit.clone()), request.awaits_result);
        record.is_listed = request.is_listed;
        self.renew(key, request.retention);
        Claimed::Now
    }

    pub fn settle_entry(&mut self, key: &Key, result: &str, retention: Duration) -> bool {
        match self.records.get_mut(key) {
            Some(record) if record.awaits_result => {
                (record.awaits_result, record.result) = (false, Some(result.to_owned()));
                self.renew(key, retention);
                true
            }
            record => record.is_some_and(|record| record.result.as_deref() == Some(result)),
        }
    }

    pub fn unsettled_entries(&self, namespace: &str) -> Vec<Entry> {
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
