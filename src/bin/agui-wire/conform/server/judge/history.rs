//! What a run does to the messages that the client already has.

use std::collections::HashSet;

use agui_wire::Excerpt;
use agui_wire::event::{Message, TextMessageRole};

use super::{Item, Judge, Topic, rules};

impl Judge<'_> {
    pub(super) fn snapshot(&mut self, messages: &[Message<'_>]) {
        self.notes.exercise(Topic::Snapshots);
        self.notes.exercise(Topic::UniqueIds);
        let mut ids = HashSet::new();
        for message in messages {
            if !ids.insert(message.id()) {
                let cause = format!("two messages have the id {}", Excerpt::new(message.id()));
                self.fail(Topic::UniqueIds, rules::UNIQUE_IDS, cause);
            }
            if let Message::Tool(result) = message {
                self.answer(&result.tool_call_id);
            }
        }
        // An agent may shorten the history, but hardly by what the user has just said.
        let mut given = self.input.messages.iter();
        let prompt = given.rfind(|it| matches!(it, Message::User(_)));
        if prompt.is_some_and(|it| !ids.contains(it.id())) {
            let cause = "no message has the id of the user's last one, which is therefore removed";
            self.warn(Topic::Snapshots, rules::WHOLE_SNAPSHOT, cause.into());
        }
    }

    pub(super) fn open(&mut self, item: Item) {
        self.notes.exercise(Topic::Repeats);
        self.notes.exercise(Topic::UniqueIds);
        if self.given.contains_key(&item)
            && let Some(text) = self.text(&item)
        {
            self.reopened.insert(item, text.len());
        }
    }

    /// An item of the input may be continued in its own turn, but not said again or used anew.
    pub(super) fn end(&mut self, item: Item) {
        let (kind, id) = match &item {
            Item::Message(id) => ("message", Excerpt::new(id)),
            Item::Call(id) => ("tool call", Excerpt::new(id)),
        };
        let Some(length) = self.reopened.remove(&item) else {
            if self.is_copy_of_prompt(&item) {
                let cause = format!("the {kind} {id} repeats a user's message from the input");
                self.fail(Topic::Repeats, rules::NO_REPEATS, cause);
            }
            return;
        };
        let halves = (self.text(&item)).and_then(|text| text.split_at_checked(length));
        let is_repeat = halves.is_some_and(|(old, new)| old == new && !old.is_empty());
        let is_echo = matches!(&item, Item::Message(id)
            if self.speakers.get(id).is_some_and(|it| it.0 != TextMessageRole::Assistant));
        if is_repeat || is_echo {
            let cause = format!(
                "the {kind} {id} of the input is streamed again, so a client shows its text twice; \
                 if it is a new one, it needs a new id"
            );
            self.fail(Topic::Repeats, rules::NO_REPEATS, cause);
        }
        // A server with fixed ids and fixed words breaks both rules, for all that a client can see.
        if !is_echo && self.given[&item] {
            let cause = format!(
                "the {kind} {id} has the id of one from an earlier turn, so a client appends to that"
            );
            self.fail(Topic::UniqueIds, rules::UNIQUE_IDS, cause);
        }
    }

    fn is_copy_of_prompt(&self, item: &Item) -> bool {
        let Item::Message(id) = item else {
            return false;
        };
        let Some(Message::User(new)) = self.thread.message(id) else {
            return false;
        };
        let mut given = self.input.messages.iter();
        given.any(|it| matches!(it, Message::User(old) if old.content == new.content))
    }

    /// What deltas for the item would be appended to, if the thread has it.
    pub(super) fn text(&self, item: &Item) -> Option<&str> {
        match item {
            Item::Call(id) => Some(&self.thread.tool_call(id)?.function.arguments),
            Item::Message(id) => Some(match self.thread.message(id)? {
                Message::Assistant(it) => it.content.as_deref().unwrap_or_default(),
                Message::User(it) => it.content.as_text().unwrap_or_default(),
                Message::Reasoning(it) => &it.content,
                Message::System(it) => &it.content,
                Message::Developer(it) => &it.content,
                _ => "",
            }),
        }
    }
}
