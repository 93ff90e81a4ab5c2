//! Polls a future only when that future has been woken.
//!
//! A task polls all that it waits for whenever any of it wakes the task, and hyper polls a body
//! three or four times for each frame. Polling timers, tokens and channels that have nothing new
//! was a quarter of what a token cost the gateway.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};

#[derive(Debug)]
pub(crate) struct WakeFilter {
    signal: Arc<Signal>,
    /// This wakes `signal`, and is what the inner future is given.
    inner: Waker,
    /// This is the task's own waker, which `signal` has too.
    task: Waker,
}

#[derive(Debug)]
struct Signal {
    is_woken: AtomicBool,
    task: Mutex<Waker>,
}

impl WakeFilter {
    pub(crate) fn new() -> Self {
        let signal = Arc::new(Signal {
            is_woken: AtomicBool::new(true),
            task: Mutex::new(Waker::noop().clone()),
        });
        Self {
            inner: signal.clone().into(),
            task: Waker::noop().clone(),
            signal,
        }
    }

    /// Calls `poll`, unless it was pending last time and has not been woken since.
    #[inline]
    pub(crate) fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        if !self.task.will_wake(cx.waker()) {
            self.task.clone_from(cx.waker());
            self.signal.task().clone_from(cx.waker());
        } else if !self.signal.is_woken.load(Ordering::Acquire) {
            return Poll::Pending;
        }
        self.signal.is_woken.swap(false, Ordering::AcqRel);
        let result = poll(&mut Context::from_waker(&self.inner));
        if result.is_ready() {
            self.signal.is_woken.store(true, Ordering::Release);
        }
        result
    }
}

/// `future`, behind a filter of its own.
#[cfg(feature = "server")]
pub(crate) fn when_woken<F: Future + Unpin>(
    mut future: F,
) -> impl Future<Output = F::Output> + Unpin {
    let mut filter = WakeFilter::new();
    std::future::poll_fn(move |cx| filter.poll(cx, |cx| std::pin::Pin::new(&mut future).poll(cx)))
}

impl Signal {
    fn task(&self) -> MutexGuard<'_, Waker> {
        self.task.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_woken.store(true, Ordering::Release);
        self.task().wake_by_ref();
    }
}
