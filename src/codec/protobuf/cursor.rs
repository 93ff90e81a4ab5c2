//! Reads fields in ascending order, each at most once. Any other field stays unread, so the
//! message does not reach its end and is declined. `None` always means declined.

use std::borrow::Cow;

use super::{Deliver, Typed};
use crate::codec::discard;
use crate::event::{BaseEvent, Content, ContentPart, Count, Pointer, Timestamp};
use crate::value::binary::{Checker, NULL};
use crate::value::{Map, Value, span};
use crate::varint::{self, DELIMITED, VARINT};
use crate::{Event, Limits};

/// Reads the payload of one arm of the envelope.
#[inline(never)]
pub(super) fn take_event<'a, T: TakeFields<'a>, D: Deliver<'a>>(
    payload: &'a [u8],
    limits: &Limits,
    to: D,
    wrap: impl FnOnce(T) -> Event<'a>,
) -> D::Output {
    let mut checker = Checker::new(limits);
    let mut cursor = Cursor::new(payload, &mut checker);
    match T::take_fields(&mut cursor) {
        Some(event) if cursor.rest.is_empty() => to.accept(wrap(event)),
        declined => {
            discard(declined);
            to.decline()
        }
    }
}

/// A message.
pub(super) trait TakeFields<'a>: Sized {
    fn take_fields(cursor: &mut Cursor<'a, '_>) -> Option<Self>;
}

/// The value of a field: all that follows its key.
pub(in crate::codec) trait Take<'a>: Sized {
    const WIRE_TYPE: u8 = DELIMITED;

    /// What a field with no presence means when it is left out, if that is valid.
    const ZERO: Option<Self> = None;

    fn take(cursor: &mut Cursor<'a, '_>) -> Option<Self>;

    /// The same for an optional field. Those are many and seldom set, so a type may read them
    /// out of line, which keeps the generated code small.
    #[inline(always)]
    fn take_optional(cursor: &mut Cursor<'a, '_>) -> Option<Self> {
        Self::take(cursor)
    }
}

pub(in crate::codec) struct Cursor<'a, 'p> {
    /// What is left of the innermost message.
    rest: &'a [u8],
    /// The outermost message.
    whole: &'a [u8],
    checker: &'p mut Checker,
}

impl<'a, 'p> Cursor<'a, 'p> {
    #[inline(always)]
    pub(in crate::codec) fn new(message: &'a [u8], checker: &'p mut Checker) -> Self {
        Self {
            rest: message,
            whole: message,
            checker,
        }
    }

    #[inline(always)]
    pub(super) fn take<T: Take<'a>>(&mut self) -> Option<T> {
        T::take(self)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(in crate::codec) fn end(self) -> Option<()> {
        self.rest.is_empty().then_some(())
    }

    /// Passes the key of a `oneof`'s arm, and gives its number.
    #[inline(always)]
    pub(super) fn arm(&mut self) -> Option<u64> {
        let key = self.varint()?;
        (key & 7 == u64::from(DELIMITED)).then_some(key >> 3)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(in crate::codec) fn always<T: Take<'a>>(&mut self, number: u32) -> Option<T> {
        if self.eat_key::<T>(number) {
            self.take()
        } else {
            None
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(in crate::codec) fn plain<T: Take<'a>>(&mut self, number: u32) -> Option<T> {
        if self.eat_key::<T>(number) {
            self.take()
        } else {
            T::ZERO
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(in crate::codec) fn optional<T: Take<'a>>(&mut self, number: u32) -> Option<Option<T>> {
        if self.eat_key::<T>(number) {
            T::take_optional(self).map(Some)
        } else {
            Some(None)
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(in crate::codec) fn exactly<T: Take<'a> + PartialEq>(
        &mut self,
        number: u32,
        value: T,
    ) -> Option<()> {
        (self.plain::<T>(number)? == value).then_some(())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn non_null(&mut self, number: u32) -> Option<Option<Value<'a>>> {
        if !self.eat_key::<Value<'a>>(number) {
            return Some(None);
        }
        let bytes = self
            .delimited()
            .filter(|bytes| bytes.first() != Some(&NULL))?;
        self.checker
            .value(bytes, self.whole)
            .map(|()| Some(Value::from_canonical(bytes)))
    }

    pub(super) fn object_as_value(&mut self, number: u32) -> Option<Option<Map<'a>>> {
        self.optional::<Value<'a>>(number)?
            .map(Map::try_from)
            .transpose()
            .ok()
    }

    #[inline(never)]
    pub(super) fn repeated<T: Take<'a>>(&mut self, number: u32) -> Option<Vec<T>> {
        let mut values = Vec::new();
        while self.eat_key::<T>(number) {
            self.checker.budget.list_entry()?;
            values.push(self.take()?);
        }
        Some(values)
    }

