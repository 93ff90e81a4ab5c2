//! Finds the data of each server-sent event.

use std::borrow::Cow;

use super::{Input, Piece};
use crate::codec::End;
use crate::{Error, Limit, WarningKind};

/// Room, beyond the limit on an event's data, for field names, comments and other fields.
const OTHER_TEXT: usize = 64 << 10;

#[derive(Debug, Default)]
pub(super) struct SseSplitter {
    /// The event so far. It stays in the buffer, from the cursor on, until it is complete.
    event: Option<Begun>,
    /// How much of the current line is known to hold no line end.
    searched: usize,
    /// Whether the last line ended in a CR, so that an LF after it is no line.
    after_cr: bool,
    has_warned: bool,
}

/// The whole lines from an event's first `data` on.
#[derive(Clone, Copy, Debug, Default)]
struct Begun {
    len: usize,
    lines: u64,
    data_lines: u64,
    /// The data, with a line break after each line of it.
    data_len: usize,
    first_line_len: usize,
}

impl SseSplitter {
    #[inline(always)]
    pub(super) fn is_between_events(&self) -> bool {
        self.event.is_none() && self.searched == 0 && !self.after_cr
    }

    pub(super) fn next<'a>(
        &mut self,
        mut input: Input<'a, '_>,
    ) -> Result<Option<Piece<'a>>, Error> {
        loop {
            let so_far = self.event.unwrap_or_default();
            let rest = &input.text[input.cursor.start + so_far.len..];
            if !rest.is_empty() && std::mem::take(&mut self.after_cr) && rest.starts_with('\n') {
                self.pass(&mut input, 1, 0);
                continue;
            }
            let found = memchr::memchr2(b'\n', b'\r', &rest.as_bytes()[self.searched..]);
            let line = &rest[..found.map_or(rest.len(), |len| self.searched + len)];
            let max = input.limits.max_event_size();
            let data_len = so_far.data_len + data(line).map_or(0, str::len);
            if data(line).is_some() && data_len > max
                || (so_far.len + line.len()).saturating_sub(OTHER_TEXT) > max
            {
                return Err(Error::limit(Limit::EventSize, input.limits)
                    .with_position(input.cursor.position(input.cursor.line)));
            }
            if found.is_none() {
                self.searched = line.len();
                return self.without_line_end(input, line);
            }
            self.searched = 0;
            self.after_cr = rest.as_bytes()[line.len()] == b'\r';
            if self.after_cr && !std::mem::replace(&mut self.has_warned, true) {
                self.warn(&mut input, WarningKind::CarriageReturn);
            }
            self.note(&mut input, line);
            self.pass(&mut input, line.len() + 1, 1);
            if line.is_empty()
                && let Some(event) = self.event.take()
            {
                return Ok(Some(dispatch(&mut input, event, false)));
            }
        }
    }

    fn without_line_end<'a>(
        &mut self,
        mut input: Input<'a, '_>,
        line: &str,
    ) -> Result<Option<Piece<'a>>, Error> {
        if input.end == End::NotYet {
            return Ok(None);
        }
        let is_cut_data = !line.is_empty() && line.len() < "data".len() && "data".starts_with(line);
        self.searched = 0;
        self.note(&mut input, line);
        self.pass(&mut input, line.len(), 0);
        match self.event.take() {
            Some(event) if input.end == End::File && !is_cut_data => {
                Ok(Some(dispatch(&mut input, event, true)))
            }
            None if !is_cut_data => Ok(None),
            _ => Err(Error::truncated("an SSE event, before its blank line")
                .with_position(input.cursor.position(input.cursor.line))),
        }
    }

    fn note(&mut self, input: &mut Input<'_, '_>, line: &str) {
        if let Some(value) = data(line) {
            let first = Begun {
                first_line_len: line.len(),
                ..Begun::default()
            };
            let event = self.event.get_or_insert(first);
            event.data_lines += 1;
            event.data_len += value.len() + 1;
        } else if ["{", "data:", "Data:", "DATA:"]
            .iter()
            .any(|start| line.trim_start().starts_with(start))
        {
            self.warn(input, WarningKind::IgnoredLine);
        }
    }

    /// Warns about the current line.
    fn warn(&self, input: &mut Input<'_, '_>, kind: WarningKind) {
        let line = input.cursor.line + self.event.map_or(0, |event| event.lines);
        input.diagnostics.set_position(input.cursor.position(line));
        input.diagnostics.warn(kind, "");
    }

    /// Text before an event's data is done with at once, so that comments never pile up.
    fn pass(&mut self, input: &mut Input<'_, '_>, len: usize, lines: u64) {
        let (offset, line) = match &mut self.event {
            Some(event) => (&mut event.len, &mut event.lines),
            None => (&mut input.cursor.start, &mut input.cursor.line),
        };
        *offset += len;
        *line += lines;
    }
}

fn dispatch<'a>(input: &mut Input<'a, '_>, event: Begun, is_last: bool) -> Piece<'a> {
    let lines = &input.text[input.cursor.start..][..event.len];
    let text = match event.data_lines {
        1 => Cow::Borrowed(data(&lines[..event.first_line_len]).unwrap_or_default()),
        _ => Cow::Owned(join_data(lines)),
    };
    let piece = Piece {
        text,
        line: input.cursor.line,
        is_last,
    };
    input.cursor.start += event.len;
    input.cursor.line += event.lines;
    piece
}

fn join_data(lines: &str) -> String {
    let mut joined = String::new();
    joined.extend(
        lines
            .split(['\n', '\r'])
            .filter_map(data)
            .flat_map(|value| [value, "\n"]),
    );
    joined.pop();
    joined
}

/// The line's value, if its field is `data`. Files that were joined keep their byte-order marks.
fn data(line: &str) -> Option<&str> {
    let line = line.trim_start_matches('\u{feff}');
    let value = crate::sse::data_value(line.as_bytes())?;
    Some(&line[line.len() - value.len()..])
}
