//! Finds each JSON text in JSON Lines, in arrays of events or of runs, and among pretty-printed
//! objects.

use std::borrow::Cow;

use super::{DONE, Input, Piece};
use crate::codec::End;
use crate::value::text::parse::{self, PROTOCOL_DEPTH};
use crate::{Error, ErrorKind, Excerpt, Limit};

#[derive(Debug, Default)]
pub(super) struct DocumentSplitter {
    context: Context,
    /// How many arrays are open around the cursor.
    arrays: usize,
    /// The text that starts at the cursor, as far as it has been searched for its end.
    search: Option<Search>,
}

/// What may come next, outside any event.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Context {
    #[default]
    TopLevel,
    FirstElement,
    NextElement,
    CommaOrEnd,
}

#[derive(Debug, Default)]
struct Search {
    len: usize,
    lines: u64,
    depth: usize,
    in_string: bool,
    /// Whether the last token can end a value, after which another cannot start.
    after_value: bool,
}

impl DocumentSplitter {
    #[inline(always)]
    pub(super) fn is_between_lines(&self) -> bool {
        self.context == Context::TopLevel && self.search.is_none()
    }

    pub(super) fn next<'a>(
        &mut self,
        mut input: Input<'a, '_>,
    ) -> Result<Option<Piece<'a>>, Error> {
        if self.search.is_none() && !self.find_start(&mut input)? {
            return Ok(None);
        }
        let (cursor, limits) = (input.cursor, input.limits);
        let rest = &input.text[cursor.start..];
        let allowed = &rest.as_bytes()[..rest.len().min(limits.max_event_size().saturating_add(1))];
        let search = self.search.get_or_insert_default();
        let has_ended = search.advance(allowed, limits.max_depth() + PROTOCOL_DEPTH);
        if search.len > limits.max_event_size()
            || !has_ended && allowed.len() > limits.max_event_size()
        {
            // A slip such as a missing bracket says more than the limit that it leads to.
            let position = cursor.position(cursor.line);
            let start = allowed[..allowed.len().min(1 << 16)].utf8_chunks().next();
            let start = start.map_or("", |chunk| chunk.valid());
            let slip = parse::document(start, position, limits)
                .err()
                .filter(|error| matches!(error.kind(), ErrorKind::InvalidJson { .. }));
            return Err(slip.unwrap_or_else(|| {
                Error::limit(Limit::EventSize, limits).with_position(position)
            }));
        }
        if !has_ended && input.end == End::NotYet {
            return Ok(None);
        }
        let (text, after) = rest.split_at(if has_ended { search.len } else { rest.len() });
        let piece = Piece {
            text: Cow::Borrowed(text),
            line: cursor.line,
            is_last: !has_ended,
        };
        // Passing the line break now lets the next line be read in place.
        let line_break = usize::from(after.starts_with('\n'));
        cursor.start += rest.len() - after.len() + line_break;
        cursor.line += search.lines + line_break as u64;
        self.search = None;
        if self.context != Context::TopLevel {
            self.context = Context::CommaOrEnd;
        }
        Ok(Some(piece))
    }

    /// Moves the cursor to the start of the next event, and says whether it got there.
    fn find_start(&mut self, input: &mut Input<'_, '_>) -> Result<bool, Error> {
        let cursor = &mut *input.cursor;
        loop {
            let rest = &input.text[cursor.start..];
            let Some(next) = rest.chars().next() else {
                return match self.context == Context::TopLevel || input.end == End::NotYet {
                    true => Ok(false),
                    false => Err(Error::truncated("a JSON array")
                        .with_position(cursor.position(cursor.line))),
                };
            };
            match (self.context, next) {
                (_, '\n') => cursor.line += 1,
                // Files that were joined keep their byte-order marks.
                (_, ' ' | '\t' | '\r') | (Context::TopLevel, '\u{feff}') => {}
                (Context::TopLevel, '[') if rest.starts_with(DONE) => return Ok(true),
                (Context::TopLevel, '[') if DONE.starts_with(rest) && input.end == End::NotYet => {
                    return Ok(false);
                }
                (Context::TopLevel | Context::FirstElement | Context::NextElement, '[')
                    if self.arrays < input.limits.max_depth().max(1) =>
                {
                    self.arrays += 1;
                    self.context = Context::FirstElement;
                }
                (Context::FirstElement | Context::CommaOrEnd, ']') => {
                    self.arrays -= 1;
                    self.context = match self.arrays {
                        0 => Context::TopLevel,
                        _ => Context::CommaOrEnd,
                    };
                }
                (Context::CommaOrEnd, ',') => self.context = Context::NextElement,
                (Context::CommaOrEnd, _) | (_, ',' | ']' | '}') => {
                    return Err(self.stray(next).with_position(cursor.position(cursor.line)));
                }
                _ => return Ok(true),
            }
            cursor.start += next.len_utf8();
        }
    }

    #[cold]
    fn stray(&self, found: char) -> Error {
        let expected = if self.context == Context::CommaOrEnd {
            "`,` or `]` after an event"
        } else {
            "an event"
        };
        let hint = match (self.context, found) {
            (Context::TopLevel, ',') => Some(
                "JSON Lines has no commas between events; remove them, or put the events in `[` and `]`",
            ),
            (Context::NextElement, ']') => Some("JSON allows no comma after the last item"),
            _ => None,
        };
        let problem = format!(
            "expected {expected}, found {}",
            Excerpt::new(&found.to_string())
        );
        Error::from(ErrorKind::InvalidJson { problem }).with_optional_hint(hint.map(str::to_owned))
    }
}

/// How far a string runs before a byte that may end it.
fn string_run(text: &[u8]) -> usize {
    memchr::memchr3(b'"', b'\\', b'\n', text).unwrap_or(text.len())
}

impl Search {
    /// Searches on, and says whether the text has ended. It also ends where it is plainly broken,
    /// so that the parser explains the fault without waiting for more.
    fn advance(&mut self, text: &[u8], max_depth: usize) -> bool {
        loop {
            if self.in_string {
                self.len += string_run(&text[self.len..]);
            }
            let Some(&byte) = text.get(self.len) else {
                return false;
            };
            if self.in_string {
                match (byte, text.get(self.len + 1)) {
                    (b'"', _) => self.in_string = false,
                    (b'\\', None) => return false,
                    (b'\\', Some(b'"' | b'\\')) => self.len += 1,
                    (b'\\', _) => {}
                    _ => return self.end_after(),
                }
                self.after_value = true;
                if !self.in_string && self.depth == 0 {
                    return self.end_after();
                }
            } else {
                match byte {
                    b'"' | b'{' | b'[' if self.after_value => return self.end_after(),
                    b'"' => self.in_string = true,
                    b'{' | b'[' if self.depth == max_depth => return self.end_after(),
                    b'{' | b'[' => self.depth += 1,
                    b'}' | b']' if self.depth == 1 => return self.end_after(),
                    b'}' | b']' | b',' | b'\n' if self.depth == 0 => return true,
                    b'}' | b']' => (self.depth, self.after_value) = (self.depth - 1, true),
                    b',' | b':' => self.after_value = false,
                    b'\n' => self.lines += 1,
                    b' ' | b'\t' | b'\r' => {}
                    _ => self.after_value = true,
                }
            }
            self.len += 1;
        }
    }

    fn end_after(&mut self) -> bool {
        self.len += 1;
        true
    }
}
