//! What a gateway's metrics say of its store.

use super::{Backend, Store, StoreError, Usage};

impl Store {
    /// The runs and bytes in the whole store. On a Cluster they may be a second old.
    pub(crate) async fn usage(&self) -> Result<Usage, StoreError> {
        on_backend!(&self.backend,
            Memory(memory) => Ok(memory.usage()),
            Redis(redis) => redis.usage().await,
        )
    }

    /// How many readers this process has.
    pub(crate) fn readers(&self) -> usize {
        self.channels.readers()
    }

    /// How many runs this process has had to give up since the last call, with no ending stored.
    pub(crate) fn take_lost_runs(&self) -> u64 {
        (self.channels.lost_runs).swap(0, std::sync::atomic::Ordering::Relaxed)
    }
}
