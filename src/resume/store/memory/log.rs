//! The events of one run.

use bytes::Bytes;

use crate::resume::store::Batch;

/// Small batches are joined up to this size, so that a token costs its bytes and nothing more.
const SEGMENT_BYTES: usize = 8 << 10;

/// Sealed segments are shared with readers, and hold no unused capacity.
#[derive(Default)]
pub(super) struct Log {
    sealed: Vec<Batch>,
    tail: Vec<u8>,
    pub(super) count: u64,
    pub(super) bytes: u64,
}

impl Log {
    pub(super) fn push(&mut self, batch: &Batch) {
        self.tail.extend_from_slice(&batch.lines);
        self.count = batch.events.end;
        self.bytes += batch.lines.len() as u64;
        if self.tail.len() >= SEGMENT_BYTES {
            self.seal();
        }
    }

    pub(super) fn seal(&mut self) {
        if !self.tail.is_empty() {
            let events = self.tail_start()..self.count;
            let lines = std::mem::take(&mut self.tail).into_boxed_slice().into();
            self.sealed.push(Batch { events, lines });
        }
    }

    pub(super) fn segment_after(&self, after: u64) -> Option<Batch> {
        let index = self.sealed.partition_point(|it| it.events.end <= after);
        let tail = || Batch {
            events: self.tail_start()..self.count,
            lines: Bytes::copy_from_slice(&self.tail),
        };
        (after < self.count).then(|| self.sealed.get(index).cloned().unwrap_or_else(tail))
    }

    fn tail_start(&self) -> u64 {
        self.sealed.last().map_or(0, |segment| segment.events.end)
    }
}
