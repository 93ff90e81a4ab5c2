//! The events of one run, in segments that are compressed one by one. So a reader that rejoins late
//! decompresses only the last.

use std::cell::RefCell;
use std::io::{Read, Write};
use std::ops::Range;

use bytes::Bytes;
use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;

use crate::resume::store::{Batch, skip_lines};

/// Batches are joined up to about this size. A run that stays below it is not worth a compressor,
/// whose tables are many times as large.
const SEGMENT_BYTES: usize = 15 << 10;

/// A larger batch is kept as it is, since compressing it would hold up other runs.
const LARGEST_COMPRESSED: usize = 128 << 10;

/// Nearly all the gain is from keys and ids that repeat, which a quick search finds.
const LEVEL: u32 = 2;

thread_local! {
    /// A new encoder clears half a megabyte, which costs more than compressing a segment.
    static ENCODER: RefCell<DeflateEncoder<Vec<u8>>> =
        RefCell::new(DeflateEncoder::new(Vec::new(), Compression::new(LEVEL)));
}

#[derive(Default)]
pub(super) struct Log {
    sealed: Vec<Segment>,
    sealed_bytes: usize,
    tail: Vec<u8>,
    pub(super) count: u64,
}

/// It is shared with readers.
#[derive(Clone)]
pub(super) struct Segment {
    events: Range<u64>,
    bytes: Bytes,
    is_compressed: bool,
}

impl Log {
    /// A finished log that has these bytes as its one event.
    pub(super) fn of(lines: Bytes) -> Self {
        let mut log = Self::default();
        log.push(&Batch {
            events: 0..1,
            lines,
        });
        log.finish();
        log
    }

    /// The memory that the events take.
    pub(super) fn bytes(&self) -> u64 {
        (self.sealed_bytes + self.tail.len()) as u64
    }

    pub(super) fn push(&mut self, batch: &Batch) {
        if batch.lines.len() > LARGEST_COMPRESSED {
            self.seal();
            self.count = batch.events.end;
            // The buffer that it came in may be twice as large.
            return self.add(Bytes::copy_from_slice(&batch.lines), false);
        }
        self.tail.extend_from_slice(&batch.lines);
        self.count = batch.events.end;
        if self.tail.len() >= SEGMENT_BYTES {
            self.seal();
        }
    }

    /// No more events will come.
    pub(super) fn finish(&mut self) {
        if !self.sealed.is_empty() {
            self.seal();
        }
        self.tail.shrink_to_fit();
        self.sealed.shrink_to_fit();
    }

    pub(super) fn segment_after(&self, after: u64) -> Option<Segment> {
        let index = self.sealed.partition_point(|it| it.events.end <= after);
        let tail = || Segment {
            events: self.tail_start()..self.count,
            bytes: Bytes::copy_from_slice(&self.tail),
            is_compressed: false,
        };
        (after < self.count).then(|| self.sealed.get(index).cloned().unwrap_or_else(tail))
    }

    fn seal(&mut self) {
        let lines = std::mem::take(&mut self.tail);
        if !lines.is_empty() {
            let compressed = ENCODER.with_borrow_mut(|encoder| {
                let written = encoder.write_all(&lines);
                written.and(encoder.reset(Vec::new()))
            });
            let is_compressed = compressed.is_ok();
            self.add(
                Bytes::copy_from_slice(&compressed.unwrap_or(lines)),
                is_compressed,
            );
        }
    }

    fn add(&mut self, bytes: Bytes, is_compressed: bool) {
        self.sealed_bytes += bytes.len() + size_of::<Segment>();
        let events = self.tail_start()..self.count;
        self.sealed.push(Segment {
            events,
            bytes,
            is_compressed,
        });
    }

    fn tail_start(&self) -> u64 {
        self.sealed.last().map_or(0, |segment| segment.events.end)
    }
}

impl Segment {
    /// Its events after the first `after` of the run.
    pub(super) fn after(self, after: u64) -> Option<Batch> {
        let mut lines = self.bytes;
        if self.is_compressed {
            let mut plain = Vec::with_capacity(2 * SEGMENT_BYTES);
            DeflateDecoder::new(&lines[..])
                .read_to_end(&mut plain)
                .ok()?;
            lines = plain.into();
        }
        Some(Batch {
            lines: lines.slice_ref(skip_lines(&lines, after - self.events.start)),
            events: after..self.events.end,
        })
    }
}
