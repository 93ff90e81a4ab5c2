//! Turns an agent's items into the lines that are stored. It does no I/O.

use super::store::{Batch, RunName};
use super::submission::Submission;
use crate::codec::{Format, Item, Writer};
use crate::event::{
    RawEvent, RunErrorEvent, RunFinishedEvent, RunFinishedOutcome, RunStartedEvent,
};
use crate::http::keep_alive::is_keep_alive;
use crate::pipeline::{PROTOCOL_VERSION, Pipeline, Repair};
use crate::{Diagnostics, Error, Event, Json, Limits, Value};

const PLACEHOLDER: &str = "agui-wire.placeholder";

/// Where a stream stands after an event.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Standing {
    #[default]
    Before,
    Inside,
    /// A run other than the requested one has finished. It may be history, with more to come.
    Between,
    Finished,
    Failed,
}

impl Standing {
    /// Only events inside a run are stored beside its first and last, so one item tells.
    pub(super) fn after(item: &Item<'_>, requested: &RunName) -> Self {
        match type_of(item) {
            "RUN_FINISHED" if RunName::of(finished_id(item)) == *requested => Self::Finished,
            "RUN_FINISHED" => Self::Between,
            "RUN_ERROR" => Self::Failed,
            _ => Self::Inside,
        }
    }

    pub(super) fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Failed)
    }
}

