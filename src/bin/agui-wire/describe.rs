//! An event in one line, for people.

use agui_wire::codec::{Document, Item};
use agui_wire::{Diagnostics, Json, Limits};
use anstyle::{AnsiColor, Style};

use crate::call_progress;
use crate::escape::{quote, shorten};
use crate::screen::count;

/// The members that name what an event is about, the most telling first.
const SUBJECTS: [&str; 6] = [
    "toolCallId",
    "messageId",
    "entityId",
    "stepName",
    "runId",
    "subagentRunId",
];

/// Members whose value speaks for itself.
const UNLABELLED: [&str; 12] = [
    "role",
    "name",
    "toolCallName",
    "activityType",
    "subtype",
    "code",
    "message",
    "content",
    "snapshot",
    "value",
    "event",
    "description",
];

const SUBJECT_CHARACTERS: usize = 100;

/// An event's type, the id of what it is about, and the rest in brief. Any item has one, valid or
/// not, and all three are safe in a terminal.
pub struct Description {
    pub kind: String,
    pub subject: String,
    pub detail: String,
}

impl Description {
    /// No value in the detail is longer than `room` characters.
    pub fn of(json: &Json, room: usize) -> Self {
        let text = |key| json.get(key).and_then(Json::as_str);
        let subject = SUBJECTS.into_iter().find(|key| text(key).is_some());
        let members = json.as_object().into_iter().flat_map(|event| event.iter());
        let mut members: Vec<_> = members
            .filter(|&(key, _)| Some(key) != subject && key != "type")
            .filter(|(key, _)| !matches!(*key, "timestamp" | "rawEvent"))
            .collect();
        members.sort_by_key(|(key, _)| rank(key));
        let details = members.iter().take(room);
        let details: Vec<_> = details.map(|(k, v)| member(k, v, room)).collect();
        let subject = subject.and_then(text).unwrap_or_default();
        Self {
            kind: shorten(text("type").unwrap_or("(no type)"), SUBJECT_CHARACTERS),
            subject: shorten(subject, SUBJECT_CHARACTERS),
            detail: match json {
                Json::Object(_) => {
                    call_progress::describe(json, room).unwrap_or_else(|| details.join("  "))
                }
                other => shorten(&other.to_string(), room),
            },
        }
    }

    /// One colour for each family of events.
    pub fn style(&self) -> Style {
        match self.kind.split('_').next().unwrap_or_default() {
            _ if self.kind.ends_with("_ERROR") => AnsiColor::Red.on_default().bold(),
            "RUN" | "STEP" | "SUBAGENT" => Style::new().bold(),
            "TEXT" => AnsiColor::Green.on_default(),
            "TOOL" => AnsiColor::Cyan.on_default(),
            "REASONING" => AnsiColor::Magenta.on_default(),
            "STATE" | "MESSAGES" | "ACTIVITY" => AnsiColor::Blue.on_default(),
            _ => Style::new(),
        }
    }
}

/// The item as JSON. What has no JSON form gets a `type` that says so.
pub fn as_json(item: &Item<'_>) -> Json {
    let stand_in = |kind: String| Json::Object([("type", kind)].into_iter().collect());
    match item {
        Item::Event(event) => event.to_open(),
        Item::Loose(loose) => loose.to_json(),
        Item::Open(json) => json.clone(),
        Item::NewerFrame(frame) => frame.json().clone(),
        Item::UnknownFrame(frame) => stand_in(format!("(unknown field {})", frame.field())),
        _ => stand_in("[DONE]".into()),
    }
}

/// Reads JSON text that is not subject to the user's limits.
pub fn parse(text: &str) -> Result<Json, agui_wire::Error> {
    let limits = Limits::default()
        .with_max_event_size(text.len().max(1))
        .with_max_elements(text.len().max(1))
        .with_max_depth(Limits::DEPTH_CEILING);
    Json::parse(text, &limits, &mut Diagnostics::new())
}

/// Puts names first and bookkeeping last, so that a cut line loses the least.
fn rank(key: &str) -> usize {
    match UNLABELLED.iter().position(|known| *known == key) {
        Some(position) if key != "role" => position,
        _ if matches!(key, "delta" | "patch" | "outcome") => 20,
        _ if matches!(key, "metadata" | "input") => 22,
        _ => 21,
    }
}

fn member(key: &str, value: &Json, room: usize) -> String {
    let brief = |value: &Json| match value {
        Json::String(text) => shorten(text, room),
        other => shorten(&other.to_string(), room),
    };
    let words = |json: &Json, keys: &[&str]| {
        let found = keys.iter().filter_map(|key| json.get(key)).map(brief);
        found.collect::<Vec<_>>().join(" ")
    };
    let each = |list: &agui_wire::value::Array, keys| {
        let items = list.iter().take(room).map(|item| words(item, keys));
        shorten(&items.collect::<Vec<_>>().join(", "), room)
    };
    match (key, value) {
        ("delta" | "content" | "message" | "description", Json::String(text)) => quote(text, room),
        ("delta" | "patch", Json::Array(operations)) => each(operations, &["op", "path"]),
        ("messages", Json::Array(messages)) => {
            let total = count(messages.len(), "message");
            format!("{total}: {}", each(messages, &["role"]))
        }
        ("outcome", Json::Object(outcome)) => match outcome.get("interrupts") {
            Some(Json::Array(all)) => format!("interrupt: {}", each(all, &["reason", "id"])),
            _ => words(value, &["type", "pendingToolCallIds", "interruptIds"]),
        },
        _ if UNLABELLED.contains(&key) => brief(value),
        _ => format!("{}={}", shorten(key, room), brief(value)),
    }
}
