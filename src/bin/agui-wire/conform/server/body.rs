//! Reads a response's body as a strict consumer, and notes all that the checks may ask about it.

use agui_wire::codec::{Format, Item, Reader};
use agui_wire::event::RunAgentInput;
use agui_wire::pipeline::{Ending, Pipeline};
use agui_wire::{Diagnostics, Error, ErrorKind, Event, Excerpt, Limits, WarningKind};

use super::meaning::Outline;
use crate::{input, mistakes};

/// How much of a body is kept, to explain a refusal or a fault in the framing.
pub const START_KEPT: usize = 4096;

/// A longer run is checked, but not compared with another.
const MAX_COMPARED_BYTES: usize = 4 << 20;

pub struct Body {
    pub format: Format,
    pub end: End,
    pub events: u64,
    /// The message of a `RUN_ERROR` that ended the last run, or else why no run has ended.
    pub ending: Result<Option<String>, String>,
    pub version: Option<String>,
    pub last_run_id: Option<String>,
    pub outline: Option<Outline>,
    // The first fault of each kind that a consumer reads past.
    pub framing_fault: Option<String>,
    pub undefined: Option<String>,
    pub version_fault: Option<String>,
    pub id_fault: Option<String>,
}

/// Why reading stopped.
pub enum End {
    /// The body ended, or enough of it was read.
    Clean,
    Broken(String),
    TimedOut(String),
    Misframed(String),
    Rejected(String),
}

impl Body {
    pub fn has_ended_run(&self) -> bool {
        self.ending.is_ok() && !matches!(self.end, End::Misframed(_) | End::Rejected(_))
    }

    /// Why this is no whole, valid run, if `first` is one. A fault of both is reported for `first` alone.
    pub fn falls_short_of(&self, first: &Self) -> Option<String> {
        match (&self.end, &self.ending) {
            _ if self.has_ended_run() || !first.has_ended_run() => None,
            (End::Clean, ending) => ending.clone().err(),
            (
                End::Broken(why) | End::TimedOut(why) | End::Misframed(why) | End::Rejected(why),
                _,
            ) => Some(why.clone()),
        }
    }

    fn note(&mut self, event: &Event<'_>, input: &RunAgentInput<'_>) {
        self.events += 1;
        if let Event::RunStarted(run) = event {
            self.version = run.protocol_version.as_deref().map(String::from);
            self.last_run_id = Some(run.run_id.to_string());
            if run.thread_id != input.thread_id {
                let id = Excerpt::new(&run.thread_id);
                let fault = format!("RUN_STARTED has the `threadId` {id}, not the input's");
                self.id_fault.get_or_insert(fault);
            }
        }
        if let Some(outline) = &mut self.outline {
            outline.add(event);
        }
    }
}

/// A body on its way through a strict consumer's pipeline.
pub struct Reading<'i> {
    input: &'i RunAgentInput<'static>,
    reader: Reader,
    pipeline: Pipeline,
    diagnostics: Diagnostics,
    start: Vec<u8>,
    length: usize,
    body: Body,
}

impl<'i> Reading<'i> {
    pub fn new(format: Format, input: &'i RunAgentInput<'static>, limits: Limits) -> Self {
        Self {
            input,
            reader: Reader::new(format, limits),
            pipeline: Pipeline::new(limits),
            diagnostics: Diagnostics::new(),
            start: Vec::new(),
            length: 0,
            body: Body {
                format,
                end: End::Clean,
                events: 0,
                ending: Ok(None),
                version: None,
                last_run_id: None,
                outline: Some(Outline::default()),
                framing_fault: None,
                undefined: None,
                version_fault: None,
                id_fault: None,
            },
        }
    }

    /// Whether the requested run has ended. Others may be replayed ahead of it.
    pub fn is_over(&self) -> bool {
        let is_requested = |id: &String| *id == self.input.run_id;
        self.pipeline.verifier().finish().is_ok() && self.body.last_run_id.iter().all(is_requested)
    }

    /// Takes the next bytes, or the end of the body.
    pub fn push(&mut self, bytes: Option<&[u8]>) -> Result<(), End> {
        match bytes {
            Some(bytes) => {
                (self.start).extend(bytes.iter().take(START_KEPT - self.start.len()));
                self.length += bytes.len();
                self.reader.push(bytes);
            }
            None => self.reader.finish(),
        }
        if self.length > MAX_COMPARED_BYTES {
            self.body.outline = None;
        }
        let misframed =
            |error: Error| End::Misframed(mistakes::explain(error, &self.start).to_string());
        while let Some(item) = self.reader.read(&mut self.diagnostics).map_err(misframed)? {
            if let Item::Done = item {
                let error = Error::from(ErrorKind::Done);
                return Err(misframed(error.with_position(self.diagnostics.position())));
            }
            let pushed = self.pipeline.push(item, &mut self.diagnostics, |event, _| {
                self.body.note(&event, self.input);
                Ok(())
            });
            let rejected = |error| End::Rejected(mistakes::explain(error, &self.start).to_string());
            pushed.map_err(rejected)?;
        }
        Ok(())
    }

    pub fn finish(mut self, end: End) -> Body {
        let body = &mut self.body;
        for warning in self.diagnostics.warnings() {
            let fault = match warning.kind() {
                WarningKind::CarriageReturn | WarningKind::IgnoredLine => &mut body.framing_fault,
                WarningKind::OtherRunId { .. } => &mut body.id_fault,
                WarningKind::UnreadableVersion { .. } => &mut body.version_fault,
                WarningKind::NewerVersion { .. }
                | WarningKind::LoneSurrogate
                | WarningKind::RoundedInteger
                | WarningKind::LargeEvent => continue,
                _ => &mut body.undefined,
            };
            fault.get_or_insert_with(|| warning.to_string());
        }
        if let Some(id) = body
            .last_run_id
            .as_ref()
            .filter(|id| **id != self.input.run_id)
        {
            let fault = format!(
                "the last run has the `runId` {}, not the input's",
                Excerpt::new(id)
            );
            body.id_fault.get_or_insert(fault);
        }
        body.ending = match self.pipeline.verifier().finish() {
            Ok(Ending::Failed { message, .. }) => Ok(Some(message)),
            Ok(_) => Ok(None),
            Err(error) => Err(error.to_string()),
        };
        let other_format =
            (body.events == 0).then(|| input::other_format(&self.start, body.format));
        body.end = other_format.flatten().map_or(end, End::Misframed);
        self.body
    }
}
