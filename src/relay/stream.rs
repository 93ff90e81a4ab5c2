//! The state machine that carries one response from its source to a reader or a store.

use std::mem::{replace, take};

use bytes::Bytes;

use super::markers::{self, SSE_KEEP_ALIVE};
use super::output::Output;
use super::run::{Block, Run, RunIds};
use super::split::{self, Splitter};
use super::stored::Content;
use super::{
    Batch, Encoding, Failure, Fault, LARGE_EVENT_BYTES, Mode, Origin, Outcome, Phase, Policy,
    Reason, WarningLog,
};
use crate::codec::{Format, Reader};
use crate::pipeline::Middleware;
use crate::{Diagnostics, Error, Event, Excerpt, Limit, Limits, WarningKind};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What a block may have beyond the limit on an event, for `data: ` and the line ends.
const DELIMITER_BYTES: usize = 16;

/// Reads and verifies each event of a response once, and writes it for one reader or a store.
///
/// Call [`push`](Self::push) with each piece of the source, and [`take`](Self::take) for what is
/// ready. [`end`](Self::end), [`cancel`](Self::cancel), [`stop`](Self::stop) or a violation closes
/// the stream and gives it its [`outcome`](Self::outcome). After that, only `take` does anything.
pub(crate) struct Relay {
    /// The format of the source. Until its first bytes have come, this is only its label.
    format: Format,
    /// The encoding that the reader wants, or `None` for whichever the source sends.
    wanted: Option<Encoding>,
    state: State,
    has_sent_keep_alive: bool,
    splitter: Splitter,
    /// The start of a block whose end has not come.
    held: Vec<u8>,
    reader: Reader,
    /// These warnings are about reading and verifying, which may have concerned only a copy.
    diagnostics: Diagnostics,
    middleware: Vec<Box<dyn Middleware>>,
    run: Run,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Too little has come to tell the format, or whether there is a byte order mark.
    Starting,
    /// The first `forwarded` of the held bytes have been written already.
    Reading { forwarded: usize },
    /// The current block is over the limit, so its pieces are not held.
    Oversized,
    Closed {
        outcome: Outcome,
        closing_len: usize,
    },
}

impl Relay {
    /// A relay for a source that is labelled as `format`.
    pub(crate) fn new(
        policy: Policy,
        ids: RunIds,
        format: Format,
        wanted: Option<Encoding>,
    ) -> Self {
        let log = WarningLog::new(policy.origin.name(), ids.run_id.as_deref());
        let encoding = wanted.unwrap_or(Encoding::of(format));
        Self {
            format,
            wanted,
            state: State::Starting,
            has_sent_keep_alive: false,
            splitter: Splitter::new(format),
            held: Vec::new(),
            reader: Reader::new(Format::Frames, policy.limits),
            diagnostics: Diagnostics::new(),
            middleware: policy.middleware(),
            run: Run::new(policy, ids, Output::new(encoding, policy.limits, log)),
        }
    }

    /// Writes for a store in place of a reader. It is false, and changes nothing, if the stream has
    /// begun or the store's readers have other limits.
    pub(crate) fn switch_to_stored(&mut self, limits: Limits) -> bool {
        let may = matches!(self.state, State::Starting) && limits == self.run.policy.limits;
        if may {
            self.wanted = Some(Encoding::Stored);
            self.run.output.set_encoding(Encoding::Stored, limits);
        }
        may
    }

    /// Takes the next piece of the source.
    pub(crate) fn push(&mut self, mut bytes: &[u8]) {
        if let State::Starting = self.state {
            self.held.extend_from_slice(bytes);
            if self.held.len() >= BYTE_ORDER_MARK.len() || !BYTE_ORDER_MARK.starts_with(&self.held)
            {
                self.start();
            }
            return;
        }
        while !bytes.is_empty() && self.outcome().is_none() {
            let end = self.splitter.find_end(bytes);
            let (piece, rest) = bytes.split_at(end.unwrap_or(bytes.len()));
            if let Err(error) = self.take_piece(piece, end.is_some()) {
                self.fail(&Fault::from(&error));
            }
            bytes = rest;
        }
        self.log_warnings();
    }

