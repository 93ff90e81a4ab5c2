//! How the stream of a case is written: one event a line, after an optional mark.
//!
//! An event is its type, then its id if it has one, then its delta as a JSON string, then its other
//! members as a JSON object, as in `TEXT_MESSAGE_CHUNK @m "Hi" {"role":"user"}`. Every part but the
//! type can be left out. `json TEXT` is a payload for SSE only, and `hex BYTES` one for frames only.
//!
//! | Mark | The event is |
//! |---|---|
//! | none | sent and delivered |
//! | `>` | only sent, as a chunk is |
//! | `<` | only delivered, as a chunk's expansion is |
//! | `?` | sent, and may be delivered |
//! | `~` | not sent, and may be delivered |
//! | `!` | sent, and fatal, so that neither it nor any later one is delivered |
//!
//! `message JSON` is the next message that the client must hold at the end, `state JSON` its whole
//! state, and `member JSON` the member `@state` of a state that the cases of a run share.
//!
//! `@` stands for a prefix that keeps the ids of those cases apart. `"<thread>"` and `"<run>"` stand
//! for the ids of the input.

use serde_json::{Deserializer, Value, json};

pub enum Line<'t> {
    Event(Mark, Payload<'t>),
    Message(Value),
    State(Value),
    Member(Value),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    None,
    OnlySent,
    OnlyDelivered,
    MayBeDropped,
    MayBeAdded,
    Fatal,
}

pub enum Payload<'t> {
    Event(Value),
    Json(&'t str),
    Frame(Vec<u8>),
}

pub fn parse(stream: &str) -> Vec<Line<'_>> {
    let lines = stream.lines().map(str::trim_ascii);
    lines.filter(|it| !it.is_empty()).map(line).collect()
}

fn line(text: &str) -> Line<'_> {
    let (word, rest) = first_word(text);
    let value = || serde_json::from_str(rest).expect(text);
    let mark = match word {
        "message" => return Line::Message(value()),
        "state" => return Line::State(value()),
        "member" => return Line::Member(value()),
        ">" => Mark::OnlySent,
        "<" => Mark::OnlyDelivered,
        "?" => Mark::MayBeDropped,
        "~" => Mark::MayBeAdded,
        "!" => Mark::Fatal,
        _ => return Line::Event(Mark::None, payload(text)),
    };
    Line::Event(mark, payload(rest))
}

fn payload(text: &str) -> Payload<'_> {
    match first_word(text) {
        ("json", json) => Payload::Json(json),
        ("hex", bytes) => Payload::Frame(hex::decode(bytes).expect(text)),
        (kind, rest) => Payload::Event(event(kind, rest)),
    }
}

fn event(kind: &str, mut rest: &str) -> Value {
    let mut event = match kind {
        "RUN_STARTED" | "RUN_FINISHED" => json!({"threadId": "<thread>", "runId": "<run>"}),
        _ => json!({}),
    };
    event["type"] = kind.into();
    if !rest.is_empty() && !rest.starts_with(['"', '{']) {
        let id;
        (id, rest) = first_word(rest);
        event[id_member(kind)] = id.into();
    }
    for value in Deserializer::from_str(rest).into_iter() {
        match value.expect(rest) {
            Value::Object(members) => members.into_iter().for_each(|(k, v)| event[k] = v),
            delta => event["delta"] = delta,
        }
    }
    event
}

fn id_member(kind: &str) -> &'static str {
    match kind.split('_').next() {
        Some("TOOL") => "toolCallId",
        Some("STEP") => "stepName",
        Some("SUBAGENT") => "subagentRunId",
        _ => "messageId",
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}
