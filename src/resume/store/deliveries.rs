//! Which process delivers a run to the webhook, and how far it has come.
//!
//! One task at a time holds a lease on a delivery. When that lapses, any process may take it over.
//! A store in memory ends with its process, and so needs to remember none of this.

use std::time::Duration;

use super::{Backend, Digest, Handle, RunName, Store, StoreError};

/// The events of one request to the webhook. It is stored before that is first sent, so that
/// whoever repeats the request sends the same.
#[derive(Clone, Copy, Default, PartialEq)]
pub(in crate::resume) struct Span {
    /// The number of events before it, and up to its end.
    pub(in crate::resume) after: u64,
    pub(in crate::resume) end: u64,
    pub(in crate::resume) is_last: bool,
}

/// What another process needs to go on with a delivery. A part that is absent is not written.
#[derive(Default)]
pub(in crate::resume) struct DeliveryRecord {
    pub(in crate::resume) user: Option<String>,
    /// The latest batch.
    pub(in crate::resume) span: Option<Span>,
    /// The delivery's own note of the events that it has not sent.
    pub(in crate::resume) left_out: Option<String>,
}

pub(in crate::resume) enum Held {
    Yes,
    /// Another task has taken the delivery over, or has finished it.
    Elsewhere,
    RunIsGone,
}

/// One task's claim to the delivery of a run.
pub(in crate::resume) struct DeliveryLease {
    store: Store,
    pub(super) handle: Handle,
    /// It is stored with the lease, to name a run that expires while nobody holds that.
    pub(super) name: RunName,
    pub(super) holder: Digest,
}

impl DeliveryLease {
    pub(in crate::resume) fn new(store: Store, handle: Handle, name: RunName) -> Self {
        let holder = Digest::random();
        Self {
            store,
            handle,
            name,
            holder,
        }
    }

    /// Holds the delivery for `time`, unless another task does, and stores `record` if there is one.
    pub(in crate::resume) async fn hold(
        &self,
        time: Duration,
        record: Option<&DeliveryRecord>,
    ) -> Result<Held, StoreError> {
        on_backend!(&self.store.backend,
            Memory(memory) => Ok(if memory.has(self.handle) { Held::Yes } else { Held::RunIsGone }),
            Redis(redis) => redis.hold(self, time, record).await,
        )
    }

    /// Takes the delivery from whichever task held it, and gives what that has stored.
    pub(in crate::resume) async fn take_over(&self) -> Result<DeliveryRecord, StoreError> {
        on_backend!(&self.store.backend,
            Memory(_) => Ok(DeliveryRecord::default()),
            Redis(redis) => redis.take_over(self).await,
        )
    }

    /// Nobody is to deliver any more of the run.
    pub(in crate::resume) async fn finish(&self) -> Result<(), StoreError> {
        on_backend!(&self.store.backend,
            Memory(_) => Ok(()),
            Redis(redis) => redis.finish_delivery(self).await,
        )
    }
}

impl Store {
    /// Some runs whose deliveries nobody holds. No other process is given them for `time`.
    pub(in crate::resume) async fn lapsed_deliveries(
        &self,
        time: Duration,
    ) -> Vec<(Handle, RunName)> {
        on_backend!(&self.backend,
            Memory(_) => Vec::new(),
            Redis(redis) => redis.lapsed_deliveries(time).await,
        )
    }
}
