//! Makes a thread's live run part of its history: its messages, its state and its questions.

use std::collections::HashSet;

use bytes::Bytes;

use super::draft::{Draft, Failure};
use super::fold::{Base, Folded, fold, raised_by};
use super::plan::Sight;
use super::questions::Question;
use super::record::{self, HANDLES, Kind, Latest, Live, message_name, run_name};
use crate::Event;
use crate::event::{RunErrorEvent, RunFinishedEvent, RunFinishedOutcome};
use crate::resume::store::{Handle, StoreError};
use crate::server::request::scan;

/// Only a client that never takes the thread's own history lets so many gather.
const MOST_UNFINISHED_CALLS: usize = 1000;

impl Draft {
    /// Makes the live run, which has these lines, part of the history. `is_whole` says that its owner
    /// saw how it ended.
    pub(super) async fn settle(&mut self, lines: Bytes, is_whole: bool) -> Result<(), Failure> {
        let (sight, input_state) = self.take_input().await?;
        let Some(live) = self.head.live.take() else {
            return Ok(());
        };
        let (mut folded, preloaded) = self.fold(&lines, &live, input_state.clone()).await?;
        // The state of a client that is behind counts only if the agent has built on it.
        let input_state = input_state.filter(|_| sight.is_current || self.head.state.is_none());
        if let Some(state) = folded.state.take().or(input_state) {
            self.set_state(state);
        }
        let dangling = dangling_calls(&folded);
        self.drop_half_a_replay(&mut folded, &live).await?;
        self.keep_messages(&mut folded, &sight, &preloaded).await?;
        let asked =
            HashSet::<_>::from_iter(self.head.questions.open.iter().map(|it| it.id.clone()));
        let (ending, has_finished) = self.keep_ending(folded, &live, is_whole).await?;

        let head = &mut self.head;
        let mut has_stand_ins = !has_finished;
        if has_finished {
            let was_asked = |it: &Question| asked.contains(&it.id);
            let is_passed = live.answered.is_none() && !head.questions.open.iter().any(was_asked);
            let waited: HashSet<_> = head.waiting.drain(..).collect();
            let unfinished: HashSet<_> = head.unfinished.iter().cloned().collect();
            for call in dangling {
                match waited.contains(&call) {
                    // The call of an answer that failed waits no longer, since that cannot be repeated now.
                    true if unfinished.contains(&call.0) => {}
                    // A run that goes past a question closes it, so its call will get no result.
                    true if is_passed => {
                        head.unfinished.push(call.0);
                        has_stand_ins = true;
                    }
                    _ => head.waiting.push(call),
                }
            }
        } else {
            // The calls of a question that is still open may yet get their results.
            let is_asking = live.answered.is_none() && !head.questions.open.is_empty();
            let waiting = head.waiting.iter().filter(|_| is_asking).map(|it| &it.0);
            let spared: HashSet<_> = waiting.chain(&head.unfinished).cloned().collect();
            let calls = dangling.into_iter().map(|it| it.0);
            (head.unfinished).extend(calls.filter(|call| !spared.contains(call)));
        }
        let excess = head.unfinished.len().saturating_sub(MOST_UNFINISHED_CALLS);
        head.unfinished.drain(..excess);
        // A client that read the run lacks the results that now stand in for calls.
        head.version = live.version + u64::from(has_stand_ins);
        head.latest = Some(Latest {
            handle: live.handle,
            run_id: live.run_id,
            ending,
        });
        self.note_run(live.handle);
        Ok(())
    }

    /// Notes a run that is to be deleted with the thread.
    pub(super) fn note_run(&mut self, handle: Handle) {
        self.set([HANDLES, handle.reveal()].concat(), Some("1".into()));
    }

