//! Tells binary data from the text whose first byte it shares.

use super::{Lookahead, SSE_FIELDS};
use crate::failure::Result;

/// How much of an opening comment is judged. An event shows itself within ten bytes.
const COMMENT_JUDGED: usize = 16;

const MAX_VARINT_LEN: usize = 5;

pub fn is_binary(byte: u8) -> bool {
    byte.is_ascii_control() && !b"\t\r\n\x1b".contains(&byte)
}

/// Whether what starts with `:` goes on as text, up to its first field at most.
pub fn is_comment(bytes: &mut Lookahead) -> Result<bool> {
    for index in 1..COMMENT_JUDGED {
        let Some(byte) = bytes.peek(index)? else {
            break;
        };
        if is_binary(byte) {
            return Ok(false);
        }
        let seen = &bytes.available()[..=index];
        if SSE_FIELDS.iter().any(|field| seen.ends_with(field)) {
            break;
        }
    }
    Ok(true)
}

/// Whether the bytes start as encoders start an `Event`: with an arm, and in it `base_event`.
pub fn is_bare_event(bytes: &mut Lookahead) -> Result<bool> {
    let is_arm = |tag: u8| tag >= 0x0a && tag & 7 == 2;
    if !bytes.peek(0)?.is_some_and(is_arm) {
        return Ok(false);
    }
    let length = after_varint(bytes, 0)?;
    let base = after_varint(bytes, length)?;
    if bytes.peek(base)? != Some(0x0a) {
        return Ok(false);
    }
    if bytes.peek(base + 1)? == Some(0) {
        return Ok(true);
    }
    // The tags of `type`, `timestamp` and `raw_event`, none of which is text.
    let first = after_varint(bytes, base + 1)?;
    Ok(matches!(bytes.peek(first)?, Some(0x08 | 0x10 | 0x1a)))
}

fn after_varint(bytes: &mut Lookahead, start: usize) -> Result<usize> {
    let mut last = start;
    while last + 1 < start + MAX_VARINT_LEN && bytes.peek(last)? >= Some(0x80) {
        last += 1;
    }
    Ok(last + 1)
}
