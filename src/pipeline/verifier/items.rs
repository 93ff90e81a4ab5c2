//! What is open inside a run, and who owns it. [`Rules`](super::rules::Rules) reads this state, and
//! only an [`Update`] changes it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::history::History;
use super::ids::{ENTRY_OVERHEAD, EventRef, Ids, Owner};
use crate::EntityKind::{
    Activity, Message, ReasoningMessage, ReasoningSpan, Step, Subagent, ToolCall,
};
use crate::pipeline::ends::end_event;
use crate::{EntityKind, Event, event};

/// The kinds that are known by their id alone, in the order of their discriminants.
pub(super) const KINDS: [EntityKind; 6] = [
    Message,
    ToolCall,
    ReasoningMessage,
    ReasoningSpan,
    Activity,
    Subagent,
];

/// An end that we write leaves out a longer `subagentRunId`. Many small items can inherit one, and
/// would each repeat it.
const LONGEST_REPEATED_TAG: usize = 128;

/// A step is known by its name and its owner.
pub(super) type StepKey = (Box<str>, Owner);

#[derive(Clone, Debug, Default)]
pub(super) struct Items {
    ids: [Ids; KINDS.len()],
    steps: BTreeMap<StepKey, EventRef>,
    retained_by_steps: usize,
    /// Ids of the parent agent that are not yet among `ids`. It is empty once there is a subagent.
    history: History,
    has_subagents: bool,
}

/// What an accepted event changes.
pub(super) enum Update<'e> {
    Nothing,
    Open(EntityKind, &'e str, Owner),
    Close(EntityKind, &'e str),
    /// Something that arrives whole gets its owner.
    SetOwner(EntityKind, &'e str, Owner),
    OpenStep(StepKey),
    CloseStep(StepKey),
    /// The messages of a snapshot get their owners.
    SetOwners(&'e [event::Message<'e>]),
    /// Everything is forgotten, and the next run begins with these messages.
    Reset(&'e [event::Message<'e>]),
}

/// Something that is open, and needs an end.
pub(super) struct Open<'i> {
    pub kind: EntityKind,
    pub id: &'i str,
    /// Only a step is known by its owner too.
    step_owner: Option<&'i str>,
    pub since: EventRef,
}

impl Items {
    pub fn apply(&mut self, update: Update<'_>, at: EventRef) {
        match update {
            Update::Nothing => {}
            Update::Open(kind, id, owner) => {
                self.of_mut(kind).set_owner(id, owner);
                self.of_mut(kind).open(id, at);
            }
            Update::Close(kind, id) => self.of_mut(kind).close(id, at),
            Update::SetOwner(kind, id, owner) => self.of_mut(kind).set_owner(id, owner),
            Update::OpenStep(key) => {
                self.retained_by_steps += step_bytes(&key);
                self.steps.insert(key, at);
            }
            Update::CloseStep(key) => {
                self.retained_by_steps -= step_bytes(&key);
                self.steps.remove(&key);
            }
            Update::SetOwners(messages) => self.set_owners(messages),
            Update::Reset(messages) => {
                *self = Self::default();
                self.set_owners(messages);
            }
        }
    }

    /// Comes before anything of a subagent is checked. From then on, owners can differ.
    pub fn meet_subagent(&mut self) {
        self.enter_history();
        self.has_subagents = true;
    }

    /// Gives each id of the history its entry.
    pub fn enter_history(&mut self) {
        (self.history).drain(|kind, id| self.ids[kind as usize].set_owner(id, None));
    }

