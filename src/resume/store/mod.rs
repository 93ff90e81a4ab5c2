//! Where runs are kept. A store knows lines and counts, and nothing of events or HTTP.

#![cfg_attr(
    not(feature = "redis"),
    allow(
        dead_code,
        unused_variables,
        reason = "only Redis has leases, partitions and failures"
    )
)]

/// Does one thing with a store in memory and another with Redis, which is an optional feature.
macro_rules! on_backend {
    ($backend:expr, Memory($memory:pat) => $in_memory:expr, Redis($redis:pat) => $in_redis:expr $(,)?) => {
        match $backend {
            Backend::Memory($memory) => $in_memory,
            #[cfg(feature = "redis")]
            Backend::Redis($redis) => $in_redis,
        }
    };
}

mod channels;
mod deliveries;
pub(super) mod documents;
mod error;
mod ids;
pub(super) mod interrupts;
mod memory;
mod outbox;
mod owner;
mod quota;
mod records;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "gateway")]
mod usage;

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

pub(super) use channels::Watch;
pub(super) use deliveries::{DeliveryLease, DeliveryRecord, Held, Span};
pub use error::StoreError;
pub(super) use error::retry;
pub(super) use ids::{Digest, Handle, Ids, RunName};
pub(super) use owner::Owner;
pub(super) use records::{
    Appended, Attachment, Claim, EventLines, LONGEST, Limit, NewRun, Page, Record, Replay, Size,
    Stage,
};

use self::channels::Channels;
use self::documents::Documents;
use self::memory::Memory;
use self::outbox::Outbox;
use self::quota::{Purpose, Quota};
use self::records::{Usage, skip_lines};

/// Holds runs, threads and pending interrupts: in memory, in a file or in Redis. Clones share it.
#[derive(Clone)]
pub struct Store {
    backend: Backend,
    pub(super) documents: Documents,
    /// Present if runs are in memory and documents outlast the process.
    outbox: Option<Arc<Outbox>>,
    channels: Arc<Channels>,
}

#[derive(Clone)]
enum Backend {
    Memory(Arc<Memory>),
    #[cfg(feature = "redis")]
    Redis(Arc<redis::Redis>),
}

impl Store {
    /// A store that needs no set-up, and whose runs and threads end with the process. Its threads are
    /// bounded by [`with_max_total_bytes`](super::Options::with_max_total_bytes).
    pub fn memory() -> Self {
        Self {
            backend: Backend::Memory(Arc::default()),
            documents: Documents::Memory(Arc::default()),
            outbox: None,
            channels: Arc::default(),
        }
    }

    /// A store that keeps threads, and the runs that a webhook has not taken, in an SQLite database.
    /// The events of other runs, and [`Approvals`](super::Approvals), stay in memory.
    ///
    /// A new file is readable by its owner only. One process at a time can have it open.
    #[cfg(feature = "sqlite")]
    pub fn file(path: impl AsRef<std::path::Path>) -> Result<Self, StoreError> {
        let database = documents::sqlite::Sqlite::open(path.as_ref())?;
        let (memory, documents) = (
            Arc::<Memory>::default(),
            Documents::Sqlite(Arc::new(database)),
        );
        Ok(Self {
            outbox: Some(Outbox::new(documents.clone(), memory.clone())),
            backend: Backend::Memory(memory),
            documents,
            channels: Arc::default(),
        })
    }

    /// A store in Redis or Valkey, which any number of processes can share.
    ///
    /// The URL is `redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]`, or with the `tls` feature
    /// `rediss://…`. For a Cluster it is `redis-cluster://[[USER]:PASSWORD@]HOST:PORT[,HOST:PORT…]`
    /// or `rediss-cluster://…`. Percent-encode any `/`, `?`, `#` or `%` in the password. It connects at
    /// its first use, and again whenever the connection has broken.
    ///
    /// TLS uses the process's default provider of rustls. A program that also has `aws-lc-rs` in
    /// its rustls must call `CryptoProvider::install_default` first, or rustls panics.
    ///
    /// ```no_run
    /// # async fn start() -> Result<(), agui_wire::resume::StoreError> {
    /// let store = agui_wire::resume::Store::redis("redis://127.0.0.1:6379/2")?;
    /// match store.check().await {
    ///     Err(error) if error.is_unavailable() => eprintln!("not ready: {error}"),
    ///     result => result?,
    /// }
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Setting Redis up
    ///
    /// The tests pass on Redis 7.0.15 and Valkey 9.1.0. They have also been run on Redis 6.2.6, which
    /// lets our scripts write in spite of `min-replicas-to-write`.
    ///
    /// - Give a name that follows the primary, or a Cluster. Sentinel is not asked, and a proxy that
    ///   routes by key does not work.
    /// - If `maxmemory` leaves less room than the limits, they shrink to fit.
    /// - Keep Redis's clock steady. Leases and retention follow it, so a jump ahead can lose live runs.
    /// - The [module](super#redis) lists the rights that an ACL user needs. Without the channels, events
    ///   and cancels reach other processes only every third of a lease.
    ///
    /// # Failures
    ///
    /// Only a run's owner writes it, and readers get only what Redis has accepted.
    ///
    /// | Failure | Result |
    /// |---|---|
    /// | The owner is killed | Within about a lease, readers get every stored event and then `run_lost`. |
    /// | Another process stops | Its readers rejoin elsewhere. |
    /// | Redis is down, or refuses a process | Its requests get 503. Its live runs wait for a lease, and are then stopped. Its readers' responses are broken off with no event, so that they rejoin elsewhere and all get one ending. |
    /// | Redis takes over 4 seconds to reply or 2 to connect, or a Cluster moves a slot or elects a primary | The same, but live runs and their readers wait a minute longer. |
    /// | Redis takes no writes (`MISCONF`, `NOREPLICAS`) | Reading goes on. New runs get 503, as does a cancel through another process. Live runs wait as in the row above. |
    /// | Something else fills Redis to `maxmemory` | New runs get 503, and growing ones end with `store_full`. Reading and cancelling go on. |
    /// | A replica takes over | Replication is asynchronous, so a run can be lost. Its readers get `RUN_ERROR`, and a repeated POST calls the agent again. |
    ///
    /// # Cluster
    ///
    /// Name several nodes, since news of runs comes through one of those, and is seconds late while that
    /// one stands still. Set `cluster-require-full-coverage no` on every node. With Redis's default, a
    /// shard that dies with no replica stops all runs, and not only its own.
    ///
    /// Keys lie in 64 partitions of one hash slot each, so up to 64 shards share the load. By calculation
    /// they take about 1.3 million writes a second. Beyond that, a write carries several events, which
    /// then come later. A quiet run only renews its lease, every third of the lease's time.
    ///
    /// Limits are approximate on a Cluster:
    ///
    /// - Totals and shares can be passed by what a process has not yet learned from the others. It asks
    ///   as it renews a lease, before a new run if a second has passed, and sooner as it fills the store
    ///   itself. It learns of each partition's 16 heaviest users.
    /// - The limits on one user's live runs and on interrupts can be passed by requests that race.
    /// - A limit on one user's live runs below 1,000 costs 63 more commands for each run. From 1,000 on,
    ///   each partition allows twice its part, so the default lets a user have about 1,200 to 2,048.
    #[cfg(feature = "redis")]
    pub fn redis(url: &str) -> Result<Self, StoreError> {
        let channels = Arc::<Channels>::default();
        let redis = Arc::new(redis::Redis::new(url, channels.clone())?);
        Ok(Self {
            backend: Backend::Redis(redis.clone()),
            documents: Documents::Redis(redis),
            outbox: None,
            channels,
        })
    }

