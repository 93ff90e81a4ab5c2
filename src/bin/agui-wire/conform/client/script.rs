//! One response, and what is expected of its reader.

use agui_wire::Event;
use agui_wire::codec::Format;
use serde_json::{Value, json};

use super::cases::{Case, Check};
use super::notation::{self, Line, Mark, Payload};
use crate::escape::shorten;
use crate::media;

/// The member that stands for whatever a newer version adds.
pub const NEWER_MEMBER: &str = "memberFromTheFuture";

pub struct Script {
    format: Format,
    /// The client's own input, as it was sent.
    pub input: Value,
    pub status: u16,
    pub content_type: &'static str,
    pub is_gzipped: bool,
    /// The body, in the pieces that are to reach the client one by one.
    pub writes: Vec<Vec<u8>>,
    /// What to wait for before the write at each index.
    pub waits: Vec<(usize, Wait)>,
    /// Whether the connection breaks after the last write.
    pub breaks: bool,
    pub verdict: Verdict,
    /// The events to deliver. Of a stream that is refused, these are the sound ones before its fault.
    pub events: Vec<Expected>,
    /// Whether it counts that an SDK fills in members which were not sent.
    pub is_exact: bool,
    /// A key of `metadata`. Whichever events deliver it, the client has done all that is asked.
    pub may_be_on_any_event: Option<&'static str>,
    /// The types of the fatal event and of those after it.
    pub late_types: Vec<Value>,
    /// The messages to hold at the end, besides the input's own.
    pub messages: Vec<Value>,
    pub state: Option<Value>,
}

pub struct Expected {
    pub event: Value,
    pub is_optional: bool,
}

#[derive(Clone, Copy)]
pub enum Wait {
    /// A moment for the client to print this many events, so that it gets the next pieces apart.
    CatchUp(usize),
    /// The client must print this many events, or the connection breaks.
    Hold(usize),
    Silence,
}

#[derive(Clone, PartialEq)]
pub enum Verdict {
    Accept,
    /// The run is neither a success nor a failure, which an exit status cannot say.
    Cancelled,
    /// The client may fail the run or go on.
    Open,
    /// The client must not report a success.
    Truncated,
    /// The client must reject the stream at what this describes.
    Refuse(String),
}

impl Script {
    /// Puts the cases of `checks`, which have one format, into a run that answers `input`.
    pub fn new(checks: &[Check], input: Value) -> Self {
        let format = checks[0].format;
        let mut script = Self {
            format,
            input,
            status: 200,
            content_type: media::of(format),
            is_gzipped: false,
            writes: Vec::new(),
            waits: Vec::new(),
            breaks: false,
            verdict: Verdict::Accept,
            events: Vec::new(),
            is_exact: false,
            may_be_on_any_event: None,
            late_types: Vec::new(),
            messages: Vec::new(),
            state: None,
        };
        let (first, last) = (checks[0].case, checks[checks.len() - 1].case);
        if !first.is_bare && !first.stream.trim_start().starts_with("RUN_STARTED") {
            script.play(r#"RUN_STARTED {"protocolVersion":"1.0"}"#, "");
        }
        for check in checks {
            match checks.len() {
                1 => script.add(check.case, ""),
                _ => script.add(check.case, &format!("{}-", check.name())),
            }
        }
        let last_line = last.stream.trim_end().lines().next_back();
        if !last.is_bare && !last_line.is_some_and(|line| line.contains("RUN_FINISHED")) {
            script.play("RUN_FINISHED", "");
        }
        (checks.iter()).for_each(|check| (check.case.finish)(&mut script));
        script
    }

    fn add(&mut self, case: &Case, prefix: &str) {
        let (start, delivered) = (self.writes.len(), self.events.len());
        self.play(&case.stream, prefix);
        if let Some(rewrite) = case.rewrite {
            self.waits.push((start, Wait::CatchUp(delivered)));
            let mut own = self.writes.split_off(start);
            rewrite(self.format, &mut own);
            self.writes.extend(own);
        }
    }

    fn play(&mut self, stream: &str, prefix: &str) {
        let stream = stream.replace('@', prefix);
        let lines = notation::parse(&stream);
        if self.state.is_none() && lines.iter().any(|line| matches!(line, Line::Member(_))) {
            self.play("STATE_SNAPSHOT {\"snapshot\":{}}\nstate {}", "");
        }
        for line in lines {
            match line {
                Line::Event(mark, payload) => self.send(mark, payload),
                Line::Message(message) => self.messages.push(message),
                Line::State(state) => self.state = Some(state),
                Line::Member(value) => {
                    self.state.get_or_insert_default()[format!("{prefix}state")] = value;
                }
            }
        }
    }

    fn send(&mut self, mark: Mark, payload: Payload<'_>) {
        let is_frames = self.format == Format::Frames;
        let (bytes, shown, event) = match payload {
            Payload::Json(_) if is_frames => return,
            Payload::Frame(_) if !is_frames => return,
            Payload::Json(json) => (json.into(), json.into(), None),
            Payload::Frame(bytes) => {
                let shown = format!("the frame {}", hex::encode(&bytes));
                (bytes, shown, None)
            }
            Payload::Event(mut event) => {
                self.fill_in_ids(&mut event);
                (self.encode(&event), show(&event), Some(event))
            }
        };
        if !matches!(mark, Mark::OnlyDelivered | Mark::MayBeAdded) {
            self.writes.push(frame(self.format, &bytes));
        }
        if mark == Mark::Fatal {
            self.verdict = Verdict::Refuse(shown);
        }
        match event {
            Some(event) if matches!(self.verdict, Verdict::Refuse(_)) => {
                self.late_types.push(event["type"].clone());
            }
            Some(event) if mark != Mark::OnlySent => self.events.push(Expected {
                event,
                is_optional: matches!(mark, Mark::MayBeDropped | Mark::MayBeAdded),
            }),
            _ => {}
        }
    }

    fn fill_in_ids(&self, value: &mut Value) {
        // A faulty input fails its own check, and not every other one as well.
        let id = |name: &str, other| json!(self.input[name].as_str().unwrap_or(other));
        match value {
            Value::Object(members) => members.values_mut().for_each(|it| self.fill_in_ids(it)),
            _ if value == "<thread>" => *value = id("threadId", "thread"),
            _ if value == "<run>" => *value = id("runId", "run"),
            _ => {}
        }
    }

    fn encode(&self, event: &Value) -> Vec<u8> {
        let json = event.to_string();
        match self.format {
            Format::Frames => Event::from_json(&json).expect(&json).encode_to_vec(),
            _ => json.into(),
        }
    }
}

/// A payload as one SSE event, or one frame.
pub fn frame(format: Format, payload: &[u8]) -> Vec<u8> {
    match format {
        Format::Frames => [&(payload.len() as u32).to_be_bytes(), payload].concat(),
        _ => [b"data: ", payload, b"\n\n"].concat(),
    }
}

/// An event for a person to read: its type, and the start of its other members.
pub fn show(event: &Value) -> String {
    let mut rest = event.clone();
    let kind = rest.as_object_mut().and_then(|it| it.remove("type"));
    match kind {
        Some(Value::String(kind)) => shorten(&format!("{kind} {rest}"), 160),
        _ => shorten(&event.to_string(), 160),
    }
}
