//! What a long-running call says about itself, and the events that say it.

use std::borrow::Cow;

use super::members::{object, present};
use crate::event::{Content, JsonPatchOperation, Pointer, ToolCallResultEvent};
use crate::pipeline::long_running::{CHECKPOINT, encode, progress_id};
use crate::value::Number;
use crate::{Error, Event, Json, Map, Value};

/// The `activityType` of a call's progress.
pub const PROGRESS_ACTIVITY: &str = crate::pipeline::long_running::ACTIVITY;

/// Where a long-running call stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CallStatus {
    /// It waits for its turn.
    Queued,
    /// It is at work.
    Running,
    /// It did all of its work.
    Completed,
    /// It gave up.
    Failed,
    /// It stopped with its run.
    Cancelled,
}

impl CallStatus {
    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }

    pub(super) fn from_name(name: &str) -> Option<Self> {
        use CallStatus::*;
        let all = [Queued, Running, Completed, Failed, Cancelled];
        all.into_iter().find(|status| status.as_str() == name)
    }
}

/// How far a call has come. Every part is optional. [`Reporter`] has an example.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The work done, in any unit.
    pub current: Option<f64>,
    /// The whole work, in the same unit.
    pub total: Option<f64>,
    /// What it is doing, for a person.
    pub message: Option<Cow<'a, str>>,
    /// An estimate.
    pub seconds_left: Option<f64>,
}

impl<'a> Progress<'a> {
    /// `current` units are done, of `total` if that is known.
    pub fn new(current: u64, total: impl Into<Option<u64>>) -> Self {
        Self {
            current: Some(current as f64),
            total: total.into().map(|total| total as f64),
            ..Self::default()
        }
    }

    /// Reads the `progress` member of the activity. A part of the wrong type counts as absent, and so
    /// does an integer that is too long for a double.
    pub fn from_json(json: &'a Json) -> Self {
        let number = |name| Some(json.get(name)?.as_number()?.as_f64()).filter(|it| it.is_finite());
        Self {
            current: number("current"),
            total: number("total"),
            message: json.get("message").and_then(Json::as_str).map(Cow::from),
            seconds_left: number("secondsLeft"),
        }
    }

    /// Sets the message.
    #[must_use]
    pub fn with_message(mut self, message: impl Into<Cow<'a, str>>) -> Self {
        self.message = Some(message.into());
        self
    }

    /// Sets the estimate. One that is not finite, as after a division by zero, is not sent.
    #[must_use]
    pub fn with_seconds_left(mut self, seconds: f64) -> Self {
        self.seconds_left = Some(seconds);
        self
    }

    /// The share that is done, from 0 to 1, if the total is known.
    pub fn fraction(&self) -> Option<f64> {
        let fraction = self.current? / self.total.filter(|&total| total > 0.0)?;
        Some(fraction.clamp(0.0, 1.0))
    }

    fn to_json(&self) -> Json {
        let number = |number: Option<f64>| Number::from_f64(number?).map(Json::from);
        present([
            ("current", number(self.current)),
            ("total", number(self.total)),
            ("message", self.message.as_deref().map(Json::from)),
            ("secondsLeft", number(self.seconds_left)),
        ])
    }
}

/// Makes the events that report on one call: first [`start`](Self::start), then any updates, each
/// of which holds only what changed. The server's `Run::long_call` does this for an agent.
///
/// ```
/// use agui_wire::contract::{CallStatus, Progress, Reporter};
/// use agui_wire::event::RunAgentInput;
/// use agui_wire::{Diagnostics, Limits, pipeline::Thread};
///
/// let reporter = Reporter::new("c1");
/// let events = [
///     reporter.start(CallStatus::Running),
///     reporter.progress(&Progress::new(2, 8).with_message("Reading chapter 3")),
///     reporter.output("Two chapters are indexed."),
/// ];
///
/// // In the consumer:
/// let mut thread = Thread::from_input(&RunAgentInput::new("t", "r", []), Limits::default())?;
/// for event in &events {
///     thread.apply(event, &mut Diagnostics::new())?;
/// }
/// let report = thread.call_report("c1").unwrap();
/// assert_eq!(report.status(), Some(CallStatus::Running));
/// assert_eq!(report.progress().unwrap().fraction(), Some(0.25));
/// assert_eq!(report.output().last(), Some("Two chapters are indexed."));
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Reporter {
    tool_call_id: String,
    message_id: String,
}

impl Reporter {
    /// A reporter for the call with this id.
    pub fn new(tool_call_id: impl Into<String>) -> Self {
        let tool_call_id = tool_call_id.into();
        Self {
            message_id: progress_id(&tool_call_id),
            tool_call_id,
        }
    }

    /// The call's id.
    pub fn tool_call_id(&self) -> &str {
        &self.tool_call_id
    }

    /// Shows the call with no progress, checkpoint or output, whatever an earlier run said of it.
    #[must_use = "the event must be sent"]
    pub fn start(&self, status: CallStatus) -> Event<'_> {
        let content = object([
            ("toolCallId", self.tool_call_id().into()),
            ("status", status.as_str().into()),
            ("output", Vec::new().into()),
        ]);
        Event::activity_snapshot(&*self.message_id, PROGRESS_ACTIVITY, encode(&content))
    }

    /// Replaces the status.
    #[must_use = "the event must be sent"]
    pub fn status(&self, status: CallStatus) -> Event<'_> {
        self.add(&["status"], status.as_str().into())
    }

    /// Replaces the progress.
    #[must_use = "the event must be sent"]
    pub fn progress(&self, progress: &Progress<'_>) -> Event<'_> {
        self.add(&["progress"], encode(&progress.to_json()).into())
    }

    /// Replaces the checkpoint.
    #[must_use = "the event must be sent"]
    pub fn checkpoint<'e>(&'e self, checkpoint: Value<'e>) -> Event<'e> {
        self.add(&["checkpoint"], checkpoint)
    }

    /// Appends to the partial output.
    #[must_use = "the event must be sent"]
    pub fn output(&self, text: &str) -> Event<'_> {
        self.add(&["output", "-"], text.into())
    }

    /// The call's one result. With a checkpoint it is partial, and any client will send that
    /// checkpoint back in the tool message. It fails if the checkpoint nests too deeply for that.
    pub fn result<'e>(
        &'e self,
        message_id: impl Into<Cow<'e, str>>,
        content: impl Into<Content<'e>>,
        checkpoint: Option<&Value<'_>>,
    ) -> Result<ToolCallResultEvent<'e>, Error> {
        let mut result = ToolCallResultEvent::new(message_id, self.tool_call_id(), content);
        if let Some(checkpoint) = checkpoint {
            result.base.metadata = Some(Map::try_from(object([(CHECKPOINT, checkpoint.into())]))?);
        }
        Ok(result)
    }

    fn add<'e>(&'e self, steps: &[&str], value: Value<'e>) -> Event<'e> {
        let path = steps.iter().fold(Pointer::ROOT, Pointer::join);
        let patch = [JsonPatchOperation::add(path, value)];
        Event::activity_delta(&*self.message_id, PROGRESS_ACTIVITY, patch)
    }
}
