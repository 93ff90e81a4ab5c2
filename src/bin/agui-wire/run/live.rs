//! A run as a person follows it: text as it streams, and a line for anything else that matters.

use std::collections::HashMap;
use std::fmt::Write;
use std::{io, mem};

use agui_wire::Event;
use agui_wire::event::{Content, RunFinishedOutcome};
use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};

use crate::call_progress::Gauges;
use crate::escape::escape;
use crate::failure::Result;
use crate::output::Output;

/// How much of a call's arguments or result is shown.
const SHOWN_CHARS: usize = 200;

const PLAIN: Style = Style::new();
const DIM: Style = Style::new().dimmed();
const TOOL: Style = AnsiColor::Cyan.on_default();
const NOTICE: Style = AnsiColor::Yellow.on_default();

pub struct LiveView {
    output: Output,
    has_color: bool,
    screen: String,
    is_mid_line: bool,
    /// The message that the cursor is in.
    message: String,
    /// Calls wait for their end, so that parallel ones do not mix.
    calls: HashMap<String, Call>,
    gauges: Gauges,
}

struct Call {
    name: String,
    arguments: String,
}

impl LiveView {
    pub fn new(output: Output) -> Self {
        Self {
            output,
            has_color: AutoStream::choice(&io::stdout()) != ColorChoice::Never,
            screen: String::new(),
            is_mid_line: false,
            message: String::new(),
            calls: HashMap::new(),
            gauges: Gauges::default(),
        }
    }

    pub fn add(&mut self, event: &Event<'_>) {
        self.gauges.follow(event);
        match event {
            Event::TextMessageContent(it) => self.stream(PLAIN, &it.message_id, &it.delta),
            Event::ReasoningMessageContent(it) => self.stream(DIM, &it.message_id, &it.delta),
            Event::TextMessageEnd(_) | Event::ReasoningMessageEnd(_)
                if event.message_id() == Some(&self.message) =>
            {
                self.end_line();
            }
            Event::ToolCallStart(it) => {
                let (name, arguments) = (shortened(&it.tool_call_name), String::new());
                (self.calls).insert(it.tool_call_id.to_string(), Call { name, arguments });
            }
            Event::ToolCallArgs(it) => {
                if let Some(call) = self.calls.get_mut(&*it.tool_call_id) {
                    call.arguments = shortened(&(mem::take(&mut call.arguments) + &it.delta));
                }
            }
            Event::ToolCallEnd(it) => {
                if let Some(Call { name, arguments }) = self.calls.get(&*it.tool_call_id) {
                    self.line(TOOL, &format!("→ {name} {arguments}"));
                }
            }
            Event::ToolCallResult(it) => {
                let call = self.calls.remove(&*it.tool_call_id);
                let name = call.map_or_else(|| shortened(&it.tool_call_id), |call| call.name);
                self.line(TOOL, &format!("← {name} {}", summary(&it.content)));
            }
            Event::SubagentStarted(it) => self.line(DIM, &format!("subagent {}", it.name)),
            Event::SubagentError(it) => {
                self.line(NOTICE, &format!("a subagent failed: {}", it.message));
            }
            Event::RunFinished(it) => it.outcome.iter().for_each(|it| self.outcome(it)),
            _ => {}
        }
    }

    pub fn end_line(&mut self) {
        if mem::take(&mut self.is_mid_line) {
            self.screen.push('\n');
        }
    }

    pub fn flush(&mut self) -> Result {
        let text = (self.gauges).around(mem::take(&mut self.screen), self.is_mid_line);
        self.output.write(text.as_bytes())
    }

    fn outcome(&mut self, outcome: &RunFinishedOutcome<'_>) {
        match outcome {
            RunFinishedOutcome::Cancelled(_) => self.line(NOTICE, "the run was cancelled"),
            RunFinishedOutcome::Interrupt(outcome) => {
                for it in &outcome.interrupts {
                    let question = it.message.as_ref().unwrap_or(&it.reason);
                    self.line(NOTICE, &format!("interrupt {}: {question}", it.id));
                }
            }
            _ => {}
        }
    }

    fn stream(&mut self, style: Style, message_id: &str, delta: &str) {
        if self.message != message_id {
            self.end_line();
            message_id.clone_into(&mut self.message);
        }
        // A carriage return could hide what is before it, and adds nothing to a line feed.
        for piece in delta.replace('\r', "").split_inclusive(['\n', '\t']) {
            let text = piece.trim_end_matches(['\n', '\t']);
            self.paint(style, text);
            self.screen += &piece[text.len()..];
            self.is_mid_line = !piece.ends_with('\n');
        }
    }

    fn line(&mut self, style: Style, text: &str) {
        self.end_line();
        self.paint(style, text);
        self.screen.push('\n');
    }

    fn paint(&mut self, style: Style, text: &str) {
        let style = if self.has_color { style } else { PLAIN };
        let _ = write!(self.screen, "{style}{}{style:#}", escape(text));
    }
}

fn summary(content: &Content<'_>) -> String {
    let parts = content.as_parts().unwrap_or_default();
    let kinds = || parts.iter().map(|part| part.tag()).collect::<Vec<_>>();
    match content.as_text() {
        Some(text) => shortened(text),
        None => shortened(&format!("[{}]", kinds().join(", "))),
    }
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
