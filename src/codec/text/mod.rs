//! Reads SSE and JSON streams.
//!
//! The usual event is one compact line, which the tuned lane reads in place, finding its end as it
//! goes. For anything else a splitter first finds the event's text, in one pass however slowly it
//! arrives, and then each lane has its turn.

mod buffer;
mod documents;
mod sse;
mod surrogates;

use std::borrow::Cow;

use bumpalo::Bump;

use self::buffer::TextBuffer;
use self::documents::DocumentSplitter;
use self::sse::SseSplitter;
use self::surrogates::Joiner;
use super::arena::Arena;
use super::json::{Line, Scan, scan_line};
use super::loose::Source;
use super::{End, Item, Loose, RETAINED_BYTES, Writer, transcode};
use crate::value::text::{Scanner, Scratch, Stray, parse};
use crate::{Diagnostics, Error, ErrorKind, Event, Json, Limits, Position};

const DONE: &str = "[DONE]";

#[derive(Debug)]
pub(super) struct TextReader {
    buffer: TextBuffer,
    arena: Arena,
    scratch: Scratch,
    state: State,
}

/// All that changes while an item borrows the buffer and the arena.
#[derive(Debug)]
struct State {
    splitter: Splitter,
    cursor: Cursor,
    joiner: Joiner,
    /// An error that waits for the events before it, which the joiner holds.
    deferred: Option<Error>,
}

#[derive(Debug)]
enum Splitter {
    Sse(SseSplitter),
    Json(DocumentSplitter),
}

/// Where the unread text starts.
#[derive(Debug)]
struct Cursor {
    start: usize,
    line: u64,
    events: u64,
}

impl Cursor {
    /// The position of the next event, if it starts on `line`.
    #[inline(always)]
    fn position(&self, line: u64) -> Position {
        Position::of_event(self.events + 1).at_line(line)
    }

    /// Passes an event of one line. The text after its line breaks starts at `next`.
    #[inline(always)]
    fn pass_line(&mut self, next: usize, line_ends: usize, diagnostics: &mut Diagnostics) {
        diagnostics.set_position(self.position(self.line));
        self.start = next;
        self.line += line_ends as u64;
        self.events += 1;
    }
}

/// One event's text.
struct Piece<'a> {
    text: Cow<'a, str>,
    line: u64,
    /// Whether the input ended before anything marked the end of this text.
    is_last: bool,
}

/// What a splitter works on.
struct Input<'a, 'i> {
    text: &'a str,
    cursor: &'i mut Cursor,
    end: End,
    limits: &'i Limits,
    diagnostics: &'i mut Diagnostics,
}

impl TextReader {
    pub(super) fn sse() -> Self {
        Self::new(Splitter::Sse(SseSplitter::default()))
    }

    pub(super) fn json() -> Self {
        Self::new(Splitter::Json(DocumentSplitter::default()))
    }

    fn new(splitter: Splitter) -> Self {
        let cursor = Cursor {
            start: 0,
            line: 1,
            events: 0,
        };
        let state = State {
            splitter,
            cursor,
            joiner: Joiner::default(),
            deferred: None,
        };
        Self {
            buffer: TextBuffer::default(),
            arena: Default::default(),
            scratch: Scratch::default(),
            state,
        }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.compact(RETAINED_BYTES, bytes.len());
        self.buffer.push(bytes);
    }

    /// Frees buffers of over `retained` bytes, unless the `coming` bytes would need them.
    #[inline]
    pub(super) fn compact(&mut self, retained: usize, coming: usize) {
        if self.arena.capacity() + self.scratch.capacity() > retained {
            self.arena = Arena::default();
            self.scratch.release();
        }
        (self.buffer).compact(&mut self.state.cursor.start, retained, coming);
    }

