//! Documents in this process's memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

use super::{ABSENT, Address, Change, Digest, Found, INDEX, Place, Written, now, size};

#[derive(Default)]
pub(in crate::resume) struct Memory(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    documents: HashMap<Digest, Document>,
    lists: BTreeSet<(Digest, Place)>,
    by_use: BTreeSet<Place>,
    user_bytes: HashMap<Digest, u64>,
    bytes: u64,
}

struct Document {
    address: Address,
    revision: u64,
    updated: u64,
    used: u64,
    bytes: u64,
    parts: BTreeMap<String, Bytes>,
}

impl Tables {
    fn found<T>(&self, address: Address, parts: Vec<T>) -> Found<T> {
        Found {
            revision: self.revision(address),
            user_bytes: self.user_bytes.get(&address.user).copied().unwrap_or(0),
            parts,
        }
    }

    fn revision(&self, address: Address) -> u64 {
        (self.documents.get(&address.key)).map_or(ABSENT, |it| it.revision)
    }

    fn take(&mut self, address: Address) -> Option<Document> {
        let document = self.documents.remove(&address.key)?;
        (self.lists).remove(&(address.list, (document.updated, address.key)));
        self.by_use.remove(&(document.used, address.key));
        self.bytes -= document.bytes;
        let rest = self.user_bytes.remove(&address.user).unwrap_or(0) - document.bytes;
        (self.user_bytes).extend((rest > 0).then_some((address.user, rest)));
        Some(document)
    }

    fn put(&mut self, document: Document) {
        let Address { user, list, key } = document.address;
        self.lists.insert((list, (document.updated, key)));
        self.by_use.insert((document.used, key));
        self.bytes += document.bytes;
        *self.user_bytes.entry(user).or_default() += document.bytes;
        self.documents.insert(key, document);
    }
}

impl Memory {
    pub(super) fn parts(&self, address: Address, names: Vec<String>) -> Found<Option<Bytes>> {
        let all = self.lock();
        let document = all.documents.get(&address.key);
        let parts = names.iter().map(|name| document?.parts.get(name).cloned());
        all.found(address, parts.collect())
    }

    pub(super) fn index(&self, address: Address) -> Found<(String, Bytes)> {
        let all = self.lock();
        let document = all.documents.get(&address.key).into_iter();
        let parts = document.flat_map(|it| it.parts.range(INDEX.to_owned()..));
        let parts = parts.take_while(|(name, _)| name.starts_with(INDEX));
        all.found(
            address,
            parts.map(|it| (it.0.clone(), it.1.clone())).collect(),
        )
    }

    pub(super) fn change(&self, change: Change) -> Written {
        let (mut all, address, time) = (self.lock(), change.address, now());
        if !change.may_follow(all.revision(address)) {
            return Written::Conflict;
        } else if change.memory_limit.is_some_and(|limit| all.bytes >= limit) {
            return Written::Full;
        }
        let mut document = all.take(address).unwrap_or(Document {
            address,
            revision: ABSENT,
            updated: time,
            used: time,
            bytes: 0,
            parts: BTreeMap::new(),
        });
        for (name, value) in change.parts {
            document.bytes += size(&name, value.as_ref());
            document.bytes -= size(&name, document.parts.remove(&name).as_ref());
            // A slice would keep all of the buffer that it is in.
            (document.parts).extend(value.map(|it| (name, Bytes::copy_from_slice(&it))));
        }
        if document.revision != change.to {
            (document.revision, document.updated) = (change.to, time);
        }
        document.used = time;
        all.put(document);
        Written::Yes
    }

    pub(super) fn delete(&self, address: Address, revision: u64) -> bool {
        let mut all = self.lock();
        if all.revision(address) == revision {
            all.take(address);
        }
        all.revision(address) == ABSENT
    }

    pub(super) fn list(
        &self,
        _user: Digest,
        list: Digest,
        start: Option<Place>,
        count: usize,
    ) -> Vec<Place> {
        let (all, start) = (self.lock(), start.unwrap_or((u64::MAX, list)));
        let older = all.lists.range(..(list, start)).rev();
        let places = older.take_while(|it| it.0 == list).map(|it| it.1);
        places.take(count).collect()
    }

    pub(super) fn unused_since(&self, time: u64, count: usize) -> Vec<Address> {
        let all = self.lock();
        let unused = all.by_use.iter().take_while(|it| it.0 < time).take(count);
        (unused.filter_map(|it| Some(all.documents.get(&it.1)?.address))).collect()
    }

    fn lock(&self) -> MutexGuard<'_, Tables> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
