//! The state machine that carries one response from its source to a reader or a store.

use std::mem::{replace, take};

use bytes::Bytes;

use super::forward::{Block, Forwarder, RunIds};
use super::output::{Output, STORED};
use super::stored::Content;
use super::{Failure, LARGE_EVENT_BYTES, Mode, Origin, Outcome, Policy, Reason, SourceError};
use crate::binding::split::Splitter;
use crate::binding::{SSE_KEEP_ALIVE, keep_alive_event};
use crate::codec::{Format, Reader};
use crate::pipeline::Middleware;
use crate::server::body::Batch;
use crate::server::log::WarningLog;
use crate::server::phase::{Phase, cancellation};
use crate::sse::{self, BYTE_ORDER_MARK};
use crate::{Diagnostics, Error, Event, Excerpt, Limit, Limits, WarningKind};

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
    /// The format that the reader wants, or `None` for whichever the source sends.
    wanted: Option<Format>,
    state: State,
    has_sent_keep_alive: bool,
    splitter: Splitter,
    /// The start of a block whose end has not come.
    held: Vec<u8>,
    reader: Reader,
    /// These warnings are about reading and verifying, which may have concerned only a copy.
    diagnostics: Diagnostics,
    middleware: Vec<Box<dyn Middleware>>,
    forwarder: Forwarder,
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

/// Why an event did not go on.
enum ItemError {
    /// The reader found no item in it, which a transparent relay may yet pass on.
    Unreadable(Error),
    /// Its item broke the protocol, or could not be written.
    Unforwardable(Error),
}

impl From<Error> for ItemError {
    fn from(error: Error) -> Self {
        Self::Unreadable(error)
    }
}

impl From<ItemError> for Error {
    fn from((ItemError::Unreadable(error) | ItemError::Unforwardable(error)): ItemError) -> Self {
        error
    }
}

