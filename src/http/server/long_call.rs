//! The agent's side of a tool call that takes a while.

use std::sync::atomic::Ordering;

use serde::Serialize;

use super::{Run, SendError};
use crate::Value;
use crate::contract::{CallStatus, Progress, Reporter};
use crate::event::Content;
use crate::http::new_id;

impl Run {
    /// Begins to report on the call with this id, as running.
    ///
    /// From here on a cancelled agent has 3 seconds to stop in order, unless
    /// [another grace](super::Options::with_cancel_grace) is set.
    pub async fn long_call(&self, tool_call_id: &str) -> Result<LongCall, SendError> {
        self.shared.has_long_call.store(true, Ordering::Relaxed);
        let reporter = Reporter::new(tool_call_id);
        self.send(&reporter.start(CallStatus::Running)).await?;
        Ok(LongCall {
            run: self.clone(),
            reporter,
            checkpoint: None,
            is_answered: false,
        })
    }
}

/// A tool call at work. It ends with its one result: [`complete`](Self::complete),
/// [`fail`](Self::fail) or [`cancel`](Self::cancel).
///
/// Dropped without one, it is left for a later run to answer, and shown as cancelled if its run was.
///
/// ```
/// use agui_wire::server::{Run, SendError};
///
/// async fn build(run: &Run, tool_call_id: &str) -> Result<(), SendError> {
///     let call = run.long_call(tool_call_id).await?;
///     for target in ["library", "program"] {
///         if run.is_cancelled() {
///             return call.cancel(format!("Stopped before the {target}.")).await;
///         }
///         call.output(&format!("Built the {target}.\n")).await?;
///     }
///     call.complete("Built.").await
/// }
/// ```
#[derive(Debug)]
#[must_use = "the call has no result until it is completed, failed or cancelled"]
pub struct LongCall {
    run: Run,
    reporter: Reporter,
    checkpoint: Option<Value<'static>>,
    is_answered: bool,
}

impl LongCall {
    /// Shows it as queued, or as running again.
    pub async fn set_queued(&self, is_queued: bool) -> Result<(), SendError> {
        let status = match is_queued {
            true => CallStatus::Queued,
            false => CallStatus::Running,
        };
        self.run.send(&self.reporter.status(status)).await
    }

    /// Says how far it has come.
    pub async fn progress(&self, progress: Progress<'_>) -> Result<(), SendError> {
        self.run.send(&self.reporter.progress(&progress)).await
    }

    /// Appends to its partial output.
    pub async fn output(&self, text: &str) -> Result<(), SendError> {
        self.run.send(&self.reporter.output(text)).await
    }

    /// Saves what a later run needs to go on from here. The client sees it, and can change it.
    pub async fn checkpoint(&mut self, state: &(impl Serialize + ?Sized)) -> Result<(), SendError> {
        let state = Value::from_serde(state).map_err(SendError::Refused)?;
        let state = self.checkpoint.insert(state).borrowed();
        self.run.send(&self.reporter.checkpoint(state)).await
    }

    /// Sends the final result.
    pub async fn complete(mut self, result: impl Into<Content<'_>>) -> Result<(), SendError> {
        self.checkpoint = None;
        self.answer(CallStatus::Completed, result.into()).await
    }

    /// Sends a result that says why it gave up, with the last checkpoint.
    pub async fn fail(self, result: impl Into<Content<'_>>) -> Result<(), SendError> {
        self.answer(CallStatus::Failed, result.into()).await
    }

    /// Sends a partial result, with the last checkpoint. Call it once [`Run::cancelled`] has
    /// completed, and then return: the run finishes as `cancelled`.
    pub async fn cancel(self, partial: impl Into<Content<'_>>) -> Result<(), SendError> {
        self.answer(CallStatus::Cancelled, partial.into()).await
    }

    async fn answer(mut self, status: CallStatus, content: Content<'_>) -> Result<(), SendError> {
        let result = (self.reporter).result(new_id(), content, self.checkpoint.as_ref());
        let result = result.map_err(SendError::Refused)?;
        // No wait comes between the two, so a cancellation cannot part the status from the result.
        self.run.write(&self.reporter.status(status))?;
        let pace = self.run.write(&result.into());
        self.is_answered = true;
        self.run.apply_backpressure(pace).await
    }
}

impl Drop for LongCall {
    fn drop(&mut self) {
        if !self.is_answered && self.run.is_cancelled() {
            // This fails only when nobody is left to tell.
            let _ = (self.run).write(&self.reporter.status(CallStatus::Cancelled));
        }
    }
}
