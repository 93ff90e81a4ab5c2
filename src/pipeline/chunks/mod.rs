//! Expands `*_CHUNK` events to start, content and end events.

mod item;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::item::Chunk;
pub(super) use self::item::ChunkedItem;
use crate::{EntityKind, Error, ErrorKind, Event, Limit, Limits, Violation};

/// Chunk expansion alone, with no check of order. A [`Verifier`](super::Verifier) includes it.
///
/// The parent agent and each subagent have at most one chunked item open. It ends just before that
/// agent's next item, or the end of the run.
///
/// ```
/// use agui_wire::Event;
/// use agui_wire::event::TextMessageChunkEvent;
/// use agui_wire::pipeline::ChunkExpander;
///
/// let chunk = TextMessageChunkEvent::new().with_message_id("m").with_delta("Hello");
/// let (mut expander, mut types) = (ChunkExpander::default(), Vec::new());
/// for event in [chunk.into(), Event::run_finished("t", "r")] {
///     expander.expand(event, |event| Ok(types.push(event.kind().as_str())))?;
/// }
/// assert_eq!(types, ["TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_END", "RUN_FINISHED"]);
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ChunkExpander {
    items: ChunkedItems,
}

impl ChunkExpander {
    /// An expander at the start of a stream.
    pub fn new(limits: Limits) -> Self {
        let items = ChunkedItems::new(limits);
        Self { items }
    }

    /// Delivers what `event` stands for, after the ends that it implies. Pass it every event of
    /// the stream, in order. A refused event changes nothing.
    pub fn expand(
        &mut self,
        event: Event<'_>,
        mut deliver: impl FnMut(Event<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let expansion = self.items.expansion(&event);
        match expansion.map_err(|error| error.in_event(event.tag()))? {
            Expansion::Unchanged => deliver(event),
            Expansion::Continues(item) => item.continue_with(event, deliver),
            Expansion::Changes(change) => {
                self.items.apply(&change);
                change.deliver(event, deliver)
            }
        }
    }
}

/// Few items are open at once, and then a B-tree finds one sooner than a key could be hashed.
type ItemMap = BTreeMap<Arc<str>, Arc<ChunkedItem>>;

/// The open chunked items. Finding an event's [`Expansion`] changes nothing, so the event can still
/// be refused afterwards.
#[derive(Clone, Debug, Default)]
pub(super) struct ChunkedItems {
    of_parent: Option<Arc<ChunkedItem>>,
    of_subagents: ItemMap,
    /// For messages, tool calls and reasoning messages.
    by_id: [ItemMap; 3],
    opened: u64,
    retained: usize,
    limits: Limits,
}

/// What an event means for the open chunked items.
pub(super) enum Expansion<'i> {
    /// It is not a chunk, and ends no item.
    Unchanged,
    /// It is a later chunk of this item.
    Continues(&'i ChunkedItem),
    /// It ends items, opens one, or does both.
    Changes(Box<Change>),
}

pub(super) struct Change {
    /// Oldest first.
    pub ends: Vec<Arc<ChunkedItem>>,
    /// The item of which the event is the first chunk.
    pub opens: Option<Arc<ChunkedItem>>,
}

impl Change {
    pub fn deliver(
        &self,
        event: Event<'_>,
        mut deliver: impl FnMut(Event<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.ends.iter().try_for_each(|item| deliver(item.end()))?;
        match &self.opens {
            Some(item) => item.start_with(event, deliver),
            None => deliver(event),
        }
    }
}

impl ChunkedItems {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            ..Self::default()
        }
    }

