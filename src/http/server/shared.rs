//! What an agent's task shares with the task of its connection.
//!
//! The agent's task encodes into one buffer, and the connection's task takes whatever has gathered. The
//! agent goes on until it waits for something, so events that are ready together leave together.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Shutdown;
use super::body::{Batch, EventSource};
use super::writer::RunWriter;

pub(super) struct Shared {
    pub(super) thread_id: String,
    pub(super) run_id: String,
    pub(super) cancellation: CancellationToken,
    pub(super) has_long_call: AtomicBool,
    /// Whether a pipe has stopped the run, after which the agent's error is no failure.
    pub(super) is_stopped: AtomicBool,
    /// The sorted hashes of the ids that the input's history has used up.
    pub(super) earlier_ids: OnceLock<Box<[u64]>>,
    state: Mutex<State>,
    emptied: Notify,
}

struct State {
    writer: RunWriter,
    /// The connection's task, while it has nothing to take.
    reader: Option<Waker>,
    has_waiters: bool,
}

impl Shared {
    pub(super) fn new(
        thread_id: String,
        run_id: String,
        writer: RunWriter,
        shutdown: &Shutdown,
    ) -> Self {
        Self {
            thread_id,
            run_id,
            cancellation: shutdown.token.child_token(),
            has_long_call: AtomicBool::new(false),
            is_stopped: AtomicBool::new(false),
            earlier_ids: OnceLock::new(),
            state: Mutex::new(State {
                writer,
                reader: None,
                has_waiters: false,
            }),
            emptied: Notify::new(),
        }
    }

    /// Writes, and wakes the connection if it is asleep.
    #[inline(always)]
    pub(super) fn write<T>(&self, change: impl FnOnce(&mut RunWriter) -> T) -> T {
        let mut state = self.lock();
        let result = change(&mut state.writer);
        let reader = state.reader.take();
        drop(state);
        if let Some(reader) = reader {
            reader.wake();
        }
        result
    }

    /// Changes the writer in a way that the connection need not hear of.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut RunWriter) -> T) -> T {
        change(&mut self.lock().writer)
    }

    /// Waits until fewer than `bytes` are left for the connection to take.
    pub(super) async fn holds_less_than(&self, bytes: usize) {
        loop {
            let emptied = self.emptied.notified();
            {
                let mut state = self.lock();
                if state.writer.len() < bytes {
                    return;
                }
                state.has_waiters = true;
            }
            emptied.await;
        }
    }

    #[inline]
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The response's end of what is shared. Dropping it disconnects the agent.
pub(super) struct AgentSource(pub(super) Arc<Shared>);

impl EventSource for AgentSource {
    fn poll_batch(&mut self, cx: &mut Context<'_>) -> Poll<Batch> {
        let mut state = self.0.lock();
        let is_last = state.writer.is_closed();
        if state.writer.len() == 0 && !is_last {
            state.reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let is_typed = !std::mem::take(&mut state.writer.holds_untyped);
        let bytes = state.writer.take();
        let has_waiters = std::mem::take(&mut state.has_waiters);
        drop(state);
        if has_waiters {
            self.0.emptied.notify_waiters();
        }
        Poll::Ready(Batch {
            bytes,
            is_last,
            is_typed,
        })
    }

    fn keep_alive(&mut self) -> Bytes {
        self.0.update(RunWriter::keep_alive)
    }

    #[cfg(feature = "resume")]
    fn verified_within(&self) -> Option<crate::Limits> {
        Some(self.0.update(|writer| writer.limits))
    }

    #[cfg(feature = "websocket")]
    fn cancel(&mut self) {
        self.0.cancellation.cancel();
    }
}

impl Drop for AgentSource {
    /// An agent that has ended its response is left to tidy up.
    fn drop(&mut self) {
        let was_running = self.0.update(RunWriter::disconnect);
        self.0.emptied.notify_waiters();
        if was_running {
            self.0.cancellation.cancel();
        }
    }
}
