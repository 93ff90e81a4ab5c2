//! A thread as it was read at one revision, with changes that are not yet stored.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::record::{self, ENTRIES, Entry, HEAD, Head, Stored, entry_name, message_name};
use crate::resume::Runs;
use crate::resume::store::StoreError;
use crate::resume::store::documents::{ABSENT, Address, Change, INDEX, Written, new_revision};

/// Why a draft cannot be completed.
pub(super) enum Failure {
    /// Someone else has changed the thread, so the work must begin again.
    Changed,
    Full,
    Store(StoreError),
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

/// Repeats an attempt for as long as it finds that its thread has changed.
pub(super) async fn until_unchanged<T, F: Future<Output = Result<T, Failure>>>(
    mut attempt: impl FnMut() -> F,
) -> Result<T, Failure> {
    loop {
        match attempt().await {
            Err(Failure::Changed) => tokio::task::yield_now().await,
            result => return result,
        }
    }
}

pub(super) struct Draft {
    pub(super) runs: Arc<Runs>,
    pub(super) address: Address,
    pub(super) revision: u64,
    pub(super) head: Head,
    /// The size of all threads of its user.
    pub(super) user_bytes: u64,
    /// Reads see these. `None` removes a part.
    changes: BTreeMap<String, Option<Bytes>>,
}

impl Draft {
    /// If there is no such thread, this is a new one with this id.
    pub(super) async fn read(
        runs: &Arc<Runs>,
        address: Address,
        id: &str,
    ) -> Result<Self, StoreError> {
        let found = (runs.store.documents.parts(address, vec![HEAD.into()])).await?;
        let head = match found.parts.first().and_then(Option::as_ref) {
            None if found.revision == ABSENT => Head::new(id),
            None => return Err(StoreError::corrupt()),
            Some(head) => Head::read(head)?,
        };
        Ok(Self {
            runs: runs.clone(),
            address,
            revision: found.revision,
            head,
            user_bytes: found.user_bytes,
            changes: BTreeMap::new(),
        })
    }

    pub(super) async fn parts(&self, names: Vec<String>) -> Result<Vec<Option<Bytes>>, Failure> {
        let unchanged = names.iter().filter(|it| !self.changes.contains_key(*it));
        let unchanged: Vec<_> = unchanged.cloned().collect();
        let mut stored = Vec::new().into_iter();
        if self.revision != ABSENT && !unchanged.is_empty() {
            let found = (self.runs.store.documents.parts(self.address, unchanged)).await?;
            self.check(found.revision)?;
            stored = found.parts.into_iter();
        }
        let part = |name| (self.changes.get(name).cloned()).or_else(|| stored.next());
        Ok(names.iter().map(part).map(Option::flatten).collect())
    }

    pub(super) async fn part(&self, name: &str) -> Result<Option<Bytes>, Failure> {
        Ok(self.parts(vec![name.into()]).await?.pop().flatten())
    }

    /// The parts with these names, which are JSON.
    pub(super) async fn values<T: DeserializeOwned>(
        &self,
        names: Vec<String>,
    ) -> Result<Vec<Option<T>>, Failure> {
        let parts = self.parts(names).await?.into_iter();
        let values = parts.map(|part| part.map(|it| record::decode(&it)).transpose());
        Ok(values.collect::<Result<_, _>>()?)
    }

    /// The entries of these messages, where the thread has them.
    pub(super) async fn entries_of(&self, of: &[Stored]) -> Result<Vec<Option<Entry>>, Failure> {
        let names = of.iter().map(|it| entry_name(&it.key));
        self.values(names.collect()).await
    }

    /// Every part of the index, by its name.
    pub(super) async fn index(&self) -> Result<HashMap<String, Bytes>, Failure> {
        let found = self.runs.store.documents.index(self.address).await?;
        self.check(found.revision)?;
        let mut index: HashMap<_, _> = found.parts.into_iter().collect();
        for (name, value) in self.changes.iter().filter(|it| it.0.starts_with(INDEX)) {
            index.remove(name);
            index.extend(value.clone().map(|value| (name.clone(), value)));
        }
        Ok(index)
    }

    /// The key and the entry of every message, in order.
    pub(super) async fn entries(&self) -> Result<Vec<(String, Entry)>, Failure> {
        let mut entries = Vec::new();
        for (name, value) in self.index().await? {
            if let Some(key) = name.strip_prefix(ENTRIES) {
                entries.push((key.to_owned(), record::decode::<Entry>(&value)?));
            }
        }
        entries.sort_unstable_by_key(|(_, entry)| entry.position);
        Ok(entries)
    }

    pub(super) fn set(&mut self, name: impl Into<String>, value: Option<Bytes>) {
        self.changes.insert(name.into(), value);
    }

    pub(super) fn put_message(&mut self, message: Stored) {
        self.set(
            entry_name(&message.key),
            Some(record::encode(&message.entry)),
        );
        self.set(message_name(&message.key), Some(message.json.into()));
    }

    pub(super) fn remove_message(&mut self, key: &str) {
        self.set(entry_name(key), None);
        self.set(message_name(key), None);
    }

    pub(super) fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    /// Stores the changes, all or none. A change that begins a run has a `memory_limit`.
    pub(super) async fn commit(&mut self, memory_limit: Option<u64>) -> Result<(), Failure> {
        let mut parts = Vec::from_iter(self.changes.clone());
        parts.push((HEAD.into(), Some(record::encode(&self.head))));
        let revision = new_revision();
        let change = Change {
            address: self.address,
            from: self.revision,
            to: revision,
            parts,
            memory_limit,
        };
        written(self.runs.store.documents.change(change).await?)?;
        self.revision = revision;
        self.changes.clear();
        Ok(())
    }

    pub(super) async fn delete(&self) -> Result<(), Failure> {
        let deleted = self
            .runs
            .store
            .documents
            .delete(self.address, self.revision);
        deleted.await?.then_some(()).ok_or(Failure::Changed)
    }

    fn check(&self, revision: u64) -> Result<(), Failure> {
        (revision == self.revision)
            .then_some(())
            .ok_or(Failure::Changed)
    }
}

/// Adds parts that no rule depends on yet, and notes that the thread is in use. Its revision stays,
/// so nobody who is reading it has to begin again.
pub(super) async fn annotate(
    runs: &Runs,
    address: Address,
    revision: u64,
    parts: Vec<(String, Option<Bytes>)>,
) -> Result<(), Failure> {
    let change = Change {
        address,
        from: revision,
        to: revision,
        parts,
        memory_limit: None,
    };
    written(runs.store.documents.change(change).await?)
}

fn written(written: Written) -> Result<(), Failure> {
    match written {
        Written::Yes => Ok(()),
        Written::Conflict => Err(Failure::Changed),
        Written::Full => Err(Failure::Full),
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Changed => f.write_str("the thread has changed"),
            Self::Full => f.write_str("the store is full"),
            Self::Store(error) => error.fmt(f),
        }
    }
}
