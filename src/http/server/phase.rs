//! Where a stream stands in relation to its run, and which events close it from there.

use crate::event::{RunErrorEvent, RunFinishedEvent, RunFinishedOutcome, RunStartedEvent};
use crate::http::media;
use crate::pipeline::{PROTOCOL_VERSION, Verifier};
use crate::{Error, ErrorKind, Event};

/// The code of the `RUN_ERROR` for an event that a client's standard protobuf cannot carry.
pub(crate) const UNREPRESENTABLE: &str = "unrepresentable";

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

    pub(crate) fn after_finish(is_requested: bool) -> Self {
        match is_requested {
            true => Self::Finished,
            false => Self::BetweenRuns,
        }
    }

    /// The `RUN_ERROR` that reports a failure here. None may follow another.
    pub(crate) fn failure<'e>(self, code: &'e str, message: &'e str) -> Option<Event<'e>> {
        (self != Self::Failed).then(|| RunErrorEvent::new(message).with_code(code).into())
    }
}

/// The message that goes with [`UNREPRESENTABLE`], if a writer's error is of that kind.
pub(crate) fn unrepresentable(error: &Error) -> Option<String> {
    matches!(error.kind(), ErrorKind::Unrepresentable(_)).then(|| {
        let (sse, exact) = (media::SSE, media::EXACT_PROTOBUF);
        let cure = format!(
            "accept {sse} or {exact}, have the agent send a string, or let the server round it with `--lossy` (`Options::with_lossy`)"
        );
        error.clone().with_hint(cure).to_string()
    })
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