    /// Whether the store answers, for a health check. A read-only replica fails it. A primary that
    /// takes no writes for now passes, since runs can still be read.
    pub async fn check(&self) -> Result<(), StoreError> {
        on_backend!(&self.backend,
            Memory(_) => Ok(()),
            Redis(redis) => redis.check().await,
        )
    }

    /// While this lives, the run has a reader.
    pub(super) fn watch(&self, handle: Handle) -> Watch {
        self.channels.watch(handle)
    }

    pub(super) async fn describe(&self, handle: Handle) -> Result<Option<Record>, StoreError> {
        on_backend!(&self.backend,
            Memory(memory) => Ok(memory.describe(handle)),
            Redis(redis) => redis.describe(handle).await,
        )
    }

    /// Some of the events after the first `after`. If they are the last so far, watches in this
    /// process hear of the next change.
    pub(super) async fn read(
        &self,
        handle: Handle,
        after: u64,
    ) -> Result<Option<Page>, StoreError> {
        self.read_as(handle, after, Size::Small).await
    }

    /// Like [`read`](Self::read), where the size of the page can be foreseen.
    pub(super) async fn read_as(
        &self,
        handle: Handle,
        after: u64,
        size: Size,
    ) -> Result<Option<Page>, StoreError> {
        on_backend!(&self.backend,
            Memory(memory) => Ok(memory.read(handle, after).await),
            Redis(redis) => redis.read(handle, after, size).await,
        )
    }

    /// `None` if the run has gone, or never had that attachment.
    pub(super) async fn attachment(
        &self,
        handle: Handle,
        which: Attachment,
    ) -> Result<Option<Bytes>, StoreError> {
        on_backend!(&self.backend,
            Memory(memory) => Ok(memory.attachment(handle, which).await),
            Redis(redis) => redis.attachment(handle, which).await,
        )
    }

    /// `None` if the run has gone, or was started without a webhook.
    pub(super) async fn ids(&self, handle: Handle) -> Result<Option<Ids>, StoreError> {
        let ids = self.attachment(handle, Attachment::Ids).await?;
        (ids.map(|it| Ids::parse(&it).ok_or_else(StoreError::corrupt))).transpose()
    }

    /// Removes a run before it expires.
    pub(super) async fn remove(&self, handle: Handle) -> Result<(), StoreError> {
        on_backend!(&self.backend,
            Memory(memory) => memory.remove(handle),
            Redis(redis) => redis.remove(handle).await?,
        );
        self.channels.wake(handle);
        Ok(())
    }

    /// The run that a link of an earlier release leads to. Only Redis outlasts an upgrade.
    pub(super) async fn follow(
        &self,
        group: Digest,
        name: Digest,
    ) -> Result<Option<Handle>, StoreError> {
        on_backend!(&self.backend,
            Memory(_) => Ok(None),
            Redis(redis) => redis.follow(group, name).await,
        )
    }

    /// Asks the run's owner to cancel it.
    pub(super) async fn cancel(&self, handle: Handle) -> Result<(), StoreError> {
        if self.channels.cancel(handle) {
            return Ok(());
        }
        on_backend!(&self.backend,
            Memory(_) => Ok(()),
            Redis(redis) => redis.cancel(handle).await,
        )
    }
}

impl Default for Store {
    fn default() -> Self {
        Self::memory()
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.documents {
            Documents::Memory(_) => "Store(memory)",
            #[cfg(feature = "sqlite")]
            Documents::Sqlite(_) => "Store(file)",
            #[cfg(feature = "redis")]
            Documents::Redis(_) => "Store(redis)",
        })
    }
}
