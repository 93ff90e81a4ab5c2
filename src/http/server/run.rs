//! The handle through which an agent writes: any event, and the run's beginning and end.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use tokio::task::yield_now;

use super::SendError;
use super::shared::Shared;
use super::writer::{CAPACITY, Pace};
use crate::codec::Item;
use crate::event::{
    Interrupt, Message, NonEmpty, RunAgentInput, RunErrorEvent, RunFinishedEvent,
    RunFinishedOutcome, RunStartedEvent,
};
use crate::pipeline::PROTOCOL_VERSION;
use crate::{ErrorKind, Event, Violation};

/// Writes the events of one response. Clones write to the same one, from any task.
///
/// Each event is checked against those before it, and encoded at once. Events go out when the agent
/// next waits for anything, and within a millisecond or so if it keeps writing. A write waits only
/// when the reader is 64 KiB behind, and its event counts even if that wait is abandoned.
///
/// ```
/// use agui_wire::Event;
/// use agui_wire::event::Interrupt;
/// use agui_wire::server::{Run, SendError};
///
/// async fn agent(run: Run) -> Result<(), SendError> {
///     run.start().await?;
///     run.send(&Event::custom("price", 250)).await?;
///     run.say("The ticket costs 250 euros.").await?;
///     run.interrupt(Interrupt::new("buy", "confirmation")).await
/// }
/// ```
#[derive(Clone)]
pub struct Run {
    pub(super) shared: Arc<Shared>,
    /// The subagent that owns what this handle writes.
    pub(super) owner: Option<Arc<str>>,
}

