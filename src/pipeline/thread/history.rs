//! The messages of a thread in order, indexed so that no change has to walk them.

use std::collections::{BTreeSet, HashMap};
use std::mem;

use super::index::{Index, IndexSet};
use super::rows::{Place, Rows};
use super::stored::Stored;
use crate::event::{Message, Role, ToolCall};
use crate::pipeline::long_running::calls_of;

/// A short history is not worth rebuilding for its gaps.
const FEW_GAPS: usize = 32;

#[derive(Clone, Debug, Default)]
pub(super) struct History {
    rows: Rows,
    /// Each index compares its keys in the messages themselves, and holds no copy of them.
    by_id: Index<Namesakes>,
    /// Each call's message, and its index there.
    calls: Index<(Place, usize)>,
    /// The tool messages that are not the first of their id, by that id and their call's.
    results: Index<Place>,
    /// The rows before which the results of an earlier call go.
    barriers: IndexSet,
    /// By [`class`]. A place may be listed although its message has gone or is of another class.
    classes: [Vec<Place>; 3],
    /// How many messages have been taken out. Each leaves a place behind, in `rows` or `classes`.
    gaps: usize,
    /// How many snapshots there have been.
    snapshots: u64,
    weight: usize,
}

/// Ids ought to be unique, but a peer that repeats one must not lose a message by it.
#[derive(Clone, Debug)]
struct Namesakes {
    /// The one that events with this id are for.
    first: Place,
    others: BTreeSet<Place>,
}

/// A snapshot speaks for ordinary messages (0), and for another class only if it has one of it.
fn class(message: &Message<'_>) -> usize {
    match message.role() {
        Role::Activity => 1,
        Role::Reasoning => 2,
        _ => 0,
    }
}

impl History {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Stored> + ExactSizeIterator {
        self.rows.iter()
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn get(&self, place: Place) -> Option<&Stored> {
        self.rows.get(place)
    }

    pub fn find(&self, id: &str) -> Option<Place> {
        Some(self.by_id.get(&[id], has_id(&self.rows, id))?.first)
    }

    pub fn find_call(&self, id: &str) -> Option<(Place, usize)> {
        self.calls.get(&[id], is_call(&self.rows, id)).copied()
    }

    pub fn find_result(&self, id: &str, call: &str) -> Option<Place> {
        let is_wanted = is_result(&self.rows, [id, call]);
        let first = Some(self.find(id)?).filter(&is_wanted);
        first.or_else(|| self.results.get(&[id, call], is_wanted).copied())
    }

    /// Changes a message, but not its id, role or list of calls.
    pub fn edit<T>(&mut self, place: Place, change: impl FnOnce(&mut Stored) -> T) -> Option<T> {
        let stored = self.rows.get_mut(place)?;
        self.weight -= stored.weight();
        stored.forget_view();
        let result = change(stored);
        self.weight += stored.weight();
        Some(result)
    }

    /// The call's id must be new.
    pub fn add_call(&mut self, place: Place, call: ToolCall<'static>) {
        if let Some(Some(index)) = self.edit(place, |stored| stored.add_call(call)) {
            self.index_calls(place, index);
        }
    }

    pub fn append(&mut self, message: Message<'static>) -> Place {
        let place = self.rows.add_last();
        self.insert(place, Stored::boxed(message))
    }

    /// Appends, except that a tool message goes after its call's message and the tool and activity
    /// messages directly behind that.
    pub fn add(&mut self, message: Message<'static>) -> Place {
        let caller = match &message {
            Message::Tool(result) => self.find_call(&result.tool_call_id),
            _ => None,
        };
        let place = match caller.and_then(|(place, _)| self.barriers.first_from(place.row() + 1)) {
            Some(row) => self.rows.add_before(row),
            None => self.rows.add_last(),
        };
        self.insert(place, Stored::boxed(message))
    }

    /// Puts a message where one of the same id stands.
    pub fn replace(&mut self, place: Place, message: Message<'static>) {
        self.take(place);
        self.put(place, Stored::boxed(message));
    }

    /// Known messages are replaced where they stand, new ones appended, and the rest removed.
    pub fn reconcile(&mut self, snapshot: &[Message<'_>]) {
        self.snapshots += 1;
        let mut spoken_for = [true, false, false];
        let mut vacated = HashMap::new();
        let kept = Vec::from_iter(snapshot.iter().map(|message| {
            spoken_for[class(message)] = true;
            self.keep_or_vacate(message, &mut vacated)
        }));
        for class in (0..spoken_for.len()).filter(|&class| spoken_for[class]) {
            self.remove_unconfirmed(class);
        }
        self.by_id
            .reserve(kept.iter().filter(|place| place.is_none()).count());
        for (message, kept) in snapshot.iter().zip(kept) {
            if let Some(place) = kept {
                // A message that has just gone may have held the same ids.
                self.index_calls(place, 0);
                continue;
            }
            let place = vacated.get_mut(message.id()).and_then(BTreeSet::pop_first);
            let place = place.unwrap_or_else(|| self.rows.add_last());
            self.insert(place, Stored::boxed(message.clone().into_owned()));
        }
        if self.gaps > self.rows.len() + FEW_GAPS {
            self.close_gaps();
        }
    }

    /// Most of a snapshot is known already, and such a message stays as it is. Otherwise the
    /// messages of that id are taken out, and their places noted in `vacated`.
    fn keep_or_vacate<'m>(
        &mut self,
        message: &'m Message<'_>,
        vacated: &mut HashMap<&'m str, BTreeSet<Place>>,
    ) -> Option<Place> {
        let id = message.id();
        let namesakes = self.by_id.get(&[id], has_id(&self.rows, id))?;
        let stored = self.rows.get_mut(namesakes.first)?;
        if stored.confirmed_by == self.snapshots {
            return None;
        }
        if namesakes.others.is_empty() && stored.is_plainly(message) {
            stored.confirmed_by = self.snapshots;
            return Some(namesakes.first);
        }
        let Namesakes { first, mut others } = self.by_id.remove(&[id], has_id(&self.rows, id))?;
        others.insert(first);
        others.iter().for_each(|&place| drop(self.take(place)));
        vacated.insert(id, others);
        None
    }

