//! The gzip layer.
//!
//! flate2's readers ask for more input before they hand over what they hold, which would delay the
//! last events of a live stream, so this drives the decompressor directly.

use flate2::{Decompress, FlushDecompress, Status};

use super::source::{Lookahead, Source};
use crate::failure::{Failure, Result};

pub const MAGIC: &[u8] = b"\x1f\x8b";

const WINDOW_BITS: u8 = 15;

pub struct Gunzip {
    compressed: Lookahead,
    consumed: u64,
    state: State,
}

enum State {
    BetweenMembers,
    InMember(Decompress),
    Corrupt(String),
}

impl Gunzip {
    pub fn new(compressed: Lookahead) -> Self {
        Self {
            compressed,
            consumed: 0,
            state: State::BetweenMembers,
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
            let member = match &mut self.state {
                State::InMember(member) => member,
                State::Corrupt(message) => return Err(Failure::rejected(message)),
                State::BetweenMembers => {
                    if !self.find_member()? {
                        return Ok(0);
                    }
                    self.state = State::InMember(Decompress::new_gzip(WINDOW_BITS));
                    continue;
                }
            };

            let before = (member.total_in(), member.total_out());
            let status =
                member.decompress(self.compressed.available(), buffer, FlushDecompress::None);
            let (read, written) = (member.total_in() - before.0, member.total_out() - before.1);
            self.compressed.consume(read as usize);
            self.consumed += read;

            match status {
                Ok(Status::StreamEnd) => self.state = State::BetweenMembers,
                Ok(_) if written == 0 && self.compressed.fill()?.is_empty() => {
                    return Err(Failure::Truncated(format!(
                        "the gzip data is truncated after {} bytes; \
                         the recording or its download was cut off",
                        self.consumed
                    )));
                }
                Ok(_) => {}
                Err(error) => {
                    self.state = State::Corrupt(format!(
                        "the gzip data is corrupt at or before byte {} ({})",
                        self.consumed,
                        error.message().unwrap_or("invalid data")
                    ));
                }
            }
            if written > 0 {
                return Ok(written as usize);
            }
        }
    }
}