    /// Folds the lines over those stored messages that they concern, whose keys it also gives.
    async fn fold(
        &self,
        lines: &Bytes,
        live: &Live,
        mut state: Option<String>,
    ) -> Result<(Folded, HashSet<String>), Failure> {
        if state.is_none() && memchr::memmem::find(lines, b"STATE_DELTA").is_some() {
            state = self.state().await?;
        }
        let mut base = Base {
            state,
            ..Base::default()
        };
        let mut preloaded = HashSet::new();
        let waiting = self.head.waiting.iter().map(|it| it.1.clone());
        self.preload(waiting.collect(), &mut base, &mut preloaded)
            .await?;
        let folded = self.fold_over(lines, base.clone()).await?;

        // The usual run names only messages of its own, and is folded once.
        let known = preloaded.len();
        let named = Vec::from_iter(folded.named.iter().cloned());
        self.preload(named, &mut base, &mut preloaded).await?;
        let earlier = folded.started.iter().rev().skip(1);
        let earlier: Vec<_> = earlier.filter(|id| **id != live.run_id).cloned().collect();
        let marks = self.parts(earlier.iter().map(|id| run_name(id)).collect());
        let replayed = earlier.iter().zip(marks.await?).filter(|it| it.1.is_some());
        // An agent that gives all its runs one id replays none of them.
        let replayed = replayed
            .map(|it| it.0)
            .filter(|id| Some(*id) != folded.started.last());
        base.replayed = replayed.cloned().collect();
        // But a run that only asks what it has asked before is a replay, after which the agent broke off.
        if let Some(run) = (folded.finished.as_ref()).filter(|it| *it.run_id != live.run_id)
            && raised_by(run).next().is_some()
        {
            let marks = self.values::<HashSet<String>>(vec![run_name(&run.run_id)]);
            let asked = marks.await?.pop().flatten().unwrap_or_default();
            if raised_by(run).all(|it| asked.contains(&it.0)) {
                base.replayed.insert(run.run_id.to_string());
            }
        }
        match preloaded.len() == known && base.replayed.is_empty() {
            true => Ok((folded, preloaded)),
            false => Ok((self.fold_over(lines, base).await?, preloaded)),
        }
    }

    async fn preload(
        &self,
        keys: Vec<String>,
        base: &mut Base,
        preloaded: &mut HashSet<String>,
    ) -> Result<(), Failure> {
        let names = keys.iter().map(|key| message_name(key));
        let messages = self.parts(names.collect()).await?;
        for (key, message) in keys.into_iter().zip(messages) {
            if let Some(message) = message.filter(|_| preloaded.insert(key)) {
                base.messages.push(String::from_utf8_lossy(&message).into());
            }
        }
        Ok(())
    }

    async fn fold_over(&self, lines: &Bytes, base: Base) -> Result<Folded, StoreError> {
        let limits = self.runs.options.limits;
        let folded = scan(lines, move |lines| {
            // What the thread holds may be past limits that have been lowered since.
            let without_base = |error| {
                tracing::error!("a run is kept without what it added to: {error}");
                fold(lines, &Base::default(), limits)
            };
            fold(lines, &base, limits).or_else(without_base).ok()
        });
        folded.await.ok_or_else(StoreError::stopping)
    }

    /// An agent may break off inside an earlier run that it replays, or may only give all its runs one
    /// id. So such a run adds its new messages, and changes none.
    async fn drop_half_a_replay(&self, folded: &mut Folded, live: &Live) -> Result<(), Failure> {
        let is_cut = (folded.finished.as_ref()).is_none_or(is_cancelled);
        if let Some(id) = folded
            .started
            .last()
            .filter(|id| is_cut && **id != live.run_id)
            && self.part(&run_name(id)).await?.is_some()
        {
            let mut entries = self.entries_of(&folded.messages).await?.into_iter();
            (folded.messages).retain(|_| entries.next().flatten().is_none());
            folded.has_snapshot = false;
        }
        Ok(())
    }

