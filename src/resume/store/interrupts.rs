//! The records of interrupts, as texts, in either kind of store. Each operation is atomic.

use std::fmt;
use std::time::Duration;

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
pub(in crate::resume) struct ClaimRequest {
    /// It must be the stored one, so that a ruling on a forgery claims nothing.
    pub proposal: String,
    pub audit: String,
    /// Otherwise it only learns of an earlier claim.
    pub may_consume: bool,
    pub awaits_result: bool,
    /// Whether [`InterruptStore::listed_claims`] gives it.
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
pub(in crate::resume) struct InterruptStore(Backend);

macro_rules! on_either {
    ($store:ident.$operation:ident($($argument:expr),*)) => {
        on_backend!(&$store.0,
            Memory(memory) => Ok(memory.interrupts().$operation($($argument),*)),
            Redis(redis) => redis.$operation($($argument),*).await,
        )
    };
}

impl InterruptStore {
    pub(in crate::resume) fn of(store: Store) -> Self {
        Self(store.backend)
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
        request: &ClaimRequest,
    ) -> Result<Claimed, StoreError> {
        on_either!(self.claim_entry(key, request))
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

impl fmt::Debug for InterruptStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InterruptStore").finish_non_exhaustive()
    }
}
