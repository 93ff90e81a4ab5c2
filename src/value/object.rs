use std::hash::{BuildHasher, RandomState};
use std::{fmt, slice, vec};

use hashbrown::HashTable;
use smol_str::SmolStr;

use super::{Entries, Json};

/// Up to this many slots, a search is faster than a hash.
const UNINDEXED_SLOTS: usize = 16;

/// A JSON object that keeps its members in order. Finding, adding and removing one take constant time.
///
/// Two objects are equal if they have the same members, in whatever order.
///
/// ```
/// use agui_wire::Json;
/// use agui_wire::value::Object;
///
/// let mut object = Object::from_iter([("b", 1), ("a", 2)]);
/// object.insert("c", true);
/// object.remove("a");
/// assert_eq!(Json::from(object).to_string(), r#"{"b":1,"c":true}"#);
/// ```
#[derive(Clone, Default)]
pub struct Object {
    /// Removing a member leaves a hole, so that the others keep their slots.
    slots: Vec<Slot>,
    index: Option<Box<Index>>,
}

/// A key of up to 23 bytes is held in place, which saves over half of a tree's allocations.
type Slot = Option<(SmolStr, Json)>;

#[derive(Clone)]
struct Index {
    table: HashTable<usize>,
    hasher: RandomState,
}

impl Object {
    /// An empty object.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the members of an encoded object, whose keys are known to differ.
    pub(super) fn from_entries(entries: Entries<'_>) -> Self {
        let mut slots = Vec::with_capacity(entries.clone().count());
        for (key, value) in entries {
            slots.push(Some((SmolStr::new(key), Json::from_view(value))));
        }
        let mut object = Self { slots, index: None };
        object.reindex();
        object
    }

    /// The number of members.
    pub fn len(&self) -> usize {
        match &self.index {
            Some(index) => index.table.len(),
            None => self.iter().count(),
        }
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether there is a member of this name.
    pub fn contains_key(&self, key: &str) -> bool {
        self.slot_of(key).is_some()
    }

    /// The member of this name.
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.slots[self.slot_of(key)?]
            .as_ref()
            .map(|(_, value)| value)
    }

    /// The member of this name, for changing.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Json> {
        let slot = self.slot_of(key)?;
        self.slots[slot].as_mut().map(|(_, value)| value)
    }

    /// Adds a member at the end, or replaces one where it stands and returns the old value.
    pub fn insert(&mut self, key: impl Into<String>, value: impl Into<Json>) -> Option<Json> {
        let (key, value) = (key.into(), value.into());
        if let Some(old) = self.get_mut(&key) {
            return Some(std::mem::replace(old, value));
        }
        self.slots.push(Some((key.into(), value)));
        match &mut self.index {
            Some(index) => index.add(&self.slots, self.slots.len() - 1),
            None if self.slots.len() > UNINDEXED_SLOTS => self.reindex(),
            None => {}
        }
        None
    }

    /// Removes a member. The others keep their order.
    pub fn remove(&mut self, key: &str) -> Option<Json> {
        let (_, _, value) = self.detach(key)?;
        if self.slots.len() > 2 * self.len() + UNINDEXED_SLOTS {
            self.retain(|_, _| true);
        }
        Some(value)
    }

    /// Removes the members for which `keep` is false.
    pub fn retain(&mut self, mut keep: impl FnMut(&str, &mut Json) -> bool) {
        let before = self.slots.len();
        self.slots
            .retain_mut(|slot| slot.as_mut().is_some_and(|(key, value)| keep(key, value)));
        if self.slots.len() != before {
            self.reindex();
        }
    }

    /// The members, in order.
    pub fn iter(&self) -> Members<'_> {
        Members(self.slots.iter())
    }

    /// The members, in order, for changing.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&str, &mut Json)> {
        self.slots
            .iter_mut()
            .flatten()
            .map(|(key, value)| (&**key, value))
    }

    /// Removes a member and gives its slot, which stays free until the next [`remove`](Self::remove)
    /// or [`retain`](Self::retain).
    pub(crate) fn detach(&mut self, key: &str) -> Option<(usize, String, Json)> {
        let slot = self.slot_of(key)?;
        if let Some(index) = &mut self.index {
            index.forget(key, slot);
        }
        let (key, value) = self.slots[slot].take()?;
        Some((slot, key.into(), value))
    }

    /// Undoes [`detach`](Self::detach).
    pub(crate) fn reattach(&mut self, slot: usize, key: String, value: Json) {
        self.slots[slot] = Some((key.into(), value));
        if let Some(index) = &mut self.index {
            index.add(&self.slots, slot);
        }
    }

    /// Undoes the [`insert`](Self::insert) of a new member.
    pub(crate) fn pop(&mut self) -> Option<Json> {
        let (key, value) = self.slots.pop()??;
        if let Some(index) = &mut self.index {
            index.forget(&key, self.slots.len());
        }
        Some(value)
    }

    /// The empty slots, which an iterator has to pass too.
    pub(crate) fn gaps(&self) -> usize {
        self.slots.len() - self.len()
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        self.slots.shrink_to_fit();
    }

    fn slot_of(&self, key: &str) -> Option<usize> {
        let holds_key = |slot: &usize| key_in(&self.slots, *slot) == Some(key);
        match &self.index {
            Some(index) => index
                .table
                .find(index.hasher.hash_one(key), holds_key)
                .copied(),
            None => (0..self.slots.len()).find(holds_key),
        }
    }

    fn reindex(&mut self) {
        self.index = (self.slots.len() > UNINDEXED_SLOTS).then(|| {
            let mut index = Box::new(Index {
                table: HashTable::with_capacity(self.slots.len()),
                hasher: RandomState::new(),
            });
            for slot in 0..self.slots.len() {
                index.add(&self.slots, slot);
            }
            index
        });
    }
}

