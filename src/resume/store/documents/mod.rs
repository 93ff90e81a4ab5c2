//! Documents, which is how a store keeps what must last. A backend holds none of a thread's rules.
//!
//! A document is named parts and a revision. It is read in parts, and changed only if its revision is
//! still the one that was read.

pub(super) mod memory;
#[cfg(feature = "sqlite")]
pub(super) mod sqlite;

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;

use super::{Digest, StoreError};

/// The parts whose names start with this are small, and can be [read together](Documents::index).
pub(in crate::resume) const INDEX: &str = "index:";

/// The revision of a document that does not exist.
pub(in crate::resume) const ABSENT: u64 = 0;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::resume) struct Address {
    /// Whose bytes it counts as. On a Cluster, all documents of one user share a partition.
    pub(in crate::resume) user: Digest,
    /// Which list it is in.
    pub(in crate::resume) list: Digest,
    pub(in crate::resume) key: Digest,
}

/// A place in a list: when a document was updated, in Unix milliseconds, and its key.
pub(in crate::resume) type Place = (u64, Digest);

/// What was read of a document at one moment.
pub(in crate::resume) struct Found<T> {
    pub(in crate::resume) revision: u64,
    /// The size of all documents of its user.
    pub(in crate::resume) user_bytes: u64,
    pub(in crate::resume) parts: Vec<T>,
}

/// One atomic write. Repeating it changes nothing more, so a lost reply does no harm.
pub(in crate::resume) struct Change {
    pub(in crate::resume) address: Address,
    /// The revision that was read, and the one after the change. If they are the same, the document
    /// keeps its place in its list.
    pub(in crate::resume) from: u64,
    pub(in crate::resume) to: u64,
    /// `None` removes a part.
    pub(in crate::resume) parts: Vec<(String, Option<Bytes>)>,
    /// Present if the change begins something, and so gives way when memory is short. It is the most
    /// that a store in this process's memory may hold.
    pub(in crate::resume) memory_limit: Option<u64>,
}

impl Change {
    fn may_follow(&self, revision: u64) -> bool {
        revision == self.from || revision == self.to
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::resume) enum Written {
    Yes,
    /// The document has another revision.
    Conflict,
    Full,
}

#[derive(Clone)]
pub(in crate::resume) enum Documents {
    Memory(Arc<memory::Memory>),
    #[cfg(feature = "sqlite")]
    Sqlite(Arc<sqlite::Sqlite>),
    #[cfg(feature = "redis")]
    Redis(Arc<super::redis::Redis>),
}

/// Calls the method of this name on whichever backend there is.
macro_rules! on_any {
    ($documents:expr, $method:ident($($argument:expr),*)) => {
        match $documents {
            Self::Memory(memory) => Ok(memory.$method($($argument),*)),
            #[cfg(feature = "sqlite")]
            Self::Sqlite(sqlite) => sqlite.$method($($argument),*).await,
            #[cfg(feature = "redis")]
            Self::Redis(redis) => redis.$method($($argument),*).await,
        }
    };
}

impl Documents {
    /// The parts with these names, in their order.
    pub(in crate::resume) async fn parts(
        &self,
        address: Address,
        names: Vec<String>,
    ) -> Result<Found<Option<Bytes>>, StoreError> {
        on_any!(self, parts(address, names))
    }

    /// The parts whose names start with [`INDEX`], in any order.
    pub(in crate::resume) async fn index(
        &self,
        address: Address,
    ) -> Result<Found<(String, Bytes)>, StoreError> {
        on_any!(self, index(address))
    }

    /// It has reached the disk when this returns, as far as the store has one.
    pub(in crate::resume) async fn change(&self, change: Change) -> Result<Written, StoreError> {
        on_any!(self, change(change))
    }

    /// Says whether the document is gone, which it is not if it has another revision.
    pub(in crate::resume) async fn delete(
        &self,
        address: Address,
        revision: u64,
    ) -> Result<bool, StoreError> {
        on_any!(self, delete(address, revision))
    }

    /// Up to `count` documents of a list that come after `start`, the newest first.
    pub(in crate::resume) async fn list(
        &self,
        user: Digest,
        list: Digest,
        start: Option<Place>,
        count: usize,
    ) -> Result<Vec<Place>, StoreError> {
        on_any!(self, list(user, list, start, count))
    }

    /// Up to `count` threads, or that many in each partition, with no change since `time`.
    pub(in crate::resume) async fn unused_since(
        &self,
        time: u64,
        count: usize,
    ) -> Result<Vec<Address>, StoreError> {
        on_any!(self, unused_since(time, count))
    }
}

/// A revision that no other change has, so that a deleted document's is never met again.
pub(in crate::resume) fn new_revision() -> u64 {
    // The lowest 62 bits of a UUID are random.
    uuid::Uuid::new_v4().as_u64_pair().1 << 2 >> 2 | 1
}

/// The user and the list of the documents that are deliveries, and not threads.
pub(super) fn outbox() -> Digest {
    Digest::of("outbox", [])
}

/// Waits for the next whole second. All live runs write then, so that they share one wait for the disk.
pub(in crate::resume) fn next_journal_time() -> tokio::time::Sleep {
    tokio::time::sleep(std::time::Duration::from_millis(1000 - now() % 1000))
}

/// In Unix milliseconds.
pub(in crate::resume) fn now() -> u64 {
    let time = SystemTime::now().duration_since(UNIX_EPOCH);
    time.map_or(0, |it| it.as_millis() as u64)
}

/// What a part counts as.
fn size(name: &str, value: Option<&Bytes>) -> u64 {
    value.map_or(0, |it| (name.len() + it.len()) as u64)
}
