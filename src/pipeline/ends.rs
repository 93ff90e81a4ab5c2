//! The events that a consumer or a server makes up to end what is open.

use crate::EntityKind::{
    self, Activity, Message, ReasoningMessage, ReasoningSpan, Step, Subagent, ToolCall,
};
use crate::Event;
use crate::event::SubagentErrorEvent;

/// The event that ends an open item before its time.
pub(super) fn end_event<'e>(kind: EntityKind, id: &'e str, owner: Option<&'e str>) -> Event<'e> {
    let end = match kind {
        Message | Activity => Event::text_message_end(id),
        ToolCall => Event::tool_call_end(id),
        ReasoningMessage => Event::reasoning_message_end(id),
        ReasoningSpan => Event::reasoning_end(id),
        Step => Event::step_finished(id),
        Subagent => SubagentErrorEvent::new(id, "The run was stopped.")
            .with_code("cancelled")
            .into(),
    };
    end.attributed_to(owner)
}

impl<'a> Event<'a> {
    pub(super) fn attributed_to(mut self, owner: Option<&'a str>) -> Self {
        if let Some(tag) = self.subagent_run_id_mut() {
            *tag = owner.map(Into::into);
        }
        self
    }
}
