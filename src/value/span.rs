//! Short strings without a branch on their length.
//!
//! Keys and most strings are short, and of lengths that no branch predictor can guess. Where more
//! bytes follow a string, a fixed number can be tested or copied and the excess ignored. `wide` gives
//! the SIMD for that in safe Rust.

use std::hint::select_unpredictable;

use wide::u8x16;

/// Windows that hold most keys, and most other strings.
pub(crate) const KEY: usize = 16;
pub(crate) const TEXT: usize = 48;

/// A string, and whatever follows it in its buffer.
#[derive(Clone, Copy)]
pub(crate) struct Span<'b> {
    onward: &'b [u8],
    len: usize,
}

impl<'b> Span<'b> {
    /// The first `len` bytes of `onward`.
    #[inline(always)]
    pub(crate) fn new(onward: &'b [u8], len: usize) -> Self {
        Self { onward, len }
    }

    #[inline(always)]
    pub(crate) fn exact(bytes: &'b [u8]) -> Self {
        Self::new(bytes, bytes.len())
    }

    /// `part` must be a slice of `whole`, or empty.
    #[inline(always)]
    pub(crate) fn within(whole: &'b [u8], part: &'b [u8]) -> Self {
        let offset = part.as_ptr().addr().wrapping_sub(whole.as_ptr().addr());
        Self::new(whole.get(offset..).unwrap_or(part), part.len())
    }

    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(crate) fn bytes(self) -> &'b [u8] {
        &self.onward[..self.len]
    }

    /// `N` bytes that start with the whole string.
    #[inline(always)]
    pub(crate) fn window<const N: usize>(self) -> Option<&'b [u8; N]> {
        self.onward.first_chunk().filter(|_| self.len <= N)
    }

    /// The window, if `mark` leaves the top bit clear for every byte of the string.
    #[inline(always)]
    pub(crate) fn unmarked<const N: usize>(
        self,
        mark: impl Fn(u8x16) -> u8x16,
    ) -> Option<&'b [u8; N]> {
        self.window()
            .filter(|window| (marks(window, mark) | 1 << N).trailing_zeros() as usize >= self.len)
    }

    #[inline(always)]
    pub(crate) fn append_to<const N: usize>(self, out: &mut Vec<u8>) {
        match self.window::<N>() {
            Some(window) => append(out, window, self.len),
            None => out.extend_from_slice(self.bytes()),
        }
    }

    /// Copies a string of at most [`TEXT`] bytes to the start of `room`. If nothing follows the
    /// string, copies of a fixed size that overlap cover each range of lengths.
    #[inline(always)]
    pub(crate) fn copy_to(self, room: &mut [u8; TEXT]) {
        match (self.window(), self.bytes()) {
            (Some(window), _) => *room = *window,
            (None, bytes) if bytes.len() >= 16 => copy_in_steps::<16, 3>(bytes, room),
            (None, []) => {}
            (None, bytes) => {
                // Half of all tokens have under four bytes, so both ways are taken for each.
                let len = bytes.len();
                copy_in_steps::<4, 4>(select_unpredictable(len >= 4, bytes, &[0; 4]), room);
                for at in [0, len / 2, len - 1] {
                    room[at] = bytes[at];
                }
            }
        }
    }

    /// The string as a number, if it has at most 16 bytes.
    #[inline(always)]
    pub(crate) fn as_word(self) -> Option<u128> {
        /// Sixteen bytes from here, at the right offset, keep the first so many.
        const MASKS: [[u8; 16]; 2] = [[0xff; 16], [0; 16]];
        let mask = MASKS
            .as_flattened()
            .get(16usize.checked_sub(self.len)?..)?
            .first_chunk()?;
        Some(match self.window() {
            Some(window) => u128::from_le_bytes(*window) & u128::from_le_bytes(*mask),
            None => padded(self.bytes()),
        })
    }
}

/// `bytes` must fill one step at least, and all of them at most.
#[inline(always)]
fn copy_in_steps<const STEP: usize, const STEPS: usize>(bytes: &[u8], room: &mut [u8; TEXT]) {
    for step in 0..STEPS {
        let at = (step * STEP).min(bytes.len() - STEP);
        room[at..][..STEP].copy_from_slice(&bytes[at..][..STEP]);
    }
}

/// One bit for each byte of the window, set where `mark` sets the byte's top bit.
#[inline(always)]
pub(crate) fn marks<const N: usize>(window: &[u8; N], mark: impl Fn(u8x16) -> u8x16) -> u64 {
    let chunks = window.as_chunks().0.iter().enumerate();
    chunks.fold(0, |bits, (index, chunk)| {
        bits | u64::from(mark(u8x16::new(*chunk)).move_mask() as u16) << (16 * index)
    })
}

/// Appends the first `len` bytes of `window`.
#[inline(always)]
pub(crate) fn append<const N: usize>(out: &mut Vec<u8>, window: &[u8; N], len: usize) {
    let end = out.len() + len;
    out.extend_from_slice(window);
    out.truncate(end);
}

/// Up to 16 bytes, followed by zeros. Loads that overlap cover each range of lengths.
#[inline(always)]
pub(crate) fn padded(bytes: &[u8]) -> u128 {
    let len = bytes.len();
    if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u128::from(u64::from_le_bytes(*first))
            | u128::from(u64::from_le_bytes(*last)) << (8 * (len - 8))
    } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u128::from(
            u64::from(u32::from_le_bytes(*first))
                | u64::from(u32::from_le_bytes(*last)) << (8 * (len - 4)),
        )
    } else if len > 0 {
        let at = |index: usize| u32::from(bytes[index]) << (8 * index);
        u128::from(at(0) | at(len / 2) | at(len - 1))
    } else {
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_whole_at_every_length() {
        let bytes: Vec<u8> = (1..=60).collect();
        for len in 0..=TEXT {
            for span in [Span::new(&bytes, len), Span::exact(&bytes[..len])] {
                let mut room = [0; TEXT];
                span.copy_to(&mut room);
                assert_eq!(room[..len], bytes[..len]);
            }
        }
    }

    #[test]
    fn a_word_does_not_depend_on_what_follows_the_string() {
        let bytes: Vec<u8> = (1..=40).collect();
        for len in 0..=16 {
            let mut expected = [0; 16];
            expected[..len].copy_from_slice(&bytes[..len]);
            let expected = Some(u128::from_le_bytes(expected));
            assert_eq!(Span::new(&bytes, len).as_word(), expected);
            assert_eq!(Span::exact(&bytes[..len]).as_word(), expected);
        }
        assert_eq!(Span::new(&bytes, 17).as_word(), None);
    }
}
