//! Estimates what the parts of a message take in memory, and what an event will add to a thread.

use super::Thread;
use super::size::measure_encoded;
use super::stored::Stored;
use crate::codec::{Document, message_size};
use crate::event::{ActivitySnapshotEvent, Message};
use crate::pipeline::long_running::calls_of;
use crate::{Event, Map};

/// A message, its allocations and its entries in the indexes.
pub(super) const MESSAGE_WEIGHT: usize = 640;
/// The same for a tool call or a content part.
pub(super) const ENTRY_WEIGHT: usize = 256;

impl Thread {
    /// What the thread will weigh once it has built the trees that an event calls for.
    ///
    /// A tree can take thirty times the memory of the encoded value, so it is measured before it is
    /// built. Snapshots of the state, and patches, measure their own.
    #[inline]
    pub(super) fn weight_after(&self, event: &Event<'_>) -> usize {
        let weight = match event {
            // If it has any activity, it replaces them all.
            Event::MessagesSnapshot(it) => {
                let activities: usize = it.messages.iter().map(activity_weight).sum();
                self.weight().max(self.state.weight() + activities)
            }
            Event::ActivitySnapshot(it) => self.weight().max(self.weight_with_activity(it)),
            _ => self.weight(),
        };
        let metadata = event.base().metadata.as_ref();
        weight
            + metadata
                .and_then(|update| self.merge_weight(event, update))
                .unwrap_or(0)
    }

    fn weight_with_activity(&self, event: &ActivitySnapshotEvent<'_>) -> usize {
        let place = self.history.find(&event.message_id);
        match place.and_then(|place| self.history.get(place)) {
            Some(_) if event.replace == Some(false) => self.weight(),
            former => {
                let content = measure_encoded(event.content.view());
                self.weight() - former.map_or(0, Stored::weight) + content.weight
            }
        }
    }

    fn merge_weight(&self, event: &Event<'_>, update: &Map<'_>) -> Option<usize> {
        // An event for the other kind of message merges nothing. Weighing for it would walk all of
        // that message's metadata, as often as a peer likes.
        let message = |id, is_activity| {
            let place = self.history.find(id)?;
            (self.history.get(place)?.activity().is_some() == is_activity).then_some((place, None))
        };
        let (text, activity) = (|id| message(id, false), |id| message(id, true));
        let call = |id| {
            self.history
                .find_call(id)
                .map(|(place, index)| (place, Some(index)))
        };
        let (place, call) = match event {
            Event::TextMessageStart(it) => text(&it.message_id),
            Event::TextMessageContent(it) => text(&it.message_id),
            Event::TextMessageEnd(it) => text(&it.message_id),
            Event::ReasoningMessageStart(it) => text(&it.message_id),
            Event::ReasoningMessageContent(it) => text(&it.message_id),
            Event::ReasoningMessageEnd(it) => text(&it.message_id),
            Event::ActivitySnapshot(it) => activity(&it.message_id),
            Event::ActivityDelta(it) => activity(&it.message_id),
            Event::ToolCallStart(it) => call(&it.tool_call_id),
            Event::ToolCallArgs(it) => call(&it.tool_call_id),
            Event::ToolCallEnd(it) => call(&it.tool_call_id),
            Event::ToolCallResult(it) => {
                let place = self.history.find_result(&it.message_id, &it.tool_call_id);
                place.map(|place| (place, None))
            }
            _ => None,
        }?;
        self.history.get(place)?.merge_weight(call, update)
    }
}

/// The weight of the tree that a message becomes.
pub(super) fn activity_weight(message: &Message<'_>) -> usize {
    match message {
        Message::Activity(it) => measure_encoded(it.content.view()).weight,
        _ => 0,
    }
}

pub(super) fn weigh(message: &Message<'_>) -> usize {
    let parts = match message {
        Message::User(it) => it.content.as_parts(),
        Message::Tool(it) => it.content.as_parts(),
        _ => None,
    };
    let entries = calls_of(message).len() + parts.map_or(0, <[_]>::len);
    // A message holds its strings and its metadata just as protobuf does.
    MESSAGE_WEIGHT + entries * ENTRY_WEIGHT + message_size(message)
}

pub(super) fn json_size<'a>(document: &impl Document<'a>) -> usize {
    let mut text = Vec::with_capacity(256);
    document.write_json(&mut text);
    text.len()
}
