//! The progress of long-running tool calls, for people.

use std::collections::HashMap;

use agui_wire::codec::Document;
use agui_wire::contract::{PROGRESS_ACTIVITY, Progress};
use agui_wire::{Event, Json};
use console::{Term, truncate_str};

use crate::escape::{quote, shorten};

const BAR_WIDTH: usize = 16;
const TEXT_CHARACTERS: usize = 200;
/// More rows than the screen has could not be erased.
const MAX_ROWS: usize = 6;

/// What an event of a call's progress says, or `None` for any other event.
pub fn describe(event: &Json, room: usize) -> Option<String> {
    let changes = changes(event)?
        .into_iter()
        .map(|(part, value)| match (part, value) {
            ("progress", value) => gauge(value, room),
            ("status", Json::String(status)) => shorten(status, room),
            ("output/-", Json::String(text)) => format!("output {}", quote(text, room)),
            _ => format!(
                "{} {}",
                shorten(part, room),
                shorten(&value.to_string(), room)
            ),
        });
    Some(changes.take(room).collect::<Vec<_>>().join("  "))
}

/// A row for each call at work, redrawn in place below whatever else is written.
#[derive(Default)]
pub struct Gauges {
    /// Of the calls with no result yet, by id.
    names: HashMap<String, String>,
    rows: Vec<Row>,
    /// What is on the screen.
    drawn: String,
}

#[derive(Default)]
struct Row {
    activity_id: String,
    call_id: String,
    name: String,
    status: String,
    gauge: String,
    output: String,
}

impl Gauges {
    pub fn follow(&mut self, event: &Event<'_>) {
        match event {
            Event::ToolCallStart(it) => {
                let name = shorten(&it.tool_call_name, TEXT_CHARACTERS);
                self.names.insert(it.tool_call_id.to_string(), name);
            }
            Event::ToolCallResult(it) => {
                self.names.remove(&*it.tool_call_id);
                self.rows.retain(|row| row.call_id != it.tool_call_id);
            }
            Event::ActivitySnapshot(it) if it.activity_type == PROGRESS_ACTIVITY => {
                let call_id = it.content.get("toolCallId").and_then(|id| id.as_str());
                self.open(&it.message_id, call_id.unwrap_or_default());
                self.update(&it.message_id, event);
            }
            Event::ActivityDelta(it) if it.activity_type == PROGRESS_ACTIVITY => {
                self.update(&it.message_id, event);
            }
            _ => {}
        }
    }

    /// `text`, with the rows erased before it and drawn after it. They wait while a line is open.
    pub fn around(&mut self, text: String, is_mid_line: bool) -> String {
        let mut rows = String::new();
        if !is_mid_line && !self.rows.is_empty() {
            let columns = Term::stdout().size_checked().map_or(80, |size| size.1);
            let room = usize::from(columns).saturating_sub(1).max(2);
            for row in &self.rows {
                let parts = [&row.name, &row.status, &row.gauge, &row.output];
                let parts = parts.into_iter().filter(|part| !part.is_empty());
                let line = parts.fold(String::new(), |line, part| line + "  " + part);
                rows.extend([&*truncate_str(&line, room, "…"), "\n"]);
            }
        }
        if text.is_empty() && rows == self.drawn {
            return text;
        }
        let erased = "\x1b[A\x1b[2K".repeat(self.drawn.lines().count());
        self.drawn = rows;
        erased + &text + &self.drawn
    }

    /// The oldest row makes room for the newest.
    fn open(&mut self, activity_id: &str, call_id: &str) {
        self.rows.retain(|row| row.activity_id != activity_id);
        if self.rows.len() == MAX_ROWS {
            self.rows.remove(0);
        }
        let name = self.names.get(call_id).cloned();
        self.rows.push(Row {
            activity_id: activity_id.to_owned(),
            call_id: call_id.to_owned(),
            name: name.unwrap_or_else(|| shorten(call_id, TEXT_CHARACTERS)),
            ..Row::default()
        });
    }

    fn update(&mut self, activity_id: &str, event: &Event<'_>) {
        let Some(row) = (self.rows.iter_mut()).find(|row| row.activity_id == activity_id) else {
            return;
        };
        let event = event.to_open();
        for change in changes(&event).unwrap_or_default() {
            match change {
                ("progress", value) => row.gauge = gauge(value, TEXT_CHARACTERS),
                ("status", Json::String(status)) => row.status = shorten(status, TEXT_CHARACTERS),
                ("output/-", Json::String(text)) => {
                    let last_line = text.trim_end().lines().next_back().unwrap_or_default();
                    row.output = shorten(last_line, TEXT_CHARACTERS);
                }
                _ => {}
            }
        }
    }
}

/// Each part of the activity that the event sets, with its value.
fn changes(event: &Json) -> Option<Vec<(&str, &Json)>> {
    if event.get("activityType")?.as_str()? != PROGRESS_ACTIVITY {
        return None;
    }
    if let Some(content) = event.get("content") {
        let says_something = |&(part, value): &(&str, &Json)| {
            part != "toolCallId" && !value.as_array().is_some_and(|list| list.is_empty())
        };
        return Some(content.as_object()?.iter().filter(says_something).collect());
    }
    let operations = event.get("patch")?.as_array()?.iter().map(|operation| {
        let part = operation.get("path")?.as_str()?.strip_prefix('/')?;
        let sets = matches!(operation.get("op")?.as_str()?, "add" | "replace");
        Some((part, operation.get("value").filter(|_| sets)?))
    });
    operations.collect()
}

/// As in `━━━━────────────  25% 5/20  "Reading"  3 s left`.
fn gauge(json: &Json, room: usize) -> String {
    let progress = Progress::from_json(json);
    let bar = progress.fraction().map(|fraction| {
        let done = (fraction * BAR_WIDTH as f64) as usize;
        let (done, left) = ("━".repeat(done), "─".repeat(BAR_WIDTH - done));
        format!("{done}{left} {:>3}%", (fraction * 100.0) as u8)
    });
    let count = progress.current.map(|current| match progress.total {
        Some(total) => format!("{current}/{total}"),
        None => current.to_string(),
    });
    let message = progress.message.map(|message| quote(&message, room));
    let time = (progress.seconds_left).map(|seconds| format!("{} s left", seconds.max(0.0).ceil()));
    let parts = [bar, count, message, time].into_iter().flatten();
    parts.collect::<Vec<_>>().join("  ")
}