    /// The source has ended, or has broken off with `fault`.
    pub(crate) fn end(&mut self, fault: Option<Fault>) {
        if let State::Starting = self.state {
            self.start();
        }
        if self.outcome().is_some() {
            return;
        }
        let result = match self.run.policy.mode {
            Mode::Strict => self.enforce_end(),
            Mode::Transparent => Ok(self.observe_end(fault.is_none())),
        };
        self.log_warnings();
        let has_ended = self.run.policy.mode.is_over(self.run.phase);
        match (result, fault) {
            // A service's response is cut when it is dropped, so only a whole event after its run
            // says that something is wrong.
            (Err(error), _)
                if error.is_truncated()
                    && has_ended
                    && self.run.policy.origin == Origin::Service =>
            {
                self.close(self.run.outcome_so_far(), []);
            }
            (Err(error), Some(fault)) if error.is_truncated() => self.fail(&fault),
            (Err(error), _) => self.fail(&Fault::from(&error)),
            (_, Some(fault)) if !has_ended || fault.failure == Failure::Malformed => {
                self.fail(&fault);
            }
            (Ok(outcome), _) => self.close(outcome, []),
        }
    }

    /// Closes what is open, and finishes the run as cancelled unless it has ended.
    pub(crate) fn cancel(&mut self) {
        let RunIds { thread_id, run_id } = &self.run.ids;
        let [thread_id, run_id] = [thread_id, run_id].map(|id| id.as_deref().unwrap_or(""));
        let events = super::cancellation(self.run.checker.verifier(), thread_id, run_id);
        match self.state {
            State::Closed { .. } => {}
            _ if self.run.phase.has_ended() => self.close(self.run.outcome_so_far(), []),
            _ => self.close(Outcome::Abandoned(Reason::Cancel), events),
        }
    }

    /// Ends the stream for a shutdown with this `RUN_ERROR`, unless one was its last event.
    pub(crate) fn stop(&mut self, code: &str, message: &str) {
        if self.outcome().is_none() {
            self.close(
                Outcome::Abandoned(Reason::Shutdown),
                self.run.phase.failure(code, message),
            );
        }
    }

    /// A keep-alive, which is empty if the stream has no place for one now.
    pub(crate) fn keep_alive(&mut self) -> Bytes {
        let output = &mut self.run.output;
        match (self.state, output.encoding) {
            (State::Reading { forwarded }, _) if !is_only_comments(&self.held[..forwarded]) => {}
            (State::Closed { .. }, _) => {}
            (State::Oversized, _) if self.run.copies_blocks => {}
            (_, Encoding::Sse) => output.copy(SSE_KEEP_ALIVE),
            _ if self.run.phase == Phase::InsideRun => output.encode_own(markers::keep_alive()),
            _ => {}
        }
        self.has_sent_keep_alive |= !output.bytes.is_empty();
        output.take()
    }

    #[inline]
    pub(crate) fn outcome(&self) -> Option<Outcome> {
        match self.state {
            State::Closed { outcome, .. } => Some(outcome),
            _ => None,
        }
    }

