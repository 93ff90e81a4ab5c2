//! The UTF-16 layer, for text that Windows PowerShell saved. It refuses what it cannot decode.

use encoding_rs::{Decoder, DecoderResult};

use super::source::{Lookahead, Source};
use crate::failure::{Failure, Result};

/// Turns UTF-16 into UTF-8.
pub struct Utf16 {
    encoded: Lookahead,
    decoder: Decoder,
    line: u64,
    /// Why decoding has stopped. A fault waits until the text before it has been read.
    stop: Option<Stop>,
}

enum Stop {
    End,
    LoneSurrogate,
    InsideCharacter,
}

impl Utf16 {
    pub fn new(encoded: Lookahead, decoder: Decoder) -> Self {
        Self {
            encoded,
            decoder,
            line: 1,
            stop: None,
        }
    }
}

impl Source for Utf16 {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        while self.stop.is_none() {
            let chunk = self.encoded.fill()?;
            let is_last = chunk.is_empty();
            let (result, read, written) =
                (self.decoder).decode_to_utf8_without_replacement(chunk, buffer, is_last);
            self.encoded.consume(read);
            self.line += memchr::memchr_iter(b'\n', &buffer[..written]).count() as u64;
            self.stop = match result {
                DecoderResult::Malformed(..) if is_last => Some(Stop::InsideCharacter),
                DecoderResult::Malformed(..) => Some(Stop::LoneSurrogate),
                _ => is_last.then_some(Stop::End),
            };
            if written > 0 {
                return Ok(written);
            }
        }
        let line = self.line;
        match self.stop {
            Some(Stop::LoneSurrogate) => Err(Failure::Rejected(format!(
                "line {line}: the UTF-16 text has a lone surrogate, which is half of a character"
            ))),
            Some(Stop::InsideCharacter) => Err(Failure::Truncated(format!(
                "line {line}: the UTF-16 text ends inside a character; it was cut off, or UTF-8 was appended to it"
            ))),
            _ => Ok(0),
        }
    }
}
