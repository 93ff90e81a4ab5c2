//! Where a stream stands in relation to its run.

use super::peek::{is_known, member};
use crate::Event;
use crate::codec::Item;
use crate::event::RunErrorEvent;

/// The code of the `RUN_ERROR` for an event that a client's standard protobuf cannot carry.
pub const UNREPRESENTABLE: &str = "unrepresentable";

/// It follows even items that are malformed, or newer than the schema.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Phase {
    /// No event of a run has come.
    #[default]
    BeforeRun,
    /// A run is open.
    InsideRun,
    /// A run other than the requested one has finished. An agent may replay earlier runs first, so
    /// more may come. It may also have chosen a `runId` of its own, and be done.
    BetweenRuns,
    /// The requested run has finished.
    Finished,
    /// The last event was `RUN_ERROR`.
    Failed,
}

impl Phase {
    /// The phase after `event`. `is_requested` says whether a `runId` is the request's.
    #[inline]
    pub fn after(event: &Event<'_>, is_requested: impl FnOnce(&str) -> bool) -> Self {
        match event {
            Event::RunFinished(run) => Self::after_finish(is_requested(&run.run_id)),
            Event::RunError(_) => Self::Failed,
            _ => Self::InsideRun,
        }
    }

    /// The phase after `RUN_FINISHED`.
    pub fn after_finish(is_requested: bool) -> Self {
        match is_requested {
            true => Self::Finished,
            false => Self::BetweenRuns,
        }
    }

    /// The `RUN_ERROR` that reports a failure here. None may follow another.
    pub fn failure<'e>(self, code: &'e str, message: &'e str) -> Option<Event<'e>> {
        (self != Self::Failed).then(|| RunErrorEvent::new(message).with_code(code).into())
    }

    /// The phase after `item`. One of an unknown type changes nothing.
    #[inline]
    pub fn after_item(self, item: &Item<'_>, is_requested: impl FnOnce(&str) -> bool) -> Self {
        if let Some(event) = item.event() {
            return Self::after(event, is_requested);
        }
        match (item, member(item, "type")) {
            (Item::Done, _) if self != Self::Failed => Self::Finished,
            (Item::Done, _) | (_, "RUN_ERROR") => Self::Failed,
            (_, "RUN_FINISHED") => Self::after_finish(is_requested(member(item, "runId"))),
            _ if is_known(item) => Self::InsideRun,
            _ => self,
        }
    }

    /// Whether the requested run has had its last event.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Failed)
    }
}