    /// How many bytes are ready.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.run.output.bytes.len()
    }

    #[inline]
    pub(crate) fn take(&mut self) -> Batch {
        let (is_last, closing_len) = match &mut self.state {
            State::Closed { closing_len, .. } => (true, take(closing_len)),
            _ => (false, 0),
        };
        Batch {
            bytes: self.run.output.take(),
            is_last,
            closing_len,
        }
    }

    /// How many events were passed on since the last call, and the violations that were observed.
    #[inline]
    pub(crate) fn report(&mut self) -> (u64, Vec<Error>) {
        (
            take(&mut self.run.unreported),
            take(&mut self.run.violations),
        )
    }

    /// Settles the format by the first bytes, and then reads them.
    fn start(&mut self) {
        let (first, run) = (take(&mut self.held), &mut self.run);
        if self.format == Format::Frames
            && first.first().is_some_and(|&it| super::begins_as_sse(it))
        {
            self.format = Format::Sse;
            (run.output.diagnostics).warn(WarningKind::MislabelledSse, "");
        }
        let encoding = self.wanted.unwrap_or(Encoding::of(self.format));
        run.output.set_encoding(encoding, run.policy.limits);
        run.copies_blocks = run.policy.mode == Mode::Transparent && encoding.carries(self.format);
        self.splitter = Splitter::new(self.format);
        self.restart_reader();

        self.state = State::Reading { forwarded: 0 };
        let unmarked = (first.strip_prefix(BYTE_ORDER_MARK)).filter(|_| self.format == Format::Sse);
        // After a keep-alive the mark would no longer come first, and would spoil the first line.
        if unmarked.is_some() && !self.has_sent_keep_alive && self.copies_sse() {
            self.run.output.copy(BYTE_ORDER_MARK);
        }
        self.push(unmarked.unwrap_or(&first));
    }

    fn restart_reader(&mut self) {
        self.reader = Reader::new(self.format, self.run.policy.limits);
        if self.run.copies_blocks {
            // It gets only whole blocks, and must hold no event back from the block that it is in.
            self.reader.finish_file();
        }
    }

    fn copies_sse(&self) -> bool {
        self.run.copies_blocks && self.run.output.encoding == Encoding::Sse
    }

    /// Takes bytes of one block, which may be its last.
    #[inline]
    fn take_piece(&mut self, piece: &[u8], is_last: bool) -> Result<(), Error> {
        let max = self.run.policy.limits.max_event_size();
        let forwarded = match self.state {
            State::Reading { forwarded }
                if self.held.len() + piece.len() <= max.saturating_add(DELIMITER_BYTES)
                    && self.splitter.declared_length() <= max as u64 =>
            {
                forwarded
            }
            _ => return self.take_oversized(piece, is_last),
        };
        if !is_last {
            self.hold(piece, forwarded);
            return Ok(());
        }
        let mut held = take(&mut self.held);
        let block = match held.is_empty() {
            true => piece,
            false => {
                held.extend_from_slice(piece);
                &held
            }
        };
        self.state = State::Reading { forwarded: 0 };
        self.take_block(Block {
            bytes: block,
            forwarded,
            is_terminated: true,
        })
    }

    /// Some clients read SSE line by line, so an observer passes on all that it can at once. It
    /// holds only an unfinished `data` line, after which no client could read a `RUN_ERROR`.
    fn hold(&mut self, piece: &[u8], forwarded: usize) {
        let before = self.held.len();
        self.held.extend_from_slice(piece);
        if self.copies_sse() && self.middleware.is_empty() {
            let line_end = memchr::memrchr2(b'\n', b'\r', piece);
            let line_start = line_end.map_or(forwarded, |end| before + end + 1);
            let line = &self.held[line_start..];
            let end = match line.starts_with(b"data") || b"data".starts_with(line) {
                true => line_start,
                false => self.held.len(),
            };
            self.run.output.copy(&self.held[forwarded..end]);
            self.state = State::Reading { forwarded: end };
        }
    }

    #[cold]
    fn take_oversized(&mut self, piece: &[u8], is_last: bool) -> Result<(), Error> {
        let next = match is_last {
            true => State::Reading { forwarded: 0 },
            false => State::Oversized,
        };
        let (held, run) = (take(&mut self.held), &mut self.run);
        let before = replace(&mut self.state, next);
        if run.policy.mode == Mode::Strict {
            // The reader counts only an event's data, and so has the last word.
            self.reader.push(&held[..]);
            self.reader.push(piece);
            return self.read_items(None).map(drop);
        }
        if let State::Reading { forwarded } = before {
            run.received += 1;
            let error = Error::limit(Limit::EventSize, &run.policy.limits);
            if run.output.encoding == Encoding::Stored {
                return Err(error);
            }
            run.observe_unreadable(error);
            if run.copies_blocks {
                run.output.copy(&held[forwarded..]);
            }
        }
        if run.copies_blocks {
            run.output.copy(piece);
        }
        Ok(())
    }

    #[inline]
    fn take_block(&mut self, source: Block<'_>) -> Result<(), Error> {
        self.reader.push(source.bytes);
        let read = self.read_items(Some(source));
        if source.bytes.len() > LARGE_EVENT_BYTES {
            self.reader.shrink();
        }
        match read {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            Err(error) if self.run.policy.mode == Mode::Strict => return Err(error),
            Err(error) => {
                self.run.received += 1;
                self.run.observe_unreadable(error);
                self.restart_reader();
            }
        }
        if self.run.copies_blocks {
            self.run.copy_block(source, Content::Unreadable);
        }
        Ok(())
    }

    /// Passes on the items that the reader has ready, and says whether there were any. Only the
    /// first can have come in `source`, since the reader holds back nothing that precedes an event.
    #[inline]
    fn read_items(&mut self, source: Option<Block<'_>>) -> Result<bool, Error> {
        let (run, middleware) = (&mut self.run, &mut self.middleware[..]);
        let mut source = source.filter(|_| run.output.encoding.carries(self.format));
        let before = run.received;
        (self.reader).for_each(&mut self.diagnostics, |item, diagnostics| {
            run.take_item(item, source.take(), middleware, diagnostics)
        })?;
        Ok(run.received > before)
    }

    fn enforce_end(&mut self) -> Result<Outcome, Error> {
        self.reader.push(&take(&mut self.held)[..]);
        self.reader.finish();
        self.read_items(None)?;
        Ok(self.run.checker.finish(&self.diagnostics)?.into())
    }

    fn observe_end(&mut self, is_clean: bool) -> Outcome {
        let held = take(&mut self.held);
        let mut source = Block {
            bytes: &[],
            forwarded: 0,
            is_terminated: false,
        };
        if is_clean && let State::Reading { forwarded } = self.state {
            (source.bytes, source.forwarded) = (&held, forwarded);
        }
        self.reader.finish_file();
        // An observer reports what it cannot read, and so this gives no error.
        let _ = self.take_block(source);
        let run = &mut self.run;
        match run.checker.finish(&self.diagnostics) {
            Err(error) if is_clean && matches!(run.phase, Phase::BeforeRun | Phase::InsideRun) => {
                run.violations.push(error);
            }
            Ok(_)
                if is_clean
                    && !held.is_empty()
                    && split::lines(&held).any(|line| split::data_value(line).is_some()) =>
            {
                (run.violations).push(Error::truncated("an SSE event, before its blank line"));
            }
            _ => {}
        }
        run.outcome_so_far()
    }

    #[cold]
    fn fail(&mut self, fault: &Fault) {
        let origin = self.run.policy.origin;
        let (code, message) = (origin.code(fault.failure), fault.message(origin));
        let id = Excerpt::new(self.run.ids.run_id.as_deref().unwrap_or(""));
        let (name, what) = (origin.name(), fault.what());
        tracing::warn!(
            id = id.as_str(),
            code,
            "the {name} {what}: {}",
            fault.summary
        );
        let event = self.run.phase.failure(code, &message);
        self.close(Outcome::Failed(fault.failure), event);
    }

    /// Writes the last events, which are the relay's own.
    fn close<'e>(&mut self, outcome: Outcome, events: impl IntoIterator<Item = Event<'e>>) {
        let is_inside_block = match self.state {
            State::Reading { forwarded } => forwarded > 0,
            State::Oversized => self.run.copies_blocks,
            _ => false,
        };
        let (output, mut events) = (&mut self.run.output, events.into_iter().peekable());
        let start = output.bytes.len();
        if is_inside_block && output.encoding == Encoding::Sse && events.peek().is_some() {
            output.copy(b"\n\n");
        }
        // Nothing can follow half of a frame.
        if !is_inside_block || output.encoding != Encoding::Frames {
            events.for_each(|event| output.encode_own(event));
        }
        self.state = State::Closed {
            outcome,
            closing_len: output.bytes.len() - start,
        };
    }

    #[inline]
    fn log_warnings(&mut self) {
        let output = &mut self.run.output;
        for warning in self.diagnostics.fresh_warnings() {
            if !self.run.copies_blocks && !is_about_a_copy(warning.kind()) {
                output.log.warn(warning);
            }
        }
        output.log.drain(&mut output.diagnostics);
    }
}

/// Whether the start of a block is only whole comment lines, after which a blank line changes nothing.
fn is_only_comments(start: &[u8]) -> bool {
    start.is_empty()
        || (start.ends_with(b"\n") && split::lines(start).all(|line| line.starts_with(b":")))
}

/// These are stripped only from the copy that is verified. The writer warns of what is really lost.
fn is_about_a_copy(kind: &WarningKind) -> bool {
    matches!(
        kind,
        WarningKind::UnknownEvent { .. }
            | WarningKind::UnknownFrame { .. }
            | WarningKind::UnknownMember { .. }
            | WarningKind::UnknownValue { .. }
            | WarningKind::RoundedInteger
            | WarningKind::NewerVersion { .. }
    )
}
