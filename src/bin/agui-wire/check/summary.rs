//! What `check` tells a person about an accepted stream.

use std::collections::BTreeMap;

use agui_wire::event::Message;
use agui_wire::pipeline::{Ending, Thread};
use agui_wire::{Diagnostics, Event, Excerpt, Json};
use indicatif::HumanCount;

use crate::failure::Result;
use crate::output::Output;
use crate::screen::{DIM, GOOD, PLAIN, count};

/// How many calls or interrupts are named.
const LISTED: usize = 5;

#[derive(Default)]
pub struct Summary {
    runs: u64,
    failed_runs: u64,
    /// Whether the last run may still report a late failure.
    in_or_after_run: bool,
    warnings: usize,
}

impl Summary {
    #[inline]
    pub fn note(&mut self, event: &Event<'_>) {
        match event {
            Event::RunStarted(_) => (self.runs, self.in_or_after_run) = (self.runs + 1, true),
            Event::RunError(_) => {
                self.runs += u64::from(!std::mem::take(&mut self.in_or_after_run));
                self.failed_runs += 1;
            }
            _ => {}
        }
    }

    pub fn note_warnings(&mut self, diagnostics: &Diagnostics) {
        self.warnings += diagnostics.warnings().len();
    }

    pub fn write(
        &self,
        events: u64,
        ending: &Ending,
        thread: &Thread,
        output: &mut Output,
    ) -> Result {
        let (verdict, label) = match output.takes_color() {
            true => (GOOD.bold(), DIM),
            false => (PLAIN, PLAIN),
        };
        let mut text = format!(
            "{verdict}accepted{verdict:#}: {} in {}",
            count(events, "event"),
            count(self.runs, "run")
        );
        if self.runs > 1 && self.failed_runs > 0 {
            text += &format!(" ({} failed)", HumanCount(self.failed_runs));
        }
        if self.warnings > 0 {
            text += &format!(", with {}", count(self.warnings, "warning"));
        }

        let calls = thread.pending_tool_calls().into_iter();
        let interrupts = thread.interrupts().iter();
        let rows = [
            ("outcome", outcome(ending)),
            ("messages", messages(thread)),
            ("state", state(thread.state())),
            (
                "pending calls",
                list(calls.map(|call| (&*call.id, &*call.function.name))),
            ),
            (
                "interrupts",
                list(interrupts.map(|it| (&*it.id, &*it.reason))),
            ),
        ];
        for (name, value) in rows.into_iter().filter(|(_, value)| !value.is_empty()) {
            text += &format!("\n  {label}{name:<13}{label:#}  {value}");
        }
        output.write((text + "\n").as_bytes())
    }
}

fn outcome(ending: &Ending) -> String {
    match ending {
        Ending::Success => "success".to_owned(),
        Ending::Interrupt => "interrupt".to_owned(),
        Ending::Cancelled => "cancelled".to_owned(),
        Ending::Failed { message, code, .. } => {
            let code = code
                .as_deref()
                .map(|code| format!(" (code {})", Excerpt::new(code)));
            format!(
                "RUN_ERROR {}{}",
                Excerpt::new(message),
                code.unwrap_or_default()
            )
        }
        other => format!("{other:?}"),
    }
}

fn messages(thread: &Thread) -> String {
    let mut roles = BTreeMap::<_, u64>::new();
    let mut calls = 0;
    for message in thread.messages() {
        *roles.entry(message.tag()).or_default() += 1;
        if let Message::Assistant(message) = message {
            calls += message.tool_calls.as_ref().map_or(0, Vec::len) as u64;
        }
    }
    let roles = roles
        .into_iter()
        .map(|(role, number)| format!("{} {role}", HumanCount(number)));
    let roles = Vec::from_iter(roles).join(", ");
    match calls {
        0 => roles,
        _ => format!("{roles}; {}", count(calls, "tool call")),
    }
}

fn state(state: &Json) -> String {
    match state {
        Json::Object(object) if object.is_empty() => String::new(),
        Json::Object(object) => format!("an object with {}", count(object.len(), "key")),
        Json::Array(array) => format!("an array of {}", count(array.len(), "element")),
        scalar => Excerpt::new(&scalar.to_string()).to_string(),
    }
}

fn list<'t>(entries: impl ExactSizeIterator<Item = (&'t str, &'t str)>) -> String {
    let more = entries.len().checked_sub(LISTED).filter(|&more| more > 0);
    let named = entries
        .take(LISTED)
        .map(|(id, what)| format!("{} ({})", Excerpt::new(id), Excerpt::new(what)));
    Vec::from_iter(named.chain(more.map(|more| format!("and {more} more")))).join(", ")
}
