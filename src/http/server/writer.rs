//! Verifies and encodes what an agent writes, and holds it until the connection takes it.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use tokio::time::Instant;

use super::calls::Calls;
use super::log::WarningLog;
use super::phase::{self, Phase, UNREPRESENTABLE};
use super::{Options, SHUTDOWN, SendError};
use crate::binding::{SSE_KEEP_ALIVE, keep_alive_event};
use crate::codec::{Format, Item, Writer};
use crate::event::EventType;
use crate::pipeline::{Compatibility, Verifier};
use crate::{Diagnostics, Error, ErrorKind, Event, Json, Limits, Position, Violation};

/// The agent waits once this much has gathered. More would save no time on system calls.
pub(super) const CAPACITY: usize = 64 << 10;

/// Up to this much is copied out, so that paced tokens reuse their buffers. A larger batch takes
/// the buffer with it, so that an idle stream holds little.
const COPIED: usize = 1 << 10;

/// How long an agent that never waits may hold its thread, and its events.
const TIME_SLICE: Duration = Duration::from_millis(1);

/// What an agent must do after a write.
pub(super) enum Pace {
    Continue,
    Yield,
    AwaitCapacity,
}

/// How an agent that did not end its own run came to stop.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    Returned,
    Failed,
    Shutdown,
}

pub(super) struct RunWriter {
    writer: Writer,
    pub(super) limits: Limits,
    verifier: Verifier,
    run_id: String,
    phase: Phase,
    /// The warnings about the copies that are verified. Nothing is lost with those, so none is logged.
    unlogged: Diagnostics,
    /// Whether any of the waiting bytes come from an item that was no [`Event`].
    pub(super) holds_untyped: bool,
    closure: Option<Closure>,
    diagnostics: Diagnostics,
    log: WarningLog,
    events: u64,
    /// Events since the connection last took any, or the agent last yielded.
    batched: usize,
    busy_since: Option<Instant>,
    small_batches: BytesMut,
    /// The ends of items whose handles were dropped.
    pub(super) abandoned: Vec<Event<'static>>,
    pub(super) calls: Calls,
    /// How many events have changed the shared state.
    pub(super) state_changes: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Closure {
    Ended,
    Disconnected,
}

impl RunWriter {
    pub(super) fn new(format: Format, options: &Options, run_id: &str) -> Self {
        let limits = options.limits;
        Self {
            writer: Writer::new(format, limits).with_loss(options.loss),
            limits,
            verifier: Verifier::new(limits),
            run_id: run_id.to_owned(),
            phase: Phase::BeforeRun,
            unlogged: Diagnostics::new(),
            holds_untyped: false,
            closure: None,
            diagnostics: Diagnostics::new(),
            log: WarningLog::new("response", None),
            events: 0,
            batched: 0,
            busy_since: None,
            small_batches: BytesMut::new(),
            abandoned: Vec::new(),
            calls: Calls::default(),
            state_changes: 0,
        }
    }

    pub(super) fn has_used(&mut self, id: &str) -> bool {
        self.verifier.has_used(id)
    }

    pub(super) fn verifier(&self) -> &Verifier {
        &self.verifier
    }

    #[inline]
    pub(super) fn write(&mut self, event: &Event<'_>) -> Result<Pace, SendError> {
        self.admit(Some(event))?;
        let written = self.writer.write(event, &mut self.diagnostics);
        self.record(written, Some(event))
    }

    pub(super) fn format(&self) -> Format {
        self.writer.format()
    }

    /// Verifies `event`, and writes `json` in its place. The format must be text.
    pub(super) fn write_as_json(
        &mut self,
        event: &Event<'_>,
        json: &[u8],
    ) -> Result<Pace, SendError> {
        self.admit(Some(event))?;
        let written = self.writer.write_json(json, &mut self.diagnostics);
        self.record(written, Some(event))
    }

    #[inline]
    pub(super) fn write_item(&mut self, item: &Item<'_>) -> Result<Pace, SendError> {
        match item {
            Item::Event(event) => self.write(event),
            _ => self.write_untyped(item),
        }
    }

    fn write_untyped(&mut self, item: &Item<'_>) -> Result<Pace, SendError> {
        // Consumers accept retired nulls and parts, so those are verified in their translation. A
        // retired event is passed on like any other of an unknown type.
        let mut translated = item.clone();
        let is_known = match item {
            Item::Open(json) => has_known_type(json),
            Item::Loose(loose) => !loose.is_retired(),
            _ => true,
        };
        if is_known {
            Compatibility::new().translate(&mut translated, &mut self.unlogged);
        }
        let copy = translated.clone().enforce(&self.limits, &mut self.unlogged);
        let copy =
            copy.map_err(|error| SendError::Refused(error.with_position(self.next_position())))?;
        self.admit(copy.as_ref())?;
        let sent = match self.writer.format() {
            // The standard binding has no place for a retired shape.
            Format::Frames => &translated,
            _ => item,
        };
        self.holds_untyped = true;
        let written = self.writer.write_item(sent, &mut self.diagnostics);
        self.record(written, copy.as_ref())
    }

    /// Writes an event and ends the response.
    pub(super) fn write_last(&mut self, event: &Event<'_>) -> Result<Pace, SendError> {
        self.write(event)?;
        self.closure = Some(Closure::Ended);
        Ok(Pace::Yield)
    }

    /// Closes what is open, and ends the response with the outcome `cancelled`.
    pub(super) fn write_cancelled(&mut self, thread_id: &str) -> Result<Pace, SendError> {
        if !matches!(self.phase, Phase::BeforeRun | Phase::InsideRun) {
            return Err(SendError::Ended);
        }
        for event in phase::cancellation(&self.verifier, thread_id, &self.run_id) {
            self.write(&event)?;
        }
        self.closure = Some(Closure::Ended);
        Ok(Pace::Yield)
    }

