//! The protocol's integers, which every JSON reader must be able to hold.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::value::MAX_SAFE_INTEGER;

/// When an event was made, by convention in milliseconds since 1970. It is within ±(2^53 − 1).
///
/// ```
/// use agui_wire::event::{StepStartedEvent, Timestamp};
///
/// let now = Timestamp::from(std::time::SystemTime::now());
/// let event = StepStartedEvent::new("plan").with_timestamp(now);
/// assert_eq!(event.base.timestamp, Some(now));
/// assert_eq!(Timestamp::new(1 << 53), None);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// `None` outside the range.
    #[inline]
    pub const fn new(millis: i64) -> Option<Self> {
        if millis.unsigned_abs() <= MAX_SAFE_INTEGER as u64 {
            Some(Self(millis))
        } else {
            None
        }
    }

    /// The number as it is sent.
    #[inline]
    pub const fn get(self) -> i64 {
        self.0
    }
}

impl From<SystemTime> for Timestamp {
    /// A time more than 285,000 years away is clamped.
    fn from(time: SystemTime) -> Self {
        let millis = |span: Duration| span.as_millis().min(MAX_SAFE_INTEGER as u128) as i64;
        Self(
            time.duration_since(UNIX_EPOCH)
                .map_or_else(|before| -millis(before.duration()), millis),
        )
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A number of tokens or other things, from 0 to 2^53 − 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Count(u64);

impl Count {
    /// `None` outside the range.
    #[inline]
    pub const fn new(count: u64) -> Option<Self> {
        if count <= MAX_SAFE_INTEGER as u64 {
            Some(Self(count))
        } else {
            None
        }
    }

    /// The number.
    #[inline]
    pub const fn get(self) -> u64 {
        self.0
    }
}

impl From<u32> for Count {
    fn from(count: u32) -> Self {
        Self(count.into())
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