impl Run {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let owner = None;
        Self { shared, owner }
    }

    /// The request's `threadId`.
    pub fn thread_id(&self) -> &str {
        &self.shared.thread_id
    }

    /// The request's `runId`.
    pub fn run_id(&self) -> &str {
        &self.shared.run_id
    }

    /// Sends `RUN_STARTED`, with the request's ids and the protocol's version.
    ///
    /// Do this before any slow work: plain protobuf has no keep-alive until a run has started.
    pub async fn start(&self) -> Result<(), SendError> {
        let started = RunStartedEvent::new(self.thread_id(), self.run_id());
        (self.send(&started.with_protocol_version(PROTOCOL_VERSION).into())).await
    }

    /// Sends any event. A subagent's handle tags it, unless it has a tag.
    #[inline]
    pub async fn send(&self, event: &Event<'_>) -> Result<(), SendError> {
        self.apply_backpressure(self.write(event)).await
    }

    /// Sends an item as it was received, with whatever is unknown in it that the format can carry.
    /// What is known in it is checked like any event, and a subagent's handle adds no tag.
    #[inline]
    pub async fn forward(&self, item: &Item<'_>) -> Result<(), SendError> {
        let pace = self.shared.write(|writer| writer.write_item(item));
        self.apply_backpressure(pace).await
    }

    /// Waits until the connection has taken all that was written. Only an agent that is about to
    /// block its thread needs this.
    pub async fn flush(&self) {
        self.shared.holds_less_than(1).await;
        yield_now().await;
    }

    /// Sends `RUN_FINISHED` and ends the response. The agent may go on to tidy up.
    ///
    /// A message, call, step or subagent whose handle was dropped is ended first: a subagent
    /// fails, and a tool call gets a result which says that it was not completed. If such a handle
    /// still exists, finishing is refused.
    pub async fn finish(&self) -> Result<(), SendError> {
        self.finish_with(|event| event).await
    }

    /// Like [`finish`](Self::finish), after `complete` has added a result, usage or an outcome.
    pub async fn finish_with<'a>(
        &'a self,
        complete: impl FnOnce(RunFinishedEvent<'a>) -> RunFinishedEvent<'a>,
    ) -> Result<(), SendError> {
        let event = complete(RunFinishedEvent::new(self.thread_id(), self.run_id()));
        self.end_abandoned(|_| true);
        self.answer_orphans();
        match self.end_with(&event.into()).await {
            Err(SendError::Refused(error))
                if self.owner.is_some()
                    && matches!(
                        error.kind(),
                        ErrorKind::Violation(Violation::StillOpen { .. })
                    ) =>
            {
                let hint = "this ends the whole run, so first call `Subagent::finish`, or `Subagent::finish_with` to suspend it, and then use the parent's `Run`";
                Err(SendError::Refused(error.with_hint(hint)))
            }
            other => other,
        }
    }

    /// Finishes the run with one or more questions that a later run must answer.
    ///
    /// For a subagent's question, first give [`Subagent::finish_with`](super::Subagent::finish_with)
    /// the outcome `suspended`, and then call this on the parent.
    pub async fn interrupt<'a>(
        &'a self,
        interrupts: impl Into<NonEmpty<Interrupt<'a>>>,
    ) -> Result<(), SendError> {
        let outcome = RunFinishedOutcome::interrupt(interrupts);
        self.finish_with(|event| event.with_outcome(outcome)).await
    }

    /// Sends `RUN_ERROR` with a code and a message that the client may see, and ends the response.
    ///
    /// The whole run fails, even through a subagent's `Run` or a clone of it. To fail a subagent alone,
    /// call [`Subagent::fail`](super::Subagent::fail) on the `Subagent` itself.
    pub async fn fail(&self, code: &str, message: &str) -> Result<(), SendError> {
        let event = RunErrorEvent::new(message).with_code(code);
        self.end_with(&event.into()).await
    }

    /// Asks the agent to stop. Once it returns, or the [grace](super::Options::with_cancel_grace)
    /// is over, whatever is open is closed and the run finishes with the outcome `cancelled`.
    pub fn cancel(&self) {
        self.shared.cancellation.cancel();
    }

    /// Completes when the client has disconnected, the server is ending its runs, or
    /// [`cancel`](Self::cancel) was called. Work in other tasks should stop then.
    pub async fn cancelled(&self) {
        self.shared.cancellation.cancelled().await;
    }

    /// Whether [`cancelled`](Self::cancelled) would complete now.
    pub fn is_cancelled(&self) -> bool {
        self.shared.cancellation.is_cancelled()
    }

    /// Notes the ids of the input's messages and answered calls. An activity may be updated under its
    /// id, and a call that is still open may be sent again, so theirs do not count.
    pub(super) fn note_history(&self, input: &RunAgentInput<'_>) {
        let ids = input.messages.iter().flat_map(|message| match message {
            Message::Activity(_) => [None, None],
            Message::Tool(result) => [Some(message.id()), Some(&*result.tool_call_id)],
            _ => [Some(message.id()), None],
        });
        let mut hashes: Box<[u64]> = ids.flatten().map(hash).collect();
        hashes.sort_unstable();
        let _ = self.shared.earlier_ids.set(hashes);
    }

    /// Whether this run, or the history before it, has the id. Hashes that collide only cost a new id.
    pub(super) fn is_taken(&self, id: &str) -> bool {
        self.has_used(id) || self.is_in_history(id)
    }

    pub(super) fn is_in_history(&self, id: &str) -> bool {
        let earlier = self.shared.earlier_ids.get();
        earlier.is_some_and(|ids| ids.binary_search(&hash(id)).is_ok())
    }

    pub(super) fn has_used(&self, id: &str) -> bool {
        self.shared.update(|writer| writer.has_used(id))
    }

    pub(super) fn write_cancelled(&self) -> Result<Pace, SendError> {
        (self.shared).write(|writer| writer.write_cancelled(self.thread_id()))
    }

    #[inline]
    pub(super) fn write(&self, event: &Event<'_>) -> Result<Pace, SendError> {
        match &self.owner {
            Some(owner) if event.subagent_run_id().is_none() => self.write_tagged(event, owner),
            _ => self.shared.write(|writer| writer.write(event)),
        }
    }

    /// A failure yields too, so that an agent which ignores it can still be stopped.
    #[inline]
    pub(super) async fn apply_backpressure(
        &self,
        pace: Result<Pace, SendError>,
    ) -> Result<(), SendError> {
        match pace {
            Ok(Pace::Continue) => return Ok(()),
            Ok(Pace::AwaitCapacity) => self.shared.holds_less_than(CAPACITY).await,
            Ok(Pace::Yield) | Err(_) => yield_now().await,
        }
        pace.map(drop)
    }

    fn write_tagged<'a>(&self, event: &Event<'a>, owner: &'a str) -> Result<Pace, SendError> {
        let mut event = event.clone();
        if let Some(tag) = event.subagent_run_id_mut() {
            *tag = Some(owner.into());
        }
        self.shared.write(|writer| writer.write(&event))
    }

    pub(super) async fn end_with(&self, event: &Event<'_>) -> Result<(), SendError> {
        let pace = self.shared.write(|writer| writer.write_last(event));
        self.apply_backpressure(pace).await
    }
}

fn hash(id: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(id)
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Run"))
            .field("thread_id", &self.thread_id())
            .field("run_id", &self.run_id())
            .finish_non_exhaustive()
    }
}
