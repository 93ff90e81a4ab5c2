//! Notices that nothing has happened for a while.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep_until};

use super::wake::WakeFilter;

/// A timeout that is cheap to restart: the timer is moved only when it fires too early.
#[derive(Debug)]
pub(crate) struct IdleTimer {
    period: Option<Duration>,
    /// Absent until the first wait after the last activity.
    deadline: Option<Instant>,
    timer: Option<(Pin<Box<Sleep>>, WakeFilter)>,
}

impl IdleTimer {
    /// With no period, it never fires.
    pub(crate) fn new(period: Option<Duration>) -> Self {
        Self {
            period,
            deadline: None,
            timer: None,
        }
    }

    #[inline]
    pub(crate) fn restart(&mut self) {
        self.deadline = None;
    }

    /// Ready, with the period, each time that one has passed without a restart.
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Duration> {
        let from_now = || Instant::now().checked_add(self.period?);
        self.deadline = self.deadline.or_else(from_now);
        let (Some(period), Some(deadline)) = (self.period, self.deadline) else {
            return Poll::Pending;
        };
        let (timer, filter) = (self.timer)
            .get_or_insert_with(|| (Box::pin(sleep_until(deadline)), WakeFilter::new()));
        loop {
            ready!(filter.poll(cx, |cx| timer.as_mut().poll(cx)));
            if timer.deadline() >= deadline {
                self.deadline = None;
                return Poll::Ready(period);
            }
            timer.as_mut().reset(deadline);
        }
    }
}
