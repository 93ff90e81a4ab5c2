//! The memory and the work that an event may use.

use std::borrow::Cow;

use crate::{Error, Limit, Limits};

/// The copying that each event, and each operation of a patch, pays for: some tens of microseconds.
const COPY_ALLOWANCE: usize = 64 << 10;
/// The same for shifting an array's elements, which takes about as long as reading the event. With
/// more, a stream of such patches would still take the square of its length for a long way.
const SHIFT_ALLOWANCE: usize = 1 << 10;
/// Unpaid work may reach this multiple of the limit on memory: by default, about a second.
const CREDIT: usize = 4;

/// Up to this many bytes, a text's buffer doubles.
const SHORT_TEXT: usize = 512;

/// Work that events have not paid for, in units of about a nanosecond.
///
/// A few bytes of patch can copy the whole state or shift half an array. Without a bound on that,
/// a stream would cost its length times the size of the state.
#[derive(Clone, Debug, Default)]
pub(super) struct Debt {
    /// Bytes.
    copied: usize,
    /// Elements.
    shifted: usize,
}

impl Debt {
    pub fn repay(&mut self) {
        self.copied = self.copied.saturating_sub(COPY_ALLOWANCE);
        self.shifted = self.shifted.saturating_sub(SHIFT_ALLOWANCE);
    }
}

pub(super) struct Budget<'t> {
    pub limits: Limits,
    /// What the whole thread weighs before the event.
    pub retained: usize,
    pub debt: &'t mut Debt,
}

impl<'t> Budget<'t> {
    pub fn new(limits: Limits, retained: usize, debt: &'t mut Debt) -> Self {
        Self {
            limits,
            retained,
            debt,
        }
    }

    /// Accounts for copying or measuring a value.
    pub fn copy(&mut self, work: usize) -> Result<(), Error> {
        self.debt.copied = self.debt.copied.saturating_add(work);
        self.admit_debt()
    }

    pub fn shift(&mut self, elements: usize) -> Result<(), Error> {
        self.debt.shifted = self.debt.shifted.saturating_add(elements);
        self.admit_debt()
    }

    /// Appends streamed text, unless that passes the limit on memory.
    #[inline]
    pub fn append(&self, text: &mut Cow<'_, str>, delta: &str) -> Result<(), Error> {
        (self.limits).admit(Limit::RetainedBytes, self.retained + delta.len())?;
        let text = text.to_mut();
        if delta.len() > text.capacity() - text.len() {
            self.grow(text, delta.len())?;
        }
        text.push_str(delta);
        Ok(())
    }

    /// A `String` would double, and so take up to three times the limit while it is copied. This
    /// adds a quarter. Past half the limit it takes all that is left, so as never to be copied again.
    fn grow(&self, text: &mut String, needed: usize) -> Result<(), Error> {
        let limit = self.limits.max_retained_bytes();
        let wanted = needed + (text.len() / 4).max(text.len().min(SHORT_TEXT));
        let additional = match text.len() + wanted > limit / 2 {
            true => limit - self.retained,
            false => wanted,
        };
        text.try_reserve_exact(additional).map_err(|_| {
            let hint = "the system has less memory to give than that";
            Error::limit(Limit::RetainedBytes, &self.limits).with_hint(hint)
        })
    }

    fn admit_debt(&self) -> Result<(), Error> {
        let work = self.debt.copied.saturating_add(self.debt.shifted);
        let verdict = self.limits.admit(Limit::RetainedBytes, work / CREDIT);
        verdict.map_err(|error| {
            let hint = "it also bounds what patches copy or shift beyond their own size, so \
                        `copy` less, or change a long array only near its ends";
            error.with_hint(hint)
        })
    }
}
