//! Reads a response's body as a strict consumer, and notes all that the checks may ask about it.

use std::time::Duration;

use agui_wire::codec::{Format, Item, Reader};
use agui_wire::event::RunAgentInput;
use agui_wire::pipeline::{Ending, Pipeline, Thread};
use agui_wire::{Diagnostics, Error, ErrorKind, Event, Limits};

use super::changes::WORD;
use super::framing;
use super::garbling::{garbling, other_id};
use super::judge::Judge;
use super::meaning::Outline;
use super::notes::{Fails, Fault, Notes, Topic};
use super::rules;
use crate::{input, mistakes};

/// How much of a body is looked at to explain a refusal, or a fault at its start.
pub const START_KEPT: usize = 4096;

/// A longer run is checked, but not compared with another or continued.
const MAX_KEPT_BYTES: usize = 4 << 20;

pub struct Body {
    pub format: Format,
    pub notes: Notes,
    pub has_timed_out: bool,
    /// The message of a `RUN_ERROR` that ended the last run.
    pub failure: Option<String>,
    pub version: Option<String>,
    pub events: u64,
    /// When the first and the last event arrived, from the start of the request.
    pub arrivals: Option<(Duration, Duration)>,
    /// The same for the deltas of text, and how many there were.
    pub deltas: Option<(Duration, Duration, u32)>,
    pub outline: Option<Outline>,
    /// What a client holds after it.
    pub thread: Option<Thread>,
    /// How it garbled a word of the input that it repeats.
    pub garbling: Option<&'static str>,
}

/// Why reading stopped.
pub enum End {
    /// The body ended, or enough of it was read.
    Clean,
    Broken(String),
    TimedOut(String),
    Misframed(String),
    Rejected(Error),
}

impl Body {
    /// Why this is no whole, valid run.
    pub fn breakdown(&self) -> Option<&Fault> {
        let is_misframed = !self.notes.has_exercised(Topic::Framing);
        let framing = self.notes.fault(Topic::Framing).filter(|_| is_misframed);
        (framing.or(self.notes.fault(Topic::Valid))).or(self.notes.fault(Topic::Terminal))
    }
}

/// A body on its way through a strict consumer's pipeline.
pub struct Reading<'i> {
    input: &'i RunAgentInput<'static>,
    reader: Reader,
    pipeline: Pipeline,
    diagnostics: Diagnostics,
    judge: Judge<'i>,
    kept: Vec<u8>,
    last_run_id: Option<String>,
    body: Body,
}

impl<'i> Reading<'i> {
    /// `thread` is what the client holds as it sends `input`.
    pub fn new(
        format: Format,
        input: &'i RunAgentInput<'static>,
        thread: Thread,
        limits: Limits,
    ) -> Self {
        Self {
            input,
            reader: Reader::new(format, limits),
            pipeline: Pipeline::new(limits),
            diagnostics: Diagnostics::new(),
            judge: Judge::new(input, thread),
            kept: Vec::new(),
            last_run_id: None,
            body: Body {
                format,
                notes: Notes::default(),
                has_timed_out: false,
                failure: None,
                version: None,
                events: 0,
                arrivals: None,
                deltas: None,
                outline: Some(Outline::default()),
                thread: None,
                garbling: None,
            },
        }
    }

    /// Whether the requested run has ended. Others may be replayed ahead of it.
    pub fn is_over(&self) -> bool {
        let is_requested = |id: &String| *id == self.input.run_id;
        self.pipeline.verifier().finish().is_ok() && self.last_run_id.iter().all(is_requested)
    }

    /// Takes the next bytes, or the end of the body, which came at `time`.
    pub fn push(&mut self, bytes: Option<&[u8]>, time: Duration) -> Result<(), End> {
        match bytes {
            Some(bytes) => {
                (self.kept).extend(&bytes[..bytes.len().min(MAX_KEPT_BYTES - self.kept.len())]);
                self.reader.push(bytes);
            }
            None => self.reader.finish(),
        }
        if self.kept.len() == MAX_KEPT_BYTES {
            self.body.outline = None;
        }
        let start = start_of(&self.kept);
        let misframed = |error: Error| End::Misframed(mistakes::explain(error, start).to_string());
        while let Some(item) = self.reader.read(&mut self.diagnostics).map_err(misframed)? {
            let position = self.diagnostics.position();
            if let Item::Done = item {
                return Err(misframed(
                    Error::from(ErrorKind::Done).with_position(position),
                ));
            }
            if item.event().is_some_and(is_chunk) {
                self.judge.notes.exercise(Topic::Chunks);
            }
            let body = &mut self.body;
            body.arrivals.get_or_insert((time, time)).1 = time;
            let pushed = self.pipeline.push(item, &mut self.diagnostics, |event, _| {
                body.events += 1;
                if let Event::RunStarted(run) = &event {
                    body.version = run.protocol_version.as_deref().map(String::from);
                    self.last_run_id = Some(run.run_id.to_string());
                }
                if let Event::TextMessageContent(_) = &event {
                    let (first, _, count) = body.deltas.unwrap_or((time, time, 0));
                    body.deltas = Some((first, time, count.saturating_add(1)));
                }
                body.outline.iter_mut().for_each(|it| it.add(&event));
                self.judge.follow(&event, position)
            });
            pushed.map_err(|error| End::Rejected(mistakes::explain(error, start)))?;
        }
        Ok(())
    }

