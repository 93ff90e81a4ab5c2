//! Tells whether bytes are a canonical value, so that they can be kept as they are.

use std::cell::RefCell;

use super::{
    ARRAY, BOOL, ENTRY_KEY, ENTRY_VALUE, ITEM, KeyOrder, NULL, NUMBER, OBJECT, Prints, STRING,
};
use crate::limits::{Budget, Limits};
use crate::value::span::{self, Span};
use crate::varint;

thread_local! {
    /// Scratch space, so that even an event that is read alone allocates nothing.
    static PRINTS: RefCell<Prints> = const { RefCell::new(Vec::new()) };
}

/// The most that a thread keeps between values.
const RETAINED_PRINTS: usize = 1024;

/// Each method gives `None` for bytes that are malformed, not canonical or over a limit.
pub(crate) struct Checker {
    pub(crate) budget: Budget,
    max_depth: usize,
}

impl Checker {
    #[inline(always)]
    pub(crate) fn new(limits: &Limits) -> Self {
        Self {
            budget: Budget::new(limits.max_elements()),
            max_depth: limits.max_depth(),
        }
    }

    #[inline(never)]
    pub(crate) fn value(&mut self, bytes: &[u8]) -> Option<()> {
        self.walk(bytes, |walk, levels| walk.nested(bytes, levels))
    }

    #[inline(never)]
    pub(crate) fn map(&mut self, bytes: &[u8]) -> Option<()> {
        self.budget.value()?;
        self.walk(bytes, |walk, levels| {
            walk.object(bytes, levels.checked_sub(1)?)
        })
    }

    /// Declines while the thread is being torn down.
    fn walk(
        &mut self,
        whole: &[u8],
        check: impl FnOnce(&mut Walk<'_>, usize) -> Option<()>,
    ) -> Option<()> {
        let checked = PRINTS.try_with(|prints| {
            let mut walk = Walk {
                whole,
                budget: self.budget.clone(),
                prints: prints.take(),
            };
            let checked = check(&mut walk, self.max_depth);
            self.budget = walk.budget;
            walk.prints.clear();
            walk.prints.shrink_to(RETAINED_PRINTS);
            prints.replace(walk.prints);
            checked
        });
        checked.ok()?
    }
}

/// The check of one value.
struct Walk<'w> {
    whole: &'w [u8],
    budget: Budget,
    prints: Prints,
}

impl Walk<'_> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn nested(&mut self, bytes: &[u8], levels: usize) -> Option<()> {
        self.budget.value()?;
        match bytes {
            [STRING, rest @ ..] => {
                utf8::<{ span::TEXT }>(Span::within(self.whole, only_payload(rest)?))
            }
            [NUMBER, rest @ ..] => f64::from_le_bytes(rest.try_into().ok()?)
                .is_finite()
                .then_some(()),
            [OBJECT, rest @ ..] => self.object(only_payload(rest)?, levels.checked_sub(1)?),
            [ARRAY, rest @ ..] => self.array(only_payload(rest)?, levels.checked_sub(1)?),
            [kind, value] => {
                ((*kind == BOOL) & (*value < 2) | (*kind == NULL) & (*value == 0)).then_some(())
            }
            _ => None,
        }
    }

    fn array(&mut self, mut bytes: &[u8], levels: usize) -> Option<()> {
        while let [ITEM, rest @ ..] = bytes {
            let item;
            (item, bytes) = varint::take_delimited(rest)?;
            self.nested(item, levels)?;
        }
        bytes.is_empty().then_some(())
    }

    fn object(&mut self, mut bytes: &[u8], levels: usize) -> Option<()> {
        let mut order = KeyOrder::open(&self.prints);
        while let [ITEM, rest @ ..] = bytes {
            let entry;
            (entry, bytes) = varint::take_delimited(rest)?;
            let (key, rest) = match entry {
                [ENTRY_KEY, rest @ ..] => {
                    varint::take_delimited(rest).filter(|(key, _)| !key.is_empty())?
                }
                _ => entry.split_at(0),
            };
            let key = Span::within(self.whole, key);
            utf8::<{ span::KEY }>(key)?;
            order.admit(&mut self.prints, key)?;
            self.nested(only_payload(rest.strip_prefix(&[ENTRY_VALUE])?)?, levels)?;
        }
        order.close(&mut self.prints)?;
        bytes.is_empty().then_some(())
    }
}

/// The payload of a field that must be the last of its message.
#[inline(always)]
fn only_payload(bytes: &[u8]) -> Option<&[u8]> {
    let (len, payload) = varint::take(bytes)?;
    (len == payload.len() as u64).then_some(payload)
}

#[inline(always)]
fn utf8<const WINDOW: usize>(text: Span<'_>) -> Option<()> {
    (text.unmarked::<WINDOW>(|bytes| bytes).is_some() || is_utf8(text.bytes())).then_some(())
}

#[inline(never)]
fn is_utf8(bytes: &[u8]) -> bool {
    simdutf8::basic::from_utf8(bytes).is_ok()
}
