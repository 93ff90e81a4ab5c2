//! Errors about an item, with their cures.

use super::register::Stamp;
use crate::EntityKind::{
    self, Activity, Message, ReasoningMessage, ReasoningSpan, Step, Subagent, ToolCall,
};
use crate::{Entity, Error, Violation};

pub(super) fn start_name(kind: EntityKind) -> &'static str {
    match kind {
        Message => "TEXT_MESSAGE_START",
        ToolCall => "TOOL_CALL_START",
        ReasoningMessage => "REASONING_MESSAGE_START",
        ReasoningSpan => "REASONING_START",
        Activity => "ACTIVITY_SNAPSHOT",
        Subagent => "SUBAGENT_STARTED",
        Step => "STEP_STARTED",
    }
}

pub(super) fn about(violation: fn(Entity) -> Violation, kind: EntityKind, id: &str) -> Error {
    Error::from(violation(Entity::new(kind, id))).with_path(format!("/{}", kind.id_member()))
}

pub(super) fn already_open(kind: EntityKind, id: &str, opened: Option<Stamp>, now: Stamp) -> Error {
    match now.is_chunk() || opened.is_some_and(Stamp::is_chunk) {
        true => mixed_forms(kind, id, opened),
        false => about(|entity| Violation::AlreadyOpen { entity }, kind, id)
            .with_optional_hint(opened.map(|opened| format!("{opened} opened it"))),
    }
}

pub(super) fn mixed_forms(kind: EntityKind, id: &str, opened: Option<Stamp>) -> Error {
    let hint = opened.map(|opened| match opened.is_chunk() {
        true => format!("{opened} opened it, so go on with chunks and send no end"),
        false => format!("{opened} opened it, so go on with explicit events"),
    });
    about(|entity| Violation::MixedForms { entity }, kind, id).with_optional_hint(hint)
}
