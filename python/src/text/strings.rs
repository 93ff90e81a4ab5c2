//! Quotes a string with the escapes that pydantic and JavaScript use.

use std::fmt::Write;

#[inline]
pub(super) fn quote(out: &mut String, mut text: &str) {
    out.reserve(text.len() + 2);
    out.push('"');
    while let Some(at) = find_special(text.as_bytes()) {
        out.push_str(&text[..at]);
        escape(out, text.as_bytes()[at]);
        text = &text[at + 1..];
    }
    out.push_str(text);
    out.push('"');
}

#[inline]
fn find_special(bytes: &[u8]) -> Option<usize> {
    let (words, rest) = bytes.as_chunks();
    for (index, word) in words.iter().enumerate() {
        if let marks @ 1.. = specials_in(*word) {
            return Some(8 * index + marks.trailing_zeros() as usize / 8);
        }
    }
    if (bytes.last_chunk()).is_some_and(|word| specials_in(*word) == 0) {
        return None;
    }
    Some(
        8 * words.len()
            + rest
                .iter()
                .position(|byte| matches!(byte, ..b' ' | b'"' | b'\\'))?,
    )
}

/// Tests eight bytes at once. The lowest bit that is set lies in the first byte to be escaped.
#[inline]
fn specials_in(bytes: [u8; 8]) -> u64 {
    let each = |byte| u64::from_le_bytes([byte; 8]);
    let below = |word: u64, limit| word.wrapping_sub(each(limit)) & !word & each(0x80);
    let word = u64::from_le_bytes(bytes);
    below(word, b' ') | below(word ^ each(b'"'), 1) | below(word ^ each(b'\\'), 1)
}

fn escape(out: &mut String, byte: u8) {
    let short = match byte {
        b'"' => "\\\"",
        b'\\' => "\\\\",
        b'\n' => "\\n",
        b'\r' => "\\r",
        b'\t' => "\\t",
        0x08 => "\\b",
        0x0c => "\\f",
        _ => return write!(out, "\\u{byte:04x}").expect("a string takes any text"),
    };
    out.push_str(short);
}
