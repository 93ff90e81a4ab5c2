//! The state machine that carries one response from its source to a reader or a store.

mod blocks;
mod lines;

use std::mem::take;

use bytes::Bytes;

use self::lines::Lines;
use super::forward::{Block, Forwarder, RunIds};
use super::output::Output;
use super::{Failure, Mode, Origin, Outcome, Policy, Reason, SourceError};
use crate::binding::split::Splitter;
use crate::binding::{SSE_KEEP_ALIVE, keep_alive_event};
use crate::codec::{Format, Reader};
use crate::pipeline::Middleware;
use crate::server::body::Batch;
use crate::server::log::WarningLog;
use crate::server::phase::{Phase, cancellation};
use crate::{Diagnostics, Error, Event, Excerpt, Limits, WarningKind, sse};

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
    /// Present if a transparent relay holds SSE until an event's end.
    lines: Option<Lines>,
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
            lines: None,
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

    /// The source has ended, or has broken off with `cause`.
    pub(crate) fn end(&mut self, cause: Option<SourceError>) {
        if let State::Starting = self.state {
            self.start();
        }
        self.end_lines(cause.is_none());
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
        self.end_open_event();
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
        self.end_open_event();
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

    fn end_strictly(&mut self) -> Result<Outcome, Error> {
        self.reader.push(&take(&mut self.held)[..]);
        self.reader.finish();
        self.read_items(None)?;
        Ok(self.forwarder.checker.finish(&self.diagnostics)?.into())
    }

    fn end_transparently(&mut self, is_clean: bool) -> Result<Outcome, Error> {
        let held = self.take_held();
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
