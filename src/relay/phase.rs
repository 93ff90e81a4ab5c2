//! Where a stream stands in relation to its run, and which events close it from there.

use crate::Event;
use crate::event::{RunErrorEvent, RunFinishedEvent, RunFinishedOutcome, RunStartedEvent};
use crate::pipeline::{PROTOCOL_VERSION, Verifier};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Phase {
    #[default]
    BeforeRun,
    InsideRun,
    /// A run other than the requested one has finished. An agent may replay earlier runs first, so
    /// more may come. It may also have chosen a `runId` of its own, and be done.
    BetweenRuns,
    Finished,
    Failed,
}

impl Phase {
    /// The phase after `event`. `is_requested` says whether a `runId` is the request's.
    #[inline]
    pub(crate) fn after(event: &Event<'_>, is_requested: impl FnOnce(&str) -> bool) -> Self {
        match event {
            Event::RunFinished(run) => Self::after_finish(is_requested(&run.run_id)),
            Event::RunError(_) => Self::Failed,
            _ => Self::InsideRun,
        }
    }

    /// The phase after an item that may be malformed. One of an unknown type changes nothing.
    #[cfg(feature = "resume")]
    #[inline]
    pub(crate) fn after_item(
        self,
        item: &crate::codec::Item<'_>,
        is_known: bool,
        is_requested: impl FnOnce(&str) -> bool,
    ) -> Self {
        use super::markers::member;
        use crate::codec::Item;
        match (item, member(item, "type")) {
            (Item::Event(event), _) => Self::after(event, is_requested),
            (Item::Done, _) if self != Self::Failed => Self::Finished,
            (Item::Done, _) | (_, "RUN_ERROR") => Self::Failed,
            (_, "RUN_FINISHED") => Self::after_finish(is_requested(member(item, "runId"))),
            _ if is_known => Self::InsideRun,
            _ => self,
        }
    }

    fn after_finish(is_requested: bool) -> Self {
        match is_requested {
            true => Self::Finished,
            false => Self::BetweenRuns,
        }
    }

    /// Whether the requested run has had its last event.
    pub(crate) fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Failed)
    }

    /// The `RUN_ERROR` that reports a failure here. None may follow another.
    pub(crate) fn failure<'e>(self, code: &'e str, message: &'e str) -> Option<Event<'e>> {
        (self != Self::Failed).then(|| RunErrorEvent::new(message).with_code(code).into())
    }
}

/// The events that close what is open and finish the run as cancelled. If no run is open, they
/// first start the one with these ids.
pub(crate) fn cancellation(
    verifier: &Verifier,
    thread_id: &str,
    run_id: &str,
) -> Vec<Event<'static>> {
    let (thread_id, run_id) = verifier.open_run().unwrap_or((thread_id, run_id));
    let started = RunStartedEvent::new(thread_id, run_id).with_protocol_version(PROTOCOL_VERSION);
    let mut events = match verifier.is_run_open() {
        true => verifier.closing_events(),
        false => vec![Event::from(started).into_owned()],
    };
    let finished = RunFinishedEvent::new(thread_id, run_id);
    events.push(Event::from(finished.with_outcome(RunFinishedOutcome::cancelled())).into_owned());
    events
}
