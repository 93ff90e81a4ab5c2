//! Which process delivers a run to the webhook, and how far it has come.
//!
//! One task at a time holds a lease on a delivery. When that lapses, any process may take it over.
//! A file has one process, so there the next one takes over all deliveries in the outbox. A store in
//! memory ends with its process, and so needs to remember none of this.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::outbox::{Ahead, Journal};
use super::{Backend, Digest, Handle, Ids, Owner, RunName, Store, StoreError};
use crate::resume::Options;

/// The events of one request to the webhook. It is stored before that is first sent, so that
/// whoever repeats the request sends the same.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
pub(in crate::resume) struct Span {
    /// The number of events before it, and up to its end.
    pub(in crate::resume) after: u64,
    pub(in crate::resume) end: u64,
    pub(in crate::resume) is_last: bool,
}

/// What another process needs to go on with a delivery.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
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
    pub(in crate::resume) handle: Handle,
    /// It is stored with the lease, to name a run that expires while nobody holds that.
    pub(in crate::resume) name: RunName,
    pub(super) holder: Digest,
    journal: Option<Arc<Journal>>,
}

impl DeliveryLease {
    fn new(store: Store, handle: Handle, name: RunName, journal: Option<Arc<Journal>>) -> Self {
        let holder = Digest::random();
        Self {
            store,
            handle,
            name,
            holder,
            journal,
        }
    }

    /// Notes that the run of `owner` is to be delivered, and holds that for `time`. `None` if the
    /// disk is full.
    pub(in crate::resume) async fn begin(
        owner: &mut Owner,
        ids: &Ids,
        user: &str,
        time: Duration,
    ) -> Result<Option<Self>, StoreError> {
        let (store, handle) = (owner.store.clone(), owner.handle());
        let record = DeliveryRecord {
            user: Some(user.to_owned()),
            ..DeliveryRecord::default()
        };
        if let Some(outbox) = &store.outbox {
            let Some(journal) = outbox.add(handle, ids.clone(), record.clone()).await? else {
                return Ok(None);
            };
            owner.journal = Some(journal);
        }
        let lease = Self::new(
            store,
            handle,
            RunName::of(&ids.run_id),
            owner.journal.clone(),
        );
        lease.hold(time, Some(&record)).await?;
        Ok(Some(lease))
    }

    /// Holds the delivery for `time`, unless another task does, and stores `record` if there is one.
    pub(in crate::resume) async fn hold(
        &self,
        time: Duration,
        record: Option<&DeliveryRecord>,
    ) -> Result<Held, StoreError> {
        if let (Some(journal), Some(_)) = (&self.journal, record) {
            // A full disk does not stop a delivery, since that is what frees it.
            Box::pin(journal.save(record, Ahead::default())).await?;
        }
        on_backend!(&self.store.backend,
            Memory(memory) => Ok(if memory.has(self.handle) { Held::Yes } else { Held::RunIsGone }),
            Redis(redis) => redis.hold(self, time, record).await,
        )
    }

    /// Takes the delivery from whichever task held it, and gives what that has stored. The run is
    /// there to be delivered for `retention` from now.
    pub(in crate::resume) async fn take_over(
        &self,
        retention: Duration,
    ) -> Result<DeliveryRecord, StoreError> {
        if let Some(journal) = &self.journal {
            return Ok(journal.delivery().await);
        }
        on_backend!(&self.store.backend,
            Memory(_) => Ok(DeliveryRecord::default()),
            Redis(redis) => redis.take_over(self, retention).await,
        )
    }

    /// Nobody is to deliver any more of the run.
    pub(in crate::resume) async fn finish(&self) -> Result<(), StoreError> {
        if let Some(journal) = &self.journal {
            return journal.remove().await;
        }
        on_backend!(&self.store.backend,
            Memory(_) => Ok(()),
            Redis(redis) => redis.finish_delivery(self).await,
        )
    }
}

impl Store {
    /// Some deliveries that nobody holds. No other process is given them for a lease.
    pub(in crate::resume) async fn lapsed_deliveries(
        &self,
        options: &Options,
    ) -> Vec<DeliveryLease> {
        let lease = |handle, name, journal| DeliveryLease::new(self.clone(), handle, name, journal);
        if let Some(outbox) = &self.outbox {
            let restored = outbox.restore(options.retention).await.into_iter();
            return (restored.map(|(handle, name, it)| lease(handle, name, Some(it)))).collect();
        }
        let lapsed: Vec<_> = on_backend!(&self.backend,
            Memory(_) => Vec::new(),
            Redis(redis) => redis.lapsed_deliveries(options.lease).await,
        );
        (lapsed
            .into_iter()
            .map(|(handle, name)| lease(handle, name, None)))
        .collect()
    }
}