    /// A keep-alive, which is empty if the stream has no place or no need for one now.
    pub(super) fn keep_alive(&mut self) -> Bytes {
        if self.writer.format() == Format::Sse {
            return Bytes::from_static(SSE_KEEP_ALIVE);
        }
        if self.phase != Phase::InsideRun || self.closure.is_some() || self.len() > 0 {
            return Bytes::new();
        }
        self.write_own(&keep_alive_event());
        self.take()
    }

    /// The agent's task is about to run.
    pub(super) fn start_time_slice(&mut self) {
        (self.batched, self.busy_since) = (0, Some(Instant::now()));
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.writer.as_bytes().len()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closure.is_some()
    }

    /// Says whether the agent had yet to end the response.
    pub(super) fn disconnect(&mut self) -> bool {
        self.writer.take();
        *self.closure.get_or_insert(Closure::Disconnected) == Closure::Disconnected
    }

    pub(super) fn take(&mut self) -> Bytes {
        self.batched = 0;
        if self.len() > COPIED {
            return self.writer.take();
        }
        self.small_batches.extend_from_slice(self.writer.as_bytes());
        self.writer.clear();
        self.small_batches.split().freeze()
    }

    /// Ends the response if it is still open. Says whether that took a `RUN_ERROR`.
    #[cold]
    pub(super) fn conclude(&mut self, cause: Cause) -> bool {
        if self.closure.is_some() {
            return false;
        }
        self.closure = Some(Closure::Ended);
        let (code, message) = match (cause, self.phase) {
            (Cause::Returned, Phase::Finished | Phase::BetweenRuns) => return false,
            (Cause::Returned, _) => ("incomplete", "The agent stopped before the run ended."),
            (Cause::Failed, _) => ("internal", "The agent failed."),
            (Cause::Shutdown, _) => SHUTDOWN,
        };
        self.write_failure(code, message)
    }

    /// Ends the response with this `RUN_ERROR`, if it is still open.
    pub(super) fn conclude_with(&mut self, code: &str, message: &str) {
        if self.closure.is_none() {
            self.closure = Some(Closure::Ended);
            self.write_failure(code, message);
        }
    }

    fn write_failure(&mut self, code: &str, message: &str) -> bool {
        let event = self.phase.failure(code, message);
        event.inspect(|event| self.write_own(event)).is_some()
    }

    /// Ends the response, since the verifier has counted an event that the client will never see.
    #[cold]
    fn end_unwritable(&mut self, error: Error) -> SendError {
        if let Some(message) = phase::unrepresentable(&error) {
            self.conclude_with(UNREPRESENTABLE, &message);
        }
        self.conclude(Cause::Failed);
        SendError::Unwritable(error)
    }

    /// Only a size limit that is too small for any run could refuse one of our own events.
    fn write_own(&mut self, event: &Event<'_>) {
        if let Err(error) = self.writer.write(event, &mut self.diagnostics) {
            tracing::error!("{error}");
        }
    }

    #[inline(always)]
    fn admit(&mut self, event: Option<&Event<'_>>) -> Result<(), SendError> {
        match self.closure {
            Some(Closure::Ended) => return Err(SendError::Ended),
            Some(Closure::Disconnected) => return Err(SendError::Disconnected),
            None => self.diagnostics.set_position(self.next_position()),
        }
        event.map_or(Ok(()), |event| self.verifier.verify(event).map_err(refused))
    }

    #[inline(always)]
    fn record(
        &mut self,
        written: Result<(), Error>,
        event: Option<&Event<'_>>,
    ) -> Result<Pace, SendError> {
        if let Err(error) = written {
            return Err(self.end_unwritable(error));
        }
        self.events += 1;
        if let Some(event) = event {
            self.phase = Phase::after(event, |id| id == self.run_id);
            match event {
                Event::StateSnapshot(_) | Event::StateDelta(_) => self.state_changes += 1,
                // A chunk with no name only goes on with a call.
                Event::ToolCallChunk(chunk) if chunk.tool_call_name.is_none() => {}
                Event::RunStarted(_)
                | Event::ToolCallStart(_)
                | Event::ToolCallChunk(_)
                | Event::ToolCallResult(_)
                | Event::MessagesSnapshot(_)
                | Event::SubagentStarted(_)
                | Event::SubagentError(_) => self.calls.follow(event),
                _ => {}
            }
        }
        self.log.drain(&mut self.diagnostics);
        Ok(self.pace())
    }

    #[inline]
    fn next_position(&self) -> Position {
        Position::of_event(self.events + 1)
    }

    #[inline]
    fn pace(&mut self) -> Pace {
        if self.len() >= CAPACITY {
            return Pace::AwaitCapacity;
        }
        // Reading the clock costs as much as a token, so a quick agent is not asked every time.
        self.batched += 1;
        if self.batched > 4 && !self.batched.is_multiple_of(32) {
            return Pace::Continue;
        }
        let now = Instant::now();
        if now - *self.busy_since.get_or_insert(now) < TIME_SLICE {
            return Pace::Continue;
        }
        (self.batched, self.busy_since) = (0, None);
        Pace::Yield
    }
}

fn has_known_type(event: &Json) -> bool {
    let name = event.get("type").and_then(Json::as_str);
    name.is_some_and(|name| name.parse::<EventType>().is_ok())
}

/// The verifier's own hint is for a consumer.
#[cold]
fn refused(error: Error) -> SendError {
    SendError::Refused(match error.kind() {
        ErrorKind::Violation(Violation::BeforeRun) => error.with_hint("call `Run::start` first"),
        _ => error,
    })
}