    /// Passes every occurrence of a list of messages, and reads none of them.
    pub(in crate::codec) fn pass_repeated(&mut self, number: u32) -> Option<Repeated<'a>> {
        let start = self.rest;
        while self.eat_key::<Unchecked<'a>>(number) {
            self.delimited()?;
        }
        Some(Repeated(&start[..start.len() - self.rest.len()]))
    }

    pub(super) fn unless_empty<T: Take<'a>>(&mut self, number: u32) -> Option<Option<Vec<T>>> {
        let values = self.repeated(number)?;
        Some((!values.is_empty()).then_some(values))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn base(&mut self, number: u32, kind: u32) -> Option<BaseEvent<'a>> {
        let typed: Typed<BaseEvent<'a>> = self.always(number)?;
        (typed.kind == kind).then_some(typed.base)
    }

    /// Looks ahead for the tag of a merged message.
    pub(in crate::codec) fn peek<T: Take<'a>>(&mut self, number: u32) -> Option<T> {
        let start = self.rest;
        while let Some((key, rest)) =
            varint::take(self.rest).filter(|(key, _)| key >> 3 < number.into())
        {
            (_, self.rest) =
                varint::take_delimited(rest).filter(|_| key & 7 == u64::from(DELIMITED))?;
        }
        let value = self.plain(number);
        self.rest = start;
        value
    }

    #[inline(always)]
    fn eat_key<T: Take<'a>>(&mut self, number: u32) -> bool {
        let key = varint::key(number, T::WIRE_TYPE);
        let found = match self.rest {
            [first, rest @ ..] if key < 0x80 => Some((u64::from(*first), rest)),
            _ if key < 0x80 => None,
            longer => varint::take(longer),
        };
        let rest = found.filter(|(found, _)| *found == key);
        rest.map(|(_, rest)| self.rest = rest).is_some()
    }

    #[inline(always)]
    fn varint(&mut self) -> Option<u64> {
        let value;
        (value, self.rest) = varint::take(self.rest)?;
        Some(value)
    }

    #[inline(always)]
    fn delimited(&mut self) -> Option<&'a [u8]> {
        let payload;
        (payload, self.rest) = varint::take_delimited(self.rest)?;
        Some(payload)
    }
}

/// The payload of a string or a message, which is still to be checked.
#[derive(Clone, Copy)]
pub(in crate::codec) struct Unchecked<'a>(pub &'a [u8]);

impl<'a> Take<'a> for Unchecked<'a> {
    const ZERO: Option<Self> = Some(Self(&[]));

    #[inline(always)]
    fn take(cursor: &mut Cursor<'a, '_>) -> Option<Self> {
        cursor.delimited().map(Self)
    }
}

/// The payloads of a list's occurrences.
pub(in crate::codec) struct Repeated<'a>(&'a [u8]);

impl<'a> Iterator for Repeated<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let payload;
        (payload, self.0) = varint::take_delimited(varint::take(self.0)?.1)?;
        Some(payload)
    }
}

/// No content field at all is an empty list of parts.
#[inline]
pub(super) fn join_content<'a>(
    text: Option<Cow<'a, str>>,
    parts: Vec<ContentPart<'a>>,
) -> Option<Content<'a>> {
    match text {
        Some(text) => parts.is_empty().then_some(Content::Text(text)),
        None => Some(Content::Parts(parts)),
    }
}

impl<'a, T: TakeFields<'a>> Take<'a> for T {
    #[inline(always)]
    fn take(cursor: &mut Cursor<'a, '_>) -> Option<Self> {
        let after;
        (cursor.rest, after) = varint::take_delimited(cursor.rest)?;
        let message = T::take_fields(cursor)?;
        std::mem::replace(&mut cursor.rest, after)
            .is_empty()
            .then_some(message)
    }
}

