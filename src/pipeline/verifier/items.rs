//! What is opened and closed inside a run, and who owns it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::refusals::{about, already_open, mixed_forms, start_name};
use super::register::{ENTRY_OVERHEAD, Entry, Owner, Register, Stamp};
use crate::EntityKind::{
    Activity, Message, ReasoningMessage, ReasoningSpan, Step, Subagent, ToolCall,
};
use crate::event::{
    self, ReasoningEncryptedValueSubtype, SubagentStartedEvent, ToolCallStartEvent,
};
use crate::pipeline::ends::end_event;
use crate::pipeline::implied::check_implied;
use crate::pipeline::owners::{check_owner, wrong_owner};
use crate::{Entity, EntityKind, Error, Event, Excerpt, Limit, Limits, Violation};

/// The kinds that have a register, in the order of their discriminants.
const REGISTERED: [EntityKind; 6] = [
    Message,
    ToolCall,
    ReasoningMessage,
    ReasoningSpan,
    Activity,
    Subagent,
];

/// A refusal names the oldest of this many open items, so that its cost does not grow with them.
const MOST_COMPARED: usize = 64;

/// A made-up end leaves out a longer tag. Many small items can inherit one, and would each repeat it.
const LONGEST_REPEATED_TAG: usize = 128;

/// Each rule checks all that it has to before it changes anything.
#[derive(Clone, Debug, Default)]
pub(super) struct Items {
    registers: [Register; REGISTERED.len()],
    /// The open steps, by name and owner.
    steps: BTreeMap<(Box<str>, Owner), Stamp>,
    retained_by_steps: usize,
    limits: Limits,
}

/// Something that is open, and needs an end.
struct Open<'i> {
    kind: EntityKind,
    id: &'i str,
    /// Only a step is known by its owner too.
    step_owner: Option<&'i str>,
    since: Stamp,
}

