//! Finds the events of an agent that ends each with one line break, and no blank line.
//!
//! To SSE, all of such a stream is one event. Its clients read it line by line, so a relay that holds
//! an event until its blank line would give them nothing before the end.

use memchr::memchr2;
use serde::de::IgnoredAny;

use crate::resume::relay::stored::is_object;
use crate::sse;

/// Follows the lines of a block whose blank line has not come.
#[derive(Default)]
pub(super) struct Lines {
    /// Where the unfinished line starts, and how far it is known to have no end.
    line_start: usize,
    searched: usize,
    first: FirstData,
    /// Whether an earlier event of the stream had no blank line.
    pub(super) has_split: bool,
}

/// The block's first `data` that is not blank, and where it ends.
#[derive(Clone, Copy, Default)]
enum FirstData {
    #[default]
    Missing,
    /// A JSON object or `[DONE]`, which more data could only spoil.
    Event(usize),
    /// Text such as `ping`, which no more data can make JSON.
    Text(usize),
    /// The event has several lines, so only a blank one ends it.
    Continued,
}

impl Lines {
    /// Looks at what is new in `block`. If another event has begun there, gives the end of the first.
    pub(super) fn find_split(&mut self, block: &[u8]) -> Option<usize> {
        while !matches!(self.first, FirstData::Continued) {
            let Some(len) = memchr2(b'\n', b'\r', &block[self.searched..]) else {
                self.searched = block.len();
                break;
            };
            let end = self.searched + len;
            let value = sse::data_value(&block[self.line_start..end]).map(<[u8]>::trim_ascii);
            (self.line_start, self.searched) = (end + 1, end + 1);
            self.first = match (self.first, value) {
                (first, None | Some([])) => first,
                (FirstData::Missing, Some(value)) => FirstData::of(value, end),
                (FirstData::Event(end), _) | (FirstData::Text(end), Some([b'{', ..])) => {
                    return Some(end);
                }
                (FirstData::Text(_), _) => FirstData::Text(end),
                (FirstData::Continued, _) => FirstData::Continued,
            };
        }
        None
    }

    /// The end of a line that is a whole event, though its blank line or its `id` may yet come.
    #[inline]
    pub(super) fn open_event(&self) -> Option<usize> {
        match self.first {
            FirstData::Event(end) => Some(end),
            _ => None,
        }
    }

    /// Another block begins.
    pub(super) fn restart(&mut self) {
        (self.line_start, self.searched, self.first) = (0, 0, FirstData::Missing);
    }
}

impl FirstData {
    fn of(value: &[u8], end: usize) -> Self {
        match serde_json::from_slice::<IgnoredAny>(value) {
            Err(error) if error.is_eof() => Self::Continued,
            _ if is_object(value) || value == b"[DONE]" => Self::Event(end),
            _ => Self::Text(end),
        }
    }
}
