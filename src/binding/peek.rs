//! Looks into an item of any form without converting it.

use crate::codec::Item;
use crate::event::EventType;
use crate::{Event, Json};

/// A string in an item that has been read as JSON. It is empty if there is none.
pub fn member<'i>(item: &'i Item<'_>, name: &str) -> &'i str {
    let json = match item {
        Item::Open(json) => json,
        Item::NewerFrame(frame) => frame.json(),
        Item::Loose(loose) if name == "type" => return loose.tag(),
        _ => return "",
    };
    json.get(name).and_then(Json::as_str).unwrap_or("")
}

/// The item's `type`. It is empty if there is none.
#[inline]
pub fn event_type<'i>(item: &'i Item<'_>) -> &'i str {
    match item.event() {
        Some(event) => event.tag(),
        None => member(item, "type"),
    }
}

/// Whether the item has one of the protocol's types.
pub fn is_known(item: &Item<'_>) -> bool {
    item.event().is_some() || member(item, "type").parse::<EventType>().is_ok()
}

/// The `runId`, if the item is a `RUN_STARTED`.
#[inline]
pub fn started_run<'i>(item: &'i Item<'_>) -> Option<&'i str> {
    match item.event() {
        Some(Event::RunStarted(run)) => Some(&run.run_id),
        Some(_) => None,
        None => (member(item, "type") == "RUN_STARTED").then(|| member(item, "runId")),
    }
}
