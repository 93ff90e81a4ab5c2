//! Tells whether bytes are a canonical value, so that they can be kept as they are.

use std::cell::RefCell;

use super::{
    ARRAY, BOOL, ENTRY_KEY, ENTRY_VALUE, ITEM, KeyOrder, NULL, NUMBER, OBJECT, Prints, STRING,
};
use crate::limits::{Budget, Limits};
use crate::varint;

thread_local! {
    /// Scratch space for an event that is read alone, with no reader to lend it some.
    static SPARE_PRINTS: RefCell<Prints> = const { RefCell::new(Vec::new()) };
}

/// The most that a thread keeps between events.
const RETAINED_PRINTS: usize = 1024;

/// Each method gives `None` for bytes that are malformed, not canonical or over a limit.
pub(crate) struct Checker<'p> {
    pub(crate) budget: Budget,
    max_depth: usize,
    prints: Option<&'p mut Prints>,
}

impl<'p> Checker<'p> {
    #[inline(always)]
    pub(crate) fn new(limits: &Limits, prints: Option<&'p mut Prints>) -> Self {
        Self {
            budget: Budget::new(limits.max_elements()),
            max_depth: limits.max_depth(),
            prints,
        }
    }

    pub(crate) fn value(&mut self, bytes: &[u8]) -> Option<()> {
        self.walk(|walk, levels| walk.nested(bytes, levels))
    }

    pub(crate) fn map(&mut self, bytes: &[u8]) -> Option<()> {
        self.budget.value()?;
        self.walk(|walk, levels| walk.object(bytes, levels.checked_sub(1)?))
    }

    #[inline(always)]
    fn walk(&mut self, check: impl FnOnce(&mut Walk<'_>, usize) -> Option<()>) -> Option<()> {
        let (budget, levels) = (&mut self.budget, self.max_depth);
        let check = |prints: &mut Prints| {
            prints.clear();
            check(&mut Walk { budget, prints }, levels)
        };
        match &mut self.prints {
            Some(prints) => check(prints),
            None => with_spare_prints(check),
        }
    }
}

/// Declines while the thread is being torn down.
fn with_spare_prints(check: impl FnOnce(&mut Prints) -> Option<()>) -> Option<()> {
    let checked = SPARE_PRINTS.try_with(|prints| {
        let mut prints = prints.borrow_mut();
        let checked = check(&mut prints);
        prints.clear();
        prints.shrink_to(RETAINED_PRINTS);
        checked
    });
    checked.ok()?
}

/// The check of one value.
struct Walk<'w> {
    budget: &'w mut Budget,
    prints: &'w mut Prints,
}

impl Walk<'_> {
    #[inline(always)]
    fn nested(&mut self, bytes: &[u8], levels: usize) -> Option<()> {
        self.budget.value()?;
        match bytes {
            [STRING, rest @ ..] => utf8(only_payload(rest)?),
            [NUMBER, rest @ ..] => f64::from_le_bytes(rest.try_into().ok()?)
                .is_finite()
                .then_some(()),
            [OBJECT, rest @ ..] => self.object(only_payload(rest)?, levels.checked_sub(1)?),
            [ARRAY, rest @ ..] => self.array(only_payload(rest)?, levels.checked_sub(1)?),
            [NULL, 0] | [BOOL, 0 | 1] => Some(()),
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
        let mut order = KeyOrder::open(self.prints);
        while let [ITEM, rest @ ..] = bytes {
            let entry;
            (entry, bytes) = varint::take_delimited(rest)?;
            let (key, rest) = match entry {
                [ENTRY_KEY, rest @ ..] => {
                    varint::take_delimited(rest).filter(|(key, _)| !key.is_empty())?
                }
                _ => (&[][..], entry),
            };
            utf8(key)?;
            order.admit(self.prints, key)?;
            self.nested(only_payload(rest.strip_prefix(&[ENTRY_VALUE])?)?, levels)?;
        }
        order.close(self.prints)?;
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
fn utf8(bytes: &[u8]) -> Option<()> {
    (bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok()).then_some(())
}
