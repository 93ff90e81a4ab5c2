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

pub(in crate::resume) enum Held {
    Yes,
    /// Another task has taken the delivery over, or has finished it.
    #[cfg_attr(not(feature = "redis"), expect(dead_code))]
    Elsewhere,
    RunIsGone,
}

/// One task's claim to the delivery of a run.
#[cfg_attr(not(feature = "redis"), expect(dead_code))]
pub(in crate::resume) struct DeliveryLease {
    store: Store,
    pub(super) handle: Handle,
    /// It is stored with the lease, to name a run that expires while nobody holds that.
    pub(super) name: RunName,
    pub(super) holder: Digest,
}

#[cfg_attr(not(feature = "redis"), expect(unused_variables))]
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

    /// Holds the delivery for `time`, unless another task does, and stores `span` if there is one.
    pub(in crate::resume) async fn hold(
        &self,
        time: Duration,
        span: Option<Span>,
    ) -> Result<Held, StoreError> {
        match &self.store.backend {
            Backend::Memory(memory) if memory.has(self.handle) => Ok(Held::Yes),
            Backend::Memory(_) => Ok(Held::RunIsGone),
            #[cfg(feature = "redis")]
            Backend::Redis(redis) => redis.hold(self, time, span).await,
        }
    }

    /// Takes the delivery from whichever task held it, and gives the last span that was stored.
    pub(in crate::resume) async fn take_over(&self) -> Result<Option<Span>, StoreError> {
        match &self.store.backend {
            Backend::Memory(_) => Ok(None),
            #[cfg(feature = "redis")]
            Backend::Redis(redis) => redis.take_over(self).await,
        }
    }

    /// Nobody is to deliver any more of the run.
    pub(in crate::resume) async fn finish(&self) -> Result<(), StoreError> {
        match &self.store.backend {
            Backend::Memory(_) => Ok(()),
            #[cfg(feature = "redis")]
            Backend::Redis(redis) => redis.finish_delivery(self).await,
        }
    }
}

impl Store {
    /// Some runs whose deliveries nobody holds. No other process is given them for `time`.
    #[cfg_attr(not(feature = "redis"), expect(unused_variables))]
    pub(in crate::resume) async fn lapsed_deliveries(
        &self,
        time: Duration,
    ) -> Vec<(Handle, RunName)> {
        match &self.backend {
            Backend::Memory(_) => Vec::new(),
            #[cfg(feature = "redis")]
            Backend::Redis(redis) => redis.lapsed_deliveries(time).await,
        }
    }
}
