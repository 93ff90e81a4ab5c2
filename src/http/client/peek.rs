//! Looks into an item of any form without converting it.

use crate::codec::Item;
use crate::http::KEEP_ALIVE_SOURCE;
use crate::{Event, Json};

/// A string in an item that has been read as JSON. It is empty if there is none.
pub(crate) fn member<'i>(item: &'i Item<'_>, name: &str) -> &'i str {
    let json = match item {
        Item::Open(json) => json,
        Item::NewerFrame(frame) => frame.json(),
        Item::Loose(loose) if name == "type" => return loose.tag(),
        _ => return "",
    };
    json.get(name).and_then(Json::as_str).unwrap_or("")
}

/// Keep-alives are no events of a run, and count nowhere.
#[inline]
pub(crate) fn is_keep_alive(item: &Item<'_>) -> bool {
    match item.event() {
        Some(event) => {
            matches!(event, Event::Raw(raw) if raw.source.as_deref() == Some(KEEP_ALIVE_SOURCE))
        }
        None => member(item, "source") == KEEP_ALIVE_SOURCE && member(item, "type") == "RAW",
    }
}