impl<'a, T: TakeFields<'a>> TakeFields<'a> for Box<T> {
    #[inline(never)]
    fn take_fields(cursor: &mut Cursor<'a, '_>) -> Option<Self> {
        T::take_fields(cursor).map(Box::new)
    }
}

impl<'a> Take<'a> for &'a str {
    const ZERO: Option<Self> = Some("");

    #[inline(always)]
    fn take(cursor: &mut Cursor<'a, '_>) -> Option<Self> {
        utf8(cursor.whole, cursor.delimited()?)
    }
}

impl<'a> Take<'a> for Cow<'a, str> {
    const ZERO: Option<Self> = Some(Cow::Borrowed(""));

    #[inline(always)]
    fn take(cursor: &mut Cursor<'a, '_>) -> Option<Self> {
        cursor.take().map(Cow::Borrowed)
    }

    #[inline(always)]
    fn take_optional(cursor: &mut Cursor<'a, '_>) -> Option<Self> {
        utf8_out_of_line(cursor.whole, cursor.delimited()?).map(Cow::Borrowed)
    }
}

#[inline(never)]
fn utf8_out_of_line<'a>(whole: &'a [u8], bytes: &'a [u8]) -> Option<&'a str> {
    utf8(whole, bytes)
}

/// Most strings are too short for `simdutf8` to pay, and `smoothutf8` is made for those.
#[inline(always)]
fn utf8<'a>(whole: &'a [u8], bytes: &'a [u8]) -> Option<&'a str> {
    match short_ascii(whole, bytes) {
        Some(text) => Some(text),
        None => smoothutf8::from_utf8(bytes),
    }
}

/// Checks a short string with no branch on its length, which for a token cannot be predicted. What
/// comes before it in `whole` is usually ASCII too: the end of an id, a key and a length.
#[inline(always)]
fn short_ascii<'a>(whole: &'a [u8], bytes: &'a [u8]) -> Option<&'a str> {
    const WINDOW: usize = 16;
    let before = WINDOW.checked_sub(bytes.len())?;
    let end = bytes.as_ptr_range().end.addr() - whole.as_ptr().addr();
    let window = whole.get(..end)?.last_chunk::<WINDOW>()?;
    if span::marks(window, |bytes| bytes) != 0 {
        return None;
    }
    smoothutf8::from_utf8(window)?.get(before..)
}

impl<'a> Take<'a> for Pointer<'a> {
    const ZERO: Option<Self> = Some(Self::ROOT);

    fn take(cursor: &mut Cursor<'a, '_>) -> Option<Self> {
        Self::new(cursor.take::<&str>()?).ok()
    }
}

impl<'a> Take<'a> for Value<'a> {
    #[inline(always)]
    fn take(cursor: &mut Cursor<'a, '_>) -> Option<Self> {
        let bytes = cursor.delimited()?;
        cursor
            .checker
            .value(bytes, cursor.whole)
            .map(|()| Self::from_canonical(bytes))
    }
}

impl<'a> Take<'a> for Map<'a> {
    #[inline(always)]
    fn take(cursor: &mut Cursor<'a, '_>) -> Option<Self> {
        let bytes = cursor.delimited()?;
        cursor
            .checker
            .map(bytes, cursor.whole)
            .map(|()| Self::from_canonical(bytes))
    }
}

macro_rules! varints {
    ($($name:ty, $zero:expr => |$value:ident| $convert:expr;)*) => {$(
        impl Take<'_> for $name {
            const WIRE_TYPE: u8 = VARINT;
            const ZERO: Option<Self> = $zero;

            #[inline(always)]
            fn take(cursor: &mut Cursor<'_, '_>) -> Option<Self> {
                let $value = cursor.varint()?;
                $convert
            }
        }
    )*};
}
varints! {
    bool, Some(false) => |value| Some(value != 0);
    u32, Some(0) => |value| value.try_into().ok();
    Count, Count::new(0) => |value| Count::new(value);
}

impl Take<'_> for Timestamp {
    const WIRE_TYPE: u8 = VARINT;
    const ZERO: Option<Self> = Self::new(0);

    #[inline(always)]
    fn take(cursor: &mut Cursor<'_, '_>) -> Option<Self> {
        let millis;
        (millis, cursor.rest) = varint::take_timestamp(cursor.rest)?;
        Self::new(millis.cast_signed())
    }
}
