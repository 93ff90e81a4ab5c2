//! Links, by which a thread finds its runs. A link is a name that leads to a run's handle.
//!
//! A link expires about when its run does, and one whose run has gone counts as absent.

use std::time::Duration;

use super::{Backend, Digest, Handle, Store, StoreError};

/// Some links of one thread or caller. On a Cluster they share a partition, so each operation is atomic.
#[derive(Clone)]
pub(in crate::resume) struct Links {
    pub(in crate::resume) group: Digest,
    pub(in crate::resume) names: Vec<Digest>,
}

/// Where each of some links leads.
pub(in crate::resume) type Targets = Vec<Option<Handle>>;

impl Store {
    pub(in crate::resume) async fn follow(&self, links: &Links) -> Result<Targets, StoreError> {
        on_backend!(&self.backend,
            Memory(memory) => Ok(memory.follow(links)),
            Redis(redis) => redis.follow(links).await,
        )
    }

    /// Makes the links lead to `new` for `lifetime`. With `old`, it is false and changes nothing
    /// if any of them leads to a third place.
    pub(in crate::resume) async fn relink(
        &self,
        links: &Links,
        old: Option<&Targets>,
        new: &Targets,
        lifetime: Duration,
    ) -> Result<bool, StoreError> {
        on_backend!(&self.backend,
            Memory(memory) => Ok(memory.relink(links, old, new)),
            Redis(redis) => redis.relink(links, old, new, lifetime).await,
        )
    }

    /// Renews the links that still lead to `handle`. It does not wait, since on a Cluster they may
    /// lie on another shard than the run, whose trouble must not hold the run back.
    pub(in crate::resume) fn renew_links(&self, links: &Links, handle: Handle, lifetime: Duration) {
        // In memory, links are removed with their run.
        on_backend!(&self.backend,
            Memory(_) => {},
            Redis(redis) => {
                let (redis, links) = (redis.clone(), links.clone());
                tokio::spawn(async move {
                    if let Err(error) = redis.renew_links(&links, handle, lifetime).await {
                        tracing::warn!("cannot renew a thread's links to its run: {error}");
                    }
                });
            },
        )
    }
}
