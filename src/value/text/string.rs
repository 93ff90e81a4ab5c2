//! The inside of JSON strings.

use wide::u8x16;

use crate::value::span::{marks, padded};

/// Strings are mostly short. One that passes this length is searched in larger steps.
const BLOCK: usize = 128;

/// How many bytes come before the first quote, backslash or control character.
#[inline(always)]
pub(crate) fn plain_len(bytes: &[u8]) -> usize {
    plain_len_by::<16>(bytes)
}

/// The same, with no loop if the answer is below `WINDOW`.
#[inline(always)]
pub(super) fn plain_len_by<const WINDOW: usize>(bytes: &[u8]) -> usize {
    match bytes
        .first_chunk::<WINDOW>()
        .map(|window| marks(window, special))
    {
        Some(found @ 1..) => found.trailing_zeros() as usize,
        _ => any_plain_len(bytes),
    }
}

/// The same, if it is below `WINDOW`.
#[inline(always)]
pub(super) fn short_plain_len<const WINDOW: usize>(bytes: &[u8]) -> Option<usize> {
    let found = marks(bytes.first_chunk::<WINDOW>()?, special);
    (found != 0).then(|| found.trailing_zeros() as usize % WINDOW)
}

/// Where the string ends whose inside `bytes` start with, unless a line ends first.
#[inline(never)]
pub(super) fn closing_quote(bytes: &[u8]) -> Option<usize> {
    let is_escaped = |at: usize| {
        bytes[..at]
            .iter()
            .rev()
            .take_while(|&&it| it == b'\\')
            .count()
            % 2
            == 1
    };
    let end = memchr::memchr2_iter(b'"', b'\n', bytes)
        .find(|&at| bytes[at] == b'\n' || !is_escaped(at))?;
    (bytes[end] == b'"').then_some(end)
}

#[inline(never)]
fn any_plain_len(bytes: &[u8]) -> usize {
    let mut len = 0;
    while let Some(chunk) = bytes[len..].first_chunk::<16>() {
        let found = marks(chunk, special);
        if found != 0 {
            return len + found.trailing_zeros() as usize;
        }
        len += 16;
        if len == BLOCK {
            len += plain_blocks(&bytes[len..]);
        }
    }
    // What the last chunk overlaps is plain, and padding is special.
    let (start, last) = match bytes.last_chunk::<16>() {
        Some(last) => (bytes.len() - 16, *last),
        None => (0, padded(bytes).to_le_bytes()),
    };
    start + (marks(&last, special) | 1 << 16).trailing_zeros() as usize
}

fn plain_blocks(bytes: &[u8]) -> usize {
    let is_plain = |block: &&[u8; BLOCK]| {
        let chunks = block.as_chunks().0.iter().map(|chunk| u8x16::new(*chunk));
        let (lowest, backslashes) = chunks.fold(
            (u8x16::splat(0xff), u8x16::splat(0)),
            |(lowest, backslashes), bytes| {
                (
                    lowest.min(lower_quotes(bytes)),
                    backslashes | bytes.cmp_eq(u8x16::splat(b'\\')),
                )
            },
        );
        (is_low(lowest) | backslashes).move_mask() == 0
    };
    bytes.as_chunks().0.iter().take_while(is_plain).count() * BLOCK
}

/// Marks quotes, backslashes and control characters.
#[inline(always)]
pub(super) fn special(bytes: u8x16) -> u8x16 {
    is_low(lower_quotes(bytes)) | bytes.cmp_eq(u8x16::splat(b'\\'))
}

/// Marks those, and every byte of a character that is not ASCII.
#[inline(always)]
pub(super) fn special_or_wide(bytes: u8x16) -> u8x16 {
    // A byte below 0x21 wraps around and then saturates. Any other comes back as it was.
    let low = u8x16::splat(0x21);
    (lower_quotes(bytes) - low).saturating_add(low) | bytes.cmp_eq(u8x16::splat(b'\\'))
}

/// Puts the quote just above the control characters, which stay among themselves.
#[inline(always)]
fn lower_quotes(bytes: u8x16) -> u8x16 {
    bytes ^ u8x16::splat(0x02)
}

#[inline(always)]
fn is_low(bytes: u8x16) -> u8x16 {
    bytes.min(u8x16::splat(0x20)).cmp_eq(bytes)
}

pub(super) enum Escape {
    Char(char),
    /// A UTF-16 surrogate with no partner.
    Half(u16),
}

/// Reads the escape that starts with the backslash at `bytes[0]`, and says how long it is.
#[inline(always)]
pub(super) fn escape(bytes: &[u8]) -> Option<(Escape, usize)> {
    let simple = match bytes.get(1)? {
        b'n' => '\n',
        b'"' => '"',
        b'\\' => '\\',
        b't' => '\t',
        b'r' => '\r',
        b'/' => '/',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        _ => return unicode_escape(bytes),
    };
    Some((Escape::Char(simple), 2))
}

#[inline(always)]
fn unicode_escape(bytes: &[u8]) -> Option<(Escape, usize)> {
    let first = code_unit(bytes)?;
    if let Some(single) = char::from_u32(first.into()) {
        return Some((Escape::Char(single), 6));
    }
    let pair =
        code_unit(&bytes[6..]).and_then(|second| char::decode_utf16([first, second]).next()?.ok());
    Some(pair.map_or((Escape::Half(first), 6), |pair| (Escape::Char(pair), 12)))
}

/// The value of each hexadecimal digit. Any other byte is negative, and so makes a sum negative.
const HEX_DIGITS: [i8; 256] = {
    let (mut digits, mut byte) = ([-1; 256], 0u8);
    while byte < 0x80 {
        if let Some(digit) = (byte as char).to_digit(16) {
            digits[byte as usize] = digit as i8;
        }
        byte += 1;
    }
    digits
};

#[inline(always)]
fn code_unit(bytes: &[u8]) -> Option<u16> {
    let [b'\\', b'u', digits @ ..] = bytes.first_chunk::<6>()? else {
        return None;
    };
    let add = |unit: i32, &digit: &u8| unit << 4 | i32::from(HEX_DIGITS[usize::from(digit)]);
    digits.iter().fold(0, add).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_judged_alike_wherever_it_is() {
        for byte in 0..=u8::MAX {
            let is_special = byte < 0x20 || byte == b'"' || byte == b'\\';
            for len in [1, 3, 7, 15, 16, 17, 40, 129, 300] {
                for at in (0..len).step_by(1 + len / 50) {
                    let mut text = vec![b'a'; len];
                    text[at] = byte;
                    assert_eq!(plain_len(&text), if is_special { at } else { len });
                }
            }
        }
    }
}
