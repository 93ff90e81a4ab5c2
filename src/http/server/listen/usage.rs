//! Notices that a connection has had no request for a while.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep};

#[derive(Clone)]
pub(super) struct Usage(Arc<Mutex<State>>);

struct State {
    exchanges: usize,
    last_ended: Instant,
}

/// Lasts from a request's head until hyper has taken the whole response.
pub(super) struct Exchange(Usage);

impl Usage {
    pub(super) fn new() -> Self {
        Self(Arc::new(Mutex::new(State {
            exchanges: 0,
            last_ended: Instant::now(),
        })))
    }

    pub(super) fn begin(self) -> Exchange {
        self.lock().exchanges += 1;
        Exchange(self)
    }

    /// Completes once there has been no exchange for `period`.
    pub(super) async fn idle_for(&self, period: Duration) {
        while self.idle_time() < period {
            sleep(period.saturating_sub(self.idle_time())).await;
        }
    }

    fn idle_time(&self) -> Duration {
        let state = self.lock();
        match state.exchanges {
            0 => state.last_ended.elapsed(),
            _ => Duration::ZERO,
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.exchanges -= 1;
        state.last_ended = Instant::now();
    }
}
