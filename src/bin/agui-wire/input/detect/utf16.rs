//! The UTF-16 layer, for text that Windows PowerShell saved. It refuses what it cannot decode.

use super::source::{Lookahead, Source};
use crate::failure::{Failure, Result};

#[derive(Clone, Copy)]
pub enum ByteOrder {
    Little,
    Big,
}

/// Turns UTF-16 into UTF-8. A byte-order mark passes through as a character.
pub struct Utf16 {
    encoded: Lookahead,
    order: ByteOrder,
    consumed: u64,
    line: u64,
}

impl Utf16 {
    pub fn new(encoded: Lookahead, order: ByteOrder) -> Self {
        Self {
            encoded,
            order,
            consumed: 0,
            line: 1,
        }
    }

    /// Converts the characters that have arrived, up to the first that is incomplete or invalid.
    fn convert(&mut self, buffer: &mut [u8]) -> usize {
        let units = self
            .encoded
            .available()
            .chunks_exact(2)
            .map(|pair| self.order.unit(pair));
        let (mut read, mut written) = (0, 0);
        for character in char::decode_utf16(units).map_while(|decoded| decoded.ok()) {
            if buffer.len() - written < character.len_utf8() {
                break;
            }
            read += 2 * character.len_utf16();
            written += character.encode_utf8(&mut buffer[written..]).len();
        }
        self.encoded.consume(read);
        self.consumed += read as u64;
        self.line += memchr::memchr_iter(b'\n', &buffer[..written]).count() as u64;
        written
    }

    fn describe(&self, fault: &str) -> String {
        format!(
            "line {}, byte {}: the UTF-16 text {fault}",
            self.line, self.consumed
        )
    }
}

impl Source for Utf16 {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        loop {
            let written = self.convert(buffer);
            if written > 0 {
                return Ok(written);
            }
            let held = self.encoded.available().len();
            if held >= 4 {
                return Err(Failure::Rejected(
                    self.describe("has a lone surrogate, which is half of a character"),
                ));
            }
            if self.encoded.peek(held)?.is_none() {
                return match held {
                    0 => Ok(0),
                    _ => Err(Failure::Truncated(self.describe(
                        "ends inside a character; it was cut off, or UTF-8 was appended to it",
                    ))),
                };
            }
        }
    }
}

impl ByteOrder {
    fn unit(self, pair: &[u8]) -> u16 {
        match self {
            Self::Little => u16::from_le_bytes([pair[0], pair[1]]),
            Self::Big => u16::from_be_bytes([pair[0], pair[1]]),
        }
    }
}
