//! Bounds on what one event, and one stream, may cost.

use std::fmt;

use crate::Error;

/// Bounds on input and output. The same values apply to reading and to writing.
///
/// Buffers grow as bytes arrive, and never from a declared length. Under the defaults, input that
/// passes a limit is refused within 512 MB of memory. The limits add up, though: an event with
/// millions of values needs most of that, beside a full thread. Lower
/// [`max_elements`](Self::max_elements) where both have to fit.
///
/// ```
/// use agui_wire::codec::{Format, Reader};
/// use agui_wire::{Diagnostics, ErrorKind, Limit, Limits};
///
/// const LIMITS: Limits = Limits::DEFAULT.with_max_event_size(1 << 20);
///
/// let mut reader = Reader::new(Format::Frames, LIMITS);
/// reader.push(&2_000_000_u32.to_be_bytes()[..]);
/// let error = reader.read(&mut Diagnostics::new()).unwrap_err();
/// assert!(matches!(error.kind(), ErrorKind::LimitExceeded { limit: Limit::EventSize, .. }));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    max_event_size: usize,
    max_depth: usize,
    max_elements: usize,
    max_open_items: usize,
    max_retained_bytes: usize,
}

impl Limits {
    /// The highest depth that can be set. Values are walked recursively, and this much fits the
    /// 2 MiB stack of a spawned thread. An unoptimised build needs 8 MiB for it.
    pub const DEPTH_CEILING: usize = 1024;

    /// 32 MiB for an event, 128 levels, 4,000,000 elements, 250,000 open items and 256 MiB retained.
    pub const DEFAULT: Self = Self {
        max_event_size: 32 << 20,
        max_depth: 128,
        max_elements: 4_000_000,
        max_open_items: 250_000,
        max_retained_bytes: 256 << 20,
    };

    /// For values that have passed the user's limits already.
    pub(crate) const UNBOUNDED: Self = Self {
        max_event_size: usize::MAX,
        max_depth: Self::DEPTH_CEILING + 1,
        max_elements: usize::MAX,
        max_open_items: usize::MAX,
        max_retained_bytes: usize::MAX,
    };

    /// The most bytes in one event or request: a frame without its length, or one JSON text.
    ///
    /// The default leaves room for inline media. Writing a frame above 10 MiB gives a warning,
    /// because the official client refuses it.
    pub const fn max_event_size(&self) -> usize {
        self.max_event_size
    }

    /// The most objects and arrays inside one another in an open value, such as a state.
    pub const fn max_depth(&self) -> usize {
        self.max_depth
    }

    /// The most elements in one event, since a few bytes can decode into a far larger value.
    ///
    /// Each value in open data counts as one. Each entry of a protocol list (a message, a part, a
    /// patch operation) counts as ten, as it takes about ten times the memory.
    pub const fn max_elements(&self) -> usize {
        self.max_elements
    }

    /// The most messages, tool calls, reasoning spans, steps and subagents that are open at once.
    pub const fn max_open_items(&self) -> usize {
        self.max_open_items
    }

    /// The most memory that a stream makes a stage keep: the messages and state of a thread, or
    /// the ids of a run in a verifier.
    ///
    /// This is an estimate: the bytes of each string, and a fixed amount for each value (about 60
    /// bytes), key (about 70) and message (about 700).
    pub const fn max_retained_bytes(&self) -> usize {
        self.max_retained_bytes
    }

    /// Sets [`max_event_size`](Self::max_event_size). A frame cannot declare more than `u32::MAX`.
    #[must_use]
    pub const fn with_max_event_size(mut self, bytes: usize) -> Self {
        self.max_event_size = at_most(bytes, u32::MAX as usize);
        self
    }

    /// Sets [`max_depth`](Self::max_depth), up to [`DEPTH_CEILING`](Self::DEPTH_CEILING).
    #[must_use]
    pub const fn with_max_depth(mut self, levels: usize) -> Self {
        self.max_depth = at_most(levels, Self::DEPTH_CEILING);
        self
    }

    /// Sets [`max_elements`](Self::max_elements).
    #[must_use]
    pub const fn with_max_elements(mut self, elements: usize) -> Self {
        self.max_elements = elements;
        self
    }

    /// Sets [`max_open_items`](Self::max_open_items).
    #[must_use]
    pub const fn with_max_open_items(mut self, items: usize) -> Self {
        self.max_open_items = items;
        self
    }

    /// Sets [`max_retained_bytes`](Self::max_retained_bytes).
    #[must_use]
    pub const fn with_max_retained_bytes(mut self, bytes: usize) -> Self {
        self.max_retained_bytes = bytes;
        self
    }

    /// Refuses an `amount` above the limit.
    #[inline]
    pub(crate) fn admit(&self, limit: Limit, amount: usize) -> Result<(), Error> {
        match amount <= self.get(limit) {
            true => Ok(()),
            false => Err(Error::limit(limit, self)),
        }
    }

    pub(crate) fn get(&self, limit: Limit) -> usize {
        match limit {
            Limit::EventSize => self.max_event_size,
            Limit::Depth => self.max_depth,
            Limit::Elements => self.max_elements,
            Limit::OpenItems => self.max_open_items,
            Limit::RetainedBytes => self.max_retained_bytes,
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// `Ord::min` cannot be called in a constant.
const fn at_most(amount: usize, ceiling: usize) -> usize {
    if amount < ceiling { amount } else { ceiling }
}

/// Names one of the [`Limits`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Limit {
    /// [`Limits::max_event_size`]
    EventSize,
    /// [`Limits::max_depth`]
    Depth,
    /// [`Limits::max_elements`]
    Elements,
    /// [`Limits::max_open_items`]
    OpenItems,
    /// [`Limits::max_retained_bytes`]
    RetainedBytes,
}

impl fmt::Display for Limit {
    /// What the limit counts, and the name of its setting.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::EventSize => "bytes in one event (max event size)",
            Self::Depth => "levels of nesting (max depth)",
            Self::Elements => "elements in one event (max elements)",
            Self::OpenItems => "items open at once (max open items)",
            Self::RetainedBytes => "bytes kept in memory (max retained bytes)",
        })
    }
}

/// The elements that one event has left.
#[derive(Clone, Debug)]
pub(crate) struct Budget(usize);

impl Budget {
    const LIST_ENTRY: usize = 10;

    #[inline]
    pub(crate) fn new(elements: usize) -> Self {
        Self(elements)
    }

    #[inline]
    pub(crate) fn value(&mut self) -> Option<()> {
        self.spend(1)
    }

    #[inline]
    pub(crate) fn list_entry(&mut self) -> Option<()> {
        self.spend(Self::LIST_ENTRY)
    }

    #[inline]
    fn spend(&mut self, elements: usize) -> Option<()> {
        self.0 = self.0.checked_sub(elements)?;
        Some(())
    }
}
