//! The messages of a thread in order, indexed so that no change has to walk them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::stored::Stored;
use crate::event::{Message, Role, ToolCall};
use crate::pipeline::long_running::calls_of;

/// Sorts the messages, and stays the same while a message is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    /// The serial number of the appended message that this is, or stands before.
    anchor: u64,
    /// An inserted message's own serial number, or `APPENDED`.
    rank: u64,
}

const APPENDED: u64 = u64::MAX;

#[derive(Clone, Debug, Default)]
pub(super) struct History {
    messages: BTreeMap<Place, Box<Stored>>,
    by_id: HashMap<Box<str>, Namesakes>,
    /// Each call's message, and its index there.
    calls: HashMap<Box<str>, (Place, usize)>,
    /// The tool messages, by their own id and their call's.
    results: HashMap<(Box<str>, Box<str>), Place>,
    /// The anchors of the messages before which the results of an earlier call go.
    barriers: BTreeSet<u64>,
    /// By [`class`].
    classes: [BTreeSet<Place>; 3],
    serial: u64,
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
        self.messages.values().map(|stored| &**stored)
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn get(&self, place: Place) -> Option<&Stored> {
        self.messages.get(&place).map(|stored| &**stored)
    }

    pub fn find(&self, id: &str) -> Option<Place> {
        Some(self.by_id.get(id)?.first)
    }

    pub fn find_call(&self, id: &str) -> Option<(Place, usize)> {
        self.calls.get(id).copied()
    }

    pub fn find_result(&self, id: &str, call: &str) -> Option<Place> {
        self.results.get(&(id.into(), call.into())).copied()
    }

    /// Changes a message, but not its id, role or list of calls.
    pub fn edit<T>(&mut self, place: Place, change: impl FnOnce(&mut Stored) -> T) -> Option<T> {
        let stored = self.messages.get_mut(&place)?;
        self.weight -= stored.weight();
        stored.forget_view();
        let result = change(stored);
        self.weight += stored.weight();
        Some(result)
    }

    pub fn add_call(&mut self, place: Place, call: ToolCall<'static>) {
        let id = (*call.id).into();
        if let Some(Some(index)) = self.edit(place, |stored| stored.add_call(call)) {
            self.calls.insert(id, (place, index));
        }
    }

    pub fn append(&mut self, message: Message<'static>) -> Place {
        self.serial += 1;
        self.insert(
            Place {
                anchor: self.serial,
                rank: APPENDED,
            },
            message,
        )
    }

    /// Appends, except that a tool message goes after its call's message and the tool and activity
    /// messages directly behind that.
    pub fn add(&mut self, message: Message<'static>) -> Place {
        let caller = match &message {
            Message::Tool(result) => self.find_call(&result.tool_call_id),
            _ => None,
        };
        match caller.and_then(|(place, _)| self.barriers.range(place.anchor + 1..).next()) {
            Some(&anchor) => {
                self.serial += 1;
                self.insert(
                    Place {
                        anchor,
                        rank: self.serial,
                    },
                    message,
                )
            }
            None => self.append(message),
        }
    }

    /// Puts a message where one of the same id stands.
    pub fn replace(&mut self, place: Place, message: Message<'static>) {
        self.take(place);
        self.put(place, message);
    }

    /// Known messages are replaced where they stand, new ones appended, and the rest removed.
    pub fn reconcile(&mut self, snapshot: &[Message<'_>]) {
        let mut spoken_for = [true, false, false];
        for message in snapshot {
            spoken_for[class(message)] = true;
        }
        let mut vacated = HashMap::<_, BTreeSet<_>>::new();
        for id in snapshot.iter().map(Message::id) {
            if let Some(Namesakes { first, mut others }) = self.by_id.remove(id) {
                others.insert(first);
                others.iter().for_each(|&place| drop(self.take(place)));
                vacated.insert(id, others);
            }
        }
        for class in (0..spoken_for.len()).filter(|&class| spoken_for[class]) {
            for place in std::mem::take(&mut self.classes[class]) {
                self.remove(place);
            }
        }
        for message in snapshot {
            let owned = message.clone().into_owned();
            match vacated.get_mut(message.id()).and_then(BTreeSet::pop_first) {
                Some(place) => self.insert(place, owned),
                None => self.append(owned),
            };
        }
    }

    fn insert(&mut self, place: Place, message: Message<'static>) -> Place {
        let namesakes = self.by_id.entry(message.id().into()).or_insert(Namesakes {
            first: place,
            others: BTreeSet::new(),
        });
        if namesakes.first != place {
            namesakes.others.insert(place);
        }
        self.put(place, message);
        place
    }

    /// Undoes [`insert`](Self::insert).
    fn remove(&mut self, place: Place) -> Option<()> {
        let stored = self.take(place)?;
        let id = stored.bare().id();
        let namesakes = self.by_id.get_mut(id)?;
        if !namesakes.others.remove(&place) {
            match namesakes.others.pop_first() {
                Some(next) => namesakes.first = next,
                None => drop(self.by_id.remove(id)),
            }
        }
        Some(())
    }

    /// Stores a message, and enters it in every index but `by_id`.
    fn put(&mut self, place: Place, message: Message<'static>) {
        for (index, call) in calls_of(&message).iter().enumerate() {
            self.calls
                .entry((*call.id).into())
                .or_insert((place, index));
        }
        if let Some(key) = result_key(&message) {
            self.results.entry(key).or_insert(place);
        }
        if place.rank == APPENDED && !matches!(message.role(), Role::Tool | Role::Activity) {
            self.barriers.insert(place.anchor);
        }
        self.classes[class(&message)].insert(place);
        let stored = Box::new(Stored::new(message));
        self.weight += stored.weight();
        self.messages.insert(place, stored);
    }

    /// Undoes [`put`](Self::put).
    fn take(&mut self, place: Place) -> Option<Box<Stored>> {
        let stored = self.messages.remove(&place)?;
        let message = stored.bare();
        for call in calls_of(message) {
            if self
                .find_call(&call.id)
                .is_some_and(|(holder, _)| holder == place)
            {
                self.calls.remove(&*call.id);
            }
        }
        if let Some(key) = result_key(message) {
            self.results.remove(&key);
        }
        if place.rank == APPENDED {
            self.barriers.remove(&place.anchor);
        }
        self.classes[class(message)].remove(&place);
        self.weight -= stored.weight();
        Some(stored)
    }
}

fn result_key(message: &Message<'_>) -> Option<(Box<str>, Box<str>)> {
    match message {
        Message::Tool(result) => Some(((*result.id).into(), (*result.tool_call_id).into())),
        _ => None,
    }
}
