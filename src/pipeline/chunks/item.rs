//! One chunked item, and the explicit events that its chunks stand for.

use std::sync::Arc;

use crate::event::{
    BaseEvent, ReasoningMessageContentEvent, TextMessageContentEvent, TextMessageRole,
    TextMessageStartEvent, ToolCallArgsEvent, ToolCallStartEvent,
};
use crate::pipeline::ends::end_event;
use crate::pipeline::implied::check_implied;
use crate::pipeline::owners::check_owner;
use crate::{Entity, EntityKind, Error, Event, Violation};

/// What the three kinds of chunk say about their item.
#[derive(Clone, Copy)]
pub(super) struct Chunk<'e> {
    pub kind: EntityKind,
    pub id: Option<&'e str>,
    pub tag: Option<&'e str>,
    role: Option<TextMessageRole>,
    name: Option<&'e str>,
    parent: Option<&'e str>,
}

impl<'e> Chunk<'e> {
    #[inline]
    pub(super) fn of(event: &'e Event<'_>) -> Option<Self> {
        let bare = |kind, id: &'e Option<_>, tag: &'e Option<_>| Self {
            kind,
            id: Option::<std::borrow::Cow<'_, str>>::as_deref(id),
            tag: Option::<std::borrow::Cow<'_, str>>::as_deref(tag),
            role: None,
            name: None,
            parent: None,
        };
        Some(match event {
            Event::TextMessageChunk(it) => Self {
                role: it.role,
                name: it.name.as_deref(),
                ..bare(EntityKind::Message, &it.message_id, &it.subagent_run_id)
            },
            Event::ToolCallChunk(it) => Self {
                name: it.tool_call_name.as_deref(),
                parent: it.parent_message_id.as_deref(),
                ..bare(EntityKind::ToolCall, &it.tool_call_id, &it.subagent_run_id)
            },
            Event::ReasoningMessageChunk(it) => bare(
                EntityKind::ReasoningMessage,
                &it.message_id,
                &it.subagent_run_id,
            ),
            _ => return None,
        })
    }
}

/// The chunked item that one agent has open.
#[derive(Debug)]
pub(in crate::pipeline) struct ChunkedItem {
    pub kind: EntityKind,
    pub id: Arc<str>,
    pub(super) owner: Option<Arc<str>>,
    pub(super) order: u64,
    role: TextMessageRole,
    name: Option<Box<str>>,
    parent: Option<Box<str>>,
}

impl ChunkedItem {
    /// The item itself, its allocations and its places in two maps.
    const OVERHEAD: usize = 256;

    pub(super) fn open(chunk: Chunk<'_>, order: u64) -> Result<Self, Error> {
        let lacks = |member| {
            Error::from(Violation::IncompleteFirstChunk { member }).with_path(format!("/{member}"))
        };
        let id = chunk.id.ok_or_else(|| {
            let hint = "no chunked item is open for it to continue, and most other events end one";
            lacks(chunk.kind.id_member()).with_hint(hint)
        })?;
        if chunk.kind == EntityKind::ToolCall && chunk.name.is_none() {
            return Err(lacks("toolCallName"));
        }
        Ok(Self {
            kind: chunk.kind,
            id: id.into(),
            owner: chunk.tag.map(Into::into),
            order,
            role: chunk.role.unwrap_or(TextMessageRole::Assistant),
            name: chunk.name.map(Into::into),
            parent: chunk.parent.map(Into::into),
        })
    }

    pub(super) fn retained_bytes(&self) -> usize {
        let texts = [
            self.owner.as_deref(),
            self.name.as_deref(),
            self.parent.as_deref(),
        ];
        Self::OVERHEAD + self.id.len() + texts.into_iter().flatten().map(str::len).sum::<usize>()
    }

    /// A later chunk may repeat what the first one said, but not change it.
    #[inline]
    pub(super) fn check(&self, chunk: Chunk<'_>) -> Result<(), Error> {
        check_owner(self.kind, &self.id, self.owner.as_deref(), chunk.tag)?;
        check_implied(self.kind.id_member(), chunk.id, Some(&self.id))?;
        check_implied("subagentRunId", chunk.tag, self.owner.as_deref())?;
        if chunk.role.is_some_and(|role| role != self.role) {
            Err(self.conflict("role"))
        } else if chunk.name.is_some() && chunk.name != self.name.as_deref() {
            Err(self.conflict(match self.kind {
                EntityKind::ToolCall => "toolCallName",
                _ => "name",
            }))
        } else if chunk.parent.is_some() && chunk.parent != self.parent.as_deref() {
            Err(self.conflict("parentMessageId"))
        } else {
            Ok(())
        }
    }

    #[cold]
    fn conflict(&self, member: &'static str) -> Error {
        let entity = Entity::new(self.kind, &self.id);
        Error::from(Violation::ConflictingChunk { entity, member }).with_path(format!("/{member}"))
    }

    pub fn start(&self) -> Event<'_> {
        let (id, name) = (&*self.id, self.name.as_deref());
        let start: Event<'_> = match self.kind {
            EntityKind::Message => TextMessageStartEvent {
                name: name.map(Into::into),
                ..TextMessageStartEvent::new(id).with_role(self.role)
            }
            .into(),
            EntityKind::ToolCall => ToolCallStartEvent {
                parent_message_id: self.parent.as_deref().map(Into::into),
                ..ToolCallStartEvent::new(id, name.unwrap_or_default())
            }
            .into(),
            _ => Event::reasoning_message_start(id),
        };
        start.attributed_to(self.owner.as_deref())
    }

    pub(super) fn end(&self) -> Event<'_> {
        end_event(self.kind, &self.id, self.owner.as_deref())
    }

    /// Delivers the first chunk.
    pub(super) fn start_with(
        &self,
        chunk: Event<'_>,
        mut deliver: impl FnMut(Event<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut start = self.start();
        start.base_mut().metadata = chunk.base().metadata.as_ref().map(|it| it.borrowed());
        deliver(start)?;
        self.content(chunk, false).map_or(Ok(()), deliver)
    }

    /// Delivers a later chunk.
    #[inline]
    pub fn continue_with(
        &self,
        chunk: Event<'_>,
        deliver: impl FnOnce(Event<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.content(chunk, true).map_or(Ok(()), deliver)
    }

    /// A chunk with no delta still yields content if nothing else would carry what it has.
    #[inline]
    fn content<'e>(&'e self, chunk: Event<'e>, sole_event: bool) -> Option<Event<'e>> {
        let (base, delta) = match chunk {
            Event::TextMessageChunk(it) => (it.base, it.delta),
            Event::ToolCallChunk(it) => (it.base, it.delta),
            Event::ReasoningMessageChunk(it) => (it.base, it.delta),
            _ => return None,
        };
        let has_extras = base.raw_event.is_some() || (sole_event && base.metadata.is_some());
        let delta = delta.or(has_extras.then_some("".into()))?;
        let base = BaseEvent {
            timestamp: None,
            ..base
        };
        let (id, subagent_run_id) = ((*self.id).into(), self.owner.as_deref().map(Into::into));
        Some(match self.kind {
            EntityKind::Message => TextMessageContentEvent {
                base,
                subagent_run_id,
                message_id: id,
                delta,
            }
            .into(),
            EntityKind::ToolCall => ToolCallArgsEvent {
                base,
                subagent_run_id,
                tool_call_id: id,
                delta,
            }
            .into(),
            _ => ReasoningMessageContentEvent {
                base,
                subagent_run_id,
                message_id: id,
                delta,
            }
            .into(),
        })
    }
}
