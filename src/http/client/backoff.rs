//! The pauses between attempts at something that may soon work again.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

/// Pauses that double, up to a longest one.
pub(crate) struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub(crate) fn new(first: Duration, longest: Duration) -> Self {
        let next = first.min(longest);
        Self { next, longest }
    }

    /// Up to half of each pause is left out at random, so that those who failed together do not
    /// come back together.
    pub(crate) fn next_pause(&mut self) -> Duration {
        let thousandths = 500 + RandomState::new().hash_one(()) % 500;
        let pause = self.next * thousandths as u32 / 1000;
        self.next = (2 * self.next).min(self.longest);
        pause
    }
}