    /// A snapshot changes or removes only messages that its run saw, since the agent may only be
    /// repeating the history of a client that is behind.
    async fn keep_messages(
        &mut self,
        folded: &mut Folded,
        sight: &Sight,
        preloaded: &HashSet<String>,
    ) -> Result<(), Failure> {
        let messages = std::mem::take(&mut folded.messages);
        if folded.has_snapshot {
            let kept: HashSet<_> = messages.iter().map(|it| &it.key).collect();
            self.head.order.last = None;
            for (key, entry) in self.entries().await? {
                match entry.kind {
                    Kind::Aside => {}
                    _ if sight.has_seen(entry.position) && !kept.contains(&key) => {
                        self.remove_message(&key)
                    }
                    _ => self.head.order.last = Some(entry.position),
                }
            }
        }
        let (entries, mut done) = (self.entries_of(&messages).await?, HashSet::new());
        for (mut message, entry) in messages.into_iter().zip(entries) {
            let is_built_on = preloaded.contains(&message.key)
                && (!folded.has_snapshot || folded.named.contains(&message.key));
            message.entry.position = match entry {
                _ if !done.insert(message.key.clone()) => continue,
                Some(entry) if entry.hash == message.entry.hash => continue,
                Some(entry) if is_built_on || sight.has_seen(entry.position) => entry.position,
                Some(_) => continue,
                None => self.head.order.push(message.entry.kind),
            };
            self.put_message(message);
        }
        Ok(())
    }

    /// Opens the questions that the run raised. It gives the JSON text of the event that ends the run,
    /// and whether the run finished.
    async fn keep_ending(
        &mut self,
        folded: Folded,
        live: &Live,
        is_whole: bool,
    ) -> Result<(String, bool), Failure> {
        let is_clean = is_whole && folded.error.is_none();
        // An agent may replay earlier runs first. So a run with another id counts only as the last.
        let run = (folded.finished).filter(|run| is_clean || run.run_id == live.run_id);
        let ids = [
            &live.run_id[..],
            run.as_ref().map_or(&live.run_id, |it| &*it.run_id),
        ];
        let [own, name] = ids.map(run_name);
        let marks = self
            .values::<Vec<String>>(vec![own.clone(), name.clone()])
            .await?;
        let mut earlier = marks[1].clone().unwrap_or_default();

        // Even the last may be a replay that broke off, and that must not open a question again.
        let raised = Vec::from_iter(run.iter().flat_map(raised_by));
        let known: HashSet<_> = earlier.iter().cloned().collect();
        let is_new = |id: &String| (is_clean && own == name) || !known.contains(id);
        let open = raised.iter().filter(|it| is_new(&it.0)).cloned();
        let open: Vec<_> = open.map(|(id, json)| Question { id, json }).collect();
        let run = run.filter(|_| raised.is_empty() || !open.is_empty());
        earlier.extend(
            open.iter()
                .map(|it| it.id.clone())
                .filter(|id| !known.contains(id)),
        );
        self.set(
            own,
            Some(record::encode(&marks[0].clone().unwrap_or_default())),
        );
        self.set(name, Some(record::encode(&earlier)));

        let has_finished = run.as_ref().is_some_and(|it| !is_cancelled(it));
        if has_finished {
            self.head.questions.replace(open, folded.signals);
        }
        let has_failed = run.is_none() || folded.error.is_some();
        if live.answered.is_some() {
            self.head.questions.allow_retry(has_failed);
        }
        let ending = folded.error.unwrap_or_else(|| match run {
            Some(mut run) => {
                (run.thread_id, run.run_id) =
                    (self.head.id.clone().into(), live.run_id.clone().into());
                // The questions are kept once, and leave it as they are answered.
                run.outcome
                    .take_if(|it| matches!(it, RunFinishedOutcome::Interrupt(_)));
                Event::from(run).to_json()
            }
            None if is_whole => failure("incomplete", "The agent's stream ended before its run."),
            None => failure("run_lost", "The server that ran the agent has gone."),
        });
        Ok((ending, has_finished))
    }
}

fn is_cancelled(run: &RunFinishedEvent<'_>) -> bool {
    matches!(run.outcome, Some(RunFinishedOutcome::Cancelled(_)))
}

/// The calls that have no result, each with the key of its message.
fn dangling_calls(folded: &Folded) -> Vec<(String, String)> {
    let results = folded
        .messages
        .iter()
        .filter_map(|it| it.entry.result_of.as_ref());
    let results: HashSet<_> = results.collect();
    let calls = folded.messages.iter().flat_map(|message| {
        let calls = message
            .entry
            .calls
            .iter()
            .filter(|call| !results.contains(call));
        calls.map(|call| (call.clone(), message.key.clone()))
    });
    calls.collect()
}

fn failure(code: &str, message: &str) -> String {
    Event::from(RunErrorEvent::new(message).with_code(code)).to_json()
}
