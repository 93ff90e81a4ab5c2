//! The buffer between an agent and its response.
//!
//! The agent's task encodes into it, and the connection's task takes whatever has gathered. The
//! agent goes on until it waits for something, so events that are ready together leave together.

use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Shutdown;
use super::pending::Pending;

pub(super) struct Outlet {
    pub(super) thread_id: String,
    pub(super) run_id: String,
    pub(super) cancellation: CancellationToken,
    pub(super) has_long_call: AtomicBool,
    state: Mutex<State>,
    emptied: Notify,
}

struct State {
    pending: Pending,
    /// The connection's task, while it has nothing to take.
    reader: Option<Waker>,
    has_waiters: bool,
}

pub(super) struct Batch {
    pub(super) bytes: Bytes,
    pub(super) is_last: bool,
}

impl Batch {
    pub(super) fn more(bytes: Bytes) -> Self {
        let is_last = false;
        Self { bytes, is_last }
    }
}

impl Outlet {
    pub(super) fn new(
        thread_id: String,
        run_id: String,
        pending: Pending,
        shutdown: &Shutdown,
    ) -> Self {
        Self {
            thread_id,
            run_id,
            cancellation: shutdown.token.child_token(),
            has_long_call: AtomicBool::new(false),
            state: Mutex::new(State {
                pending,
                reader: None,
                has_waiters: false,
            }),
            emptied: Notify::new(),
        }
    }

    /// Changes what is pending, and wakes the connection if it is asleep.
    #[inline(always)]
    pub(super) fn write<T>(&self, change: impl FnOnce(&mut Pending) -> T) -> T {
        let mut state = self.lock();
        let result = change(&mut state.pending);
        let reader = state.reader.take();
        drop(state);
        if let Some(reader) = reader {
            reader.wake();
        }
        result
    }

    /// Gives access to what is pending, for anything that the connection need not hear of.
    pub(super) fn quietly<T>(&self, change: impl FnOnce(&mut Pending) -> T) -> T {
        change(&mut self.lock().pending)
    }

    /// Waits until fewer than `bytes` are left for the connection to take.
    pub(super) async fn holds_less_than(&self, bytes: usize) {
        loop {
            let emptied = self.emptied.notified();
            {
                let mut state = self.lock();
                if state.pending.len() < bytes {
                    return;
                }
                state.has_waiters = true;
            }
            emptied.await;
        }
    }

    pub(super) fn poll_take(&self, cx: &mut Context<'_>) -> Poll<Batch> {
        let mut state = self.lock();
        let is_last = state.pending.is_closed();
        if state.pending.len() == 0 && !is_last {
            state.reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let bytes = state.pending.take();
        let has_waiters = std::mem::take(&mut state.has_waiters);
        drop(state);
        if has_waiters {
            self.emptied.notify_waiters();
        }
        Poll::Ready(Batch { bytes, is_last })
    }

    /// The body is gone. An agent that has ended its response is left to tidy up.
    pub(super) fn disconnect(&self) {
        let was_running = self.quietly(Pending::disconnect);
        self.emptied.notify_waiters();
        if was_running {
            self.cancellation.cancel();
        }
    }

    #[inline]
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
