//! Tells whether bytes are a canonical value, so that they can be kept as they are.

use super::{
    ARRAY, BOOL, ENTRY_KEY, ENTRY_VALUE, ITEM, KeyOrder, NULL, NUMBER, OBJECT, Prints, STRING,
};
use crate::limits::{Budget, Limits};
use crate::varint;

/// Each method gives `None` for bytes that are malformed, not canonical or over a limit.
pub(crate) struct Checker<'p> {
    pub(crate) budget: Budget,
    max_depth: usize,
    prints: &'p mut Prints,
}

impl<'p> Checker<'p> {
    #[inline(always)]
    pub(crate) fn new(limits: &Limits, prints: &'p mut Prints) -> Self {
        prints.clear();
        Self {
            budget: Budget::new(limits.max_elements()),
            max_depth: limits.max_depth(),
            prints,
        }
    }

    pub(crate) fn value(&mut self, bytes: &[u8]) -> Option<()> {
        self.nested(bytes, self.max_depth)
    }

    pub(crate) fn map(&mut self, bytes: &[u8]) -> Option<()> {
        self.budget.value()?;
        self.object(bytes, self.max_depth.checked_sub(1)?)
    }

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