impl Index {
    fn add(&mut self, slots: &[Slot], slot: usize) {
        if slots[slot].is_some() {
            let hash = |slot: &usize| {
                self.hasher
                    .hash_one(key_in(slots, *slot).unwrap_or_default())
            };
            self.table.insert_unique(hash(&slot), slot, hash);
        }
    }

    fn forget(&mut self, key: &str, slot: usize) {
        if let Ok(entry) = self
            .table
            .find_entry(self.hasher.hash_one(key), |&each| each == slot)
        {
            entry.remove();
        }
    }
}

fn key_in(slots: &[Slot], slot: usize) -> Option<&str> {
    slots[slot].as_ref().map(|(key, _)| &**key)
}

impl<K: Into<String>, V: Into<Json>> FromIterator<(K, V)> for Object {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(members: I) -> Self {
        let mut object = Self::new();
        object.extend(members);
        object
    }
}

impl<K: Into<String>, V: Into<Json>> Extend<(K, V)> for Object {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, members: I) {
        for (key, value) in members {
            self.insert(key, value);
        }
    }
}

impl<'o> IntoIterator for &'o Object {
    type Item = (&'o str, &'o Json);
    type IntoIter = Members<'o>;

    fn into_iter(self) -> Members<'o> {
        self.iter()
    }
}

impl IntoIterator for Object {
    type Item = (String, Json);
    type IntoIter = IntoMembers;

    fn into_iter(self) -> IntoMembers {
        IntoMembers(self.slots.into_iter())
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len()
            && self
                .iter()
                .all(|(key, value)| other.get(key) == Some(value))
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// The members of an [`Object`], borrowed.
#[derive(Clone, Debug)]
pub struct Members<'o>(slice::Iter<'o, Slot>);

impl<'o> Iterator for Members<'o> {
    type Item = (&'o str, &'o Json);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (key, value) = self.0.find_map(Option::as_ref)?;
        Some((key, value))
    }
}

/// The members of an [`Object`], moved out of it.
#[derive(Clone, Debug)]
pub struct IntoMembers(vec::IntoIter<Slot>);

impl Iterator for IntoMembers {
    type Item = (String, Json);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (key, value) = self.0.find_map(|slot| slot)?;
        Some((key.into(), value))
    }
}
