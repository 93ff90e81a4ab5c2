//! Where runs are kept. A store knows lines and counts, and nothing of events or HTTP.

mod channels;
mod deliveries;
mod error;
mod ids;
pub(super) mod interrupts;
mod links;
mod memory;
mod owner;
#[cfg(feature = "redis")]
mod redis;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

pub(super) use channels::Watch;
pub(super) use deliveries::{DeliveryLease, Held, Span};
pub use error::StoreError;
pub(super) use error::retry;
pub(super) use ids::{Digest, Handle, Ids, RunName};
pub(super) use links::{Links, Targets};
pub(super) use owner::Owner;

use self::channels::Channels;
use self::memory::Memory;
use super::Options;

/// Holds runs and pending interrupts, in memory or in Redis. Clones share it.
#[derive(Clone)]
pub struct Store {
    backend: Backend,
    channels: Arc<Channels>,
}

#[derive(Clone)]
enum Backend {
    Memory(Arc<Memory>),
    #[cfg(feature = "redis")]
    Redis(Arc<redis::Redis>),
}

impl Store {
    /// A store that needs no set-up, and whose runs end with the process.
    pub fn memory() -> Self {
        Self {
            backend: Backend::Memory(Arc::default()),
            channels: Arc::default(),
        }
    }

    /// A store in Redis or Valkey, which any number of processes can share.
    ///
    /// The URL is `redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]`, or with the `tls` feature
    /// `rediss://…`. For a Cluster it is `redis-cluster://[[USER]:PASSWORD@]HOST:PORT[,HOST:PORT…]`
    /// or `rediss-cluster://…`. It connects at its first use, and again whenever the connection has broken.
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
    #[cfg(feature = "redis")]
    pub fn redis(url: &str) -> Result<Self, StoreError> {
        let channels = Arc::<Channels>::default();
        let backend = Backend::Redis(Arc::new(redis::Redis::new(url, channels.clone())?));
        Ok(Self { backend, channels })
    }

    /// Whether the store answers, for a health check. A read-only replica fails it.
    pub async fn check(&self) -> Result<(), StoreError> {
        match &self.backend {
            Backend::Memory(_) => Ok(()),
            #[cfg(feature = "redis")]
            Backend::Redis(redis) => redis.check().await,
        }
    }

    /// The runs and bytes in the whole store. On a Cluster they may be a second old.
    #[cfg(feature = "gateway")]
    pub(crate) async fn usage(&self) -> Result<Usage, StoreError> {
        match &self.backend {
            Backend::Memory(memory) => Ok(memory.usage()),
            #[cfg(feature = "redis")]
            Backend::Redis(redis) => redis.usage().await,
        }
    }

    /// How many readers this process has.
    #[cfg(feature = "gateway")]
    pub(crate) fn readers(&self) -> usize {
        self.channels.readers()
    }

    /// How many runs this process has had to give up since the last call, with no ending stored.
    #[cfg(feature = "gateway")]
    pub(crate) fn take_lost_runs(&self) -> u64 {
        (self.channels.lost_runs).swap(0, std::sync::atomic::Ordering::Relaxed)
    }

    /// Prepares to be the one writer of a run, which must be claimed next.
    pub(super) fn own(&self, handle: Handle, options: &Options) -> Owner {
        Owner::new(self.clone(), handle, options)
    }

    /// While this lives, the run has a reader.
    pub(super) fn watch(&self, handle: Handle) -> Watch {
        self.channels.watch(handle)
    }

