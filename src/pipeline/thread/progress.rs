//! What a thread knows of its long-running calls.

use std::collections::HashSet;

use super::Thread;
use super::stored::Stored;
use crate::Json;
use crate::event::{Message, ToolCall};
use crate::pipeline::long_running::{ACTIVITY, CHECKPOINT, calls_of, progress_id, set_member};

impl Thread {
    /// The content of the activity that reports on this call.
    pub(crate) fn progress_of(&self, tool_call_id: &str) -> Option<&Json> {
        let place = self.history.find(&progress_id(tool_call_id))?;
        let stored = self.history.get(place)?;
        let is_ours =
            matches!(stored.bare(), Message::Activity(it) if it.activity_type == ACTIVITY);
        stored.activity().filter(|_| is_ours)
    }

    /// The calls of any run that have no tool message, but for those still being streamed.
    pub(crate) fn unanswered_calls(&self) -> impl Iterator<Item = &ToolCall<'static>> {
        let messages = || self.history.iter().map(Stored::bare);
        let answered = HashSet::<&str>::from_iter(messages().filter_map(|message| match message {
            Message::Tool(result) => Some(&*result.tool_call_id),
            _ => None,
        }));
        (messages().flat_map(calls_of))
            .filter(move |call| !answered.contains(&*call.id))
            .filter(|call| !self.waiting.is_streaming(&call.id))
            .filter_map(|call| self.tool_call(&call.id))
    }

    /// Activities are not sent back, so an unfinished call's checkpoint goes in its metadata.
    /// Of several calls with one id, only the latest gets it.
    pub(super) fn carry_checkpoints(&self, messages: &mut [Message<'_>]) {
        let mut carried = HashSet::new();
        let calls = messages.iter_mut().filter_map(|message| match message {
            Message::Assistant(it) => it.tool_calls.as_mut(),
            _ => None,
        });
        for ToolCall { id, metadata, .. } in calls.flatten().rev() {
            let Some(report) = self.progress_of(id) else {
                continue;
            };
            if report.get("status").and_then(Json::as_str) == Some("completed") {
                set_member(metadata, CHECKPOINT, None);
            } else if let Some(checkpoint) = report.get("checkpoint")
                && carried.insert(&**id)
            {
                set_member(metadata, CHECKPOINT, Some(checkpoint.clone()));
            }
        }
    }
}