impl Relay {
    /// A relay for a source that is labelled as `format`.
    pub(crate) fn new(policy: Policy, ids: RunIds, format: Format, wanted: Option<Format>) -> Self {
        let log = WarningLog::new(policy.origin.name(), ids.run_id.as_deref());
        let output = Output::new(wanted.unwrap_or(format), &policy, log);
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
            forwarder: Forwarder::new(policy, ids, output),
        }
    }

    /// Takes note that the source has verified its events within `limits`, if those are ours.
    pub(super) fn trust(&mut self, limits: Option<Limits>) {
        self.forwarder.is_verified = limits == Some(self.forwarder.policy.limits);
    }

    /// Takes a batch from our own server. Events that it has verified, and wrote from their types,
    /// are stored without being read again.
    pub(super) fn push_batch(&mut self, batch: &Batch) {
        let mut bytes = &batch.bytes[..];
        let is_ready_to_store = batch.is_typed
            && self.forwarder.is_verified
            && (self.format, self.wanted) == (Format::Sse, Some(STORED));
        while is_ready_to_store
            && self.outcome().is_none()
            && let Some(line_end) = memchr::memchr(b'\n', bytes)
            && let Some(block) = bytes.split_off(..line_end + 2)
        {
            match block.strip_prefix(b"data: {\"type\":\"") {
                // The phase follows `RUN_…` events, and a `RAW` may be a keep-alive.
                Some([b'R', b'U' | b'A', ..]) | None => self.push(block),
                Some(_) => {
                    self.forwarder.received += 1;
                    (self.forwarder.output).copy(&block["data: ".len()..=line_end]);
                }
            }
        }
        self.push(bytes);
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
                self.fail(&SourceError::from(&error));
            }
            bytes = rest;
        }
        self.log_warnings();
    }

    /// The source has ended, or has broken off with `cause`.
    pub(crate) fn end(&mut self, cause: Option<SourceError>) {
        if let State::Starting = self.state {
            self.start();
        }
        if self.outcome().is_some() {
            return;
        }
        let result = match self.forwarder.policy.mode {
            Mode::Strict => self.end_strictly(),
            Mode::Transparent => self.end_transparently(cause.is_none()),
        };
        self.log_warnings();
        let has_ended = self.forwarder.policy.mode.is_over(self.forwarder.phase);
        match (result, cause) {
            // A service's response is cut when it is dropped, so only a whole event after its run
            // says that something is wrong.
            (Err(error), _)
                if error.is_truncated()
                    && has_ended
                    && self.forwarder.policy.origin == Origin::Service =>
            {
                self.close(self.forwarder.outcome_so_far(), []);
            }
            (Err(error), Some(cause)) if error.is_truncated() => self.fail(&cause),
            (Err(error), _) => self.fail(&SourceError::from(&error)),
            (_, Some(cause)) if !has_ended || cause.failure == Failure::Malformed => {
                self.fail(&cause);
            }
            (Ok(outcome), _) => self.close(outcome, []),
        }
    }

    /// Closes what is open, and finishes the run as cancelled unless it has ended.
    pub(crate) fn cancel(&mut self) {
        let RunIds { thread_id, run_id } = &self.forwarder.ids;
        let [thread_id, run_id] = [thread_id, run_id].map(|id| id.as_deref().unwrap_or(""));
        let events = cancellation(self.forwarder.checker.verifier(), thread_id, run_id);
        match self.state {
            State::Closed { .. } => {}
            _ if self.forwarder.phase.has_ended() => {
                self.close(self.forwarder.outcome_so_far(), [])
            }
            _ => self.close(Outcome::Abandoned(Reason::Cancel), events),
        }
    }

    /// Ends the stream for a shutdown with this `RUN_ERROR`, unless one was its last event.
    pub(crate) fn stop(&mut self, code: &str, message: &str) {
        if self.outcome().is_none() {
            let event = self.forwarder.phase.failure(code, message);
            self.close(Outcome::Abandoned(Reason::Shutdown), event);
        }
    }

    /// A keep-alive, which is empty if the stream has no place for one now.
    pub(crate) fn keep_alive(&mut self) -> Bytes {
        let output = &mut self.forwarder.output;
        match (self.state, output.format()) {
            (State::Reading { forwarded }, _) if !is_only_comments(&self.held[..forwarded]) => {}
            (State::Closed { .. }, _) => {}
            (State::Oversized, _) if self.forwarder.copies_blocks => {}
            (_, Format::Sse) => output.copy(SSE_KEEP_ALIVE),
            _ if self.forwarder.phase == Phase::InsideRun => output.encode_own(keep_alive_event()),
            _ => {}
        }
        self.has_sent_keep_alive |= !output.bytes.is_empty();
        output.take()
    }

    pub(super) fn mode(&self) -> Mode {
        self.forwarder.policy.mode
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
        self.forwarder.output.bytes.len()
    }

    #[inline]
    pub(crate) fn take(&mut self) -> Batch {
        Batch {
            bytes: self.forwarder.output.take(),
            is_last: self.outcome().is_some(),
            is_typed: false,
        }
    }

    /// How many bytes at the end of the last batch are events that the relay added to close the run.
    pub(crate) fn closing_len(&self) -> usize {
        match self.state {
            State::Closed { closing_len, .. } => closing_len,
            _ => 0,
        }
    }

    /// How many events were passed on since the last call, and the violations that were let through.
    #[inline]
    pub(crate) fn report(&mut self) -> (u64, Vec<Error>) {
        (
            take(&mut self.forwarder.unreported),
            take(&mut self.forwarder.violations),
        )
    }

    /// Settles the format by the first bytes, and then reads them.
    fn start(&mut self) {
        let (first, forwarder) = (take(&mut self.held), &mut self.forwarder);
        if self.format.is_frames() && first.first().is_some_and(|&it| sse::is_mislabelled(it)) {
            self.format = Format::Sse;
            (forwarder.output.diagnostics).warn(WarningKind::MislabelledSse, "");
        }
        (forwarder.output).set_format(self.wanted.unwrap_or(self.format), &forwarder.policy);
        forwarder.copies_blocks =
            forwarder.policy.mode == Mode::Transparent && forwarder.output.can_copy(self.format);
        self.splitter = Splitter::new(self.format);
        self.restart_reader();

        self.state = State::Reading { forwarded: 0 };
        let unmarked = (first.strip_prefix(BYTE_ORDER_MARK)).filter(|_| self.format == Format::Sse);
        // After a keep-alive the mark would no longer come first, and would spoil the first line.
        if unmarked.is_some() && !self.has_sent_keep_alive && self.copies_sse() {
            self.forwarder.output.copy(BYTE_ORDER_MARK);
        }
        self.push(unmarked.unwrap_or(&first));
    }

    fn restart_reader(&mut self) {
        self.reader = Reader::new(self.format, self.forwarder.policy.limits);
        if self.forwarder.copies_blocks {
            // It gets only whole blocks, and must hold no event back from the block that it is in.
            self.reader.finish_file();
        }
    }

    fn copies_sse(&self) -> bool {
        self.forwarder.copies_blocks && self.forwarder.output.format() == Format::Sse
    }

    /// Takes bytes of one block, which may be its last.
    #[inline]
    fn take_piece(&mut self, piece: &[u8], is_last: bool) -> Result<(), Error> {
        let max = self.forwarder.policy.limits.max_event_size();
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
        self.state = State::Reading { forwarded: 0 };
        let block = |bytes| Block {
            bytes,
            forwarded,
            is_terminated: true,
        };
        if self.held.is_empty() {
            return self.take_block(block(piece));
        }
        let mut held = take(&mut self.held);
        held.extend_from_slice(piece);
        self.take_block(block(&held))
    }

    /// Some clients read SSE line by line, so a transparent relay passes on all that it can at
    /// once. It holds only an unfinished `data` line, after which no client could read a `RUN_ERROR`.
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
            self.forwarder.output.copy(&self.held[forwarded..end]);
            self.state = State::Reading { forwarded: end };
        }
    }

    #[cold]
    fn take_oversized(&mut self, piece: &[u8], is_last: bool) -> Result<(), Error> {
        let next = match is_last {
            true => State::Reading { forwarded: 0 },
            false => State::Oversized,
        };
        let (held, forwarder) = (take(&mut self.held), &mut self.forwarder);
        let before = replace(&mut self.state, next);
        if forwarder.policy.mode == Mode::Strict {
            // The reader counts only an event's data, and so has the last word.
            self.reader.push(&held[..]);
            self.reader.push(piece);
            return Ok(self.read_items(None).map(drop)?);
        }
        if let State::Reading { forwarded } = before {
            let error = forwarder
                .report_unreadable(Error::limit(Limit::EventSize, &forwarder.policy.limits));
            // A store and a change of format both need the whole event.
            if !forwarder.copies_blocks || forwarder.output.format() == STORED {
                return Err(error);
            }
            forwarder.output.copy(&held[forwarded..]);
        }
        forwarder.output.copy(piece);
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
            Err(ItemError::Unreadable(error))
                if self.forwarder.policy.mode == Mode::Transparent =>
            {
                let error = self.forwarder.report_unreadable(error);
                self.restart_reader();
                match self.format {
                    _ if self.forwarder.copies_blocks => {}
                    Format::Sse if source.is_terminated => {
                        (self.forwarder.output).encode_unreadable(source.bytes, error)?;
                    }
                    _ => return Err(error),
                }
            }
            Err(error) => return Err(error.into()),
        }
        if self.forwarder.copies_blocks {
            self.forwarder.copy_block(source, Content::Unreadable);
        }
        Ok(())
    }

    /// Passes on the items that the reader has ready, and says whether there were any. Only the
    /// first can have come in `source`, since the reader holds back nothing that precedes an event.
    #[inline]
    fn read_items(&mut self, source: Option<Block<'_>>) -> Result<bool, ItemError> {
        let (forwarder, middleware) = (&mut self.forwarder, &mut self.middleware[..]);
        let mut source = source.filter(|_| forwarder.output.can_copy(self.format));
        let before = forwarder.received;
        (self.reader).for_each(&mut self.diagnostics, |item, diagnostics| {
            forwarder
                .take_item(item, source.take(), middleware, diagnostics)
                .map_err(ItemError::Unforwardable)
        })?;
        Ok(forwarder.received > before)
    }

    fn end_strictly(&mut self) -> Result<Outcome, Error> {
        self.reader.push(&take(&mut self.held)[..]);
        self.reader.finish();
        self.read_items(None)?;
        Ok(self.forwarder.checker.finish(&self.diagnostics)?.into())
    }

    fn end_transparently(&mut self, is_clean: bool) -> Result<Outcome, Error> {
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
        self.take_block(source)?;
        let forwarder = &mut self.forwarder;
        match forwarder.checker.finish(&self.diagnostics) {
            Err(error)
                if is_clean && matches!(forwarder.phase, Phase::BeforeRun | Phase::InsideRun) =>
            {
                forwarder.violations.push(error);
            }
            Ok(_) if is_clean && sse::data(&held).is_some() => {
                (forwarder.violations)
                    .push(Error::truncated("an SSE event, before its blank line"));
            }
            _ => {}
        }
        Ok(forwarder.outcome_so_far())
    }

    #[cold]
    fn fail(&mut self, cause: &SourceError) {
        let origin = self.forwarder.policy.origin;
        let (code, message) = (origin.code(cause.failure), cause.message(origin));
        let id = Excerpt::new(self.forwarder.ids.run_id.as_deref().unwrap_or(""));
        let (name, what) = (origin.name(), cause.what());
        let (id, summary) = (id.as_str(), &cause.summary);
        tracing::warn!(id, code, "the {name} {what}: {summary}");
        let event = self.forwarder.phase.failure(code, &message);
        self.close(Outcome::Failed(cause.failure), event);
    }

    /// Writes the last events, which are the relay's own.
    fn close<'e>(&mut self, outcome: Outcome, events: impl IntoIterator<Item = Event<'e>>) {
        let is_inside_block = match self.state {
            State::Reading { forwarded } => forwarded > 0,
            State::Oversized => self.forwarder.copies_blocks,
            _ => false,
        };
        let (output, mut events) = (&mut self.forwarder.output, events.into_iter().peekable());
        let start = output.bytes.len();
        if is_inside_block && output.format() == Format::Sse && events.peek().is_some() {
            output.copy(b"\n\n");
        }
        // Nothing can follow half of a frame.
        if !is_inside_block || !output.format().is_frames() {
            events.for_each(|event| output.encode_own(event));
        }
        self.state = State::Closed {
            outcome,
            closing_len: output.bytes.len() - start,
        };
    }

    #[inline]
    fn log_warnings(&mut self) {
        for warning in self.diagnostics.fresh_warnings() {
            let is_changed = match warning.kind() {
                WarningKind::LoneSurrogate => !self.forwarder.copies_blocks,
                kind => self.forwarder.translates() && !is_about_a_copy(kind),
            };
            if is_changed {
                self.forwarder.output.log.warn(warning);
            }
        }
        let output = &mut self.forwarder.output;
        output.log.drain(&mut output.diagnostics);
    }
}

/// Whether the start of a block is only whole comment lines, after which a blank line changes nothing.
fn is_only_comments(start: &[u8]) -> bool {
    start.is_empty()
        || (start.ends_with(b"\n") && sse::lines(start).all(|line| line.starts_with(b":")))
}

/// These are stripped only from the copy that is verified. The writer warns of what is really lost.
fn is_about_a_copy(kind: &WarningKind) -> bool {
    matches!(
        kind,
        WarningKind::UnknownEvent { .. }
            | WarningKind::UnknownFrame { .. }
            | WarningKind::UnknownMember { .. }
            | WarningKind::UnknownValue { .. }
            | WarningKind::UnknownField { .. }
            | WarningKind::IncompleteBinaryPart { .. }
            | WarningKind::NullOptional
            | WarningKind::NewerVersion { .. }
    )
}
