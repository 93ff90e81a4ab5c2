//! Pipes another agent's events into a run, as its own or as a subagent's.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;

use futures_util::StreamExt;

use super::{Run, SendError, Subagent};
use crate::client::{self, Events};
use crate::event::{
    Interrupt, Message, NonEmpty, RunFinishedEvent, RunFinishedOutcome, SubagentErrorEvent,
    SubagentFinishedOutcome, SubagentFinishedSuspendedOutcome, TokenUsage,
};
use crate::http::new_id;
use crate::pipeline::long_running::{
    ACTIVITY, call_of_progress, calls_of, progress_id, set_member,
};
use crate::pipeline::{Ending, Verifier};
use crate::{Error, Event, Limits, Map, Value};

/// How a piped run ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Piped {
    /// Its outcome. A stream that broke or was rejected has failed, with the code `upstream_failed`.
    pub ending: Ending,
    /// Its `result`.
    pub result: Option<Value<'static>>,
    /// What it asks, to be given to [`Run::interrupt`].
    pub interrupts: Vec<Interrupt<'static>>,
    /// The tokens that it reported.
    pub usage: Vec<TokenUsage<'static>>,
}

impl Run {
    /// Sends another agent's events as this run's own. An id stays, unless the thread has used it.
    ///
    /// A `MESSAGES_SNAPSHOT` replaces this run's messages too, and is left out once an id has changed.
    /// To keep the other agent apart, pipe it into a [`Subagent`]. A subagent's `Run` refuses this.
    ///
    /// After a success this run stays open. If the other fails, is interrupted or is cancelled, this
    /// one ends alike, and the error is [`Stopped`](SendError::Stopped). Cancelling this run, or
    /// dropping the future once it has been polled, stops the other, even if it is resumable.
    ///
    /// ```
    /// use agui_wire::client::Client;
    /// use agui_wire::server::{BoxError, Run, RunRequest};
    ///
    /// async fn front_desk(expert: &Client, request: RunRequest, run: Run) -> Result<(), BoxError> {
    ///     run.start().await?;
    ///     run.pipe(expert.run(request.body()).await?).await?;
    ///     Ok(run.finish().await?)
    /// }
    /// ```
    pub async fn pipe(&self, mut events: Events) -> Result<Piped, SendError> {
        if self.owner.is_some() {
            events.cancel_if_unfinished();
            let error =
                Error::refused("a subagent's `Run` cannot pipe, which may end the whole run");
            let hint = "call `Subagent::pipe`, as in `run.subagent(name).await?.pipe(events)`";
            return Err(SendError::Refused(error.with_hint(hint)));
        }
        let ids = Ids::Kept(HashMap::new());
        let piped = Pipe::new(self, events, ids).drain().await?;
        let usage = Some(piped.usage.clone()).filter(|usage| !usage.is_empty());
        match (&piped.ending, NonEmpty::new(piped.interrupts.clone())) {
            (Ending::Success, _) => return Ok(piped),
            (Ending::Failed { message, code }, _) => {
                let mut error = crate::event::RunErrorEvent::new(&**message);
                error.code = code.as_deref().map(Into::into);
                error.usage = usage;
                self.end_with(&error.into()).await?;
            }
            (_, Some(interrupts)) => {
                // The caller has no chance to close what it has open around the pipe.
                self.shared.write(|writer| {
                    let ends = writer.verifier().closing_events();
                    ends.iter()
                        .try_for_each(|end| writer.write_early(end).map(drop))
                })?;
                self.finish_with(|mut event| {
                    event.usage = usage;
                    event.with_outcome(RunFinishedOutcome::interrupt(interrupts))
                })
                .await?;
            }
            (_, None) => self.cancel(),
        }
        Err(self.stopped())
    }

    fn stopped(&self) -> SendError {
        self.shared.is_stopped.store(true, Ordering::Relaxed);
        SendError::Stopped
    }
}

