//! Tells whether bytes are a canonical value, so that they can be kept as they are. The same walk
//! can show the value to a [`Visitor`], which is how the transcoder prints it in that one pass.

use std::cell::RefCell;

use super::{
    ARRAY, BOOL, ENTRY_KEY, ENTRY_VALUE, ITEM, Key, KeyOrder, NULL, NUMBER, OBJECT, Prints, STRING,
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

/// Sees a value in the order of its bytes. It must refuse a key or a string that is not UTF-8.
pub(crate) trait Visitor {
    fn key(&mut self, key: Span<'_>) -> Option<()>;

    /// The same for a key that `word` holds too.
    #[inline(always)]
    fn short_key(&mut self, key: Span<'_>, _word: u128) -> Option<()> {
        self.key(key)
    }

    fn string(&mut self, text: Span<'_>) -> Option<()>;

    fn number(&mut self, _value: f64) {}

    fn boolean(&mut self, _value: bool) {}

    fn null(&mut self) {}

    /// Comes before each element of an array.
    fn item(&mut self) {}

    /// Begins an object or an array. `close` gets the result.
    fn open(&mut self) -> usize {
        0
    }

    fn close(&mut self, _opened: usize, _brackets: [u8; 2]) {}
}

/// Does nothing but the checks.
struct Silent;

impl Visitor for Silent {
    #[inline(always)]
    fn key(&mut self, key: Span<'_>) -> Option<()> {
        utf8::<{ span::KEY }>(key)
    }

    #[inline(always)]
    fn short_key(&mut self, key: Span<'_>, word: u128) -> Option<()> {
        let is_ascii = (word as u64 | (word >> 64) as u64) & 0x8080_8080_8080_8080 == 0;
        (is_ascii || is_utf8(key.bytes())).then_some(())
    }

    #[inline(always)]
    fn string(&mut self, text: Span<'_>) -> Option<()> {
        utf8::<{ span::TEXT }>(text)
    }
}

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

    /// `bytes` must be a part of `whole`. The more follows them, the faster their end is checked.
    #[inline(never)]
    pub(crate) fn value(&mut self, bytes: &[u8], whole: &[u8]) -> Option<()> {
        self.visit_value(bytes, whole, &mut Silent)
    }

    #[inline(never)]
    pub(crate) fn map(&mut self, bytes: &[u8], whole: &[u8]) -> Option<()> {
        self.visit_map(bytes, whole, &mut Silent)
    }

    pub(crate) fn visit_value(
        &mut self,
        bytes: &[u8],
        whole: &[u8],
        visitor: &mut impl Visitor,
    ) -> Option<()> {
        self.walk(whole, |walk, levels| walk.nested(bytes, levels, visitor))
    }

    pub(crate) fn visit_map(
        &mut self,
        bytes: &[u8],
        whole: &[u8],
        visitor: &mut impl Visitor,
    ) -> Option<()> {
        self.budget.value()?;
        self.walk(whole, |walk, levels| {
            walk.object(bytes, levels.checked_sub(1)?, visitor)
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

/// What follows the start of an item or an entry whose lengths are all one byte: enough for its
/// headers, a short key and a short string.
type Window = [u8; 8 + span::KEY + span::TEXT];

impl<'w> Walk<'w> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn nested(&mut self, bytes: &[u8], levels: usize, visitor: &mut impl Visitor) -> Option<()> {
        self.budget.value()?;
        match bytes {
            [STRING, rest @ ..] => visitor.string(Span::within(self.whole, only_payload(rest)?)),
            [OBJECT, rest @ ..] => {
                self.object(only_payload(rest)?, levels.checked_sub(1)?, visitor)
            }
            [ARRAY, rest @ ..] => self.array(only_payload(rest)?, levels.checked_sub(1)?, visitor),
            [NUMBER, rest @ ..] => number(rest.try_into().ok()?, visitor),
            [kind, value] => boolean_or_null(*kind, *value, visitor),
            _ => None,
        }
    }

    #[inline(never)]
    fn nested_out_of_line(
        &mut self,
        bytes: &[u8],
        levels: usize,
        visitor: &mut impl Visitor,
    ) -> Option<()> {
        self.nested(bytes, levels, visitor)
    }

    /// The same for a value of under 128 bytes, of which `window` has the start.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn short_nested(
        &mut self,
        bytes: &[u8],
        window: &[u8],
        levels: usize,
        visitor: &mut impl Visitor,
    ) -> Option<()> {
        let len = usize::from(window[1]);
        match (window[0], bytes.len()) {
            (STRING, size) if len <= span::TEXT && size == 2 + len => {
                visitor.string(Span::new(&window[2..], len))?;
            }
            (NUMBER, 9) => number(*window[1..].first_chunk()?, visitor)?,
            (kind @ (BOOL | NULL), 2) => boolean_or_null(kind, window[1], visitor)?,
            (OBJECT, size) if size == 2 + len => {
                self.object(&bytes[2..], levels.checked_sub(1)?, visitor)?;
            }
            (ARRAY, size) if size == 2 + len => {
                self.array(&bytes[2..], levels.checked_sub(1)?, visitor)?;
            }
            _ => return self.nested_out_of_line(bytes, levels, visitor),
        }
        self.budget.value()
    }

    fn array(&mut self, mut bytes: &[u8], levels: usize, visitor: &mut impl Visitor) -> Option<()> {
        let opened = visitor.open();
        while let [ITEM, rest @ ..] = bytes {
            let window = self.window(bytes);
            let item;
            (item, bytes) = varint::take_delimited(rest)?;
            visitor.item();
            match window.filter(|_| item.len() < 0x80) {
                Some(window) => self.short_nested(item, &window[2..], levels, visitor)?,
                None => self.nested(item, levels, visitor)?,
            }
        }
        visitor.close(opened, *b"[]");
        bytes.is_empty().then_some(())
    }

    fn object(
        &mut self,
        mut bytes: &[u8],
        levels: usize,
        visitor: &mut impl Visitor,
    ) -> Option<()> {
        let opened = visitor.open();
        let mut order = KeyOrder::open(&self.prints);
        while !bytes.is_empty() {
            if let Some(window) = self.window(bytes)
                && let Some(key_len) = short_entry(window)
            {
                let entry;
                (entry, bytes) = bytes.split_at_checked(2 + usize::from(window[1]))?;
                let span = Span::new(&window[4..], key_len);
                let key = Key::new(span);
                visitor.short_key(span, key.word())?;
                order.admit(&mut self.prints, key)?;
                let value = 6 + key_len;
                self.short_nested(&entry[value..], &window[value..], levels, visitor)?;
            } else {
                bytes = self.any_entry(bytes, &mut order, levels, visitor)?;
            }
        }
        order.close(&mut self.prints)?;
        visitor.close(opened, *b"{}");
        Some(())
    }

    /// Checks the entry that `bytes` start with, and gives what follows it.
    #[inline(never)]
    fn any_entry<'b>(
        &mut self,
        bytes: &'b [u8],
        order: &mut KeyOrder,
        levels: usize,
        visitor: &mut impl Visitor,
    ) -> Option<&'b [u8]> {
        let (entry, after) = varint::take_delimited(bytes.strip_prefix(&[ITEM])?)?;
        let (key, rest) = match entry {
            [ENTRY_KEY, rest @ ..] => {
                varint::take_delimited(rest).filter(|(key, _)| !key.is_empty())?
            }
            _ => entry.split_at(0),
        };
        let key = Span::within(self.whole, key);
        order.admit(&mut self.prints, Key::new(key))?;
        visitor.key(key)?;
        let value = only_payload(rest.strip_prefix(&[ENTRY_VALUE])?)?;
        self.nested(value, levels, visitor).map(|()| after)
    }

    #[inline(always)]
    fn window<'b>(&self, bytes: &'b [u8]) -> Option<&'b Window>
    where
        'w: 'b,
    {
        let offset = bytes
            .as_ptr()
            .addr()
            .wrapping_sub(self.whole.as_ptr().addr());
        self.whole.get(offset..)?.first_chunk()
    }
}

/// The size of an entry's key, if it is short and every length is one byte.
#[inline(always)]
fn short_entry(window: &Window) -> Option<usize> {
    // One comparison shows both field keys, a length below 128, and a key of 1 to 16 bytes.
    let start = u32::from_le_bytes(*window.first_chunk()?).wrapping_sub(1 << 24);
    if start & 0xf0ff_80ff != u32::from_le_bytes([ITEM, 0, ENTRY_KEY, 0]) {
        return None;
    }
    let (len, key_len) = (usize::from(window[1]), (start >> 24 & 0xf) as usize + 1);
    let size = usize::from(window[5 + key_len]);
    (window[4 + key_len] == ENTRY_VALUE && len == 4 + key_len + size).then_some(key_len)
}

#[inline(always)]
fn number(bytes: [u8; 8], visitor: &mut impl Visitor) -> Option<()> {
    let value = f64::from_le_bytes(bytes);
    value.is_finite().then(|| visitor.number(value))
}

#[inline(always)]
fn boolean_or_null(kind: u8, value: u8, visitor: &mut impl Visitor) -> Option<()> {
    match kind == BOOL {
        true => visitor.boolean(value != 0),
        false => visitor.null(),
    }
    ((kind == BOOL) & (value < 2) | (kind == NULL) & (value == 0)).then_some(())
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
    smoothutf8::verify(bytes)
}
