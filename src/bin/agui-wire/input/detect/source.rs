//! Sources of bytes, and the buffer that lets us look ahead in them.

use crate::failure::Result;

/// Large enough that system calls cost little, small enough to stay in the processor's cache.
const CHUNK_SIZE: usize = 128 * 1024;

/// A file, or a layer that unwraps another source. Unlike `io::Read`, it can tell rejected input
/// from an I/O failure.
pub trait Source {
    /// Writes some bytes to `buffer`, or none at the end. It waits or fails only when it has
    /// nothing to deliver.
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize>;
}

/// A buffered source. No method reads further than its answer requires.
pub struct Lookahead {
    source: Box<dyn Source>,
    buffer: Box<[u8]>,
    start: usize,
    end: usize,
    ended: bool,
}

impl Lookahead {
    pub fn new(source: impl Source + 'static) -> Self {
        let buffer = vec![0; CHUNK_SIZE].into();
        Self {
            source: Box::new(source),
            buffer,
            start: 0,
            end: 0,
            ended: false,
        }
    }

    /// The bytes that have arrived and are not yet consumed.
    pub fn available(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    pub fn consume(&mut self, count: usize) {
        self.start += count;
    }

    /// Waits for at least one byte. The result is empty only at the end.
    pub fn fill(&mut self) -> Result<&[u8]> {
        self.peek(0)?;
        Ok(self.available())
    }

    /// Waits for the byte at `index`, which must be well below [`CHUNK_SIZE`].
    pub fn peek(&mut self, index: usize) -> Result<Option<u8>> {
        while self.available().len() <= index && !self.ended {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
            let count = self.source.read(&mut self.buffer[self.end..])?;
            self.end += count;
            self.ended = count == 0;
        }
        Ok(self.available().get(index).copied())
    }

    /// Stops waiting at the first byte that differs.
    pub fn starts_with(&mut self, prefix: &[u8]) -> Result<bool> {
        for (index, &byte) in prefix.iter().enumerate() {
            if self.peek(index)? != Some(byte) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Consumes `prefix` if it comes next.
    pub fn skip(&mut self, prefix: &[u8]) -> Result<bool> {
        let found = self.starts_with(prefix)?;
        if found {
            self.consume(prefix.len());
        }
        Ok(found)
    }

    /// Reads on for about `count` bytes, only to meet any failure among them.
    pub fn discard(&mut self, mut count: usize) -> Result {
        while count > 0 && self.peek(0)?.is_some() {
            count = count.saturating_sub(self.available().len());
            self.start = self.end;
        }
        Ok(())
    }
}
