//! The rules of order inside a run. They change nothing: each gives an error, or the [`Update`] that
//! the event makes once it is accepted.

use std::sync::Arc;

use super::ids::{Entry, EventRef, Owner};
use super::items::{Items, KINDS, Update};
use crate::EntityKind::{
    Activity, Message, ReasoningMessage, ReasoningSpan, Step, Subagent, ToolCall,
};
use crate::event::{ReasoningEncryptedValueSubtype, SubagentStartedEvent, ToolCallStartEvent};
use crate::pipeline::chunks::ChunkedItem;
use crate::pipeline::ends::end_event;
use crate::pipeline::implied::check_implied;
use crate::pipeline::owners::{check_owner, wrong_owner};
use crate::{Entity, EntityKind, Error, Event, Excerpt, Limit, Limits, Violation};

/// A refusal names the oldest of this many open items, so that its cost does not grow with them.
const MOST_COMPARED: usize = 64;

type Checked<'e> = Result<Update<'e>, Error>;

/// The run as one event finds it.
pub(super) struct Rules<'v> {
    pub items: &'v Items,
    pub limits: &'v Limits,
    /// The chunked items that end just before the event. They are still open in `items`, and the
    /// rules take them as closed.
    pub ending: &'v [Arc<ChunkedItem>],
}

