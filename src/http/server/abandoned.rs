//! Ends what an agent began and then let go of, as when `?` leaves a function that the caller outlives.
//!
//! Nothing is written when a handle is dropped. The agent may yet end the item by hand, or the run may
//! fail, and then an end would only make half a tool call look whole. The ends wait until they are in
//! the way: of `RUN_FINISHED`, of their subagent's end, of a step with the same name, or of a call's result.

use super::writer::{Pace, RunWriter};
use super::{Run, SendError};
use crate::Event;
use crate::event::ToolCallResultEvent;
use crate::http::new_id;

impl Run {
    /// Keeps the end of an item whose handle is gone.
    pub(super) fn abandon(&self, mut end: Event<'static>) {
        if let (Some(tag @ None), Some(owner)) = (end.subagent_run_id_mut(), &self.owner) {
            *tag = Some(owner.to_string().into());
        }
        self.shared.update(|writer| writer.abandoned.push(end));
    }

    /// Writes those of the kept ends that `is_due` picks.
    pub(super) fn end_abandoned(&self, is_due: impl Fn(&Event<'_>) -> bool) {
        self.shared.write(|writer| {
            let due: Vec<_> = writer.abandoned.extract_if(.., |end| is_due(end)).collect();
            for end in due {
                // One that is refused has been written by other means. Any other failure has ended
                // the run, and the caller's next write says so.
                let _ = writer.write_end(&end);
            }
        });
    }

    /// Ends a call whose handle is gone, but whose result is about to be sent.
    pub(super) fn end_abandoned_call(&self, id: &str) {
        self.shared.write(|writer| {
            let is_due =
                |end: &Event<'_>| matches!(end, Event::ToolCallEnd(it) if it.tool_call_id == id);
            if let Some(place) = writer.abandoned.iter().position(is_due) {
                let end = writer.abandoned.remove(place);
                // As above, a failure needs no report.
                let _ = writer.write(&end);
            }
        });
    }

    /// Answers the calls that failed subagents left. This waits for the run's end, because the parent
    /// may have a better result.
    pub(super) fn answer_orphans(&self) {
        self.shared.write(|writer| {
            for id in writer.calls.take_orphans() {
                // As above, a failure needs no report.
                let _ = writer.write_not_completed(&id, None);
            }
        });
    }
}

impl RunWriter {
    /// Writes an event that ends something. A subagent that fails first closes what it has open.
    pub(super) fn write_end(&mut self, end: &Event<'_>) -> Result<Pace, SendError> {
        if let Event::SubagentError(failure) = end {
            for mut inner in self
                .verifier()
                .closing_events_within(&failure.subagent_run_id)
            {
                if let Event::SubagentError(child) = &mut inner {
                    child.message = "Its parent failed.".into();
                }
                self.write_early(&inner)?;
            }
        }
        self.write_early(end)
    }

    /// A call that is cut short gets a result, or the front end would take it for one to execute.
    pub(super) fn write_early(&mut self, end: &Event<'_>) -> Result<Pace, SendError> {
        let pace = self.write(end)?;
        let Event::ToolCallEnd(call) = end else {
            return Ok(pace);
        };
        self.write_not_completed(&call.tool_call_id, end.subagent_run_id())
    }

    fn write_not_completed(&mut self, id: &str, tag: Option<&str>) -> Result<Pace, SendError> {
        if !self.calls.is_unanswered(id) {
            return Ok(Pace::Continue);
        }
        let mut result = ToolCallResultEvent::new(new_id(), id, "The call was not completed.");
        result.subagent_run_id = tag.map(Into::into);
        self.write(&result.into())
    }
}
