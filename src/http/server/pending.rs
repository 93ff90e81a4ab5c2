//! The bytes that an agent has written and the connection has not yet taken, and their order.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use tokio::time::Instant;

use super::SendError;
use super::log::log_warnings;
use crate::codec::{Format, Item, Writer};
use crate::event::{RunErrorEvent, RunFinishedEvent, RunFinishedOutcome, RunStartedEvent};
use crate::http::keep_alive;
use crate::pipeline::Verifier;
use crate::{Diagnostics, Error, ErrorKind, Event, Limits, Position, Violation};

/// The agent waits once this much has gathered. More would save no time on system calls.
pub(super) const FULL: usize = 64 << 10;

/// Up to this much is copied out, so that paced tokens reuse their buffers. A larger batch takes
/// the buffer with it, so that an idle stream holds little.
const COPIED: usize = 1 << 10;

/// How long an agent that never waits may hold its thread, and its events.
const TIME_SLICE: Duration = Duration::from_millis(1);

/// What an agent must do after a write.
pub(super) enum Pace {
    Continue,
    Yield,
    AwaitRoom,
}

/// How an agent that did not end its own run came to stop.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    Returned,
    Failed,
    Shutdown,
}

pub(super) struct Pending {
    writer: Writer,
    limits: Limits,
    verifier: Option<Verifier>,
    stage: Stage,
    closure: Option<Closure>,
    diagnostics: Diagnostics,
    logged: usize,
    events: u64,
    /// Events since the connection last took any, or the agent last yielded.
    batched: usize,
    busy_since: Option<Instant>,
    small_batches: BytesMut,
}

/// Where the stream stands in relation to its latest run.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Before,
    Inside,
    Finished,
    Failed,
}

#[derive(Clone, Copy, PartialEq)]
enum Closure {
    Ended,
    Disconnected,
}

impl Pending {
    /// `continued` says whether a run is open, for a stream that starts in the middle.
    pub(super) fn new(format: Format, limits: Limits, continued: Option<bool>) -> Self {
        Self {
            writer: Writer::new(format, limits),
            limits,
            verifier: continued.is_none().then(|| Verifier::new(limits)),
            stage: match continued {
                None => Stage::Before,
                Some(true) => Stage::Inside,
                Some(false) => Stage::Finished,
            },
            closure: None,
            diagnostics: Diagnostics::new(),
            logged: 0,
            events: 0,
            batched: 0,
            busy_since: None,
            small_batches: BytesMut::new(),
        }
    }

    #[inline]
    pub(super) fn write(&mut self, event: &Event<'_>) -> Result<Pace, SendError> {
        self.admit(Some(event))?;
        let written = self.writer.write(event, &mut self.diagnostics);
        self.record(written, Some(event))
    }

    #[inline]
    pub(super) fn write_item(&mut self, item: &Item<'_>) -> Result<Pace, SendError> {
        if let Item::Event(event) = item {
            return self.write(event);
        }
        // What a consumer would strip from the copy is not lost here, so its warnings are not ours.
        let copy = item.clone().enforce(&self.limits, &mut Diagnostics::new());
        let copy =
            copy.map_err(|error| SendError::Refused(error.with_position(self.next_position())))?;
        self.admit(copy.as_ref())?;
        let written = self.writer.write_item(item, &mut self.diagnostics);
        self.record(written, copy.as_ref())
    }

    /// Writes an event and ends the response.
    pub(super) fn write_last(&mut self, event: &Event<'_>) -> Result<Pace, SendError> {
        self.write(event)?;
        self.closure = Some(Closure::Ended);
        Ok(Pace::Yield)
    }

    /// Closes what is open, and ends the response with the outcome `cancelled`. `started` names
    /// the run if none is open.
    pub(super) fn write_cancelled(
        &mut self,
        started: RunStartedEvent<'_>,
    ) -> Result<Pace, SendError> {
        let ids = self.verifier.as_ref().and_then(Verifier::open_run);
        let (thread_id, run_id) = ids.unwrap_or((&started.thread_id, &started.run_id));
        let finished = RunFinishedEvent::new(thread_id.to_owned(), run_id.to_owned())
            .with_outcome(RunFinishedOutcome::cancelled());
        let events = match self.stage {
            Stage::Finished | Stage::Failed => return Err(SendError::Ended),
            Stage::Before => vec![started.into()],
            Stage::Inside => self
                .verifier
                .iter()
                .flat_map(Verifier::closing_events)
                .collect(),
        };
        for event in &events {
            self.write(event)?;
        }
        self.write_last(&finished.into())
    }

    /// Outside a run any event is fatal, and so there is no keep-alive.
    pub(super) fn write_keep_alive(&mut self) {
        if self.stage == Stage::Inside && self.closure.is_none() {
            self.write_own(&keep_alive::event());
        }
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
        let (message, code) = match (cause, self.stage) {
            (_, Stage::Failed) | (Cause::Returned, Stage::Finished) => {
                return false;
            }
            (Cause::Returned, _) => ("The agent stopped before the run ended.", "incomplete"),
            (Cause::Failed, _) => ("The agent failed.", "internal"),
            (Cause::Shutdown, _) => ("The server is shutting down.", "shutdown"),
        };
        self.write_own(&RunErrorEvent::new(message).with_code(code).into());
        true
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
        match (&mut self.verifier, event) {
            (Some(verifier), Some(event)) => verifier.verify(event).map_err(refused),
            _ => Ok(()),
        }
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
        match event {
            Some(Event::RunStarted(_)) => self.stage = Stage::Inside,
            Some(Event::RunFinished(_)) => self.stage = Stage::Finished,
            Some(Event::RunError(_)) => self.stage = Stage::Failed,
            _ => {}
        }
        if self.diagnostics.warnings().len() > self.logged {
            log_warnings("response", &self.diagnostics, self.logged);
            self.logged = self.diagnostics.warnings().len();
        }
        Ok(self.pace())
    }

    #[inline]
    fn next_position(&self) -> Position {
        Position::of_event(self.events + 1)
    }

    #[inline]
    fn pace(&mut self) -> Pace {
        if self.len() >= FULL {
            return Pace::AwaitRoom;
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
