//! The inside of JSON strings.

use wide::u8x16;

/// Strings are mostly short. One that passes this length is searched in larger steps.
const BLOCK: usize = 64;

/// How many bytes come before the first quote, backslash or control character.
#[inline(always)]
pub(crate) fn plain_len(bytes: &[u8]) -> usize {
    let mut len = 0;
    while let Some(chunk) = bytes[len..].first_chunk() {
        let found = special(chunk).to_bitmask();
        if found != 0 {
            return len + found.trailing_zeros() as usize;
        }
        len += 16;
        if len == BLOCK {
            len += plain_blocks(&bytes[len..]);
        }
    }
    match bytes.last_chunk() {
        Some(last) => {
            let found = special(last).to_bitmask() | 1 << 16;
            // The overlap is plain, so nothing is found in it.
            bytes.len() - 16 + found.trailing_zeros() as usize
        }
        None => bytes
            .iter()
            .position(|&byte| is_special(byte))
            .unwrap_or(bytes.len()),
    }
}

fn plain_blocks(bytes: &[u8]) -> usize {
    let is_plain = |block: &&[u8; BLOCK]| {
        let chunks = block.as_chunks().0.iter().map(special);
        chunks
            .fold(u8x16::splat(0), |all, found| all | found)
            .to_bitmask()
            == 0
    };
    bytes.as_chunks().0.iter().take_while(is_plain).count() * BLOCK
}

#[inline(always)]
fn special(chunk: &[u8; 16]) -> u8x16 {
    let bytes = u8x16::from_array(*chunk);
    // Flipping this bit puts the quote just above the control characters, which stay among themselves.
    let flipped = bytes ^ u8x16::splat(0x02);
    let low = flipped.min(u8x16::splat(0x20)).simd_eq(flipped);
    low | bytes.simd_eq(u8x16::splat(b'\\'))
}

#[inline(always)]
fn is_special(byte: u8) -> bool {
    byte < 0x20 || byte == b'"' || byte == b'\\'
}

pub(super) enum Escape {
    Char(char),
    /// A UTF-16 surrogate with no partner.
    Half(u16),
}

/// Reads the escape that starts with the backslash at `bytes[0]`, and says how long it is.
#[inline]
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

fn unicode_escape(bytes: &[u8]) -> Option<(Escape, usize)> {
    let first = code_unit(bytes)?;
    if let Some(single) = char::from_u32(first.into()) {
        return Some((Escape::Char(single), 6));
    }
    let pair =
        code_unit(&bytes[6..]).and_then(|second| char::decode_utf16([first, second]).next()?.ok());
    Some(pair.map_or((Escape::Half(first), 6), |pair| (Escape::Char(pair), 12)))
}

fn code_unit(bytes: &[u8]) -> Option<u16> {
    let digits = bytes.strip_prefix(b"\\u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, &digit| {
        Some(unit << 4 | char::from(digit).to_digit(16)? as u16)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_judged_alike_at_every_offset() {
        for byte in 0..=u8::MAX {
            for len in [1, 15, 16, 17, 40, 64, 65, 200] {
                for at in 0..len {
                    let mut text = vec![b'a'; len];
                    text[at] = byte;
                    assert_eq!(plain_len(&text), if is_special(byte) { at } else { len });
                }
            }
        }
    }
}
