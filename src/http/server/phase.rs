//! The events that close a stream from where it stands.

pub(crate) use crate::binding::{Phase, UNREPRESENTABLE};
use crate::event::{RunFinishedEvent, RunFinishedOutcome, RunStartedEvent};
use crate::http::media;
use crate::pipeline::{PROTOCOL_VERSION, Verifier};
use crate::{Error, ErrorKind, Event};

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
