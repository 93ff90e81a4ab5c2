//! Gzip in which every write can be read at once.

use std::io;

use bytes::Bytes;
use flate2::{Compress, Compression, FlushCompress, Status};

/// A stored block of no bytes. It may follow any flush, and decompresses to nothing.
const EMPTY_BLOCK: &[u8] = &[0, 0, 0, 0xff, 0xff];

/// Nearly all the gain is from keys and ids that repeat, which a quick search finds.
const LEVEL: u32 = 3;
const WINDOW_BITS: u8 = 15;

#[derive(Debug, Default)]
pub(super) struct Gzip {
    /// Made at the first write, since it is large.
    state: Option<Compress>,
}

impl Gzip {
    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<Bytes> {
        self.compress(bytes, FlushCompress::Sync)
    }

    /// Bytes for the wire that the reader never sees.
    pub(super) fn padding(&mut self) -> io::Result<Bytes> {
        match self.state {
            Some(_) => Ok(Bytes::from_static(EMPTY_BLOCK)),
            // This is the header, and then the same block.
            None => self.write(&[]),
        }
    }

    pub(super) fn finish(mut self, bytes: &[u8]) -> io::Result<Bytes> {
        self.compress(bytes, FlushCompress::Finish)
    }

    fn compress(&mut self, mut bytes: &[u8], flush: FlushCompress) -> io::Result<Bytes> {
        let new = || Compress::new_gzip(Compression::new(LEVEL), WINDOW_BITS);
        let state = self.state.get_or_insert_with(new);
        let mut out = Vec::new();
        loop {
            out.reserve(bytes.len() / 2 + 128);
            let before = state.total_in();
            let status = state.compress_vec(bytes, &mut out, flush)?;
            bytes = &bytes[(state.total_in() - before) as usize..];
            let is_done = match flush {
                FlushCompress::Finish => status == Status::StreamEnd,
                _ => bytes.is_empty() && out.len() < out.capacity(),
            };
            if is_done {
                return Ok(out.into());
            }
        }
    }
}