    #[inline(always)]
    pub(super) fn read(
        &mut self,
        end: End,
        limits: &Limits,
        diagnostics: &mut Diagnostics,
        failure: &mut Option<Error>,
    ) -> Result<Option<Item<'_>>, Error> {
        let (buffer, arena) = (&self.buffer, self.arena.reset());
        let usual = self.state.usual_line(buffer.text());
        if !buffer.has_line_after(self.state.cursor.start) && !buffer.is_broken {
            let is_waiting = match usual {
                Some((json, _)) => end == End::NotYet && is_worth_waiting_for(json, limits),
                None => self.state.has_read_all(buffer),
            };
            if is_waiting {
                return Ok(None);
            }
        }
        let usual = usual.filter(|_| buffer.has_line_after(self.state.cursor.start));
        let (json, line_ends) = usual.unwrap_or_default();
        let mut line = NextLine {
            json,
            line_ends,
            state: &mut self.state,
            buffer,
            arena,
            end,
            limits,
            diagnostics,
            failure,
        };
        match usual {
            Some(_) => scan_line(
                &mut Scanner::new(json, limits, Some(arena), &mut self.scratch).within_a_line(),
                &mut line,
            ),
            None => (&mut line).decline(&mut self.scratch),
        }
    }

    /// From now on, an event with a number that we would print otherwise is an open item that keeps it.
    pub(super) fn keep_numbers(&mut self) {
        self.scratch.keeps_numbers = true;
    }

    /// Transcodes lines until one is declined or incomplete, and says how many they were.
    pub(super) fn transcode(
        &mut self,
        writer: &mut Writer,
        limits: &Limits,
        diagnostics: &mut Diagnostics,
    ) -> usize {
        let (text, mut count) = (self.buffer.text(), 0);
        while self.buffer.has_line_after(self.state.cursor.start)
            && let Some((json, line_ends)) = self.state.usual_line(text)
        {
            let scanner = Scanner::new(json, limits, Some(self.arena.reset()), &mut self.scratch);
            let Some(len) = writer.transcode_to_frame(|out| {
                let len = transcode::to_frame(scanner.within_a_line(), out)?;
                is_whole_line(json, len, line_ends, limits).then_some(len)
            }) else {
                break;
            };
            let rest = json.len() - len - line_ends;
            (self.state.cursor).pass_line(text.len() - rest, line_ends, diagnostics);
            count += 1;
        }
        count
    }
}

/// Whether to leave a line alone until the rest of it arrives, which saves a search for its end.
/// It must not hold back an event that may be complete, or put off a refusal for long.
fn is_worth_waiting_for(json: &str, limits: &Limits) -> bool {
    let may_be_complete = json.ends_with(['}', ' ', '\t']);
    json.starts_with('{')
        && !may_be_complete
        && json.len() <= limits.max_event_size().min(RETAINED_BYTES)
}

/// Whether `line_ends` line breaks follow the first `len` bytes, and those are within the limit.
#[inline(always)]
fn is_whole_line(json: &str, len: usize, line_ends: usize, limits: &Limits) -> bool {
    let ends_line = |at: usize| json.as_bytes().get(at) == Some(&b'\n');
    ends_line(len) && ends_line(len + line_ends - 1) && len <= limits.max_event_size()
}

/// One call to read.
struct NextLine<'a, 'r> {
    /// The text from where the event's JSON should start, and how many line breaks should follow it.
    json: &'a str,
    line_ends: usize,
    state: &'r mut State,
    buffer: &'a TextBuffer,
    arena: &'a Bump,
    end: End,
    limits: &'r Limits,
    diagnostics: &'r mut Diagnostics,
    failure: &'r mut Option<Error>,
}

impl<'a> Line<'a> for &mut NextLine<'a, '_> {
    type Output = Result<Option<Item<'a>>, Error>;

    #[inline(always)]
    fn pass(&mut self, len: usize) -> bool {
        if !is_whole_line(self.json, len, self.line_ends, self.limits) {
            return false;
        }
        let next = self.buffer.text().len() - self.json.len() + len + self.line_ends;
        (self.state.cursor).pass_line(next, self.line_ends, self.diagnostics);
        true
    }