    pub(super) async fn describe(&self, handle: Handle) -> Result<Option<Record>, StoreError> {
        match &self.backend {
            Backend::Memory(memory) => Ok(memory.describe(handle)),
            #[cfg(feature = "redis")]
            Backend::Redis(redis) => redis.describe(handle).await,
        }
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
    #[cfg_attr(not(feature = "redis"), expect(unused_variables))]
    pub(super) async fn read_as(
        &self,
        handle: Handle,
        after: u64,
        size: Size,
    ) -> Result<Option<Page>, StoreError> {
        match &self.backend {
            Backend::Memory(memory) => Ok(memory.read(handle, after).await),
            #[cfg(feature = "redis")]
            Backend::Redis(redis) => redis.read(handle, after, size).await,
        }
    }

    /// `None` if the run has gone, or never had that attachment.
    pub(super) async fn attachment(
        &self,
        handle: Handle,
        which: Attachment,
    ) -> Result<Option<Bytes>, StoreError> {
        match &self.backend {
            Backend::Memory(memory) => Ok(memory.attachment(handle, which).await),
            #[cfg(feature = "redis")]
            Backend::Redis(redis) => redis.attachment(handle, which).await,
        }
    }

    /// `None` if the run has gone, or was started without threads and webhooks.
    pub(super) async fn ids(&self, handle: Handle) -> Result<Option<Ids>, StoreError> {
        let ids = self.attachment(handle, Attachment::Ids).await?;
        (ids.map(|it| Ids::parse(&it).ok_or_else(StoreError::corrupt))).transpose()
    }

    /// Asks the run's owner to cancel it.
    pub(super) async fn cancel(&self, handle: Handle) -> Result<(), StoreError> {
        match &self.backend {
            _ if self.channels.cancel(handle) => Ok(()),
            Backend::Memory(_) => Ok(()),
            #[cfg(feature = "redis")]
            Backend::Redis(redis) => redis.cancel(handle).await,
        }
    }
}

impl Default for Store {
    fn default() -> Self {
        Self::memory()
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.backend {
            Backend::Memory(_) => "Store(memory)",
            #[cfg(feature = "redis")]
            Backend::Redis(_) => "Store(redis)",
        })
    }
}

/// Large requests and replies have a connection to Redis of their own, so that tokens do not wait.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Size {
    Small,
    Large,
}

#[derive(Clone, Copy, Default)]
#[cfg(any(feature = "gateway", feature = "redis"))]
pub(crate) struct Usage {
    pub(crate) runs: u64,
    pub(crate) bytes: u64,
}

pub(super) struct NewRun {
    pub(super) handle: Handle,
    pub(super) caller: Option<Digest>,
    pub(super) name: RunName,
    /// It stands until the run is opened.
    pub(super) cors: &'static str,
    /// Absent if a repeated request starts another run.
    pub(super) replay: Option<Replay>,
    /// A run under this key is looked for before one under the key of `replay`.
    pub(super) preferred: Option<Digest>,
}

#[derive(Clone, Copy)]
pub(super) struct Replay {
    pub(super) key: Digest,
    pub(super) body: Digest,
}

/// The caller with the cookie that the agent's answer set, who owns the run too.
#[derive(Clone, Copy)]
pub(super) struct Successor {
    pub(super) caller: Digest,
    pub(super) replay: Replay,
}

/// What can be kept of a run's request. It counts against the limits, and expires with the run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Attachment {
    /// The `threadId` and the `runId`, as a JSON array.
    Ids,
    /// The snapshots of the messages and the state, one on each line.
    Prelude,
    /// The hash of the caller's first cookie, where that changes with each response.
    Caller,
}

pub(super) enum Claim {
    Granted,
    /// A run has the same key, and maybe the same body.
    Taken {
        handle: Handle,
        is_same: bool,
    },
    Refused(Limit),
}

#[derive(Clone, Copy)]
pub(super) enum Limit {
    Runs,
    RunsPerCaller,
    TotalBytes,
    /// The `maxmemory` of Redis.
    #[cfg(feature = "redis")]
    Memory,
}

pub(super) enum Appended {
    Stored,
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    /// The agent has not answered, and may yet refuse.
    Starting,
    Running,
    Ended,
    /// The owner went away without ending it.
    Lost,
}

pub(super) struct Record {
    pub(super) caller: Option<Digest>,
    pub(super) successor: Option<Digest>,
    pub(super) name: RunName,
    pub(super) cors: String,
    pub(super) stage: Stage,
}

pub(super) struct Page {
    pub(super) batch: Batch,
    /// The events in the whole run so far.
    pub(super) count: u64,
    pub(super) stage: Stage,
}

/// Consecutive events, one on each line.
#[derive(Clone, Default)]
pub(super) struct Batch {
    /// Their places in the run, from 0.
    pub(super) events: Range<u64>,
    pub(super) lines: Bytes,
}

impl Batch {
    /// These whole lines, as the events that follow the first `count`.
    pub(super) fn after(count: u64, lines: Bytes) -> Self {
        let events = count..count + memchr::memchr_iter(b'\n', &lines).count() as u64;
        Self { events, lines }
    }
}

/// What follows the first `count` lines.
fn skip_lines(lines: &[u8], count: u64) -> &[u8] {
    let Some(last) = (count as usize).checked_sub(1) else {
        return lines;
    };
    let newline = memchr::memchr_iter(b'\n', lines).nth(last);
    newline.map_or(&[], |newline| &lines[newline + 1..])
}
