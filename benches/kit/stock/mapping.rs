//! Messages to and from the protocol's JSON, for the events that the workloads hold.

use serde_json::Value as Json;

use super::fields::{Field, Object, put, take};
use super::pb::event::Event as Arm;
use super::pb::input_content::Part;
use super::pb::input_content_source::Source;
use super::pb::{self, EventType};

/// A message whose fields are members of a JSON object, which may hold others too.
trait Members: Sized {
    fn read(object: &mut Object) -> Option<Self>;
    fn write(self, object: &mut Object) -> Option<()>;
}

impl<T: Members> Field for T {
    fn from_json(json: Json) -> Option<Self> {
        Self::read(&mut Object::from_json(json)?)
    }

    fn into_json(self) -> Option<Json> {
        let mut object = Object::new();
        self.write(&mut object)?;
        Some(object.into())
    }
}

/// Maps each field to one member. After `+` comes a module for fields that JSON shapes otherwise.
macro_rules! messages {
    ($($message:ty { $($field:ident: $name:literal),* } $(+ $rule:ident($($shaped:ident),*))?)*) => {$(
        impl Members for $message {
            #[allow(clippy::needless_update)]
            fn read(object: &mut Object) -> Option<Self> {
                $(let ($($shaped,)*) = $rule::read(object)?;)?
                Some(Self { $($field: take(object, $name)?,)* $($($shaped,)*)? ..Self::default() })
            }

            fn write(self, object: &mut Object) -> Option<()> {
                $(put(object, $name, self.$field);)*
                $($rule::write(object, $(self.$shaped),*)?;)?
                Some(())
            }
        }
    )*};
}

/// Maps a message that is one oneof, whose arm the member `type` picks.
macro_rules! tagged {
    ($message:ty, $field:ident, $oneof:ident { $($tag:literal => $arm:ident),* }) => {
        impl Members for $message {
            fn read(object: &mut Object) -> Option<Self> {
                let arm = match object.get("type")?.as_str()? {
                    $($tag => $oneof::$arm(Members::read(object)?),)*
                    _ => return None,
                };
                Some(Self { $field: Some(arm) })
            }

            fn write(self, object: &mut Object) -> Option<()> {
                let tag = match self.$field? {
                    $($oneof::$arm(arm) => arm.write(object).map(|()| $tag)?,)*
                };
                put(object, "type", tag.to_owned());
                Some(())
            }
        }
    };
}

macro_rules! events {
    ($($arm:ident($message:ident) { $($fields:tt)* } $(+ $rule:ident $shaped:tt)?)*) => {
        messages! { $(pb::$message { $($fields)* } $(+ $rule $shaped)?)* }

        impl Members for pb::Event {
            fn read(object: &mut Object) -> Option<Self> {
                let base = pb::BaseEvent::read(object)?;
                let arm = match EventType::try_from(base.r#type).ok()? {
                    $(EventType::$arm => Arm::$arm(pb::$message { base_event: Some(base), ..Members::read(object)? }),)*
                    _ => return None,
                };
                Some(Self { event: Some(arm) })
            }

            fn write(self, object: &mut Object) -> Option<()> {
                match self.event? {
                    $(Arm::$arm(mut event) => {
                        event.base_event.take()?.write(object)?;
                        event.write(object)
                    })*
                    _ => None,
                }
            }
        }
    };
}

events! {
    TextMessageStart(TextMessageStartEvent) { message_id: "messageId", role: "role", name: "name" }
    TextMessageContent(TextMessageContentEvent) { message_id: "messageId", delta: "delta" }
    TextMessageEnd(TextMessageEndEvent) { message_id: "messageId" }
    ToolCallStart(ToolCallStartEvent) {
        tool_call_id: "toolCallId", tool_call_name: "toolCallName", parent_message_id: "parentMessageId"
    }
    ToolCallArgs(ToolCallArgsEvent) { tool_call_id: "toolCallId", delta: "delta" }
    ToolCallEnd(ToolCallEndEvent) { tool_call_id: "toolCallId" }
    ToolCallResult(ToolCallResultEvent) { message_id: "messageId", tool_call_id: "toolCallId", role: "role" }
        + content(content, content_parts)
    StateSnapshot(StateSnapshotEvent) { snapshot: "snapshot" }
    StateDelta(StateDeltaEvent) { delta: "delta" }
    MessagesSnapshot(MessagesSnapshotEvent) { messages: "messages" }
    Raw(RawEvent) { event: "event", source: "source" }
    Custom(CustomEvent) { name: "name", value: "value" }
    RunStarted(RunStartedEvent) { thread_id: "threadId", run_id: "runId", protocol_version: "protocolVersion" }
    RunFinished(RunFinishedEvent) { thread_id: "threadId", run_id: "runId", result: "result", usage: "usage" }
        + outcome(outcome, interrupts)
    StepStarted(StepStartedEvent) { step_name: "stepName" }
    StepFinished(StepFinishedEvent) { step_name: "stepName" }
    ReasoningStart(ReasoningStartEvent) { message_id: "messageId" }
    ReasoningMessageStart(ReasoningMessageStartEvent) { message_id: "messageId", role: "role" }
    ReasoningMessageContent(ReasoningMessageContentEvent) { message_id: "messageId", delta: "delta" }
    ReasoningMessageEnd(ReasoningMessageEndEvent) { message_id: "messageId" }
    ReasoningEnd(ReasoningEndEvent) { message_id: "messageId" }
    ReasoningEncryptedValue(ReasoningEncryptedValueEvent) {
        subtype: "subtype", entity_id: "entityId", encrypted_value: "encryptedValue"
    }
}