impl Subagent {
    /// Sends another agent's events as this subagent's, and ends the subagent as that run ends: it
    /// finishes, is suspended, or fails alone. Cancelling is as for [`Run::pipe`].
    ///
    /// Every id, an interrupt's too, gets this subagent's id and `_` in front of it. To resume the
    /// other agent, take that off the answers, and start the subagent under the same id. The other
    /// agent's state and snapshots of messages are its own, and are left out.
    ///
    /// If the input's history has a message or an answered call with the resulting id, the new one
    /// also gets `__2`, `__3` and so on after it. An interrupt's id never does. A call that is still
    /// open keeps its id, so that a later run can answer it, and an activity is updated under its id.
    ///
    /// ```
    /// use agui_wire::client::{self, Client};
    /// use agui_wire::event::NonEmpty;
    /// use agui_wire::server::{BoxError, Run};
    ///
    /// async fn delegate(researcher: &Client, run: &Run) -> Result<(), BoxError> {
    ///     let events = researcher.run(&client::input("Find trains.")).await?;
    ///     let piped = run.subagent("researcher").await?.pipe(events).await?;
    ///     match NonEmpty::new(piped.interrupts) {
    ///         Some(questions) => Ok(run.interrupt(questions).await?),
    ///         None => Ok(run.finish().await?),
    ///     }
    /// }
    /// ```
    pub async fn pipe(self, events: Events) -> Result<Piped, SendError> {
        let ids = Ids::Prefixed(format!("{}_", self.id()), HashMap::new());
        let piped = Pipe::new(&self, events, ids).drain().await?;
        match &piped.ending {
            Ending::Failed { message, code } => {
                let mut error = SubagentErrorEvent::new(self.id().to_owned(), &**message);
                error.code = code.as_deref().map(Into::into);
                self.end_subagent(&error.into()).await?;
            }
            Ending::Cancelled => {
                self.fail("cancelled", "The subagent was cancelled.")
                    .await?
            }
            Ending::Success | Ending::Interrupt => {
                let ids = piped.interrupts.iter().map(|it| &*it.id);
                let suspended = SubagentFinishedSuspendedOutcome::new().with_interrupt_ids(ids);
                let suspended = Some(SubagentFinishedOutcome::from(suspended));
                self.finish_with(|mut event| {
                    event.result = piped.result.as_ref().map(Value::borrowed);
                    event.outcome = suspended.filter(|_| piped.ending == Ending::Interrupt);
                    event
                })
                .await?;
            }
        }
        Ok(piped)
    }
}

struct Pipe<'r> {
    run: &'r Run,
    events: Events,
    ids: Ids,
    /// Follows what has been passed on, so that it can be ended if the other run does not.
    passed: Verifier,
    /// Steps that this run had open already, and whose ends are therefore left out too.
    shared_steps: HashSet<String>,
    finished: Option<RunFinishedEvent<'static>>,
    /// The tokens that the last `RUN_ERROR` reported.
    usage: Vec<TokenUsage<'static>>,
}

/// How the other run's ids are kept distinct from ours.
enum Ids {
    /// The prefix, and the replacements of those ids that the history has even with the prefix.
    Prefixed(String, HashMap<String, String>),
    /// Each id that has been seen, and its replacement if this run had used it by then.
    Kept(HashMap<String, Option<String>>),
}

impl<'r> Pipe<'r> {
    fn new(run: &'r Run, events: Events, ids: Ids) -> Self {
        Self {
            run,
            events,
            ids,
            // The events have passed the client's limits, and go on to the server's.
            passed: Verifier::new(Limits::UNBOUNDED),
            shared_steps: HashSet::new(),
            finished: None,
            usage: Vec::new(),
        }
    }

    async fn drain(mut self) -> Result<Piped, SendError> {
        let mut cancelled = std::pin::pin!(self.run.cancelled());
        let ending = loop {
            let next = tokio::select! {
                biased;
                () = &mut cancelled => return Err(self.run.stopped()),
                next = StreamExt::next(&mut self.events) => next,
            };
            match (next, self.events.ending()) {
                (Some(Ok(event)), _) => self.pass(event).await?,
                (_, Some(ending)) => break ending.clone(),
                (failure, None) => break broken(failure.and_then(Result::err)),
            }
        };
        let mut piped = Piped {
            ending,
            result: None,
            interrupts: Vec::new(),
            usage: std::mem::take(&mut self.usage),
        };
        let is_failed = matches!(piped.ending, Ending::Failed { .. });
        if let Some(finished) = self.finished.take().filter(|_| !is_failed) {
            (piped.result, piped.usage) = (finished.result, finished.usage.unwrap_or_default());
            if let Some(RunFinishedOutcome::Interrupt(outcome)) = finished.outcome {
                piped.interrupts = outcome.interrupts.into_vec();
            }
        }
        for interrupt in &mut piped.interrupts {
            self.ids.prefix(&mut interrupt.id);
            (interrupt.tool_call_id.iter()).for_each(|id| self.ids.number(id, self.run));
            let references = [&mut interrupt.tool_call_id, &mut interrupt.subagent_run_id];
            references
                .into_iter()
                .flatten()
                .for_each(|id| self.ids.follow(id));
            let owner = self.run.owner.as_deref().map(|id| id.to_owned().into());
            interrupt.subagent_run_id = interrupt.subagent_run_id.take().or(owner);
        }
        Ok(piped)
    }

