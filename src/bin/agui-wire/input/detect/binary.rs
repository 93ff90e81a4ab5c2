//! Tells binary data from the text whose first byte it shares, and frames from other framings.

use std::fmt;

use agui_wire::sse;

use super::source::Lookahead;
use crate::failure::Result;

/// How much of an opening comment is judged. An event shows itself within ten bytes.
const COMMENT_JUDGED: usize = 16;

const MAX_VARINT_LEN: usize = 5;

pub fn is_binary(byte: u8) -> bool {
    byte.is_ascii_control() && !b"\t\r\n\x1b".contains(&byte)
}

pub fn is_sse(bytes: &mut Lookahead) -> Result<bool> {
    if bytes.starts_with(b":")? {
        return is_comment(bytes);
    }
    for field in sse::FIELDS {
        if bytes.starts_with(field)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether what starts with `:` goes on as text, up to its first field at most.
fn is_comment(bytes: &mut Lookahead) -> Result<bool> {
    for index in 1..COMMENT_JUDGED {
        let Some(byte) = bytes.peek(index)? else {
            break;
        };
        if is_binary(byte) {
            return Ok(false);
        }
        let seen = &bytes.available()[..=index];
        if sse::FIELDS.iter().any(|field| seen.ends_with(field)) {
            break;
        }
    }
    Ok(true)
}

/// A way to delimit events that a new implementation mistakes for the binding's.
#[derive(Clone, Copy)]
pub enum Framing {
    LittleEndian,
    Varint,
    Grpc,
    NoPrefix,
}

impl Framing {
    pub const ALL: [Self; 4] = [Self::LittleEndian, Self::Varint, Self::Grpc, Self::NoPrefix];

    /// What it puts before an event of `length` bytes.
    pub fn prefix(self, mut length: usize) -> Vec<u8> {
        match self {
            Self::LittleEndian => (length as u32).to_le_bytes().into(),
            Self::Grpc => [&[0][..], &(length as u32).to_be_bytes()].concat(),
            Self::NoPrefix => Vec::new(),
            Self::Varint => {
                let mut prefix = Vec::new();
                while length >= 0x80 {
                    prefix.push(length as u8 | 0x80);
                    length >>= 7;
                }
                prefix.push(length as u8);
                prefix
            }
        }
    }

    /// The mistaken framing that the bytes start with: an event, after a prefix that gives its length.
    pub fn of(bytes: &mut Lookahead) -> Result<Option<Self>> {
        if starts_with_frame(bytes)? {
            return Ok(None);
        }
        for framing in Self::ALL {
            let start = match framing {
                Self::Varint => after_varint(bytes, 0)?,
                fixed => fixed.prefix(0).len(),
            };
            if let Some(length) = event_length(bytes, start)?
                && let prefix = framing.prefix(length)
                && prefix.len() == start
                && bytes.starts_with(&prefix)?
            {
                return Ok(Some(framing));
            }
        }
        Ok(None)
    }
}

/// Completes "an event with …", and gives the cure.
impl fmt::Display for Framing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mistake = match self {
            Self::LittleEndian => "a little-endian length",
            Self::Varint => "a varint length, as protobuf's delimited streams have",
            Self::Grpc => "a gRPC prefix, which has a flag byte before the length",
            Self::NoPrefix => "no length prefix",
        };
        write!(
            f,
            "{mistake}; a frame starts with its length in four big-endian bytes"
        )
    }
}

/// Whether the bytes start with an event after the prefix that the binding gives it.
pub fn starts_with_frame(bytes: &mut Lookahead) -> Result<bool> {
    match event_length(bytes, 4)? {
        Some(length) => bytes.starts_with(&(length as u32).to_be_bytes()),
        None => Ok(false),
    }
}

/// The length of the `Event` at `start`, if it opens as encoders open one: with an arm, and in it
/// `base_event`.
fn event_length(bytes: &mut Lookahead, start: usize) -> Result<Option<usize>> {
    let is_arm = |tag: u8| tag >= 0x0a && tag & 7 == 2;
    if !bytes.peek(start)?.is_some_and(is_arm) {
        return Ok(None);
    }
    let length = after_varint(bytes, start)?;
    let base = after_varint(bytes, length)?;
    if bytes.peek(base)? != Some(0x0a) {
        return Ok(None);
    }
    if bytes.peek(base + 1)? != Some(0) {
        // The tags of `type`, `timestamp` and `raw_event`, none of which is text.
        let first = after_varint(bytes, base + 1)?;
        if !matches!(bytes.peek(first)?, Some(0x08 | 0x10 | 0x1a)) {
            return Ok(None);
        }
    }
    let digits = bytes.available()[length..base].iter().rev();
    let arm = digits.fold(0, |sum: usize, byte| sum << 7 | usize::from(byte & 0x7f));
    Ok(Some(arm.saturating_add(base - start)))
}

fn after_varint(bytes: &mut Lookahead, start: usize) -> Result<usize> {
    let mut last = start;
    while last + 1 < start + MAX_VARINT_LEN && bytes.peek(last)? >= Some(0x80) {
        last += 1;
    }
    Ok(last + 1)
}
