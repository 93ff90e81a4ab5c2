//! Reads bytes that are known to be canonical.

use super::{ARRAY, BOOL, ENTRY_KEY, INTEGER, NULL, NUMBER, OBJECT, STRING};
use crate::varint;

/// One value. A container holds the bytes of its `Struct` or `ListValue`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Node<'v> {
    Null,
    Bool(bool),
    Number(f64),
    /// The digits of an integer beyond ±2^53.
    Integer(&'v [u8]),
    String(&'v [u8]),
    Array(&'v [u8]),
    Object(&'v [u8]),
}

impl<'v> Node<'v> {
    #[inline(always)]
    pub(crate) fn of(value: &'v [u8]) -> Self {
        let payload = |rest| varint::take(rest).map_or(&[][..], |(_, payload)| payload);
        match value {
            [STRING, rest @ ..] => Self::String(payload(rest)),
            [NUMBER, rest @ ..] => Self::Number(
                rest.first_chunk()
                    .map_or(0.0, |bytes| f64::from_le_bytes(*bytes)),
            ),
            [OBJECT, rest @ ..] => Self::Object(payload(rest)),
            [ARRAY, rest @ ..] => Self::Array(payload(rest)),
            [BOOL, value] => Self::Bool(*value != 0),
            [INTEGER, rest @ ..] => Self::Integer(payload(rest)),
            _ => Self::Null,
        }
    }

    /// The size of the `Value`.
    #[inline(always)]
    pub(crate) fn size(self) -> usize {
        match self {
            Self::Null | Self::Bool(_) => 2,
            Self::Number(_) => 9,
            Self::Integer(bytes)
            | Self::String(bytes)
            | Self::Array(bytes)
            | Self::Object(bytes) => 1 + varint::delimited_size(bytes.len()),
        }
    }

    /// Writes the `Value`.
    #[inline(always)]
    pub(crate) fn put(self, out: &mut Vec<u8>) {
        let (key, bytes) = match self {
            Self::Null => return out.extend_from_slice(&[NULL, 0]),
            Self::Bool(value) => return out.extend_from_slice(&[BOOL, value.into()]),
            Self::Number(value) => {
                out.push(NUMBER);
                return out.extend_from_slice(&value.to_le_bytes());
            }
            Self::Integer(digits) => (INTEGER, digits),
            Self::String(bytes) => (STRING, bytes),
            Self::Array(bytes) => (ARRAY, bytes),
            Self::Object(bytes) => (OBJECT, bytes),
        };
        out.push(key);
        varint::put(out, bytes.len() as u64);
        out.extend_from_slice(bytes);
    }

    pub(crate) fn has_long_integer(self) -> bool {
        match self {
            Self::Integer(_) => true,
            Self::Array(bytes) => Items(bytes).any(Self::has_long_integer),
            Self::Object(bytes) => Members(bytes).any(|(_, value)| value.has_long_integer()),
            _ => false,
        }
    }

    pub(crate) fn to_bytes(self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.size());
        self.put(&mut bytes);
        bytes
    }
}

#[derive(Clone)]
pub(crate) struct Items<'v>(pub &'v [u8]);

impl Items<'_> {
    /// A shortcut for long lists of numbers, whose items all have one size.
    #[inline(always)]
    pub(crate) fn next_if_number(&mut self) -> Option<f64> {
        let ([_, 9, NUMBER, bytes @ ..], rest) = self.0.split_first_chunk::<11>()? else {
            return None;
        };
        self.0 = rest;
        Some(f64::from_le_bytes(*bytes))
    }
}

impl<'v> Iterator for Items<'v> {
    type Item = Node<'v>;

    #[inline(always)]
    fn next(&mut self) -> Option<Node<'v>> {
        next_field(&mut self.0).map(Node::of)
    }
}

impl<'v> Items<'v> {
    /// The bytes of the next `Value`.
    #[inline(always)]
    pub(crate) fn next_encoded(&mut self) -> Option<&'v [u8]> {
        next_field(&mut self.0)
    }

    /// Passes the items with which both arrays begin, and counts them.
    #[cfg(feature = "server")]
    pub(crate) fn skip_common(one: &mut Self, other: &mut Items<'_>) -> usize {
        const BLOCK: usize = 64;
        let blocks = (one.0.as_chunks::<BLOCK>().0.iter()).zip(other.0.as_chunks::<BLOCK>().0);
        let same = BLOCK * blocks.take_while(|(one, other)| one == other).count();
        let bytes = one.0[same..].iter().zip(&other.0[same..]);
        let mut common = &one.0[..same + bytes.take_while(|(one, other)| one == other).count()];
        let len = common.len();
        let count = std::iter::from_fn(|| next_field(&mut common)).count();
        (one.0, other.0) = (&one.0[len - common.len()..], &other.0[len - common.len()..]);
        count
    }
}

#[derive(Clone)]
pub(crate) struct Members<'v>(pub &'v [u8]);

impl<'v> Iterator for Members<'v> {
    type Item = (&'v [u8], Node<'v>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (key, value) = self.next_encoded()?;
        Some((key, Node::of(value)))
    }
}

impl<'v> Members<'v> {
    /// The next key, and the bytes of its `Value`.
    #[inline(always)]
    pub(crate) fn next_encoded(&mut self) -> Option<(&'v [u8], &'v [u8])> {
        // In most entries, every length is one byte.
        if let [_, len @ ..0x80, ENTRY_KEY, key_len, rest @ ..] = self.0 {
            let (entry, after) = rest.split_at_checked(usize::from(*len).checked_sub(2)?)?;
            let (key, value) = entry.split_at_checked(usize::from(*key_len))?;
            self.0 = after;
            return Some((key, value.get(2..)?));
        }
        let mut entry = next_field(&mut self.0)?;
        let key = match entry.first() {
            Some(&ENTRY_KEY) => next_field(&mut entry)?,
            _ => &[],
        };
        Some((key, next_field(&mut entry)?))
    }
}

/// The number of an array's items, or of an object's members.
#[inline]
pub(crate) fn count(mut container: &[u8]) -> usize {
    std::iter::from_fn(|| next_field(&mut container)).count()
}

#[inline(always)]
fn next_field<'v>(bytes: &mut &'v [u8]) -> Option<&'v [u8]> {
    let (payload, rest) = varint::take_delimited(bytes.get(1..)?)?;
    *bytes = rest;
    Some(payload)
}
