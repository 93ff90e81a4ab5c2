//! The gzip layer.

use agui_wire::gunzip;

use super::source::{Lookahead, Source};
use crate::failure::{Failure, Result};

pub const MAGIC: &[u8] = b"\x1f\x8b";

pub struct Gunzip {
    compressed: Lookahead,
    consumed: u64,
    gunzip: gunzip::Gunzip,
    /// This fault waits until the bytes before it have been read.
    corruption: Option<String>,
}

impl Gunzip {
    pub fn new(compressed: Lookahead) -> Self {
        Self {
            compressed,
            consumed: 0,
            gunzip: gunzip::Gunzip::default(),
            corruption: None,
        }
    }

    /// Skips the padding that tapes and editors add, and tells whether another member follows.
    fn find_member(&mut self) -> Result<bool> {
        while let Some(byte) = self.compressed.peek(0)? {
            if self.compressed.starts_with(MAGIC)? {
                return Ok(true);
            }
            if byte != 0 && !byte.is_ascii_whitespace() {
                return Err(Failure::rejected(format_args!(
                    "the gzip data ends at byte {}, and what follows is not gzip; \
                     compress everything that is appended to a gzip file",
                    self.consumed
                )));
            }
            self.compressed.consume(1);
            self.consumed += 1;
        }
        Ok(false)
    }
}

impl Source for Gunzip {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        loop {
            if let Some(message) = &self.corruption {
                return Err(Failure::rejected(message));
            }
            if !self.gunzip.is_inside_member() && !self.find_member()? {
                return Ok(0);
            }
            let inflated = self.gunzip.inflate(self.compressed.available(), buffer);
            self.compressed.consume(inflated.read);
            self.consumed += inflated.read as u64;
            self.corruption = inflated.error.map(|error| {
                format!(
                    "the gzip data is corrupt at or before byte {} ({})",
                    self.consumed,
                    error.message().unwrap_or("invalid data")
                )
            });
            if inflated.written > 0 {
                return Ok(inflated.written);
            }
            let needs_more = self.corruption.is_none() && self.gunzip.is_inside_member();
            if needs_more && self.compressed.fill()?.is_empty() {
                return Err(Failure::Truncated(format!(
                    "the gzip data is truncated after {} bytes; \
                     the recording or its download was cut off",
                    self.consumed
                )));
            }
        }
    }
}
