//! The events of one run, in segments that are compressed one by one. So a reader that rejoins late
//! decompresses only the last.

use std::cell::RefCell;
use std::io::{Read, Write};
use std::ops::Range;

use bytes::Bytes;
use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use tokio::task::spawn_blocking;

use crate::resume::store::{EventLines, skip_lines};

/// Batches are joined up to about this size. A run that stays below it is not worth a compressor,
/// whose tables are many times as large.
const SEGMENT_BYTES: usize = 15 << 10;

/// A larger batch would hold up other runs, so it is compressed and decompressed on another thread.
pub(super) const LARGE_BYTES: usize = 128 << 10;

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
    /// It is present if the bytes are compressed.
    plain_len: Option<usize>,
}

impl Log {
    /// A finished log that has these bytes as its one event.
    pub(super) fn of(lines: Bytes) -> Self {
        let mut log = Self::default();
        log.push(&EventLines {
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

    /// A large batch becomes a segment as it is, which the caller should [replace](Self::replace).
    pub(super) fn push(&mut self, batch: &EventLines) {
        if batch.lines.len() > LARGE_BYTES {
            self.seal();
            self.count = batch.events.end;
            // The buffer that it came in may be twice as large.
            return self.add(self.rest_as(Bytes::copy_from_slice(&batch.lines)));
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
        let tail = || self.rest_as(Bytes::copy_from_slice(&self.tail));
        (after < self.count).then(|| self.sealed.get(index).cloned().unwrap_or_else(tail))
    }

    /// Puts a segment in place of the one that has the same events.
    pub(super) fn replace(&mut self, segment: Segment) {
        let index = (self.sealed).partition_point(|it| it.events.end < segment.events.end);
        if let Some(old) = self.sealed.get_mut(index) {
            self.sealed_bytes = self.sealed_bytes - old.bytes.len() + segment.bytes.len();
            *old = segment;
        }
    }

    fn seal(&mut self) {
        let lines = std::mem::take(&mut self.tail);
        if !lines.is_empty() {
            self.add(self.rest_as(lines.into()).compressed());
        }
    }

    fn add(&mut self, segment: Segment) {
        self.sealed_bytes += segment.bytes.len() + size_of::<Segment>();
        self.sealed.push(segment);
    }

    /// A segment of the events that are not yet sealed, which are these lines.
    fn rest_as(&self, lines: Bytes) -> Segment {
        Segment {
            events: self.sealed.last().map_or(0, |segment| segment.events.end)..self.count,
            bytes: lines,
            plain_len: None,
        }
    }
}

impl Segment {
    pub(super) fn compressed(self) -> Self {
        let compressed = ENCODER.with_borrow_mut(|encoder| {
            let written = encoder.write_all(&self.bytes);
            written.and(encoder.reset(Vec::new()))
        });
        match compressed {
            Ok(compressed) => Self {
                plain_len: Some(self.bytes.len()),
                // The encoder's buffer may be twice as large.
                bytes: Bytes::copy_from_slice(&compressed),
                events: self.events,
            },
            Err(_) => self,
        }
    }

    /// Its events after the first `after` of the run.
    pub(super) async fn after(self, after: u64) -> Option<EventLines> {
        let (events, is_large) = (self.events.clone(), self.plain_len > Some(LARGE_BYTES));
        let lines = match is_large {
            true => spawn_blocking(|| self.into_lines()).await.ok()??,
            false => self.into_lines()?,
        };
        Some(EventLines {
            lines: lines.slice_ref(skip_lines(&lines, after - events.start)),
            events: after..events.end,
        })
    }

    fn into_lines(self) -> Option<Bytes> {
        let Some(plain_len) = self.plain_len else {
            return Some(self.bytes);
        };
        let mut lines = Vec::with_capacity(plain_len);
        let read = DeflateDecoder::new(&self.bytes[..]).read_to_end(&mut lines);
        read.ok().map(|_| lines.into())
    }
}
