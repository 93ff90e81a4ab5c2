//! The ids that snapshots have stated, while the run has no subagent.
//!
//! A snapshot restates hundreds of ids, and hashing them would take longer than writing it. Their
//! owner matters only once there is a second agent, so until then they are only listed.

use super::ids::ENTRY_OVERHEAD;
use crate::EntityKind;

/// The lists may repeat an id, so they are entered once this many have left the history.
const MOST_DISPLACED: usize = 1 << 14;

#[derive(Clone, Debug, Default)]
pub(super) struct History {
    /// In the order of the latest snapshot, which the next one usually starts with.
    latest: List,
    displaced: List,
}

impl History {
    /// Makes `id` the one at `index` of the latest snapshot, where those before it are in place.
    #[inline]
    pub fn set(&mut self, index: usize, kind: EntityKind, id: &str) {
        match self.latest.get(index) {
            Some(former) if former == (kind, id) => return,
            Some(_) => (self.latest).drain(index, |kind, id| self.displaced.push(kind, id)),
            None => {}
        }
        self.latest.push(kind, id);
    }

    pub fn is_full(&self) -> bool {
        self.displaced.ends.len() > MOST_DISPLACED
    }

    /// Gives every id to `take`, and forgets them.
    pub fn drain(&mut self, mut take: impl FnMut(EntityKind, &str)) {
        self.displaced.drain(0, &mut take);
        self.latest.drain(0, take);
    }

    /// What the ids would retain if each had an entry of its own.
    pub fn retained_bytes(&self) -> usize {
        let bytes = |list: &List| list.ends.len() * ENTRY_OVERHEAD + list.text.len();
        bytes(&self.latest) + bytes(&self.displaced)
    }
}

#[derive(Clone, Debug, Default)]
struct List {
    /// Every id, one after the other.
    text: String,
    /// The kind of each id, and where it ends in `text`.
    ends: Vec<(EntityKind, usize)>,
}

impl List {
    #[inline]
    fn get(&self, index: usize) -> Option<(EntityKind, &str)> {
        let &(kind, end) = self.ends.get(index)?;
        Some((kind, &self.text[self.start(index)..end]))
    }

    #[inline]
    fn push(&mut self, kind: EntityKind, id: &str) {
        self.text.push_str(id);
        self.ends.push((kind, self.text.len()));
    }

    /// Gives the ids from `first` on to `take`, and forgets them.
    fn drain(&mut self, first: usize, mut take: impl FnMut(EntityKind, &str)) {
        for (kind, id) in (first..).map_while(|index| self.get(index)) {
            take(kind, id);
        }
        self.text.truncate(self.start(first));
        self.ends.truncate(first);
    }

    #[inline]
    fn start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before].1)
    }
}
