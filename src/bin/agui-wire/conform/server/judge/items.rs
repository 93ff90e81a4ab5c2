//! Text messages, tool calls and their results.

use agui_wire::Excerpt;
use agui_wire::event::{
    Message, TextMessageRole, TextMessageStartEvent, ToolCallResultEvent, ToolCallStartEvent,
};

use super::{Fails, Item, Judge, Topic, rules};

impl Judge<'_> {
    pub(super) fn start_text(&mut self, start: &TextMessageStartEvent<'_>) {
        let (id, role) = (&*start.message_id, start.role);
        self.open(Item::Message(id.into()));
        self.growth = (String::new(), 0);
        let role = role.unwrap_or(TextMessageRole::Assistant);
        let speaker = (role, start.name.as_deref().map(String::from));
        let Some(first) = self.speakers.get(id).cloned() else {
            self.speakers.insert(id.into(), speaker);
            return;
        };
        self.notes.exercise(Topic::ReopenedText);
        if first != speaker {
            let member = if first.0 == role { "name" } else { "role" };
            let id = Excerpt::new(id);
            let cause = format!("it reopens the message {id} with another `{member}`");
            self.fail(Topic::ReopenedText, rules::REOPENED_TEXT, cause);
        }
    }

    pub(super) fn delta(&mut self, delta: &str) {
        self.notes.exercise(Topic::Deltas);
        let (last, streak) = &mut self.growth;
        let has_grown = !last.is_empty() && delta.len() > last.len() && delta.starts_with(&**last);
        *streak = if has_grown { *streak + 1 } else { 0 };
        delta.clone_into(last);
        let cause = match *streak {
            2.. => "each delta repeats the text so far, where it should hold only what is new",
            _ if delta.contains('\u{fffd}') => {
                "the delta holds U+FFFD, as when text is cut inside a character"
            }
            _ => return,
        };
        self.warn(Topic::Deltas, rules::DELTAS, cause.into());
    }

    pub(super) fn start_call(&mut self, start: &ToolCallStartEvent<'_>) {
        let id = &*start.tool_call_id;
        self.open(Item::Call(id.into()));
        let mut tools = self.input.tools.iter().flatten();
        if tools.any(|tool| tool.name == start.tool_call_name) {
            self.notes.exercise(Topic::FrontendCalls);
            self.run.frontend_calls.insert(id.into());
        }
        let parent = start.parent_message_id.as_deref().map(String::from);
        let Some(first) = self.parents.get(id) else {
            self.parents.insert(id.into(), parent);
            return;
        };
        self.notes.exercise(Topic::ReopenedCall);
        if *first != parent {
            let id = Excerpt::new(id);
            let cause = format!("it reopens the call {id} with another `parentMessageId`");
            self.fail(Topic::ReopenedCall, rules::REOPENED_CALL, cause);
        }
    }

    pub(super) fn end_call(&mut self, id: &str) {
        let item = Item::Call(id.into());
        self.notes.exercise(Topic::Deltas);
        if let Some(text) = self.text(&item).filter(|text| !text.is_empty())
            && !self.reopened.contains_key(&item)
            && serde_json::from_str::<serde::de::IgnoredAny>(text).is_err()
        {
            let text = Excerpt::new(text);
            let cause = format!("the call's deltas join to {text}, which is not JSON");
            self.warn(Topic::Deltas, rules::DELTAS, cause);
        }
        self.end(item);
    }

    pub(super) fn result(&mut self, result: &ToolCallResultEvent<'_>) {
        let (id, call) = (&*result.message_id, &*result.tool_call_id);
        self.refer_to_call("the result", call);
        self.answer(call);
        self.notes.exercise(Topic::UniqueIds);
        let answers = |it: &Message<'_>| matches!(it, Message::Tool(it) if it.tool_call_id == call);
        match self.thread.message(id) {
            // The same result again changes nothing.
            Some(message) if answers(message) => {}
            Some(message) => {
                let (id, role) = (Excerpt::new(id), message.role().as_str());
                let cause = format!(
                    "a result is a message of its own, but {id} is the id of another, whose role is `{role}`"
                );
                self.fault(Topic::UniqueIds, rules::UNIQUE_IDS, Fails::From1_0, cause);
            }
            None if self.given.contains_key(&Item::Call(call.into()))
                && self.input.messages.iter().any(answers) =>
            {
                let call = Excerpt::new(call);
                let cause =
                    format!("the input has a result for the call {call}, so now it has two");
                self.fault(Topic::Repeats, rules::NO_REPEATS, Fails::From1_0, cause);
            }
            None => {}
        }
    }

    pub(super) fn refer_to_call(&mut self, subject: &str, call: &str) {
        self.notes.exercise(Topic::CallIds);
        if self.thread.tool_call(call).is_none() {
            let call = Excerpt::new(call);
            let cause = format!("{subject} names the call {call}, which the thread does not have");
            self.warn(Topic::CallIds, rules::CALL_IDS, cause);
        }
    }

    pub(super) fn answer(&mut self, call: &str) {
        if self.run.frontend_calls.contains(call) {
            let call = Excerpt::new(call);
            let cause = format!("it answers the call {call} of a frontend tool from the input");
            self.fail(Topic::FrontendCalls, rules::FRONTEND_CALLS, cause);
        }
    }
}