    #[inline]
    pub fn expansion(&self, event: &Event<'_>) -> Result<Expansion<'_>, Error> {
        let Some(chunk) = Chunk::of(event) else {
            return Ok(
                match self.of_parent.is_none() && self.of_subagents.is_empty() {
                    true => Expansion::Unchanged,
                    false => self.expand_explicit(event),
                },
            );
        };
        match self.continued_by(chunk)? {
            Some(item) => item.check(chunk).map(|()| Expansion::Continues(item)),
            None => self.expand_first_chunk(chunk),
        }
    }

    /// The same in a run whose start was not seen. A chunk that may continue an item from before
    /// then stays as it is.
    #[inline(never)]
    pub fn expansion_after_joining(&self, event: &Event<'_>) -> Result<Expansion<'_>, Error> {
        match (self.expansion(event), Chunk::of(event)) {
            // The parent agent may have an item open too, and then the chunk is the parent's.
            (Ok(Expansion::Continues(item)), Some(chunk))
                if chunk.id.is_none() && chunk.tag != item.owner.as_deref() =>
            {
                Ok(Expansion::Unchanged)
            }
            (Err(error), _) if matches!(error.kind(), ErrorKind::Violation(_)) => {
                Ok(Expansion::Unchanged)
            }
            (expansion, _) => expansion,
        }
    }

    pub fn apply(&mut self, change: &Change) {
        for item in &change.ends {
            self.retained -= item.retained_bytes();
            self.by_id[item.kind as usize].remove(&item.id);
            match &item.owner {
                Some(owner) => self.of_subagents.remove(owner),
                None => self.of_parent.take(),
            };
        }
        if let Some(item) = &change.opens {
            self.opened += 1;
            self.retained += item.retained_bytes();
            self.by_id[item.kind as usize].insert(item.id.clone(), item.clone());
            match &item.owner {
                Some(owner) => self.of_subagents.insert(owner.clone(), item.clone()),
                None => self.of_parent.replace(item.clone()),
            };
        }
    }

    #[inline]
    fn of(&self, owner: Option<&str>) -> Option<&Arc<ChunkedItem>> {
        match owner {
            Some(owner) => self.of_subagents.get(owner),
            None => self.of_parent.as_ref(),
        }
    }

    #[inline]
    fn continued_by(&self, chunk: Chunk<'_>) -> Result<Option<&Arc<ChunkedItem>>, Error> {
        let of_kind = &self.by_id[chunk.kind as usize];
        if let Some(id) = chunk.id {
            return Ok(of_kind.get(id));
        }
        let own = self.of(chunk.tag).filter(|item| item.kind == chunk.kind);
        match own {
            None if chunk.tag.is_none() && of_kind.len() > 1 => Err(ambiguous(chunk.kind)),
            None if chunk.tag.is_none() => Ok(of_kind.values().next()),
            own => Ok(own),
        }
    }

    fn expand_first_chunk(&self, chunk: Chunk<'_>) -> Result<Expansion<'_>, Error> {
        let item = ChunkedItem::open(chunk, self.opened)?;
        let ends = Vec::from_iter(self.of(chunk.tag).cloned());
        let open: usize = self.by_id.iter().map(ItemMap::len).sum();
        self.limits.admit(Limit::OpenItems, open - ends.len() + 1)?;
        self.limits
            .admit(Limit::RetainedBytes, self.retained + item.retained_bytes())?;
        let opens = Some(Arc::new(item));
        Ok(Expansion::Changes(Box::new(Change { ends, opens })))
    }

    fn expand_explicit(&self, event: &Event<'_>) -> Expansion<'_> {
        let mut ends: Vec<_> = match event {
            Event::Raw(_)
            | Event::ActivitySnapshot(_)
            | Event::ActivityDelta(_)
            | Event::ReasoningEncryptedValue(_)
            | Event::SubagentStarted(_) => return Expansion::Unchanged,
            Event::RunStarted(_)
            | Event::RunFinished(_)
            | Event::RunError(_)
            | Event::MessagesSnapshot(_) => self
                .by_id
                .iter()
                .flat_map(ItemMap::values)
                .cloned()
                .collect(),
            _ => match self.of(event.subagent_run_id()) {
                Some(item) => vec![item.clone()],
                None => return Expansion::Unchanged,
            },
        };
        ends.sort_by_key(|item| item.order);
        Expansion::Changes(Box::new(Change { ends, opens: None }))
    }
}

#[cold]
fn ambiguous(kind: EntityKind) -> Error {
    let hint = format!("give it `{}` or `subagentRunId`", kind.id_member());
    Error::from(Violation::AmbiguousChunk).with_hint(hint)
}