/// Stands for an event that an encoding cannot carry, so that both count the same.
pub(super) fn placeholder(item: &Item<'_>) -> Result<Item<'static>, Error> {
    let event = Value::from_serde(&serde_json::json!({"type": type_of(item)}))?;
    Ok(Event::from(RawEvent::new(event).with_source(PLACEHOLDER)).into())
}

fn type_of<'i>(item: &'i Item<'_>) -> &'i str {
    match item {
        Item::Event(event) => event.tag(),
        Item::Open(json) => json.get("type").and_then(Json::as_str).unwrap_or(""),
        _ => "",
    }
}

fn finished_id<'i>(item: &'i Item<'_>) -> &'i str {
    match item {
        Item::Event(Event::RunFinished(finished)) => &finished.run_id,
        Item::Open(json) => json.get("runId").and_then(Json::as_str).unwrap_or(""),
        _ => "",
    }
}

/// Verifies a stream, and gathers it as JSON Lines.
pub(super) struct Transcript {
    pipeline: Pipeline,
    diagnostics: Diagnostics,
    lines: Lines,
    submission: Submission,
}

struct Lines {
    writer: Writer,
    limits: Limits,
    requested: RunName,
    /// With the lines in the writer, and without them.
    written: Progress,
    stored: Progress,
    has_warned: bool,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    events: u64,
    bytes: u64,
    standing: Standing,
}

impl Transcript {
    pub(super) fn new(submission: Submission, limits: Limits) -> Self {
        Self {
            pipeline: Pipeline::new(limits).with_middleware(Repair::Done),
            diagnostics: Diagnostics::new(),
            lines: Lines {
                writer: Writer::new(Format::Json, limits),
                limits,
                requested: submission.name.clone(),
                written: Progress::default(),
                stored: Progress::default(),
                has_warned: false,
            },
            submission,
        }
    }

    pub(super) fn push(&mut self, item: Item<'_>) -> Result<(), Error> {
        let lines = &mut self.lines;
        (self.pipeline).relay(item, &mut self.diagnostics, |item, diagnostics| {
            lines.push(&item, diagnostics)
        })
    }

    /// Closes what is open, and finishes the run as cancelled, unless it has ended.
    pub(super) fn cancel(&mut self) -> Result<(), Error> {
        if self.standing().has_ended() {
            return Ok(());
        }
        let verifier = self.pipeline.verifier();
        let requested = (&*self.submission.thread_id, &*self.submission.run_id);
        let (thread_id, run_id) = verifier.open_run().unwrap_or(requested);
        let started =
            RunStartedEvent::new(thread_id, run_id).with_protocol_version(PROTOCOL_VERSION);
        let finished = RunFinishedEvent::new(thread_id, run_id);
        let finished = finished.with_outcome(RunFinishedOutcome::cancelled());
        let opening = (!verifier.is_run_open()).then(|| Event::from(started));
        let events = opening.into_iter().chain(verifier.closing_events());
        for event in events.chain([finished.into()]) {
            self.lines.push(&event.into(), &mut self.diagnostics)?;
        }
        Ok(())
    }

    /// Adds `RUN_ERROR`, unless that was the last event.
    pub(super) fn fail(&mut self, code: &str, message: &str) {
        let event = Event::from(RunErrorEvent::new(message).with_code(code));
        if self.standing() != Standing::Failed
            && let Err(error) = self.lines.push(&event.into(), &mut self.diagnostics)
        {
            tracing::error!("{error}");
        }
    }

    pub(super) fn name(&self) -> &RunName {
        &self.submission.name
    }

    pub(super) fn standing(&self) -> Standing {
        self.lines.written.standing
    }

    /// The size of the whole run so far.
    pub(super) fn bytes(&self) -> u64 {
        self.lines.written.bytes
    }

    pub(super) fn unstored_bytes(&self) -> usize {
        self.lines.writer.as_bytes().len()
    }

    /// Takes the unstored lines. Call [`stored`](Self::stored) or [`discard`](Self::discard) next.
    pub(super) fn take(&mut self) -> Batch {
        Batch {
            events: self.lines.stored.events..self.lines.written.events,
            lines: self.lines.writer.take(),
        }
    }

    /// Like [`take`](Self::take), but discards the last line, which `standing` came before.
    pub(super) fn take_all_but_last(&mut self, standing: Standing) -> Batch {
        let mut lines = self.lines.writer.take();
        let last = memchr::memrchr_iter(b'\n', &lines).nth(1);
        lines.truncate(last.map_or(0, |newline| newline + 1));
        let (written, stored) = (&mut self.lines.written, self.lines.stored);
        *written = Progress {
            events: written.events - 1,
            bytes: stored.bytes + lines.len() as u64,
            standing,
        };
        let events = stored.events..written.events;
        Batch { events, lines }
    }

    pub(super) fn stored(&mut self) {
        self.lines.stored = self.lines.written;
    }

    /// Forgets what is unstored. Only [`fail`](Self::fail) may follow.
    pub(super) fn discard(&mut self) {
        self.lines.writer.clear();
        self.lines.written = self.lines.stored;
    }
}

impl Lines {
    fn push(&mut self, item: &Item<'_>, diagnostics: &mut Diagnostics) -> Result<(), Error> {
        let copy;
        let known = match item {
            Item::Event(event) => Some(event),
            other => {
                copy = other
                    .clone()
                    .enforce(&self.limits, &mut Diagnostics::new())?;
                copy.as_ref()
            }
        };
        let is_inside = self.written.standing == Standing::Inside;
        let before = self.writer.as_bytes().len();
        match (known, item) {
            (Some(event), _) if is_keep_alive(event) => return Ok(()),
            (Some(_), _) => self.writer.write_item(item, diagnostics)?,
            // Its placeholder would be fatal here, and without one the counts would differ.
            (None, _) if !is_inside => {
                self.warn("dropped an unknown event from outside a run");
                return Ok(());
            }
            (None, Item::UnknownFrame(_)) => {
                self.warn("stored a placeholder for an unknown protobuf event");
                self.writer.write_item(&placeholder(item)?, diagnostics)?;
            }
            (None, _) => self.writer.write_item(item, diagnostics)?,
        }
        self.written = Progress {
            events: self.written.events + 1,
            bytes: self.written.bytes + (self.writer.as_bytes().len() - before) as u64,
            standing: Standing::after(item, &self.requested),
        };
        Ok(())
    }

    fn warn(&mut self, message: &str) {
        if !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("{message}");
        }
    }
}