impl Rules<'_> {
    /// Checks an event that ends every chunked item. This comes before they are listed, so that a
    /// refusal, which a peer can repeat, costs no more when many are open.
    #[inline]
    pub fn check_run_wide(&self, event: &Event<'_>) -> Result<(), Error> {
        match event {
            Event::RunFinished(_) => self.check_all_closed(),
            Event::MessagesSnapshot(_) => self.check_retained_bytes(),
            _ => Ok(()),
        }
    }

    /// Checks an event that adds to an open item, which updates nothing. Any other gives `None`.
    #[inline]
    pub fn check_content(&self, event: &Event<'_>) -> Option<Result<(), Error>> {
        let (kind, id, tag) = match event {
            Event::TextMessageContent(it) => (Message, &it.message_id, &it.subagent_run_id),
            Event::ToolCallArgs(it) => (ToolCall, &it.tool_call_id, &it.subagent_run_id),
            Event::ReasoningMessageContent(it) => {
                (ReasoningMessage, &it.message_id, &it.subagent_run_id)
            }
            _ => return None,
        };
        Some(self.continued(kind, id, tag.as_deref()).map(drop))
    }

    /// Checks any event but a chunk. `at` is the event as it was sent, which may be a first chunk.
    pub fn check<'e>(&self, event: &'e Event<'_>, at: EventRef) -> Checked<'e> {
        let tag = event.subagent_run_id();
        let start = |kind, id| self.start(kind, id, tag.map(Into::into), at);
        let unchanged = |checked: Result<(), Error>| checked.map(|()| Update::Nothing);
        match event {
            Event::TextMessageStart(it) => start(Message, &it.message_id),
            Event::TextMessageEnd(it) => self.end(Message, &it.message_id, tag),
            Event::ToolCallStart(it) => self.start_call(it, at),
            Event::ToolCallEnd(it) => self.end(ToolCall, &it.tool_call_id, tag),
            Event::ToolCallResult(it) => match self.open(Message, &it.message_id) {
                // A result that reuses the id of an open message does not take it from its owner.
                Some(_) => Ok(Update::Nothing),
                None => self.set_owner(Message, &it.message_id, tag),
            },
            Event::ReasoningStart(it) => start(ReasoningSpan, &it.message_id),
            Event::ReasoningEnd(it) => self.end(ReasoningSpan, &it.message_id, tag),
            Event::ReasoningMessageStart(it) => start(ReasoningMessage, &it.message_id),
            Event::ReasoningMessageEnd(it) => self.end(ReasoningMessage, &it.message_id, tag),
            Event::ReasoningEncryptedValue(it) => {
                let kind = match it.subtype {
                    ReasoningEncryptedValueSubtype::ToolCall => ToolCall,
                    _ if self.items.owner(Message, &it.entity_id).is_some() => Message,
                    _ => ReasoningMessage,
                };
                unchanged(self.check_tag(kind, &it.entity_id, tag))
            }
            Event::ActivitySnapshot(it) => match self.items.owner(Activity, &it.message_id) {
                Some(_) if it.replace == Some(false) => Ok(Update::Nothing),
                _ => self.set_owner(Activity, &it.message_id, tag),
            },
            Event::ActivityDelta(it) => unchanged(self.check_tag(Activity, &it.message_id, tag)),
            Event::StepStarted(it) => self.start_step(&it.step_name, tag, at),
            Event::StepFinished(it) => self.end_step(&it.step_name, tag),
            Event::SubagentStarted(it) => self.start_subagent(it, at),
            Event::SubagentFinished(it) => self.end(Subagent, &it.subagent_run_id, None),
            Event::SubagentError(it) => self.end(Subagent, &it.subagent_run_id, None),
            Event::MessagesSnapshot(it) => Ok(Update::SetOwners(&it.messages)),
            Event::RunStarted(it) => Ok(Update::Reset(
                it.input.as_ref().map_or(&[], |input| &input.messages),
            )),
            Event::RunError(_) => Ok(Update::Reset(&[])),
            _ => unchanged(self.check_content(event).unwrap_or(Ok(()))),
        }
    }

    /// An id that the run has used before keeps its owner.
    fn start<'e>(&self, kind: EntityKind, id: &'e str, owner: Owner, at: EventRef) -> Checked<'e> {
        if let Some(entry) = self.open(kind, id) {
            return Err(already_open(kind, id, entry.opened, at));
        }
        self.check_tag(kind, id, owner.as_deref())?;
        self.check_one_more_item()?;
        let owner = self.items.owner(kind, id).cloned().unwrap_or(owner);
        Ok(Update::Open(kind, id, owner))
    }

    /// A call belongs to whoever owns its parent message.
    fn start_call<'e>(&self, call: &'e ToolCallStartEvent<'_>, at: EventRef) -> Checked<'e> {
        let (id, tag) = (&call.tool_call_id, call.subagent_run_id.as_deref());
        let parent = call.parent_message_id.as_deref();
        let parent = parent.and_then(|id| Some((id, self.items.owner(Message, id)?)));
        let Some((parent, inherited)) = parent else {
            return self.start(ToolCall, id, tag.map(Into::into), at);
        };
        check_owner(Message, parent, inherited.as_deref(), tag)?;
        check_implied("subagentRunId", tag, inherited.as_deref())?;
        match self.items.owner(ToolCall, id) {
            Some(owner) if owner != inherited => {
                let error = wrong_owner(ToolCall, id, owner.as_deref(), inherited.as_deref());
                Err(error.with_path("/parentMessageId"))
            }
            _ => self.start(ToolCall, id, inherited.clone(), at),
        }
    }

    fn start_subagent<'e>(&self, event: &'e SubagentStartedEvent<'_>, at: EventRef) -> Checked<'e> {
        let (id, started) = (&event.subagent_run_id, self.items.of(Subagent));
        if started.get(id).is_some() {
            let error = Error::from(Violation::SubagentRestarted {
                id: Excerpt::new(id),
            });
            let hint = "each invocation needs its own id";
            return Err(error.with_path("/subagentRunId").with_hint(hint));
        }
        match &event.parent_subagent_run_id {
            Some(parent) if started.get(parent).is_none() => {
                let error = Error::from(Violation::UnknownParent {
                    id: Excerpt::new(parent),
                });
                Err(error.with_path("/parentSubagentRunId"))
            }
            // A subagent belongs to its parent.
            parent => self.start(Subagent, id, parent.as_deref().map(Into::into), at),
        }
    }

    fn end<'e>(&self, kind: EntityKind, id: &'e str, tag: Option<&str>) -> Checked<'e> {
        let entry = self.continued(kind, id, tag)?;
        match entry.is_chunked() {
            true => Err(mixed_forms(kind, id, entry.opened)),
            false => Ok(Update::Close(kind, id)),
        }
    }

    fn start_step(&self, name: &str, tag: Option<&str>, at: EventRef) -> Checked<'static> {
        let key = (name.into(), tag.map(Into::into));
        if let Some(&opened) = self.items.steps().get(&key) {
            return Err(already_open(Step, name, Some(opened), at));
        }
        self.check_one_more_item()?;
        Ok(Update::OpenStep(key))
    }

    fn end_step(&self, name: &str, tag: Option<&str>) -> Checked<'static> {
        let (steps, key) = (self.items.steps(), (name.into(), tag.map(Into::into)));
        if steps.contains_key(&key) {
            return Ok(Update::CloseStep(key));
        }
        Err(match steps.range((name.into(), None)..).next() {
            Some(((open, owner), _)) if **open == *name => {
                wrong_owner(Step, name, owner.as_deref(), tag)
            }
            _ => about(|entity| Violation::NotOpen { entity }, Step, name)
                .with_hint("send STEP_STARTED first"),
        })
    }

    fn set_owner<'e>(&self, kind: EntityKind, id: &'e str, tag: Option<&str>) -> Checked<'e> {
        self.check_retained_bytes()?;
        Ok(Update::SetOwner(kind, id, tag.map(Into::into)))
    }

    /// The open item that an event continues or ends.
    #[inline]
    fn continued(&self, kind: EntityKind, id: &str, tag: Option<&str>) -> Result<&Entry, Error> {
        let entry = self.open(kind, id).ok_or_else(|| self.not_open(kind, id))?;
        check_owner(kind, id, entry.owner.as_deref(), tag).map(|()| entry)
    }

    #[inline]
    fn open(&self, kind: EntityKind, id: &str) -> Option<&Entry> {
        let is_ending = (self.ending.iter()).any(|item| item.kind == kind && *item.id == *id);
        self.items.of(kind).open.get(id).filter(|_| !is_ending)
    }

    fn check_tag(&self, kind: EntityKind, id: &str, tag: Option<&str>) -> Result<(), Error> {
        let owner = self.items.owner(kind, id);
        owner.map_or(Ok(()), |owner| check_owner(kind, id, owner.as_deref(), tag))
    }

    fn check_all_closed(&self) -> Result<(), Error> {
        let open = self.items.explicit().take(MOST_COMPARED);
        let Some(oldest) = open.min_by_key(|it| it.since.number) else {
            return Ok(());
        };
        let end = end_event(oldest.kind, "", None).tag();
        let mut hint = match oldest.kind {
            Subagent => format!(
                "{} opened it, so send SUBAGENT_FINISHED or {end} first",
                oldest.since
            ),
            _ => format!("{} opened it, so send {end} first", oldest.since),
        };
        if let more @ 1.. = self.items.explicit_count() - 1 {
            hint += &format!(" ({more} more open)");
        }
        Err(Error::from(Violation::StillOpen {
            entity: Entity::new(oldest.kind, oldest.id),
        })
        .with_hint(hint))
    }

    fn check_one_more_item(&self) -> Result<(), Error> {
        let open = self.items.open_count() - self.ending.len();
        self.limits.admit(Limit::OpenItems, open + 1)?;
        self.check_retained_bytes()
    }

    /// This counts what is kept already, so the ids of one event can go past the limit.
    fn check_retained_bytes(&self) -> Result<(), Error> {
        (self.limits).admit(Limit::RetainedBytes, self.items.retained_bytes())
    }

    #[cold]
    fn not_open(&self, kind: EntityKind, id: &str) -> Error {
        let entry = self.items.of(kind).get(id);
        let other_kind =
            (KINDS.into_iter()).find_map(|kind| Some((kind, self.open(kind, id)?.opened?)));
        let hint = match (entry.and_then(|entry| entry.closed), other_kind) {
            _ if entry.is_some_and(Entry::is_chunked) => {
                return mixed_forms(kind, id, entry.and_then(|entry| entry.opened));
            }
            (Some(closed), _) => format!("{closed} closed it"),
            (None, Some((other, since))) => format!("only a {other} of that id is, since {since}"),
            (None, None) => format!("no {} in this run has that id", start_name(kind)),
        };
        about(|entity| Violation::NotOpen { entity }, kind, id).with_hint(hint)
    }
}

fn start_name(kind: EntityKind) -> &'static str {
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

fn about(violation: fn(Entity) -> Violation, kind: EntityKind, id: &str) -> Error {
    Error::from(violation(Entity::new(kind, id))).with_path(format!("/{}", kind.id_member()))
}

fn already_open(kind: EntityKind, id: &str, opened: Option<EventRef>, now: EventRef) -> Error {
    match now.is_chunk() || opened.is_some_and(EventRef::is_chunk) {
        true => mixed_forms(kind, id, opened),
        false => about(|entity| Violation::AlreadyOpen { entity }, kind, id)
            .with_optional_hint(opened.map(|opened| format!("{opened} opened it"))),
    }
}

fn mixed_forms(kind: EntityKind, id: &str, opened: Option<EventRef>) -> Error {
    let hint = opened.map(|opened| match opened.is_chunk() {
        true => format!("{opened} opened it, so go on with chunks and send no end"),
        false => format!("{opened} opened it, so go on with explicit events"),
    });
    about(|entity| Violation::MixedForms { entity }, kind, id).with_optional_hint(hint)
}
