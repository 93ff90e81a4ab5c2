//! The one writer of a run. Every write can be repeated, so a lost reply does no harm.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use tokio_util::sync::DropGuard;

use super::channels::{Channel, Local, Ownership};
use super::outbox::{Ahead, Journal};
use super::{
    Appended, Attachment, Backend, Claim, Digest, EventLines, Handle, NewRun, Quota, Store,
    StoreError,
};
use crate::resume::Options;

/// A larger batch is not worth keeping beside the store for as long as the run is silent.
const SHARED_BYTES: usize = 8 << 10;

/// Call [`claim`](Self::claim), perhaps [`attach`](Self::attach), and [`commit`](Self::commit); then
/// [`abandon`](Self::abandon), or [`open`](Self::open), [`append`](Self::append) and
/// [`close`](Self::close). Dropped before `commit` it leaves no trace, and after that it loses the run.
pub(in crate::resume) struct Owner {
    pub(super) store: Store,
    channel: Arc<Channel>,
    lease: Duration,
    retention: Duration,
    quota: Quota,
    /// Whose share the run counts against.
    caller: Digest,
    hold: Hold,
    /// Present if the run is kept in a file until a webhook has taken it.
    pub(super) journal: Option<Arc<Journal>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Hold {
    Nothing,
    Claimed,
    Committed,
}

impl Store {
    /// Prepares to be the one writer of a run, which must be claimed next.
    pub(in crate::resume) fn own(&self, run: &NewRun, options: &Options) -> Owner {
        Owner::new(self.clone(), run, options)
    }
}

impl Owner {
    fn new(store: Store, run: &NewRun, options: &Options) -> Self {
        let channel = store.channels.channel(run.handle);
        channel
            .ownership
            .send_replace(Ownership::Here(Local::default()));
        Self {
            store,
            channel,
            lease: options.lease,
            retention: options.retention,
            quota: Quota::of(options),
            caller: run.caller,
            hold: Hold::Nothing,
            journal: None,
        }
    }

    pub(in crate::resume) fn handle(&self) -> Handle {
        self.channel.handle
    }

    /// Whether any are in this process.
    pub(in crate::resume) fn has_readers(&self) -> bool {
        self.channel.ownership.receiver_count() > 0
    }

    pub(in crate::resume) fn cancelled(&self) -> impl Future<Output = ()> + use<> {
        self.channel.cancellation.clone().cancelled_owned()
    }

    /// Cancels the run when it is dropped.
    pub(in crate::resume) fn cancel_guard(&self) -> DropGuard {
        self.channel.cancellation.clone().drop_guard()
    }

    pub(in crate::resume) async fn claim(
        &mut self,
        new: &NewRun,
        options: &Options,
    ) -> Result<Claim, StoreError> {
        let claim = on_backend!(&self.store.backend,
            Memory(memory) => memory.claim(new, options),
            Redis(redis) => redis.claim(new, options).await?,
        );
        if let Claim::Granted = claim {
            self.hold = Hold::Claimed;
        }
        Ok(claim)
    }

    pub(in crate::resume) async fn attach(
        &self,
        attachments: &[(Attachment, Bytes)],
    ) -> Result<Appended, StoreError> {
        let handle = self.handle();
        on_backend!(&self.store.backend,
            Memory(memory) => Ok(memory.attach(handle, attachments, self.quota)),
            Redis(redis) => redis.attach(handle, self.caller, attachments, self.quota).await,
        )
    }

    /// The agent is about to be called, and may act.
    pub(in crate::resume) fn commit(&mut self) {
        self.hold = Hold::Committed;
    }

    /// Leaves no trace of the run.
    pub(in crate::resume) async fn abandon(&mut self) {
        if let Some(journal) = &self.journal {
            // The journal's own task tries again, and logs why.
            let _ = Box::pin(journal.remove()).await;
        }
        self.hold = Hold::Nothing;
        on_backend!(&self.store.backend,
            Memory(memory) => memory.remove(self.handle()),
            Redis(redis) => redis.abandon(self.handle(), self.caller, self.lease).await,
        )
    }

    /// The agent has answered with a stream.
    pub(in crate::resume) async fn open(&self, cors: &str) -> Result<(), StoreError> {
        on_backend!(&self.store.backend,
            Memory(memory) => memory.open(self.handle(), cors),
            Redis(redis) => {
                redis
                    .open(self.handle(), cors, self.lease)
                    .await?
            },
        );
        self.channel.ownership.send_modify(|_| {});
        Ok(())
    }

    pub(in crate::resume) fn is_journaled(&self) -> bool {
        self.journal.is_some()
    }

    /// Puts on disk the lines that are appended next, and whether they are the last, so that no client
    /// is told of an ending that the webhook could miss.
    pub(in crate::resume) async fn flush(&self, lines: &[u8], is_end: bool) {
        if let Some(journal) = &self.journal {
            // The journal's own task tries again, and logs why.
            let _ = Box::pin(journal.save(None, Ahead { lines, is_end })).await;
        }
    }

    pub(in crate::resume) async fn append(
        &self,
        batch: EventLines,
    ) -> Result<Appended, StoreError> {
        let handle = self.handle();
        let appended = on_backend!(&self.store.backend,
            Memory(memory) => memory.append(handle, &batch, Some(self.quota)),
            Redis(redis) => {
                Box::pin(redis.append(handle, self.caller, &batch, self.quota, self.lease)).await?
            },
        );
        if let Appended::Stored = appended {
            self.channel.ownership.send_replace(Ownership::Here(Local {
                count: batch.events.end,
                latest: (batch.lines.len() <= SHARED_BYTES).then_some(batch),
            }));
        }
        Ok(appended)
    }

    /// Keeps the run alive, and says how long ago a reader last asked the store for it.
    pub(in crate::resume) async fn renew(&self) -> Result<Duration, StoreError> {
        on_backend!(&self.store.backend,
            Memory(memory) => Ok(memory.unread_for(self.handle())),
            Redis(redis) => {
                let renewal = redis.renew(self.handle(), self.lease, self.retention);
                let (unread, is_cancelled) = renewal.await?;
                if is_cancelled {
                    self.channel.cancellation.cancel();
                }
                Ok(unread)
            },
        )
    }

    /// Adds the last events whatever the limits, and starts the retention.
    pub(in crate::resume) async fn close(&mut self, batch: EventLines) -> Result<(), StoreError> {
        let (handle, retention) = (self.handle(), self.retention);
        self.flush(&batch.lines, true).await;
        on_backend!(&self.store.backend,
            Memory(memory) => memory.close(handle, Some(&batch), retention),
            Redis(redis) => redis.close(handle, &batch, self.lease, retention).await?,
        );
        self.hold = Hold::Nothing;
        Ok(())
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        match (&self.store.backend, self.hold) {
            (Backend::Memory(memory), Hold::Claimed) => memory.remove(self.handle()),
            (Backend::Memory(memory), Hold::Committed) => {
                memory.close(self.handle(), None, self.retention);
            }
            #[cfg(feature = "redis")]
            (Backend::Redis(redis), Hold::Claimed) => {
                redis.abandon_later(self.handle(), self.caller, self.lease)
            }
            // In Redis, the lease lapses.
            _ => {}
        }
        if self.hold == Hold::Committed {
            (self.store.channels.lost_runs).fetch_add(1, Ordering::Relaxed);
        }
        self.channel.ownership.send_replace(match self.hold {
            Hold::Committed => Ownership::GivenUp,
            Hold::Nothing | Hold::Claimed => Ownership::Elsewhere,
        });
    }
}