messages! {
    pb::BaseEvent { timestamp: "timestamp", raw_event: "rawEvent", metadata: "metadata" } + event_type(r#type)
    pb::JsonPatchOperation { path: "path", from: "from", value: "value" } + patch_op(op)
    pb::Message { id: "id", role: "role", name: "name", tool_calls: "toolCalls", tool_call_id: "toolCallId" }
        + content(content, content_parts)
    pb::ToolCall { id: "id", r#type: "type", function: "function" }
    pb::tool_call::Function { name: "name", arguments: "arguments" }
    pb::TextInputPart { text: "text" }
    pb::ImageInputPart { source: "source" }
    pb::AudioInputPart { source: "source" }
    pb::VideoInputPart { source: "source" }
    pb::DocumentInputPart { source: "source" }
    pb::InputContentDataSource { value: "value", mime_type: "mimeType" }
    pb::InputContentUrlSource { value: "value", mime_type: "mimeType" }
    pb::InputContentFileSource { value: "value", mime_type: "mimeType" }
    pb::Interrupt { id: "id", reason: "reason", message: "message", metadata: "metadata" }
    pb::Usage {
        provider: "provider", input_tokens: "inputTokens", output_tokens: "outputTokens", total_tokens: "totalTokens"
    }
}

tagged!(pb::InputContent, part, Part {
    "text" => Text, "image" => Image, "audio" => Audio, "video" => Video, "document" => Document
});
tagged!(pb::InputContentSource, source, Source { "data" => Data, "url" => Url, "file" => File });

mod event_type {
    use super::{EventType, Object, put};

    pub fn read(object: &mut Object) -> Option<(i32,)> {
        Some((EventType::from_str_name(object.get("type")?.as_str()?)?.into(),))
    }

    pub fn write(object: &mut Object, number: i32) -> Option<()> {
        put(
            object,
            "type",
            EventType::try_from(number).ok()?.as_str_name().to_owned(),
        );
        Some(())
    }
}

mod patch_op {
    use super::{Object, put};

    const NAMES: [&str; 6] = ["add", "remove", "replace", "move", "copy", "test"];

    pub fn read(object: &mut Object) -> Option<(i32,)> {
        let op = object.get("op")?.as_str()?;
        Some((NAMES.iter().position(|&name| name == op)? as i32,))
    }

    pub fn write(object: &mut Object, number: i32) -> Option<()> {
        put(object, "op", NAMES.get(number as usize)?.to_string());
        Some(())
    }
}

mod content {
    use super::{Field, Json, Object, pb, put};

    pub fn read(object: &mut Object) -> Option<(Option<String>, Vec<pb::InputContent>)> {
        Some(match object.remove("content") {
            None => (None, Vec::new()),
            Some(Json::String(text)) => (Some(text), Vec::new()),
            Some(parts) => (None, Field::from_json(parts)?),
        })
    }

    pub fn write(
        object: &mut Object,
        text: Option<String>,
        parts: Vec<pb::InputContent>,
    ) -> Option<()> {
        put(object, "content", text);
        put(object, "content", parts);
        Some(())
    }
}

mod outcome {
    use super::{Object, pb, put, take};

    pub fn read(object: &mut Object) -> Option<(String, Vec<pb::Interrupt>)> {
        match take::<Option<Object>>(object, "outcome")? {
            None => Some(Default::default()),
            Some(mut outcome) => Some((
                take(&mut outcome, "type")?,
                take(&mut outcome, "interrupts")?,
            )),
        }
    }

    pub fn write(object: &mut Object, kind: String, interrupts: Vec<pb::Interrupt>) -> Option<()> {
        if !kind.is_empty() {
            let mut outcome = Object::new();
            put(&mut outcome, "type", kind);
            put(&mut outcome, "interrupts", interrupts);
            put(object, "outcome", outcome);
        }
        Some(())
    }
}
