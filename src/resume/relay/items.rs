//! What an item means for its run, even if it is malformed or newer than the schema.

use crate::Event;
use crate::client::peek::member;
use crate::codec::Item;
use crate::event::EventType;
use crate::server::phase::Phase;

/// The item's `type`. It is empty if there is none.
#[inline]
pub(super) fn event_type<'i>(item: &'i Item<'_>) -> &'i str {
    match item.event() {
        Some(event) => event.tag(),
        None => member(item, "type"),
    }
}

/// Whether the item has one of the protocol's types.
pub(super) fn is_known(item: &Item<'_>) -> bool {
    item.event().is_some() || member(item, "type").parse::<EventType>().is_ok()
}

/// The `runId`, if the item is a `RUN_STARTED`.
#[inline]
pub(super) fn started_run<'i>(item: &'i Item<'_>) -> Option<&'i str> {
    match item.event() {
        Some(Event::RunStarted(run)) => Some(&run.run_id),
        Some(_) => None,
        None => (member(item, "type") == "RUN_STARTED").then(|| member(item, "runId")),
    }
}

impl Phase {
    /// The phase after `item`. One of an unknown type changes nothing.
    #[inline]
    pub(crate) fn after_item(
        self,
        item: &Item<'_>,
        is_requested: impl FnOnce(&str) -> bool,
    ) -> Self {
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
    pub(crate) fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Failed)
    }
}
