//! Finds where each block of a stream ends, without reading what is in it.
//!
//! A block is one frame, or the lines of SSE up to and including a blank one. The codec's reader
//! splits a stream too, but it keeps no bytes and stops at the first fault.

use std::mem::take;

use memchr::memchr2;

use crate::codec::Format;

/// The size of the length before a frame.
pub const LENGTH_BYTES: usize = size_of::<u32>();

/// Follows one stream.
pub enum Splitter {
    /// Server-sent events.
    Sse(SseState),
    /// Either binary format.
    Frames {
        /// What the current frame declares, as far as that has come.
        length: u64,
        /// The bytes of the current frame so far, those of its length among them.
        seen: u64,
    },
}

/// Where a stream of SSE stands.
#[derive(Default)]
pub struct SseState {
    is_inside_block: bool,
    is_inside_line: bool,
    /// A line feed that follows a carriage return ends no line of its own.
    is_after_cr: bool,
    stops_at_data: bool,
    /// Whether the current line begins as `data` does.
    may_be_data: bool,
}

impl Splitter {
    /// A splitter at the start of a stream.
    pub fn new(format: Format) -> Self {
        match format {
            Format::Frames | Format::ExactFrames => Self::Frames { length: 0, seen: 0 },
            _ => Self::Sse(SseState::default()),
        }
    }

    /// A splitter of SSE that also stops inside a block, after a `data` line whose blank line is not
    /// there with it.
    pub fn of_data_lines() -> Self {
        Self::Sse(SseState {
            stops_at_data: true,
            ..SseState::default()
        })
    }

    /// Whether the end that was last found is only that of such a line.
    #[inline]
    pub fn is_inside_block(&self) -> bool {
        matches!(self, Self::Sse(state) if state.is_inside_block)
    }

    /// How many of the next bytes complete the current block, or `None` if it takes them all and
    /// goes on.
    #[inline]
    pub fn find_end(&mut self, bytes: &[u8]) -> Option<usize> {
        let (length, seen) = match self {
            Self::Sse(state) => return state.find_end(bytes),
            Self::Frames { length, seen } => (length, seen),
        };
        let missing = (LENGTH_BYTES as u64).saturating_sub(*seen) as usize;
        *length = (bytes.iter().take(missing)).fold(*length, |it, &byte| it << 8 | u64::from(byte));
        let rest = LENGTH_BYTES as u64 + *length - *seen;
        if rest > bytes.len() as u64 {
            *seen += bytes.len() as u64;
            return None;
        }
        (*length, *seen) = (0, 0);
        Some(rest as usize)
    }

    /// The length that the current frame declares, or 0 while that is not known.
    pub fn declared_length(&self) -> u64 {
        match *self {
            Self::Frames { length, seen } if seen >= LENGTH_BYTES as u64 => length,
            _ => 0,
        }
    }
}

impl SseState {
    #[inline]
    fn find_end(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut at = usize::from(take(&mut self.is_after_cr) && bytes.starts_with(b"\n"));
        if at == 1 && !self.is_inside_block {
            return Some(1);
        }
        // A piece is usually one whole event on one line.
        if at == 0
            && !self.is_inside_block
            && let Some(len @ 1..) = memchr2(b'\n', b'\r', bytes)
            && bytes[len..].starts_with(b"\n\n")
        {
            return Some(len + 2);
        }
        self.is_inside_block = true;
        loop {
            let first = *bytes.get(at)?;
            self.may_be_data |= first == b'd' && !self.is_inside_line;
            let found = match first {
                b'\n' | b'\r' => Some(0),
                _ => memchr2(b'\n', b'\r', &bytes[at..]),
            };
            let was_inside_line = std::mem::replace(&mut self.is_inside_line, found.is_none());
            let len = found?;
            at += len + 1;
            if bytes[at - 1] == b'\r' {
                self.is_after_cr = at == bytes.len();
                at += usize::from(bytes.get(at) == Some(&b'\n'));
            }
            if len == 0 && !was_inside_line {
                self.is_inside_block = false;
                return Some(at);
            }
            if take(&mut self.may_be_data)
                && self.stops_at_data
                && !matches!(bytes.get(at), Some(b'\n' | b'\r'))
            {
                return Some(at);
            }
        }
    }
}