    async fn pass(&mut self, mut event: Event<'static>) -> Result<(), SendError> {
        match event {
            // A response may replay earlier runs first, and one that failed leaves items open.
            Event::RunStarted(_) => {
                for end in self.passed.closing_events() {
                    self.send(end).await?;
                }
                self.passed = Verifier::new(Limits::UNBOUNDED);
                return self.passed.verify(&event).map_err(SendError::Refused);
            }
            Event::RunFinished(finished) => {
                self.finished = Some(finished);
                return Ok(());
            }
            Event::RunError(error) => {
                self.usage = error.usage.unwrap_or_default();
                return Ok(());
            }
            Event::StateSnapshot(_) | Event::StateDelta(_)
                if matches!(self.ids, Ids::Prefixed(..)) =>
            {
                return Ok(());
            }
            Event::MessagesSnapshot(_) if self.ids.has_renamed() => {
                tracing::warn!("left out a piped MESSAGES_SNAPSHOT, whose ids are not this run's");
                return Ok(());
            }
            Event::MessagesSnapshot(ref it) => self.ids.keep(&it.messages, self.run),
            Event::StepFinished(step)
                if step.subagent_run_id.is_none() && self.shared_steps.remove(&*step.step_name) =>
            {
                return Ok(());
            }
            _ => {}
        }
        self.rename(&mut event);
        self.send(event).await
    }

    async fn send(&mut self, event: Event<'static>) -> Result<(), SendError> {
        let pace = match &event {
            Event::SubagentStarted(start) if start.parent_subagent_run_id.is_none() => {
                let mut start = start.clone();
                start.parent_subagent_run_id = self.run.owner.as_deref().map(Into::into);
                self.run.write(&start.into())
            }
            event => self.run.write(event),
        };
        match (&pace, &event) {
            (Ok(_), _) => self.passed.verify(&event).map_err(SendError::Refused)?,
            (Err(SendError::Refused(error)), Event::StepStarted(step))
                if matches!(
                    error.kind(),
                    crate::ErrorKind::Violation(crate::Violation::AlreadyOpen { .. })
                ) =>
            {
                self.shared_steps.insert(step.step_name.to_string());
                return Ok(());
            }
            (Err(_), _) => {}
        }
        self.run.apply_backpressure(pace).await
    }

    fn rename(&mut self, event: &mut Event<'static>) {
        let (ids, run) = (&mut self.ids, self.run);
        if let Some(Some(tag)) = event.subagent_run_id_mut() {
            match ids {
                Ids::Prefixed(..) => ids.follow(tag),
                Ids::Kept(_) => ids.rename(tag, run),
            }
        }
        // The first id is the event's own. The others refer to what may lie outside the piped run.
        let (own, references) = match event {
            Event::TextMessageStart(it) => (&mut it.message_id, vec![]),
            Event::TextMessageContent(it) => return ids.follow(&mut it.message_id),
            Event::TextMessageEnd(it) => (&mut it.message_id, vec![]),
            Event::ReasoningStart(it) => (&mut it.message_id, vec![]),
            Event::ReasoningMessageStart(it) => (&mut it.message_id, vec![]),
            Event::ReasoningMessageContent(it) => return ids.follow(&mut it.message_id),
            Event::ReasoningMessageEnd(it) => (&mut it.message_id, vec![]),
            Event::ReasoningEnd(it) => (&mut it.message_id, vec![]),
            Event::ActivitySnapshot(it) => {
                return match ids.follow_progress(&it.activity_type, &mut it.message_id, run) {
                    true => ids.follow_member(&mut it.content, "toolCallId"),
                    false => ids.rename(&mut it.message_id, run),
                };
            }
            Event::ActivityDelta(it) => {
                if !ids.follow_progress(&it.activity_type, &mut it.message_id, run) {
                    ids.follow(&mut it.message_id);
                }
                return;
            }
            Event::ReasoningEncryptedValue(it) => return ids.follow(&mut it.entity_id),
            Event::ToolCallStart(it) => {
                // A call's parent may be a message that nothing else begins.
                (it.parent_message_id.iter_mut()).for_each(|id| ids.rename(id, run));
                (&mut it.tool_call_id, vec![])
            }
            Event::ToolCallArgs(it) => return ids.follow(&mut it.tool_call_id),
            Event::ToolCallEnd(it) => (&mut it.tool_call_id, vec![]),
            Event::ToolCallResult(it) => {
                ids.number(&it.tool_call_id, run);
                (&mut it.message_id, vec![&mut it.tool_call_id])
            }
            Event::SubagentStarted(it) => {
                let parents = [
                    &mut it.parent_subagent_run_id,
                    &mut it.parent_tool_call_id,
                    &mut it.parent_message_id,
                ];
                (
                    &mut it.subagent_run_id,
                    parents.into_iter().flatten().collect(),
                )
            }
            Event::SubagentFinished(it) => {
                if let Some(SubagentFinishedOutcome::Suspended(outcome)) = &mut it.outcome {
                    (outcome.interrupt_ids.iter_mut().flatten()).for_each(|id| ids.prefix(id));
                }
                (&mut it.subagent_run_id, vec![])
            }
            Event::SubagentError(it) => (&mut it.subagent_run_id, vec![]),
            _ => return,
        };
        ids.begin(own, run);
        references.into_iter().for_each(|id| ids.follow(id));
    }
}

