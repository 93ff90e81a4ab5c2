//! The memory behind a `Value` or a `Map`.

/// Canonical bytes, and whether a long integer is among them. An encoder asks that of every value,
/// so it is known without a walk. A `Cow` and a flag would make each value a third larger.
#[derive(Clone)]
pub(super) enum Bytes<'a> {
    Borrowed(bool, &'a [u8]),
    Owned(bool, Box<[u8]>),
}

impl Bytes<'_> {
    #[inline(always)]
    pub(super) fn get(&self) -> &[u8] {
        match self {
            Self::Borrowed(_, bytes) => bytes,
            Self::Owned(_, bytes) => bytes,
        }
    }

    #[inline(always)]
    pub(super) fn has_long_integer(&self) -> bool {
        let (Self::Borrowed(has_one, _) | Self::Owned(has_one, _)) = self;
        *has_one
    }

    #[inline]
    pub(super) fn into_owned(self) -> Bytes<'static> {
        match self {
            Self::Borrowed(has_one, bytes) => Bytes::Owned(has_one, bytes.into()),
            Self::Owned(has_one, bytes) => Bytes::Owned(has_one, bytes),
        }
    }

    /// Drops the first `len` bytes.
    pub(super) fn skip(self, len: usize) -> Self {
        match self {
            Self::Borrowed(has_one, bytes) => Self::Borrowed(has_one, &bytes[len..]),
            Self::Owned(has_one, bytes) => {
                let mut bytes = bytes.into_vec();
                bytes.drain(..len);
                Self::Owned(has_one, bytes.into())
            }
        }
    }
}
