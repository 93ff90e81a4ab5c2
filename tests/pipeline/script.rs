//! A short notation for streams, and a consumer to run them through.
//!
//! `;` ends an event. An event is its type, its required members in the schema's order, then any
//! `name=value`, and `@id` for `subagentRunId`. `START` and `FINISH` stand for the ends of a run.

use agui_wire::codec::{Document, Format, Reader};
use agui_wire::pipeline::{Ending, Pipeline, Thread};
use agui_wire::schema::{Shape, shapes};
use agui_wire::{Diagnostics, Error, ErrorKind, Event, Limits, Violation, Warning, WarningKind};
use serde_json::{Value, json};

pub fn documents(script: &str) -> Vec<Value> {
    let events = script.split(';').map(str::trim);
    events
        .filter(|text| !text.is_empty())
        .map(document)
        .collect()
}

fn document(text: &str) -> Value {
    if text.starts_with('{') {
        return serde_json::from_str(text).unwrap();
    }
    let mut words = text.split_whitespace();
    let (kind, ids) = match words.next().unwrap() {
        "START" => ("RUN_STARTED", &["t", "r"][..]),
        "FINISH" => ("RUN_FINISHED", &["t", "r"][..]),
        kind => (kind, &[][..]),
    };
    let (_, record) = shapes::EVENT.variant(kind).expect(kind);
    let mut event = json!({});
    let mut required = Vec::new();
    for member in record.members.iter().filter(|member| member.required) {
        match member.shape {
            Shape::Const(value) => event[member.name] = value.into(),
            _ => required.push(member.name),
        }
    }
    event["type"] = kind.into();
    let mut required = required.into_iter().filter(|&name| name != "type");
    for word in ids.iter().copied().chain(words) {
        let (name, value) = match (word.strip_prefix('@'), word.split_once('=')) {
            (Some(tag), _) => ("subagentRunId", tag),
            (_, Some(pair)) => pair,
            _ => (required.next().expect(text), word),
        };
        event[name] = serde_json::from_str(value).unwrap_or(value.into());
    }
    event
}

pub fn events(script: &str) -> Vec<Event<'static>> {
    let documents = documents(script).into_iter();
    documents
        .map(|event| serde_json::from_value(event).unwrap())
        .collect()
}

pub fn sse(documents: &[Value]) -> Vec<u8> {
    let events = documents.iter().map(|event| format!("data: {event}\n\n"));
    events.collect::<String>().into()
}

/// All that a consumer made of a stream.
#[derive(Debug)]
pub struct Consumed {
    pub events: Vec<Event<'static>>,
    pub thread: Thread,
    pub warnings: Vec<Warning>,
    pub verdict: Result<Ending, Error>,
}

pub fn consume(script: &str) -> Consumed {
    consume_with(Pipeline::default(), script)
}

pub fn consume_with(pipeline: Pipeline, script: &str) -> Consumed {
    consume_bytes(
        pipeline,
        new_thread(),
        Format::Sse,
        &sse(&documents(script)),
    )
}

pub fn new_thread() -> Thread {
    Thread::new("t", Limits::default())
}

pub fn consume_bytes(
    mut pipeline: Pipeline,
    mut thread: Thread,
    format: Format,
    input: &[u8],
) -> Consumed {
    let (mut reader, mut diagnostics) =
        (Reader::new(format, Limits::default()), Diagnostics::new());
    reader.push(input);
    reader.finish();
    let mut events = Vec::new();
    let mut deliver = |event: Event<'_>, diagnostics: &mut Diagnostics| {
        thread.apply(&event, diagnostics)?;
        events.push(event.into_owned());
        Ok(())
    };
    let mut run = || {
        while let Some(item) = reader.read(&mut diagnostics)? {
            pipeline.push(item, &mut diagnostics, &mut deliver)?;
        }
        pipeline.finish(&mut diagnostics, &mut deliver)
    };
    let verdict = run();
    let warnings = diagnostics.warnings().to_vec();
    Consumed {
        events,
        thread,
        warnings,
        verdict,
    }
}

/// Consumes a run around `script`, which must be accepted.
#[track_caller]
pub fn run(script: &str) -> Consumed {
    let consumed = consume(&format!("START; {script}; FINISH"));
    assert_eq!(consumed.verdict, Ok(Ending::Success), "{script}");
    consumed
}

/// The rule that the last event of `script` breaks, and the error's text.
#[track_caller]
pub fn violation(script: &str) -> (Violation, String) {
    let error = consume(script).verdict.expect_err(script);
    assert_eq!(
        error.position().event(),
        Some(documents(script).len() as u64),
        "{error}"
    );
    match error.kind() {
        ErrorKind::Violation(violation) => (violation.clone(), error.to_string()),
        _ => panic!("{script}: {error}"),
    }
}

/// Asserts that the last event of a script breaks a rule, and that the error has these words.
macro_rules! assert_breaks {
    ($script:expr, $rule:pat $(, $words:expr)*) => {{
        let (violation, text) = $crate::script::violation($script);
        assert!(matches!(violation, $rule), "{text}");
        $(assert!(text.contains($words), "{text}");)*
    }};
}
pub(crate) use assert_breaks;

impl Consumed {
    pub fn messages(&self) -> Value {
        serde_json::to_value(Vec::from_iter(self.thread.messages())).unwrap()
    }

    pub fn ids(&self) -> String {
        Vec::from_iter(self.thread.messages().map(|message| message.id())).join(" ")
    }

    pub fn state(&self) -> Value {
        self.thread.state().into()
    }

    /// The kind and path of each warning.
    pub fn warned(&self) -> Vec<(&WarningKind, &str)> {
        self.warnings
            .iter()
            .map(|it| (it.kind(), it.path()))
            .collect()
    }

    /// Asserts what was delivered between the two ends of the run.
    #[track_caller]
    pub fn assert_delivered(&self, script: &str) {
        let inner = self.events[1..self.events.len() - 1]
            .iter()
            .map(Document::to_json);
        assert_eq!(
            Vec::from_iter(inner),
            Vec::from_iter(events(script).iter().map(Document::to_json))
        );
    }
}