    #[inline(always)]
    fn accept(self, event: Event<'a>) -> Self::Output {
        Ok(Some(Item::Event(event)))
    }

    #[inline(always)]
    fn accept_loose(
        self,
        event: Event<'a>,
        len: usize,
        strays: &'a [Stray<'a>],
        is_retired: bool,
    ) -> Self::Output {
        let source = lend_source(self.arena, self.json, len, strays);
        Ok(Some(Item::Loose(Loose::new(event, source, is_retired))))
    }

    #[inline(never)]
    fn decline(self, scratch: &mut Scratch) -> Self::Output {
        let lender = Lender {
            arena: self.arena,
            scratch,
        };
        let item =
            self.state
                .read_piece(self.buffer, lender, self.end, self.limits, self.diagnostics);
        item.inspect_err(|error| *self.failure = Some(error.clone()))
    }
}

#[inline(never)]
fn lend_source<'a>(
    arena: &'a Bump,
    json: &'a str,
    len: usize,
    strays: &'a [Stray<'a>],
) -> &'a Source<'a> {
    let text = &json[..len];
    arena.alloc(Source { text, strays })
}

/// The tuned lane for a text that is one event. Without an arena, it gives no loose item.
pub(super) fn scan_document<'a>(
    text: &'a str,
    limits: &Limits,
    arena: Option<&'a Bump>,
    scratch: &mut Scratch,
) -> Option<Item<'a>> {
    let mut scanner = Scanner::new(text, limits, arena, scratch);
    let event = Event::scan(&mut scanner).filter(|_| scanner.end().is_some())?;
    Some(match scanner.take_strays() {
        [] => Item::Event(event),
        strays => Item::Loose(Loose::new(
            event,
            lend_source(arena?, text, text.len(), strays),
            false,
        )),
    })
}

/// The space in which the tuned lane makes what it cannot borrow.
struct Lender<'a, 's> {
    arena: &'a Bump,
    scratch: &'s mut Scratch,
}

