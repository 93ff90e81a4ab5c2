//! What a run's input changes in its thread. A run can remove only what it saw.

use std::collections::HashSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::draft::{Draft, Failure};
use super::input::{Input, renamed};
use super::record::{self, Entry, INPUT, Kind, Order, STATE, Stored};
use crate::resume::store::StoreError;

/// It is stored when the run starts and carried out when it ends, so a refusal has nothing to undo.
#[derive(Deserialize, Serialize)]
pub(super) struct Plan {
    put: Vec<Stored>,
    remove: Vec<String>,
    order: Order,
    /// The waiting and the unfinished calls that the input has results for.
    closed_calls: Vec<String>,
    /// The state that the run begins with, unless that is the thread's.
    state: Option<String>,
    pub(super) sight: Sight,
}

/// How much of the thread a run's input has.
#[derive(Deserialize, Serialize)]
pub(super) struct Sight {
    /// The positions of the messages that it has as they are stored, in order.
    seen: Vec<Range<u64>>,
    /// Whether its client knew the latest of the thread.
    pub(super) is_current: bool,
}

impl Sight {
    pub(super) fn has_seen(&self, position: u64) -> bool {
        let index = self.seen.partition_point(|it| it.end <= position);
        self.seen
            .get(index)
            .is_some_and(|it| it.contains(&position))
    }
}

impl Plan {
    /// A client that has said that it saw this version of the thread `may_edit` it. Any other only
    /// adds to it. This also says whether the input has any message that the thread has.
    pub(super) async fn of(
        draft: &Draft,
        input: &Input,
        may_edit: bool,
    ) -> Result<(Self, bool), Failure> {
        let (head, entries) = (&draft.head, draft.entries_of(&input.messages).await?);
        let last_shared = entries.iter().flatten().map(|it| it.position).max();
        let has_the_last = last_shared >= head.order.last;
        let (mut order, mut put, mut remove) = (head.order, Vec::new(), Vec::new());
        if may_edit && let Some(edit) = Edit::of(input, &entries, head.order) {
            (remove, order.last) = edit.removals(draft.entries().await?);
        }

        let mut seen = Vec::new();
        for (index, (message, entry)) in input.messages.iter().zip(entries).enumerate() {
            let is_the_prompt =
                index + 1 == input.messages.len() && message.entry.kind == Kind::User;
            let (mut message, position) = match entry {
                Some(entry) if entry.hash == message.entry.hash => {
                    seen.push(entry.position);
                    continue;
                }
                Some(entry) if may_edit => (message.clone(), entry.position),
                // A client that reuses an id has said something new all the same.
                Some(_) if is_the_prompt => {
                    let message = [renamed(message).map_err(|_| StoreError::corrupt())?];
                    if draft.entries_of(&message).await?[0].is_some() {
                        continue;
                    }
                    let [message] = message;
                    (message, order.push(Kind::User))
                }
                // This copy may be stale, or only the start of the message.
                Some(_) => continue,
                None => (message.clone(), order.push(message.entry.kind)),
            };
            message.entry.position = position;
            seen.push(position);
            put.push(message);
        }

        let results = input
            .messages
            .iter()
            .filter_map(|it| it.entry.result_of.as_ref());
        let results: HashSet<_> = results.collect();
        let open_calls = head.waiting.iter().map(|it| &it.0).chain(&head.unfinished);
        let closed_calls = open_calls.filter(|it| results.contains(it));
        let is_new = |state: &&String| Some(record::hash(state)) != head.state;
        let plan = Self {
            put,
            remove,
            order,
            closed_calls: closed_calls.cloned().collect(),
            state: input.state.as_ref().filter(is_new).cloned(),
            sight: Sight {
                seen: ranges(seen),
                is_current: has_the_last || (may_edit && last_shared.is_some()),
            },
        };
        Ok((plan, last_shared.is_some()))
    }
}

