//! Verifies and encodes what an agent writes, and holds it until the connection takes it.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use tokio::time::Instant;

use super::calls::Calls;
use super::{SHUTDOWN, SendError};
use crate::codec::{Format, Item, Writer};
use crate::pipeline::{Compatibility, Verifier};
use crate::relay::{self, Phase, WarningLog, markers};
use crate::{Diagnostics, Error, ErrorKind, Event, Limits, Position, Violation};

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
    limits: Limits,
    verifier: Verifier,
    run_id: String,
    phase: Phase,
    /// Whether it writes the lines of a store, and not a response.
    is_stored: bool,
    /// A store keeps retired shapes in their translation, whichever service sent them.
    compatibility: Compatibility,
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
    pub(super) fn new(format: Format, limits: Limits, run_id: &str) -> Self {
        Self {
            writer: Writer::new(format, limits).with_loss(crate::codec::Loss::StripUnknown),
            limits,
            verifier: Verifier::new(limits),
            run_id: run_id.to_owned(),
            phase: Phase::BeforeRun,
            is_stored: false,
            compatibility: Compatibility::new(),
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

    pub(super) fn verifier(&self) -> &Verifier {
        &self.verifier
    }

    #[inline]
    pub(super) fn write(&mut self, event: &Event<'_>) -> Result<Pace, SendError> {
        self.admit(Some(event))?;
        #[cfg(feature = "resume")]
        if self.is_stored && markers::is_keep_alive(event) {
            return Ok(self.pace());
        }
        let written = self.writer.write(event, &mut self.diagnostics);
        self.record(written, Some(event))
    }

    #[inline]
    pub(super) fn write_item(&mut self, item: &Item<'_>) -> Result<Pace, SendError> {
        match item {
            Item::Event(event) => self.write(event),
            Item::Open(_) if self.is_stored => self.write_translated(item.clone()),
            _ => self.write_untyped(item),
        }
    }

    fn write_translated(&mut self, mut item: Item<'_>) -> Result<Pace, SendError> {
        // An item that is refused must not change the ids that later ones get.
        let mut compatibility = self.compatibility.clone();
        self.diagnostics.set_position(self.next_position());
        compatibility.translate(&mut item, &mut self.diagnostics);
        let pace = self.write_untyped(&item)?;
        self.compatibility = compatibility;
        Ok(pace)
    }

    fn write_untyped(&mut self, item: &Item<'_>) -> Result<Pace, SendError> {
        // What a consumer would strip from the copy is not lost here, so its warnings are not ours.
        let copy = item.clone().enforce(&self.limits, &mut Diagnostics::new());
        let copy =
            copy.map_err(|error| SendError::Refused(error.with_position(self.next_position())))?;
        self.admit(copy.as_ref())?;
        let written = self.encode(item, copy.is_some());
        self.record(written, copy.as_ref())
    }

    #[cfg_attr(not(feature = "resume"), expect(unused_variables))]
    fn encode(&mut self, item: &Item<'_>, is_known: bool) -> Result<(), Error> {
        let (writer, diagnostics) = (&mut self.writer, &mut self.diagnostics);
        #[cfg(feature = "resume")]
        if self.is_stored && markers::is_keep_alive_item(item) {
            return Ok(());
        } else if self.is_stored && !is_known {
            return relay::stored::write_unknown(
                writer,
                item,
                self.phase,
                diagnostics,
                &mut self.log,
            );
        }
        writer.write_item(item, diagnostics)
    }

    /// Writes the lines of a store from now on. The agent has been running since the response was
    /// made, so the few events that it has written by now are converted. They are verified
    /// again, since a retired event may open something once it is translated.
    #[cfg(feature = "resume")]
    pub(super) fn switch_to_stored(&mut self, limits: Limits) -> bool {
        if self.limits != limits || self.writer.format() != Format::Sse {
            return false;
        }
        let mut reader = crate::codec::Reader::new(Format::Sse, limits);
        reader.push(std::mem::replace(&mut self.writer, Writer::new(Format::Json, limits)).take());
        let phase = std::mem::take(&mut self.phase);
        self.is_stored = true;
        self.verifier = Verifier::new(limits);
        let converted = reader.for_each(&mut Diagnostics::new(), |item, diagnostics| {
            self.compatibility.translate(item, &mut self.diagnostics);
            let copy = item.clone().enforce(&limits, diagnostics)?;
            copy.iter().try_for_each(|it| self.verifier.verify(it))?;
            let is_known = copy.is_some();
            self.encode(item, is_known)?;
            self.phase = self.phase.after_item(item, is_known, |_| true);
            Ok::<_, Error>(())
        });
        match converted {
            Ok(()) => self.phase = phase,
            Err(error) => {
                tracing::error!("cannot store an agent's events: {error}");
                self.closure = None;
                self.conclude(Cause::Failed);
            }
        }
        true
    }

    /// Writes an event and ends the response.
    pub(super) fn write_last(&mut self, event: &Event<'_>) -> Result<Pace, SendError> {
        self.write(event)?;
        self.closure = Some(Closure::Ended);
        Ok(Pace::Yield)
    }

    /// Closes what is open, and ends the response with the outcome `cancelled`.
    pub(super) fn write_cancelled(&mut self, thread_id: &str) -> Result<Pace, SendError> {
        // Only a resumable run has readers that wait for the end of the requested one.
        if self.phase.has_ended() || (self.phase == Phase::BetweenRuns && !self.is_stored) {
            return Err(SendError::Ended);
        }
        for event in relay::cancellation(&self.verifier, thread_id, &self.run_id) {
            self.write(&event)?;
        }
        self.closure = Some(Closure::Ended);
        Ok(Pace::Yield)
    }

    /// A keep-alive, which is empty if the stream has no place or no need for one now.
    pub(super) fn keep_alive(&mut self) -> Bytes {
        if self.writer.format() == Format::Sse {
            return Bytes::from_static(markers::SSE_KEEP_ALIVE);
        }
        if self.phase != Phase::InsideRun || self.closure.is_some() || self.len() > 0 {
            return Bytes::new();
        }
        self.write_own(&markers::keep_alive());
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
        let event = self.phase.failure(code, message);
        event.inspect(|event| self.write_own(event)).is_some()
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
            // The verifier has counted an event that the client will never see.
            self.conclude(Cause::Failed);
            return Err(SendError::Unwritable(error));
        }
        self.events += 1;
        if let Some(event) = event {
            self.phase = Phase::after(event, |id| id == self.run_id);
            match event {
                Event::StateSnapshot(_) | Event::StateDelta(_) => self.state_changes += 1,
                Event::RunStarted(run) => {
                    if self.is_stored {
                        self.compatibility.start_run(&run.run_id);
                    }
                    self.calls.follow(event);
                }
                // A chunk with no name only goes on with a call.
                Event::ToolCallChunk(chunk) if chunk.tool_call_name.is_none() => {}
                Event::ToolCallStart(_)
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

/// The verifier's own hint is for a consumer.
#[cold]
fn refused(error: Error) -> SendError {
    SendError::Refused(match error.kind() {
        ErrorKind::Violation(Violation::BeforeRun) => error.with_hint("call `Run::start` first"),
        _ => error,
    })
}
