//! What each event does to a thread.

use super::Thread;
use super::budget::Budget;
use super::patch::Fault;
use super::rows::Place;
use super::stored::Stored;
use super::tree::Tree;
use crate::event::{
    ActivityDeltaEvent, ActivityMessage, ActivitySnapshotEvent, AssistantMessage, EventType,
    FunctionCall, Message, ReasoningEncryptedValueEvent, ReasoningEncryptedValueSubtype, Role,
    TextMessageRole, TextMessageStartEvent, ToolCall, ToolCallResultEvent, ToolCallStartEvent,
};
use crate::pipeline::long_running::calls_of;
use crate::{Diagnostics, Entity, EntityKind, Error, Event, Excerpt, Map, WarningKind};

impl Thread {
    pub(super) fn change(
        &mut self,
        event: &Event<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Error> {
        use EntityKind::{Message as Text, ReasoningMessage as Reasoning};
        let metadata = event.base().metadata.as_ref();
        match event {
            Event::TextMessageStart(it) => {
                self.start(text_message(it), event, diagnostics);
            }
            Event::ReasoningMessageStart(it) => {
                self.start(Message::reasoning(&*it.message_id, ""), event, diagnostics);
            }
            Event::TextMessageContent(it) => {
                self.extend(Text, &it.message_id, &it.delta, metadata, diagnostics)?
            }
            Event::ReasoningMessageContent(it) => {
                self.extend(Reasoning, &it.message_id, &it.delta, metadata, diagnostics)?
            }
            Event::TextMessageEnd(it) if metadata.is_some() => {
                self.extend(Text, &it.message_id, "", metadata, diagnostics)?
            }
            Event::ReasoningMessageEnd(it) if metadata.is_some() => {
                self.extend(Reasoning, &it.message_id, "", metadata, diagnostics)?
            }
            Event::ToolCallStart(it) => {
                self.start_call(it, diagnostics);
                self.extend_call(&it.tool_call_id, "", metadata, diagnostics)?;
            }
            Event::ToolCallArgs(it) => {
                self.extend_call(&it.tool_call_id, &it.delta, metadata, diagnostics)?
            }
            Event::ToolCallEnd(it) if metadata.is_some() => {
                self.extend_call(&it.tool_call_id, "", metadata, diagnostics)?
            }
            Event::ToolCallResult(it) => self.add_result(it),
            Event::ReasoningEncryptedValue(it) => self.keep_encrypted(it, diagnostics),
            Event::StateSnapshot(it) => self.decode_state(&it.snapshot)?,
            Event::StateDelta(it) => {
                let budget = Budget::new(self.limits, self.weight(), &mut self.debt);
                let outcome = self.state.patch(&it.delta, budget, false);
                report_patch(outcome, "/delta", diagnostics)?;
            }
            Event::MessagesSnapshot(it) => self.history.reconcile(&it.messages),
            Event::ActivitySnapshot(it) => self.set_activity(it, diagnostics),
            Event::ActivityDelta(it) => self.patch_activity(it, diagnostics)?,
            Event::RunStarted(it) => {
                for message in it.input.iter().flat_map(|input| &input.messages) {
                    if self.history.find(message.id()).is_none() {
                        self.admit_message(message)?;
                        self.history.append(message.clone().into_owned());
                    }
                }
            }
            Event::TextMessageChunk(_)
            | Event::ToolCallChunk(_)
            | Event::ReasoningMessageChunk(_) => {
                let reason = "a thread takes events from a pipeline, which expands chunks";
                return Err(Error::refused(reason));
            }
            _ => {}
        }
        self.waiting.follow(event);
        Ok(())
    }

    /// A message that is there already keeps its role, name and owner.
    fn start(&mut self, message: Message<'_>, event: &Event<'_>, diagnostics: &mut Diagnostics) {
        let is_reasoning = event.kind() == EventType::ReasoningMessageStart;
        let place = match self.history.find(message.id()) {
            Some(place) => place,
            None => self
                .history
                .append(owned_by(message.clone(), event.subagent_run_id())),
        };
        let role = self.role_at(place);
        if matches!(role, Role::Tool | Role::Activity) || is_reasoning != (role == Role::Reasoning)
        {
            warn_of_reuse(message.id(), role, "/messageId", diagnostics);
        }
        if role != Role::Activity {
            self.history.edit(place, |it| {
                it.merge_metadata(event.base().metadata.as_ref())
            });
        }
    }

    fn extend(
        &mut self,
        kind: EntityKind,
        id: &str,
        delta: &str,
        metadata: Option<&Map<'_>>,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Error> {
        let budget = Budget::new(self.limits, self.weight(), &mut self.debt);
        let extend = |stored: &mut Stored| stored.extend_text(delta, metadata, &budget);
        let place = self.history.find(id);
        let outcome = place.and_then(|place| self.history.edit(place, extend)?);
        outcome.unwrap_or_else(|| {
            warn_of_absence(kind, id, "/messageId", diagnostics);
            Ok(())
        })
    }

    fn start_call(&mut self, event: &ToolCallStartEvent<'_>, diagnostics: &mut Diagnostics) {
        let id = &*event.tool_call_id;
        if let Some((place, index)) = self.history.find_call(id) {
            let call = (self.history.get(place)).and_then(|it| calls_of(it.bare()).get(index));
            if let Some(call) = call.filter(|it| it.function.name != event.tool_call_name) {
                let (id, name) = (Excerpt::new(id), Excerpt::new(&call.function.name));
                diagnostics.warn(WarningKind::OtherTool { id, name }, "/toolCallName");
            }
            return;
        }
        let parent_id = event.parent_message_id.as_deref();
        let parent = parent_id.and_then(|id| self.history.find(id));
        let holder = |id| {
            owned_by(
                AssistantMessage::new(id).into(),
                event.subagent_run_id.as_deref(),
            )
        };
        let place = match parent.map(|place| (place, self.role_at(place))) {
            Some((place, Role::Assistant)) => place,
            Some((_, role)) => {
                warn_of_reuse(
                    parent_id.unwrap_or(id),
                    role,
                    "/parentMessageId",
                    diagnostics,
                );
                self.history.append(holder(id))
            }
            None => self.history.append(holder(parent_id.unwrap_or(id))),
        };
        let call = ToolCall::new(id, FunctionCall::new(&*event.tool_call_name, ""));
        self.history.add_call(place, call.into_owned());
    }

    fn extend_call(
        &mut self,
        id: &str,
        delta: &str,
        metadata: Option<&Map<'_>>,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Error> {
        let budget = Budget::new(self.limits, self.weight(), &mut self.debt);
        let outcome = self.history.find_call(id).and_then(|(place, index)| {
            (self.history).edit(place, |it| it.extend_call(index, delta, metadata, &budget))?
        });
        outcome.unwrap_or_else(|| {
            warn_of_absence(EntityKind::ToolCall, id, "/toolCallId", diagnostics);
            Ok(())
        })
    }

    fn add_result(&mut self, event: &ToolCallResultEvent<'_>) {
        let (id, call) = (&*event.message_id, &*event.tool_call_id);
        let owner = event.subagent_run_id.as_deref();
        let content = event.content.clone().into_owned();
        let place = match self.history.find_result(id, call) {
            Some(place) => {
                self.history.edit(place, |it| it.set_result(content, owner));
                place
            }
            None => {
                let message = Message::tool(id, content, call);
                self.history.add(owned_by(message, owner))
            }
        };
        self.history
            .edit(place, |it| it.merge_metadata(event.base.metadata.as_ref()));
    }

    fn keep_encrypted(
        &mut self,
        event: &ReasoningEncryptedValueEvent<'_>,
        diagnostics: &mut Diagnostics,
    ) {
        let id = &*event.entity_id;
        let (kind, target) = match event.subtype {
            ReasoningEncryptedValueSubtype::ToolCall => {
                let call = self.history.find_call(id);
                (
                    EntityKind::ToolCall,
                    call.map(|(place, index)| (place, Some(index))),
                )
            }
            ReasoningEncryptedValueSubtype::Message => (
                EntityKind::Message,
                self.history.find(id).map(|place| (place, None)),
            ),
        };
        let kept = target.and_then(|(place, call)| {
            self.history
                .edit(place, |it| it.set_encrypted(call, &event.encrypted_value))?
        });
        if kept.is_none() {
            warn_of_absence(kind, id, "/entityId", diagnostics);
        }
    }

    fn set_activity(&mut self, event: &ActivitySnapshotEvent<'_>, diagnostics: &mut Diagnostics) {
        let (id, owner) = (&*event.message_id, event.subagent_run_id.as_deref());
        let replace = event.replace != Some(false);
        let message = || {
            let activity =
                ActivityMessage::new(id, &*event.activity_type, event.content.borrowed());
            owned_by(activity.into(), owner)
        };
        let place = match self
            .history
            .find(id)
            .map(|place| (place, self.role_at(place)))
        {
            None => self.history.append(message()),
            Some((place, Role::Activity)) => {
                if replace {
                    self.history
                        .edit(place, |it| it.replace_activity(message()));
                }
                place
            }
            Some((place, role)) => {
                warn_of_reuse(id, role, "/messageId", diagnostics);
                if !replace {
                    return;
                }
                self.history.replace(place, message());
                place
            }
        };
        self.history
            .edit(place, |it| it.merge_metadata(event.base.metadata.as_ref()));
    }

    fn patch_activity(
        &mut self,
        event: &ActivityDeltaEvent<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Error> {
        let budget = Budget::new(self.limits, self.weight(), &mut self.debt);
        let patch = |stored: &mut Stored| {
            let outcome = stored.patch_activity(&event.activity_type, |tree: &mut Tree| {
                tree.patch(&event.patch, budget, true)
            })?;
            stored.merge_metadata(event.base.metadata.as_ref());
            Some(outcome)
        };
        let place = self.history.find(&event.message_id);
        match place.and_then(|place| self.history.edit(place, patch)?) {
            Some(outcome) => report_patch(outcome, "/patch", diagnostics)?,
            None => warn_of_absence(
                EntityKind::Activity,
                &event.message_id,
                "/messageId",
                diagnostics,
            ),
        }
        Ok(())
    }

    fn role_at(&self, place: Place) -> Role {
        self.history
            .get(place)
            .map_or(Role::Assistant, |it| it.bare().role())
    }
}

fn text_message<'e>(event: &'e TextMessageStartEvent<'_>) -> Message<'e> {
    let id = &*event.message_id;
    let mut message = match event.role.unwrap_or(TextMessageRole::Assistant) {
        TextMessageRole::Assistant => AssistantMessage::new(id).with_content("").into(),
        TextMessageRole::Developer => Message::developer(id, ""),
        TextMessageRole::System => Message::system(id, ""),
        TextMessageRole::User => Message::user(id, ""),
    };
    if let Some(name) = message.name_mut() {
        *name = event.name.as_deref().map(Into::into);
    }
    message
}

fn owned_by<'m>(mut message: Message<'m>, owner: Option<&'m str>) -> Message<'static> {
    if let Some(tag) = message.subagent_run_id_mut() {
        *tag = owner.map(Into::into);
    }
    message.into_owned()
}

/// A patch that does not apply is a warning, and one that passes a limit is an error.
fn report_patch(
    outcome: Result<(), (usize, Fault)>,
    member: &str,
    diagnostics: &mut Diagnostics,
) -> Result<(), Error> {
    match outcome {
        Ok(()) => {}
        Err((index, Fault::Limit(error))) => {
            return Err(error.with_path(format!("{member}/{index}")));
        }
        Err((index, Fault::Unfit(cause, pointer))) => {
            let kind = WarningKind::PatchFailed { cause, pointer };
            let hint = || Some("a snapshot brings the two sides back in step".to_owned());
            diagnostics.warn_with_hint(kind, &format_args!("{member}/{index}"), &hint);
        }
    }
    Ok(())
}

fn warn_of_absence(kind: EntityKind, id: &str, path: &str, diagnostics: &mut Diagnostics) {
    diagnostics.warn(
        WarningKind::MissingTarget {
            entity: Entity::new(kind, id),
        },
        path,
    );
}

fn warn_of_reuse(id: &str, role: Role, path: &str, diagnostics: &mut Diagnostics) {
    let (id, role) = (Excerpt::new(id), role.as_str());
    diagnostics.warn(WarningKind::OtherRole { id, role }, path);
}
