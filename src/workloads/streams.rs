//! The events of each workload.

use super::dice::Dice;
use super::documents::{self, list, object, quoted};

/// A workload stops at the first natural break past this many bytes.
const TARGET_LEN: usize = 6_000_000;
/// 2026-01-01, in milliseconds.
const START_TIME: u64 = 1_767_225_600_000;

macro_rules! emit {
    ($stream:ident, $kind:literal, $($members:tt)*) => {{
        let members = object! { $($members)* };
        $stream.push($kind, &members);
    }};
}

pub(super) struct Stream {
    dice: Dice,
    now: u64,
    lines: String,
}

impl Stream {
    /// The lines of one run, whose events between start and finish come from `body`.
    pub(super) fn run(seed: &str, body: fn(&mut Self)) -> String {
        let mut stream = Self {
            dice: Dice::new(seed),
            now: START_TIME,
            lines: String::new(),
        };
        let ids = object! {
            "threadId": quoted(format!("thread-{}", stream.dice.hex(12))),
            "runId": stream.id(),
        };
        stream.push("RUN_STARTED", &ids);
        body(&mut stream);
        stream.push("RUN_FINISHED", &ids);
        stream.lines
    }

    pub(super) fn tokens(&mut self) {
        while self.has_room() {
            self.text_message(50, 800);
        }
    }

    pub(super) fn agent(&mut self) {
        emit!(self, "STATE_SNAPSHOT", "snapshot": documents::state(&mut self.dice, 2000.0));
        while self.has_room() {
            let step = quoted(self.dice.pick(&["plan", "search", "analyse", "respond"]));
            emit!(self, "STEP_STARTED", "stepName": step);
            if self.dice.chance(0.5) {
                self.reasoning();
            }
            let parent = self.text_message(5, 80);
            for _ in 0..self.dice.between(0, 3) {
                self.tool_call(&parent);
            }
            for _ in 0..self.dice.between(0, 3) {
                let patch = self.dice.several(1, 4, documents::patch_operation);
                emit!(self, "STATE_DELTA", "delta": list(&patch));
            }
            emit!(self, "STEP_FINISHED", "stepName": step);
        }
    }

    pub(super) fn state(&mut self) {
        while self.has_room() {
            let size = 5000.0 * 39f64.powf(self.dice.fraction());
            emit!(self, "STATE_SNAPSHOT", "snapshot": documents::state(&mut self.dice, size));
        }
    }

    pub(super) fn media(&mut self) {
        while self.has_room() {
            emit!(self, "MESSAGES_SNAPSHOT", "messages": documents::conversation(&mut self.dice));
        }
    }

    /// Streams a message of `low` to `high` tokens, and returns its id.
    fn text_message(&mut self, low: usize, high: usize) -> String {
        let tokens = self.dice.between(low, high);
        let id = self.id();
        emit!(self, "TEXT_MESSAGE_START", "messageId": id, "role": quoted("assistant"));
        for _ in 0..tokens {
            emit!(self, "TEXT_MESSAGE_CONTENT", "messageId": id, "delta": quoted(self.dice.token()));
        }
        emit!(self, "TEXT_MESSAGE_END", "messageId": id);
        id
    }

    fn reasoning(&mut self) {
        let (span, id) = (self.id(), self.id());
        emit!(self, "REASONING_START", "messageId": span);
        emit!(self, "REASONING_MESSAGE_START", "messageId": id, "role": quoted("reasoning"));
        for _ in 0..self.dice.between(10, 80) {
            emit!(self, "REASONING_MESSAGE_CONTENT", "messageId": id, "delta": quoted(self.dice.token()));
        }
        emit!(self, "REASONING_MESSAGE_END", "messageId": id);
        emit!(self, "REASONING_END", "messageId": span);
    }

    fn tool_call(&mut self, parent: &str) {
        let id = quoted(format!("call_{}", self.dice.hex(24)));
        let arguments = documents::tool_arguments(&mut self.dice);
        let name = quoted(self.dice.pick(&["search_docs", "get_weather", "run_query"]));
        emit!(self, "TOOL_CALL_START", "toolCallId": id, "toolCallName": name, "parentMessageId": parent);
        let mut unsent = arguments.as_str();
        while !unsent.is_empty() {
            let (delta, rest) = unsent.split_at(self.dice.between(2, 14).min(unsent.len()));
            emit!(self, "TOOL_CALL_ARGS", "toolCallId": id, "delta": quoted(delta));
            unsent = rest;
        }
        emit!(self, "TOOL_CALL_END", "toolCallId": id);
        emit!(self, "TOOL_CALL_RESULT",
            "messageId": self.id(),
            "toolCallId": id,
            "content": quoted(documents::tool_result(&mut self.dice)),
            "role": quoted("tool"),
        );
    }

    fn id(&mut self) -> String {
        quoted(self.dice.uuid())
    }

    fn has_room(&self) -> bool {
        self.lines.len() < TARGET_LEN
    }

    /// Appends an event that has a type, a timestamp and the members of `object`.
    fn push(&mut self, kind: &str, object: &str) {
        self.now += self.dice.between(0, 40) as u64;
        let (now, members) = (self.now, &object[1..]);
        self.lines += &format!("{{\"type\":\"{kind}\",\"timestamp\":{now},{members}\n");
    }
}