    fn remove_unconfirmed(&mut self, spoken_for: usize) {
        let mut places = mem::take(&mut self.classes[spoken_for]);
        places.retain(|&place| {
            let Some(stored) = self.get(place).filter(|it| class(it.bare()) == spoken_for) else {
                return false;
            };
            let is_confirmed = stored.confirmed_by == self.snapshots;
            if !is_confirmed {
                self.remove(place);
            }
            is_confirmed
        });
        self.classes[spoken_for] = places;
    }

    /// Gives every message a new place. The removals have paid for that.
    fn close_gaps(&mut self) {
        let former = mem::take(self);
        self.snapshots = former.snapshots;
        for stored in former.rows.into_messages() {
            let place = self.rows.add_last();
            self.insert(place, stored);
        }
    }

    fn insert(&mut self, place: Place, stored: Box<Stored>) -> Place {
        let id = stored.bare().id();
        let alone = Namesakes {
            first: place,
            others: BTreeSet::new(),
        };
        let namesakes = self.by_id.or_insert(&[id], has_id(&self.rows, id), alone);
        if namesakes.first != place {
            namesakes.others.insert(place);
            if let Some(key) = result_key(stored.bare()) {
                (self.results).or_insert(&key, is_result(&self.rows, key), place);
            }
        }
        self.put(place, stored);
        place
    }

    /// Undoes [`insert`](Self::insert).
    fn remove(&mut self, place: Place) -> Option<()> {
        let id = self.rows.get(place)?.bare().id();
        let namesakes = self.by_id.get_mut(&[id], has_id(&self.rows, id))?;
        if !namesakes.others.remove(&place) {
            match namesakes.others.pop_first() {
                Some(next) => namesakes.first = next,
                None => drop(self.by_id.remove(&[id], has_id(&self.rows, id))),
            }
        }
        self.take(place).map(drop)
    }

    /// Stores a message, and enters it in the indexes that are not by its id.
    fn put(&mut self, place: Place, stored: Box<Stored>) {
        let message = stored.bare();
        if place.ends_row() && !matches!(message.role(), Role::Tool | Role::Activity) {
            self.barriers.insert(place.row());
        }
        self.classes[class(message)].push(place);
        self.weight += stored.weight();
        self.rows.put(place, stored);
        self.index_calls(place, 0);
    }

    /// Enters a message's calls from the one at `start`.
    fn index_calls(&mut self, place: Place, start: usize) -> Option<()> {
        let (rows, message) = (&self.rows, self.rows.get(place)?.bare());
        for (index, call) in calls_of(message).iter().enumerate().skip(start) {
            (self.calls).or_insert(&[&call.id], is_call(rows, &call.id), (place, index));
        }
        Some(())
    }

    /// Undoes [`put`](Self::put).
    fn take(&mut self, place: Place) -> Option<Box<Stored>> {
        let stored = self.rows.take(place)?;
        for (index, call) in calls_of(stored.bare()).iter().enumerate() {
            self.calls.remove(&[&call.id], |it| *it == (place, index));
        }
        if let Some(key) = result_key(stored.bare()) {
            self.results.remove(&key, |it| *it == place);
        }
        if place.ends_row() {
            self.barriers.remove(place.row());
        }
        self.gaps += 1;
        self.weight -= stored.weight();
        Some(stored)
    }
}

fn has_id(rows: &Rows, id: &str) -> impl Fn(&Namesakes) -> bool {
    move |it| rows.get(it.first).is_some_and(|it| it.bare().id() == id)
}

fn is_call(rows: &Rows, id: &str) -> impl Fn(&(Place, usize)) -> bool {
    move |&(place, index)| {
        let call = rows
            .get(place)
            .and_then(|it| calls_of(it.bare()).get(index));
        call.is_some_and(|call| call.id == id)
    }
}

fn is_result(rows: &Rows, key: [&str; 2]) -> impl Fn(&Place) -> bool {
    move |&place| rows.get(place).and_then(|it| result_key(it.bare())) == Some(key)
}

fn result_key<'m>(message: &'m Message<'_>) -> Option<[&'m str; 2]> {
    match message {
        Message::Tool(result) => Some([&result.id, &result.tool_call_id]),
        _ => None,
    }
}
