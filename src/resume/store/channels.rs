//! Connects the owner and the readers of a run that are in this process.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{EventLines, Handle};

#[derive(Default)]
pub(super) struct Channels {
    open: Mutex<HashMap<Handle, Weak<Channel>>>,
    /// It counts the owners here that have given up.
    pub(super) lost_runs: AtomicU64,
}

pub(super) struct Channel {
    channels: Arc<Channels>,
    pub(super) handle: Handle,
    pub(super) ownership: watch::Sender<Ownership>,
    pub(super) cancellation: CancellationToken,
}

pub(super) enum Ownership {
    /// By another process, or by none any more.
    Elsewhere,
    Here(Local),
    /// The owner here could not end the run in the store.
    GivenUp,
}

/// What an owner in this process has stored, which saves its readers from asking the store.
#[derive(Clone, Default)]
pub(in crate::resume) struct Local {
    pub(in crate::resume) count: u64,
    pub(in crate::resume) latest: Option<EventLines>,
}

impl Channels {
    pub(super) fn channel(self: &Arc<Self>, handle: Handle) -> Arc<Channel> {
        let mut channels = self.lock();
        if let Some(channel) = channels.get(&handle).and_then(Weak::upgrade) {
            return channel;
        }
        let channel = Arc::new(Channel {
            channels: self.clone(),
            handle,
            ownership: watch::Sender::new(Ownership::Elsewhere),
            cancellation: CancellationToken::new(),
        });
        channels.insert(handle, Arc::downgrade(&channel));
        channel
    }

    pub(super) fn watch(self: &Arc<Self>, handle: Handle) -> Watch {
        let channel = self.channel(handle);
        let ownership = channel.ownership.subscribe();
        Watch { channel, ownership }
    }

    #[cfg(feature = "gateway")]
    pub(super) fn readers(&self) -> usize {
        // The last owner of a channel takes the lock when it drops it, so that must be free by then.
        let channels: Vec<_> = self.lock().values().cloned().collect();
        (channels.iter().filter_map(Weak::upgrade))
            .map(|it| it.ownership.receiver_count())
            .sum()
    }

    /// Says whether the owner is here, and so has been told.
    pub(super) fn cancel(&self, handle: Handle) -> bool {
        let is_here = |it: &Arc<Channel>| matches!(*it.ownership.borrow(), Ownership::Here(_));
        let channel = self.find(handle).filter(is_here);
        channel
            .inspect(|channel| channel.cancellation.cancel())
            .is_some()
    }

    pub(super) fn wake(&self, handle: Handle) {
        if let Some(channel) = self.find(handle) {
            channel.ownership.send_modify(|_| {});
        }
    }

    pub(super) fn wake_all(&self) {
        let handles: Vec<_> = self.lock().keys().copied().collect();
        handles.into_iter().for_each(|handle| self.wake(handle));
    }

    fn find(&self, handle: Handle) -> Option<Arc<Channel>> {
        self.lock().get(&handle)?.upgrade()
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Handle, Weak<Channel>>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        let mut channels = self.channels.lock();
        // Another may have taken its place already.
        if (channels.get(&self.handle)).is_some_and(|channel| channel.strong_count() == 0) {
            channels.remove(&self.handle);
        }
    }
}

/// Tells a reader when a run has changed. Call [`current`](Self::current), read the store, then wait.
pub(in crate::resume) struct Watch {
    channel: Arc<Channel>,
    ownership: watch::Receiver<Ownership>,
}

impl Watch {
    pub(in crate::resume) fn handle(&self) -> Handle {
        self.channel.handle
    }

    /// `None` unless the owner is in this process.
    pub(in crate::resume) fn current(&mut self) -> Option<Local> {
        match &*self.ownership.borrow_and_update() {
            Ownership::Here(local) => Some(local.clone()),
            _ => None,
        }
    }

    pub(in crate::resume) fn is_cancelled(&self) -> bool {
        self.channel.cancellation.is_cancelled()
    }

    pub(in crate::resume) fn was_given_up(&self) -> bool {
        matches!(*self.ownership.borrow(), Ownership::GivenUp)
    }

    /// Completes if anything may have changed since the last call of [`current`](Self::current).
    pub(in crate::resume) async fn changed(&mut self) {
        // It fails only without a sender, and the channel holds that.
        let _ = self.ownership.changed().await;
    }
}
