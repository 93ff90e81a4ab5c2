//! Long-running calls as a tool declares them, a thread shows them and a later run finds them.

use std::collections::{HashMap, HashSet};

use super::{CallStatus, Progress};
use crate::event::{Message, RunAgentInput, Tool, ToolCall};
use crate::pipeline::Thread;
use crate::pipeline::long_running::{CHECKPOINT, MARK, calls_of, set_member};
use crate::value::View;
use crate::{Json, Map};

impl Tool<'_> {
    /// Whether its result may come long after the call: true unless `metadata.longRunning` is false.
    pub fn is_long_running(&self) -> bool {
        let mark = self.metadata.as_ref().and_then(|it| it.get(MARK));
        mark.and_then(|mark| mark.as_bool()).unwrap_or(true)
    }

    /// Sets `metadata.longRunning`, and keeps the other metadata.
    #[must_use]
    pub fn with_long_running(mut self, long_running: bool) -> Self {
        set_member(&mut self.metadata, MARK, Some(long_running.into()));
        self
    }
}

/// What the agent has reported on a call. See [`Thread::call_report`], and the example of
/// [`Reporter`](super::Reporter).
#[derive(Clone, Copy, Debug)]
pub struct CallReport<'t>(&'t Json);

impl<'t> CallReport<'t> {
    /// `None` for a status that this version does not know.
    pub fn status(self) -> Option<CallStatus> {
        CallStatus::from_name(self.0.get("status")?.as_str()?)
    }

    /// The latest progress.
    pub fn progress(self) -> Option<Progress<'t>> {
        self.0.get("progress").map(Progress::from_json)
    }

    /// The latest checkpoint.
    pub fn checkpoint(self) -> Option<&'t Json> {
        self.0.get("checkpoint")
    }

    /// The partial output, piece by piece.
    pub fn output(self) -> impl DoubleEndedIterator<Item = &'t str> {
        let pieces = self.0.get("output").and_then(Json::as_array);
        pieces.into_iter().flatten().filter_map(Json::as_str)
    }
}

impl Thread {
    /// The status, progress, checkpoint and partial output of a call, in constant time.
    pub fn call_report(&self, tool_call_id: &str) -> Option<CallReport<'_>> {
        self.progress_of(tool_call_id).map(CallReport)
    }

    /// The calls of any run that still await a delayed result, in order.
    ///
    /// They have no tool message, and are either reported as queued or running, or not reported on
    /// and of a [long-running](Tool::is_long_running) tool, as one that is not in `tools` is.
    pub fn delayed_calls(&self, tools: &[Tool<'_>]) -> Vec<&ToolCall<'static>> {
        let quick = tools.iter().filter(|tool| !tool.is_long_running());
        let quick = HashSet::<&str>::from_iter(quick.map(|tool| &*tool.name));
        let is_delayed = |call: &&ToolCall<'_>| match self.call_report(&call.id) {
            Some(report) => matches!(
                report.status(),
                None | Some(CallStatus::Queued | CallStatus::Running)
            ),
            None => !quick.contains(&*call.function.name),
        };
        self.unanswered_calls().filter(is_delayed).collect()
    }
}

/// The calls in a run's input that stopped early, each with its checkpoint, oldest first.
///
/// Activity messages are not sent back to an agent, so a checkpoint returns in the metadata of the
/// call's result. [`Thread::next_input`] also puts it on an unfinished call itself, and that one counts
/// first. Checkpoints stay in the history, so choose one by its call's name, arguments and place.
///
/// The client can read and change a checkpoint. Check it like any other input, or send only a key to
/// state that you keep.
///
/// ```
/// use agui_wire::{contract::checkpoints, event::RunAgentInput};
///
/// fn first_page(input: &RunAgentInput<'_>) -> u64 {
///     let mut latest_first = checkpoints(input).into_iter().rev();
///     let saved = latest_first.find(|(call, _)| call.function.name == "index");
///     saved.and_then(|(_, page)| page.as_f64()).map_or(0, |page| page as u64)
/// }
///
/// assert_eq!(first_page(&RunAgentInput::new("t", "r", [])), 0);
/// ```
#[must_use]
pub fn checkpoints<'i, 'a>(input: &'i RunAgentInput<'a>) -> Vec<(&'i ToolCall<'a>, View<'i>)> {
    let saved = |metadata: &'i Option<Map<'a>>| metadata.as_ref()?.get(CHECKPOINT);
    let results = input.messages.iter().filter_map(|message| match message {
        Message::Tool(result) => Some((&*result.tool_call_id, saved(&result.metadata))),
        _ => None,
    });
    let results = HashMap::<_, _>::from_iter(results);
    (input.messages.iter().flat_map(calls_of))
        .filter_map(|call| {
            let checkpoint = saved(&call.metadata).or_else(|| results.get(&*call.id)?.clone())?;
            Some((call, checkpoint))
        })
        .collect()
}