impl Drop for Pipe<'_> {
    fn drop(&mut self) {
        (self.passed.closing_events().into_iter()).for_each(|end| self.run.abandon(end));
        self.events.cancel_if_unfinished();
    }
}

impl Ids {
    /// Renames the id of something new, which must not be one of the thread's earlier ids either.
    fn begin(&mut self, id: &mut Cow<'static, str>, run: &Run) {
        if let Self::Kept(seen) = self
            && !seen.contains_key(&**id)
        {
            seen.insert(id.to_string(), run.is_taken(id).then(new_id));
        }
        self.number(id, run);
        self.follow(id);
    }

    /// Renames the id of something that may also go on from an earlier run.
    fn rename(&mut self, id: &mut Cow<'static, str>, run: &Run) {
        if let Self::Kept(seen) = self
            && !seen.contains_key(&**id)
        {
            seen.insert(id.to_string(), run.has_used(id).then(new_id));
        }
        self.number(id, run);
        self.follow(id);
    }

    /// Gives a prefixed id the first number that the history does not have. An open call does not
    /// count there, so a later run finds the same number for its result.
    fn number(&mut self, id: &str, run: &Run) {
        if let Self::Prefixed(prefix, numbered) = self
            && !numbered.contains_key(id)
            && run.is_in_history(&format!("{prefix}{id}"))
        {
            let mut candidates = (2_u64..).map(|number| format!("{prefix}{id}__{number}"));
            let free = candidates.find(|it| !run.is_in_history(it));
            numbered.extend(free.map(|free| (id.to_owned(), free)));
        }
    }

    /// Renames an interrupt, which lasts only until the next run and so needs no number.
    fn prefix(&self, id: &mut Cow<'static, str>) {
        if let Self::Prefixed(prefix, _) = self {
            id.to_mut().insert_str(0, prefix);
        }
    }

    /// Renames a reference, if what it refers to was renamed.
    fn follow(&self, id: &mut Cow<'static, str>) {
        match self {
            Self::Prefixed(_, numbered) => match numbered.get(&**id) {
                Some(replacement) => replacement.clone_into(id.to_mut()),
                None => self.prefix(id),
            },
            Self::Kept(seen) => {
                if let Some(Some(replacement)) = seen.get(&**id) {
                    replacement.clone_into(id.to_mut());
                }
            }
        }
    }

    /// A consumer finds a call's progress by an id that is made from the call's, so the two change
    /// together. Says whether the activity is such progress.
    fn follow_progress(
        &mut self,
        activity_type: &str,
        id: &mut Cow<'static, str>,
        run: &Run,
    ) -> bool {
        let Some(call) = call_of_progress(id).filter(|_| activity_type == ACTIVITY) else {
            return false;
        };
        self.number(call, run);
        let mut call = Cow::from(call.to_owned());
        self.follow(&mut call);
        *id = progress_id(&call).into();
        true
    }

    /// Renames a reference that is a member of an open object.
    fn follow_member(&self, object: &mut Map<'static>, key: &str) {
        let id = (object.get(key)).and_then(|id| id.as_str().map(str::to_owned));
        if let Some(mut id) = id.map(Cow::from) {
            self.follow(&mut id);
            let mut changed = Some(std::mem::take(object));
            set_member(&mut changed, key, Some((&*id).into()));
            *object = changed.unwrap_or_default();
        }
    }

    /// Notes the ids that a snapshot brings. Once it is sent the run has used them, and a later event
    /// about one of its messages would be renamed away from it.
    fn keep(&mut self, messages: &[Message<'_>], run: &Run) {
        let Self::Kept(seen) = self else { return };
        let calls = messages.iter().flat_map(calls_of).map(|call| &*call.id);
        for id in messages.iter().map(Message::id).chain(calls) {
            if !run.has_used(id) {
                seen.entry(id.to_owned()).or_insert(None);
            }
        }
    }

    fn has_renamed(&self) -> bool {
        match self {
            Self::Prefixed(..) => true,
            Self::Kept(seen) => seen.values().any(Option::is_some),
        }
    }
}

/// The cause may name internal hosts, so it is logged and not sent.
fn broken(error: Option<client::Error>) -> Ending {
    tracing::error!(?error, "a piped run broke off");
    Ending::Failed {
        message: "Another agent failed to answer.".into(),
        code: Some("upstream_failed".into()),
    }
}