    pub fn finish(mut self, end: End, has_length: bool) -> Body {
        self.body.has_timed_out = matches!(end, End::TimedOut(_));
        self.note_end(end, has_length);
        self.note_run();
        let Judge { thread, notes, .. } = self.judge;
        let mut body = Body { notes, ..self.body };
        for warning in self.diagnostics.warnings() {
            if let Some((rule, topic)) = rules::of_warning(warning) {
                let fails = match topic {
                    Topic::Defined => Fails::From1_0,
                    Topic::Deltas => Fails::Nobody,
                    _ => Fails::Anyone,
                };
                body.notes.add(topic, rule, fails, warning.to_string());
            }
        }
        if body.outline.is_some() {
            body.garbling =
                (thread.messages()).find_map(|it| garbling(&serde_json::to_string(it).ok()?, WORD));
            body.thread = Some(thread);
        }
        body
    }

    fn note_end(&mut self, end: End, has_length: bool) {
        let (notes, format) = (&mut self.judge.notes, self.body.format);
        let other_format = (self.body.events == 0)
            .then(|| input::other_format(start_of(&self.kept), format))
            .flatten();
        let broken = match other_format.clone().map_or(end, End::Misframed) {
            End::Misframed(why) => {
                let (rule, mistake) = match format {
                    Format::Frames => (rules::FRAMES, framing::in_frames(&self.kept)),
                    _ => {
                        let cure = framing::in_sse(&self.kept, has_length);
                        (
                            rules::SSE_FRAMING,
                            cure.map(|cure| format!("{why}; {cure}")),
                        )
                    }
                };
                let why = other_format.or(mistake).unwrap_or(why);
                return notes.add(Topic::Framing, rule, Fails::Anyone, why);
            }
            End::Rejected(error) => {
                notes.exercise(Topic::Framing);
                let (rule, family) = rules::of_error(&error);
                for topic in [Topic::Valid].into_iter().chain(family) {
                    notes.add(topic, rule, Fails::Anyone, error.to_string());
                }
                return;
            }
            End::Broken(why) | End::TimedOut(why) => Some(why),
            End::Clean => None,
        };
        for topic in [Topic::Framing, Topic::Valid, Topic::Terminal] {
            notes.exercise(topic);
        }
        if self.body.events > 0 {
            notes.exercise(Topic::Defined);
        }
        match self.pipeline.verifier().finish() {
            Ok(ending) => {
                notes.exercise(Topic::Closes);
                if let Some(why) = broken {
                    notes.add(Topic::Closes, rules::CLOSES, Fails::Anyone, why);
                }
                if let Ending::Failed { message, .. } = ending {
                    self.body.failure = Some(message);
                }
            }
            Err(truncation) => {
                let why = match broken {
                    Some(why) if self.body.has_timed_out => why,
                    Some(why) => format!("the response broke off with no RUN_ERROR: {why}"),
                    None => truncation.to_string(),
                };
                notes.add(Topic::Terminal, rules::TERMINAL, Fails::Anyone, why);
            }
        }
    }

    /// Notes what the last RUN_STARTED said, which is that of the requested run.
    fn note_run(&mut self) {
        let Some(id) = &self.last_run_id else { return };
        let notes = &mut self.judge.notes;
        notes.exercise(Topic::Ids);
        notes.exercise(Topic::Version);
        if self.body.version.is_none() {
            let why = "RUN_STARTED has no `protocolVersion`, so it is taken to be older than 1.0";
            notes.add(Topic::Version, rules::VERSION, Fails::Nobody, why.into());
        }
        if *id != self.input.run_id {
            let why = format!(
                "the last run has {}",
                other_id("runId", id, &self.input.run_id)
            );
            notes.add(Topic::Ids, rules::INPUT_IDS, Fails::Anyone, why);
        }
    }
}

fn start_of(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(START_KEPT)]
}

fn is_chunk(event: &Event<'_>) -> bool {
    matches!(
        event,
        Event::TextMessageChunk(_) | Event::ToolCallChunk(_) | Event::ReasoningMessageChunk(_)
    )
}