impl State {
    /// Where the next event's JSON starts if it is written the usual way, and its line breaks.
    #[inline(always)]
    fn usual_line<'a>(&self, text: &'a str) -> Option<(&'a str, usize)> {
        let (before, rest) = text.split_at_checked(self.cursor.start)?;
        let starts_line = || before.is_empty() || before.ends_with('\n');
        match &self.splitter {
            _ if self.joiner.is_holding() || self.deferred.is_some() => None,
            Splitter::Sse(sse) if sse.is_between_events() => {
                Some((rest.strip_prefix("data: ")?, 2))
            }
            // Trying each of many events on one line would search for its end again and again.
            Splitter::Json(documents) if documents.is_between_lines() && starts_line() => {
                Some((rest, 1))
            }
            _ => None,
        }
    }

    /// A live stream of SSE is here after each token, so that is found without its splitter.
    fn has_read_all(&self, buffer: &TextBuffer) -> bool {
        self.cursor.start == buffer.text().len()
            && matches!(&self.splitter, Splitter::Sse(sse) if sse.is_between_events())
            && !(self.joiner.is_holding()
                || self.deferred.is_some()
                || buffer.ends_inside_a_character())
    }

    fn read_piece<'a>(
        &mut self,
        buffer: &'a TextBuffer,
        mut lender: Lender<'a, '_>,
        end: End,
        limits: &Limits,
        diagnostics: &mut Diagnostics,
    ) -> Result<Option<Item<'a>>, Error> {
        loop {
            if let Some(item) = self.joiner.release(diagnostics) {
                return Ok(Some(item));
            }
            if let Some(error) = self.deferred.take() {
                return Err(error);
            }
            let received = match self.split(buffer, end, limits, diagnostics) {
                Ok(Some(piece)) => self.receive(piece, &mut lender, limits, diagnostics),
                Ok(None) if end == End::NotYet || !self.joiner.is_holding() => return Ok(None),
                Ok(None) => {
                    self.joiner.give_up();
                    continue;
                }
                Err(error) => Err(error),
            };
            match received {
                Ok(Some(item)) => return Ok(Some(item)),
                Ok(None) => {}
                Err(error) => {
                    self.joiner.give_up();
                    self.deferred = Some(error);
                }
            }
        }
    }

    fn split<'a>(
        &mut self,
        buffer: &'a TextBuffer,
        end: End,
        limits: &Limits,
        diagnostics: &mut Diagnostics,
    ) -> Result<Option<Piece<'a>>, Error> {
        let is_cut = end != End::NotYet && buffer.ends_inside_a_character();
        let end = if buffer.is_broken || is_cut {
            End::NotYet
        } else {
            end
        };
        let input = Input {
            text: buffer.text(),
            cursor: &mut self.cursor,
            end,
            limits,
            diagnostics,
        };
        let piece = match &mut self.splitter {
            Splitter::Sse(sse) => sse.next(input)?,
            Splitter::Json(documents) => documents.next(input)?,
        };
        let error = match piece {
            None if buffer.is_broken => {
                Error::from(ErrorKind::InvalidUtf8).with_hint("AG-UI text is always UTF-8")
            }
            None if is_cut => Error::truncated("a character"),
            piece => return Ok(piece),
        };
        let lines = buffer.text()[self.cursor.start..].matches('\n').count() as u64;
        Err(error.with_position(self.cursor.position(self.cursor.line + lines)))
    }

    /// Gives `None` if the item went to the joiner.
    fn receive<'a>(
        &mut self,
        piece: Piece<'a>,
        Lender { arena, scratch }: &mut Lender<'a, '_>,
        limits: &Limits,
        diagnostics: &mut Diagnostics,
    ) -> Result<Option<Item<'a>>, Error> {
        let position = self.cursor.position(piece.line);
        self.cursor.events += 1;
        let text = match piece.text {
            Cow::Borrowed(text) => text,
            Cow::Owned(text) => arena.alloc_str(&text),
        };
        // The joiner needs to see an item's JSON, unless it is an event.
        let arena = Some(*arena).filter(|_| !self.joiner.is_holding());
        let item = match scan_document(text, limits, arena, scratch) {
            Some(item) => item,
            None if text.trim_ascii() == DONE => Item::Done,
            None => {
                let parsed = parse::document_keeping(scratch.keeps_numbers, text, position, limits)
                    .map_err(|error| explain(error, text, piece.is_last))?;
                self.joiner.add_open(parsed, position, text.len(), limits);
                return Ok(None);
            }
        };
        if self.joiner.is_holding() {
            self.joiner
                .add(item.into_owned(), position, text.len(), limits);
            return Ok(None);
        }
        diagnostics.set_position(position);
        Ok(Some(item))
    }
}

/// Reads the text of one event that has been found already.
pub(super) fn read_document<'a>(
    text: &'a str,
    arena: Option<&'a Bump>,
    limits: &Limits,
    diagnostics: &mut Diagnostics,
) -> Result<Item<'a>, Error> {
    match Scratch::shared(|scratch| scan_document(text, limits, arena, scratch)) {
        Some(item) => Ok(item),
        None if text.trim_ascii() == DONE => Ok(Item::Done),
        None => Json::parse(text, limits, diagnostics)
            .map(Item::Open)
            .map_err(|error| explain(error, text, false)),
    }
}

/// JSON that stops early is truncation only where the input ends too.
#[cold]
fn explain(error: Error, text: &str, is_last: bool) -> Error {
    if text.starts_with("data:") {
        return error.with_hint(
            "`data:` starts an SSE line, so this is SSE that is read as JSON, or is encoded twice",
        );
    }
    if is_last || !error.is_truncated() {
        return error;
    }
    let problem = if text.trim_ascii().is_empty() {
        "the event has no data"
    } else {
        "the event ends before its JSON does"
    };
    Error::from(ErrorKind::InvalidJson {
        problem: problem.to_owned(),
    })
    .with_path(error.path())
    .with_position(error.position())
}
