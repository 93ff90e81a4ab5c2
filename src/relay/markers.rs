//! The two `RAW` events that are ours: the keep-alive and the placeholder.
//!
//! Protobuf has no comment frame, and `RAW` is the one event that changes nothing and leaves
//! chunked items open. Outside a run it is fatal, like any other event.

use crate::Event;
#[cfg(feature = "server")]
use crate::event::RawEvent;
#[cfg(feature = "resume")]
use crate::{Json, codec::Item};

const KEEP_ALIVE: &str = "agui-wire.keep-alive";

/// The keep-alive of SSE, which is a comment.
#[cfg(feature = "server")]
pub(crate) const SSE_KEEP_ALIVE: &[u8] = b": keep-alive\n\n";

#[cfg(feature = "server")]
pub(crate) fn keep_alive() -> Event<'static> {
    let raw = RawEvent::new(crate::Map::default());
    raw.with_source(KEEP_ALIVE).into()
}

#[cfg(feature = "client")]
#[inline]
pub(crate) fn is_keep_alive(event: &Event<'_>) -> bool {
    matches!(event, Event::Raw(raw) if raw.source.as_deref() == Some(KEEP_ALIVE))
}

/// Like [`is_keep_alive`], but it also finds one that has members which we do not know.
#[cfg(feature = "resume")]
#[inline]
pub(crate) fn is_keep_alive_item(item: &Item<'_>) -> bool {
    match item {
        Item::Event(event) => is_keep_alive(event),
        _ => member(item, "source") == KEEP_ALIVE && member(item, "type") == "RAW",
    }
}

/// Stands for an event that an encoding cannot carry, so that both encodings count the same.
#[cfg(feature = "resume")]
pub(super) fn placeholder(item: &Item<'_>) -> Result<Event<'static>, crate::Error> {
    let event = crate::Value::from_serde(&serde_json::json!({"type": member(item, "type")}))?;
    let raw = RawEvent::new(event).with_source("agui-wire.placeholder");
    Ok(raw.into())
}

/// A string in an item that is open JSON. It is empty if there is none.
#[cfg(feature = "resume")]
pub(super) fn member<'i>(item: &'i Item<'_>, name: &str) -> &'i str {
    match item {
        Item::Open(json) => json.get(name).and_then(Json::as_str).unwrap_or(""),
        _ => "",
    }
}