impl Items {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            ..Self::default()
        }
    }

    #[inline]
    pub fn accept(&mut self, event: &Event<'_>, stamp: Stamp) -> Result<(), Error> {
        let (kind, id, tag) = match event {
            Event::TextMessageContent(it) => (Message, &it.message_id, &it.subagent_run_id),
            Event::ToolCallArgs(it) => (ToolCall, &it.tool_call_id, &it.subagent_run_id),
            Event::ReasoningMessageContent(it) => {
                (ReasoningMessage, &it.message_id, &it.subagent_run_id)
            }
            _ => return self.accept_structure(event, stamp),
        };
        self.continued(kind, id, tag.as_deref()).map(drop)
    }

    pub fn close(&mut self, kind: EntityKind, id: &str, stamp: Stamp) {
        self.of_mut(kind).close(id, stamp);
    }

    pub fn undo_close(&mut self, kind: EntityKind, id: &str) {
        self.of_mut(kind).open(id, None);
    }

    pub fn closing_events(&self) -> Vec<Event<'static>> {
        let mut open: Vec<_> = self.explicit().collect();
        open.sort_by_key(|it| (it.kind == Subagent, Reverse(it.since.number)));
        let ends = open.iter().map(|it| {
            let tag = match it.kind {
                Step => it.step_owner,
                kind => (self.owner(kind, it.id).and_then(Owner::as_deref))
                    .filter(|tag| tag.len() <= LONGEST_REPEATED_TAG),
            };
            end_event(it.kind, it.id, tag)
        });
        ends.map(Event::into_owned).collect()
    }

    /// Judges an event that ends every chunked item, before the work of ending them.
    #[inline]
    pub fn check_ahead(&self, event: &Event<'_>) -> Result<(), Error> {
        match event {
            Event::RunFinished(_) => self.check_all_closed(),
            Event::MessagesSnapshot(_) => self.admit_bytes(),
            _ => Ok(()),
        }
    }

    fn accept_structure(&mut self, event: &Event<'_>, stamp: Stamp) -> Result<(), Error> {
        let tag = event.subagent_run_id();
        match event {
            Event::TextMessageStart(it) => self.start(Message, &it.message_id, tag, stamp),
            Event::TextMessageEnd(it) => self.end(Message, &it.message_id, tag, stamp),
            Event::ToolCallStart(it) => self.start_call(it, stamp),
            Event::ToolCallEnd(it) => self.end(ToolCall, &it.tool_call_id, tag, stamp),
            // A result that reuses the id of an open message does not take it from its owner.
            Event::ToolCallResult(it) if self.of(Message).open.contains_key(&*it.message_id) => {
                Ok(())
            }
            Event::ToolCallResult(it) => self.assign(Message, &it.message_id, tag),
            Event::ReasoningStart(it) => self.start(ReasoningSpan, &it.message_id, tag, stamp),
            Event::ReasoningEnd(it) => self.end(ReasoningSpan, &it.message_id, tag, stamp),
            Event::ReasoningMessageStart(it) => {
                self.start(ReasoningMessage, &it.message_id, tag, stamp)
            }
            Event::ReasoningMessageEnd(it) => {
                self.end(ReasoningMessage, &it.message_id, tag, stamp)
            }
            Event::ReasoningEncryptedValue(it) => {
                let kind = match it.subtype {
                    ReasoningEncryptedValueSubtype::ToolCall => ToolCall,
                    _ if self.owner(Message, &it.entity_id).is_some() => Message,
                    _ => ReasoningMessage,
                };
                self.check_tag(kind, &it.entity_id, tag)
            }
            Event::ActivitySnapshot(it) => match self.owner(Activity, &it.message_id) {
                Some(_) if it.replace == Some(false) => Ok(()),
                _ => self.assign(Activity, &it.message_id, tag),
            },
            Event::ActivityDelta(it) => self.check_tag(Activity, &it.message_id, tag),
            Event::StepStarted(it) => self.start_step(&it.step_name, tag, stamp),
            Event::StepFinished(it) => self.end_step(&it.step_name, tag),
            Event::SubagentStarted(it) => self.start_subagent(it, stamp),
            Event::SubagentFinished(it) => self.end(Subagent, &it.subagent_run_id, None, stamp),
            Event::SubagentError(it) => self.end(Subagent, &it.subagent_run_id, None, stamp),
            Event::MessagesSnapshot(it) => {
                self.take_owners(&it.messages);
                Ok(())
            }
            Event::RunStarted(it) => {
                *self = Self::new(self.limits);
                self.take_owners(it.input.as_ref().map_or(&[], |input| &input.messages));
                Ok(())
            }
            Event::RunError(_) => {
                *self = Self::new(self.limits);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn start(
        &mut self,
        kind: EntityKind,
        id: &str,
        tag: Option<&str>,
        stamp: Stamp,
    ) -> Result<(), Error> {
        self.start_owned(kind, id, tag.map(Into::into), stamp)
    }

    /// An id that the run has used before keeps its owner.
    fn start_owned(
        &mut self,
        kind: EntityKind,
        id: &str,
        owner: Owner,
        stamp: Stamp,
    ) -> Result<(), Error> {
        if let Some(entry) = self.of(kind).open.get(id) {
            return Err(already_open(kind, id, entry.opened, stamp));
        }
        self.check_tag(kind, id, owner.as_deref())?;
        self.admit_item()?;
        let owner = self.owner(kind, id).cloned().unwrap_or(owner);
        self.of_mut(kind).set_owner(id, owner);
        self.of_mut(kind).open(id, Some(stamp));
        Ok(())
    }

    /// A call belongs to whoever owns its parent message.
    fn start_call(&mut self, call: &ToolCallStartEvent<'_>, stamp: Stamp) -> Result<(), Error> {
        let (id, tag) = (&call.tool_call_id, call.subagent_run_id.as_deref());
        let parent = call.parent_message_id.as_deref();
        let Some((parent, inherited)) = parent.and_then(|id| Some((id, self.owner(Message, id)?)))
        else {
            return self.start(ToolCall, id, tag, stamp);
        };
        check_owner(Message, parent, inherited.as_deref(), tag)?;
        check_implied("subagentRunId", tag, inherited.as_deref())?;
        match self.owner(ToolCall, id) {
            Some(owner) if owner != inherited => {
                let error = wrong_owner(ToolCall, id, owner.as_deref(), inherited.as_deref());
                Err(error.with_path("/parentMessageId"))
            }
            _ => self.start_owned(ToolCall, id, inherited.clone(), stamp),
        }
    }

    fn start_subagent(
        &mut self,
        event: &SubagentStartedEvent<'_>,
        stamp: Stamp,
    ) -> Result<(), Error> {
        let (id, started) = (&event.subagent_run_id, self.of(Subagent));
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
            _ => self.start(Subagent, id, None, stamp),
        }
    }

    #[inline]
    fn continued(&self, kind: EntityKind, id: &str, tag: Option<&str>) -> Result<&Entry, Error> {
        let entry = self
            .of(kind)
            .open
            .get(id)
            .ok_or_else(|| self.not_open(kind, id))?;
        check_owner(kind, id, entry.owner.as_deref(), tag).map(|()| entry)
    }

    fn end(
        &mut self,
        kind: EntityKind,
        id: &str,
        tag: Option<&str>,
        stamp: Stamp,
    ) -> Result<(), Error> {
        let entry = self.continued(kind, id, tag)?;
        if entry.is_chunked() {
            return Err(mixed_forms(kind, id, entry.opened));
        }
        self.close(kind, id, stamp);
        Ok(())
    }

    fn start_step(&mut self, name: &str, tag: Option<&str>, stamp: Stamp) -> Result<(), Error> {
        let key = (name.into(), tag.map(Into::into));
        if let Some(&opened) = self.steps.get(&key) {
            return Err(already_open(Step, name, Some(opened), stamp));
        }
        self.admit_item()?;
        self.retained_by_steps += step_weight(name, tag);
        self.steps.insert(key, stamp);
        Ok(())
    }

    fn end_step(&mut self, name: &str, tag: Option<&str>) -> Result<(), Error> {
        if self
            .steps
            .remove(&(name.into(), tag.map(Into::into)))
            .is_some()
        {
            self.retained_by_steps -= step_weight(name, tag);
            return Ok(());
        }
        Err(match self.steps.range((name.into(), None)..).next() {
            Some(((open, owner), _)) if **open == *name => {
                wrong_owner(Step, name, owner.as_deref(), tag)
            }
            _ => about(|entity| Violation::NotOpen { entity }, Step, name)
                .with_hint("send STEP_STARTED first"),
        })
    }

    /// Notes the owner of something that arrives whole.
    fn assign(&mut self, kind: EntityKind, id: &str, tag: Option<&str>) -> Result<(), Error> {
        self.admit_bytes()?;
        self.of_mut(kind).set_owner(id, tag.map(Into::into));
        Ok(())
    }

    fn take_owners(&mut self, messages: &[event::Message<'_>]) {
        for message in messages {
            let (id, owner): (_, Owner) = (message.id(), message.subagent_run_id().map(Into::into));
            let kind = match message {
                event::Message::Activity(_) => Activity,
                event::Message::Reasoning(_) => ReasoningMessage,
                _ => Message,
            };
            if kind == ReasoningMessage && self.of(ReasoningSpan).get(id).is_some() {
                self.of_mut(ReasoningSpan).set_owner(id, owner.clone());
            }
            if let event::Message::Assistant(it) = message {
                for call in it.tool_calls.iter().flatten() {
                    self.of_mut(ToolCall).set_owner(&call.id, owner.clone());
                }
            }
            self.of_mut(kind).set_owner(id, owner);
        }
    }

    /// A reasoning span and a reasoning message with one id share their owner.
    fn owner(&self, kind: EntityKind, id: &str) -> Option<&Owner> {
        let entry = self.of(kind).get(id).or_else(|| match kind {
            ReasoningMessage => self.of(ReasoningSpan).get(id),
            ReasoningSpan => self.of(ReasoningMessage).get(id),
            _ => None,
        });
        entry.map(|entry| &entry.owner)
    }

    fn check_tag(&self, kind: EntityKind, id: &str, tag: Option<&str>) -> Result<(), Error> {
        let owner = self.owner(kind, id);
        owner.map_or(Ok(()), |owner| check_owner(kind, id, owner.as_deref(), tag))
    }

    fn check_all_closed(&self) -> Result<(), Error> {
        let open = self.explicit().take(MOST_COMPARED);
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
        let registered: usize = self.registers.iter().map(|it| it.explicit.len()).sum();
        if let more @ 1.. = registered + self.steps.len() - 1 {
            hint += &format!(" ({more} more open)");
        }
        Err(Error::from(Violation::StillOpen {
            entity: Entity::new(oldest.kind, oldest.id),
        })
        .with_hint(hint))
    }

    #[cold]
    fn not_open(&self, kind: EntityKind, id: &str) -> Error {
        let entry = self.of(kind).get(id);
        let other_kind = (REGISTERED.into_iter())
            .find_map(|kind| Some((kind, self.of(kind).open.get(id)?.opened?)));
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

    fn explicit(&self) -> impl Iterator<Item = Open<'_>> {
        let registered = REGISTERED.into_iter().flat_map(move |kind| {
            self.of(kind).explicit.iter().map(move |(id, &since)| Open {
                kind,
                id,
                step_owner: None,
                since,
            })
        });
        registered.chain(self.steps.iter().map(|((id, owner), &since)| Open {
            kind: Step,
            id,
            step_owner: owner.as_deref(),
            since,
        }))
    }

    fn open_count(&self) -> usize {
        self.steps.len() + self.registers.iter().map(|it| it.open.len()).sum::<usize>()
    }

    fn admit_item(&self) -> Result<(), Error> {
        self.limits.admit(Limit::OpenItems, self.open_count() + 1)?;
        self.admit_bytes()
    }

    /// Judges what is kept already, so the limit can be passed by the ids of one event.
    fn admit_bytes(&self) -> Result<(), Error> {
        let registered: usize = self.registers.iter().map(|it| it.retained).sum();
        self.limits
            .admit(Limit::RetainedBytes, registered + self.retained_by_steps)
    }

    #[inline]
    fn of(&self, kind: EntityKind) -> &Register {
        &self.registers[kind as usize]
    }

    fn of_mut(&mut self, kind: EntityKind) -> &mut Register {
        &mut self.registers[kind as usize]
    }
}

fn step_weight(name: &str, tag: Option<&str>) -> usize {
    ENTRY_OVERHEAD + name.len() + tag.map_or(0, str::len)
}
