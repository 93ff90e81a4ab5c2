//! The memory behind a `Value` or a `Map`.

use std::borrow::Cow;

/// Canonical bytes, and whether a long integer is among them. An encoder asks that of every value,
/// so it is known without a walk. A `Cow` and a flag would make each value a third larger.
/// A flag inside a variant would leave padding, and copying that stalls the CPU on every event.
#[derive(Clone)]
pub(super) enum Bytes<'a> {
    Borrowed(&'a [u8]),
    BorrowedWithLongInteger(&'a [u8]),
    Owned(Box<[u8]>),
    OwnedWithLongInteger(Box<[u8]>),
}

impl<'a> Bytes<'a> {
    #[inline(always)]
    pub(super) fn new(bytes: Cow<'a, [u8]>, has_long_integer: bool) -> Self {
        match (bytes, has_long_integer) {
            (Cow::Borrowed(bytes), false) => Self::Borrowed(bytes),
            (Cow::Borrowed(bytes), true) => Self::BorrowedWithLongInteger(bytes),
            (Cow::Owned(bytes), false) => Self::Owned(bytes.into()),
            (Cow::Owned(bytes), true) => Self::OwnedWithLongInteger(bytes.into()),
        }
    }

    #[inline(always)]
    pub(super) fn get(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) | Self::BorrowedWithLongInteger(bytes) => bytes,
            Self::Owned(bytes) | Self::OwnedWithLongInteger(bytes) => bytes,
        }
    }

    #[inline(always)]
    pub(super) fn has_long_integer(&self) -> bool {
        matches!(
            self,
            Self::BorrowedWithLongInteger(_) | Self::OwnedWithLongInteger(_)
        )
    }

    #[inline]
    pub(super) fn into_owned(self) -> Bytes<'static> {
        let has_long_integer = self.has_long_integer();
        Bytes::new(Cow::Owned(self.into_cow().into_owned()), has_long_integer)
    }

    /// Drops the first `len` bytes.
    pub(super) fn skip(self, len: usize) -> Self {
        let (has_long_integer, mut bytes) = (self.has_long_integer(), self.into_cow());
        match &mut bytes {
            Cow::Borrowed(bytes) => *bytes = &bytes[len..],
            Cow::Owned(bytes) => drop(bytes.drain(..len)),
        }
        Self::new(bytes, has_long_integer)
    }

    #[inline(always)]
    fn into_cow(self) -> Cow<'a, [u8]> {
        match self {
            Self::Borrowed(bytes) | Self::BorrowedWithLongInteger(bytes) => Cow::Borrowed(bytes),
            Self::Owned(bytes) | Self::OwnedWithLongInteger(bytes) => Cow::Owned(bytes.into()),
        }
    }
}