/// Where an input leaves its thread. What follows there is replaced.
struct Edit {
    /// The position of the last message that they share, in the order that a client is shown.
    fork: u64,
    /// The positions of the shared results that were stored later. Each is shown right after its call,
    /// however many turns came between.
    results: HashSet<u64>,
}

impl Edit {
    /// `None` if nothing is replaced. `entries` are those of the input's messages.
    fn of(input: &Input, entries: &[Option<Entry>], order: Order) -> Option<Self> {
        let calls = input.messages.iter().flat_map(|it| &it.entry.calls);
        let calls: HashSet<_> = calls.collect();
        let is_result = |it: &&Entry| it.result_of.as_ref().is_some_and(|id| calls.contains(id));
        let (results, others): (Vec<_>, Vec<_>) = entries.iter().flatten().partition(is_result);
        let fork = others.iter().map(|it| it.position).max()?;
        let results = results.iter().map(|it| it.position);
        let results: HashSet<_> = results.filter(|it| *it > fork).collect();
        (order.last? > fork + results.len() as u64).then_some(Self { fork, results })
    }

    /// The keys that it removes of a thread's messages, and the position of the last that stays.
    fn removals(&self, all: Vec<(String, Entry)>) -> (Vec<String>, Option<u64>) {
        let (mut remove, mut last, mut keeps_asides) = (Vec::new(), None, true);
        for (key, entry) in all {
            let is_shared = entry.position <= self.fork || self.results.contains(&entry.position);
            if entry.kind != Kind::Aside {
                // The asides after a user's message belong to the answer that is being replaced.
                keeps_asides = is_shared && entry.kind != Kind::User;
                last = is_shared.then_some(entry.position).or(last);
            } else if is_shared {
                keeps_asides = true;
            }
            if !is_shared && !keeps_asides {
                remove.push(key);
            }
        }
        (remove, last)
    }
}

impl Draft {
    /// Carries out the live run's plan. It gives what that run saw, and the state that it began with
    /// unless that is the thread's own.
    pub(super) async fn take_input(&mut self) -> Result<(Sight, Option<String>), Failure> {
        let plan = self.part(INPUT).await?.ok_or_else(StoreError::corrupt)?;
        let plan: Plan = record::decode(&plan)?;
        self.set(INPUT, None);
        // An edit that removes a call withdraws its question, however the run ends.
        if (self.head.waiting.iter()).any(|it| plan.remove.contains(&it.1)) {
            self.head.questions.replace(Vec::new(), Vec::new());
        }
        plan.remove.iter().for_each(|key| self.remove_message(key));
        plan.put.into_iter().for_each(|it| self.put_message(it));
        self.head.order = plan.order;
        let (head, closed) = (&mut self.head, HashSet::<_>::from_iter(&plan.closed_calls));
        head.waiting.retain(|it| !closed.contains(&it.0));
        // A run that answers a question again may yet give its call a result.
        let is_answer = head.live.as_ref().is_some_and(|it| it.answered.is_some());
        let reopened = head.waiting.iter().filter(|_| is_answer).map(|it| &it.0);
        let closed: HashSet<_> = closed.into_iter().chain(reopened).collect();
        head.unfinished.retain(|call| !closed.contains(call));
        Ok((plan.sight, plan.state))
    }

    /// The JSON text of the thread's state.
    pub(super) async fn state(&self) -> Result<Option<String>, Failure> {
        let state = self
            .part(STATE)
            .await?
            .map(|it| String::from_utf8(it.into()));
        Ok(state.transpose().map_err(|_| StoreError::corrupt())?)
    }

    pub(super) fn set_state(&mut self, state: String) {
        let hash = Some(record::hash(&state));
        if hash != self.head.state {
            self.head.state = hash;
            self.set(STATE, Some(state.into()));
        }
    }
}

fn ranges(mut positions: Vec<u64>) -> Vec<Range<u64>> {
    positions.sort_unstable();
    let runs = positions.chunk_by(|one, next| one + 1 == *next);
    runs.map(|run| run[0]..run[0] + run.len() as u64).collect()
}