    pub fn closing_events(&self) -> Vec<Event<'static>> {
        self.ends_of(self.explicit().collect())
    }

    /// The ends of what a subagent has open, and of the subagents below it with theirs.
    #[cfg(feature = "server")]
    pub fn closing_events_within(&self, subagent: &str) -> Vec<Event<'static>> {
        let owner_of = |kind, id| self.owner(kind, id).and_then(Owner::as_deref);
        let mut known = std::collections::HashMap::from([(subagent, true)]);
        let open = self.explicit().filter(|it| {
            let mut owner = match it.kind {
                Step => it.step_owner,
                kind => owner_of(kind, it.id),
            };
            // A parent starts before its child, so this chain ends.
            let mut chain = Vec::new();
            while let Some(id) = owner.filter(|id| !known.contains_key(id)) {
                chain.push(id);
                owner = owner_of(Subagent, id);
            }
            let is_within = owner.is_some_and(|id| known[id]);
            known.extend(chain.into_iter().map(|id| (id, is_within)));
            is_within
        });
        self.ends_of(open.collect())
    }

    fn ends_of(&self, mut open: Vec<Open<'_>>) -> Vec<Event<'static>> {
        open.sort_by_key(|it| (it.kind == Subagent, Reverse(it.since.number)));
        let ends = open.iter().map(|it| {
            let tag = match it.kind {
                Step => it.step_owner,
                Subagent => None,
                kind => (self.owner(kind, it.id).and_then(Owner::as_deref))
                    .filter(|tag| tag.len() <= LONGEST_REPEATED_TAG),
            };
            end_event(it.kind, it.id, tag)
        });
        ends.map(Event::into_owned).collect()
    }

    /// A reasoning span and a reasoning message with one id share their owner.
    pub fn owner(&self, kind: EntityKind, id: &str) -> Option<&Owner> {
        let entry = self.of(kind).get(id).or_else(|| match kind {
            ReasoningMessage => self.of(ReasoningSpan).get(id),
            ReasoningSpan => self.of(ReasoningMessage).get(id),
            _ => None,
        });
        entry.map(|entry| &entry.owner)
    }

    /// The open items that were not chunked.
    pub fn explicit(&self) -> impl Iterator<Item = Open<'_>> {
        let of_ids = KINDS.into_iter().flat_map(move |kind| {
            self.of(kind).explicit.iter().map(move |(id, &since)| Open {
                kind,
                id,
                step_owner: None,
                since,
            })
        });
        of_ids.chain(self.steps.iter().map(|((id, owner), &since)| Open {
            kind: Step,
            id,
            step_owner: owner.as_deref(),
            since,
        }))
    }

    pub fn explicit_count(&self) -> usize {
        self.steps.len() + self.ids.iter().map(|it| it.explicit.len()).sum::<usize>()
    }

    pub fn open_count(&self) -> usize {
        self.steps.len() + self.ids.iter().map(|it| it.open.len()).sum::<usize>()
    }

    pub fn retained_bytes(&self) -> usize {
        let by_ids: usize = self.ids.iter().map(|it| it.retained).sum();
        by_ids + self.retained_by_steps + self.history.retained_bytes()
    }

    pub fn steps(&self) -> &BTreeMap<StepKey, EventRef> {
        &self.steps
    }

    #[inline]
    pub fn of(&self, kind: EntityKind) -> &Ids {
        &self.ids[kind as usize]
    }

    fn of_mut(&mut self, kind: EntityKind) -> &mut Ids {
        &mut self.ids[kind as usize]
    }

    fn set_owners(&mut self, messages: &[event::Message<'_>]) {
        if messages.iter().any(|it| it.subagent_run_id().is_some()) {
            self.meet_subagent();
        }
        let mut index = 0;
        for message in messages {
            let owner: Owner = message.subagent_run_id().map(Into::into);
            for_each_id(message, |kind, id| {
                if self.has_subagents {
                    return self.set_shared_owner(kind, id, &owner);
                }
                self.history.set(index, kind, id);
                index += 1;
            });
        }
        if self.history.is_full() {
            self.enter_history();
        }
    }

    fn set_shared_owner(&mut self, kind: EntityKind, id: &str, owner: &Owner) {
        if kind == ReasoningMessage && self.of(ReasoningSpan).get(id).is_some() {
            self.of_mut(ReasoningSpan).set_owner(id, owner.clone());
        }
        self.of_mut(kind).set_owner(id, owner.clone());
    }
}

/// The ids of a message and of its calls.
#[inline]
fn for_each_id(message: &event::Message<'_>, mut take: impl FnMut(EntityKind, &str)) {
    let kind = match message {
        event::Message::Activity(_) => Activity,
        event::Message::Reasoning(_) => ReasoningMessage,
        _ => Message,
    };
    take(kind, message.id());
    if let event::Message::Assistant(it) = message {
        for call in it.tool_calls.iter().flatten() {
            take(ToolCall, &call.id);
        }
    }
}

fn step_bytes((name, owner): &StepKey) -> usize {
    ENTRY_OVERHEAD + name.len() + owner.as_deref().map_or(0, str::len)
}
