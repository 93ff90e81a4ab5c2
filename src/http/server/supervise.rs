//! Runs an agent, and sees that its run ends in a terminal event whatever it does.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::timeout;

use super::writer::{Cause, RunWriter};
use super::{BoxError, InvalidState, Run, SendError, Shutdown};

type AgentFuture = Pin<Box<dyn Future<Output = Result<(), BoxError>> + Send>>;

/// With the default drain and the time to close, this fits the 30 seconds that orchestrators allow.
const LONG_CALL_GRACE: Duration = Duration::from_secs(3);

pub(super) fn supervise(
    agent: AgentFuture,
    run: Run,
    grace: Option<Duration>,
    shutdown: Shutdown,
) -> impl Future<Output = ()> {
    let hold = shutdown.hold();
    // Made outside the future, so that it acts even if the runtime drops that unpolled.
    let guard = ConcludeOnDrop(run);
    async move {
        let (_hold, run) = (hold, &guard.0);
        let mut agent = AssertUnwindSafe(agent).catch_unwind();
        let mut sliced = poll_fn(move |cx| {
            run.shared.update(RunWriter::start_time_slice);
            agent.poll_unpin(cx)
        });
        let cancelled = async {
            tokio::select! {
                biased;
                () = run.cancelled() => {}
                () = shutdown.other_begins() => run.cancel(),
            }
        };
        let cause = tokio::select! {
            biased;
            result = &mut sliced => cause_of(run, result),
            () = cancelled => match grace.or_else(|| default_grace(run)) {
                None | Some(Duration::ZERO) => Cause::Returned,
                Some(grace) => timeout(grace, &mut sliced).await.map_or(Cause::Returned, |result| cause_of(run, result)),
            },
        };
        // Before the run ends, so that the agent's long calls can say that they were cancelled.
        drop(sliced);
        if shutdown.has_begun() {
            conclude(run, Cause::Shutdown);
        } else if cause == Cause::Returned && run.is_cancelled() {
            // This fails only where there is no run left to cancel.
            let _ = run.write_cancelled();
        }
        if conclude(run, cause) && cause == Cause::Returned {
            tracing::error!("the agent returned before its run ended; it must call `Run::finish`");
        }
    }
}

fn default_grace(run: &Run) -> Option<Duration> {
    (run.shared.has_long_call.load(Ordering::Relaxed)).then_some(LONG_CALL_GRACE)
}

fn cause_of(run: &Run, result: std::thread::Result<Result<(), BoxError>>) -> Cause {
    match result {
        Ok(Ok(())) => return Cause::Returned,
        // The agent may have wrapped `SendError::Stopped` in an error of its own.
        Ok(Err(_)) if run.shared.is_stopped.load(Ordering::Relaxed) => return Cause::Returned,
        Ok(Err(error)) if matches!(error.downcast_ref(), Some(SendError::Disconnected)) => {
            tracing::debug!("the client disconnected");
        }
        Ok(Err(error)) => {
            let causes = std::iter::successors(error.source(), |cause| cause.source());
            // It is the source of its `SendError`, and so is found inside any error that wraps that.
            if let Some(state) = causes
                .clone()
                .find_map(|it| it.downcast_ref::<InvalidState>())
            {
                tracing::info!(error = ?state.to_string(), "the agent refused its input");
                let message = state.message();
                run.shared
                    .write(|writer| writer.conclude_with(InvalidState::CODE, &message));
                return Cause::Failed;
            }
            let text = causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"));
            tracing::error!(error = ?text, "the agent failed");
        }
        Err(_) => tracing::error!("the agent panicked"),
    }
    Cause::Failed
}

fn conclude(run: &Run, cause: Cause) -> bool {
    run.shared.write(|writer| writer.conclude(cause))
}

struct ConcludeOnDrop(Run);

impl Drop for ConcludeOnDrop {
    fn drop(&mut self) {
        conclude(&self.0, Cause::Shutdown);
    }
}
