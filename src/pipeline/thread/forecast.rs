//! What a thread will weigh once it has built the trees that an event calls for.
//!
//! A tree can take thirty times the memory of the encoded value, so it is judged before it is built.
//! Snapshots of the state, and patches, judge their own.

use super::Thread;
use super::size::measure_encoded;
use super::stored::Stored;
use crate::event::{ActivitySnapshotEvent, Message};
use crate::{Event, Map};

impl Thread {
    #[inline]
    pub(super) fn forecast(&self, event: &Event<'_>) -> usize {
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
        let message = |id| Some((self.history.find(id)?, None));
        let call = |id| {
            self.history
                .find_call(id)
                .map(|(place, index)| (place, Some(index)))
        };
        let (place, call) = match event {
            Event::TextMessageStart(it) => message(&it.message_id),
            Event::TextMessageContent(it) => message(&it.message_id),
            Event::TextMessageEnd(it) => message(&it.message_id),
            Event::ReasoningMessageStart(it) => message(&it.message_id),
            Event::ReasoningMessageContent(it) => message(&it.message_id),
            Event::ReasoningMessageEnd(it) => message(&it.message_id),
            Event::ActivitySnapshot(it) => message(&it.message_id),
            Event::ActivityDelta(it) => message(&it.message_id),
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
