//! The ids of one kind that a run has used, with their owners.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use crate::event::EventType;

/// A subagent's id, or `None` for the parent agent.
pub(super) type Owner = Option<Arc<str>>;

/// An entry, its two allocations and its share of a map that is half empty.
pub(super) const ENTRY_OVERHEAD: usize = 224;

/// Names an earlier event in an error.
#[derive(Clone, Copy, Debug)]
pub(super) struct EventRef {
    pub number: u64,
    pub kind: EventType,
}

impl EventRef {
    pub fn is_chunk(self) -> bool {
        use EventType::{ReasoningMessageChunk, TextMessageChunk, ToolCallChunk};
        matches!(
            self.kind,
            TextMessageChunk | ToolCallChunk | ReasoningMessageChunk
        )
    }
}

impl fmt::Display for EventRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "event {} ({})", self.number, self.kind)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Entry {
    pub owner: Owner,
    /// `None` if it was not streamed, but came whole or in a snapshot.
    pub opened: Option<EventRef>,
    pub closed: Option<EventRef>,
}

impl Entry {
    pub fn is_chunked(&self) -> bool {
        self.opened.is_some_and(EventRef::is_chunk)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Ids {
    /// Few are open at once, and then a B-tree finds one sooner than its id could be hashed.
    pub open: BTreeMap<Arc<str>, Entry>,
    /// The open ones that were not chunked, and so need an end.
    pub explicit: BTreeMap<Arc<str>, EventRef>,
    rest: HashMap<Arc<str>, Entry>,
    pub retained: usize,
}

impl Ids {
    pub fn get(&self, id: &str) -> Option<&Entry> {
        self.open.get(id).or_else(|| self.rest.get(id))
    }

    pub fn set_owner(&mut self, id: &str, owner: Owner) {
        self.retained += owner.as_deref().map_or(0, str::len);
        match self.open.get_mut(id).or_else(|| self.rest.get_mut(id)) {
            Some(entry) => {
                let former = std::mem::replace(&mut entry.owner, owner);
                self.retained -= former.as_deref().map_or(0, str::len);
            }
            None => {
                self.retained += ENTRY_OVERHEAD + id.len();
                self.rest.insert(
                    id.into(),
                    Entry {
                        owner,
                        ..Entry::default()
                    },
                );
            }
        }
    }

    /// Opens an id that has been given an owner.
    pub fn open(&mut self, id: &str, at: EventRef) {
        if let Some((id, mut entry)) = self.rest.remove_entry(id) {
            entry.opened = Some(at);
            if !at.is_chunk() {
                self.explicit.insert(id.clone(), at);
            }
            self.open.insert(id, entry);
        }
    }

    pub fn close(&mut self, id: &str, at: EventRef) {
        if let Some((id, mut entry)) = self.open.remove_entry(id) {
            entry.closed = Some(at);
            self.explicit.remove(&id);
            self.rest.insert(id, entry);
        }
    }
}
