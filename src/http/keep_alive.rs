//! The keep-alive of plain protobuf, which has no comment frame.

use crate::Event;

const SOURCE: &str = "agui-wire.keep-alive";

/// `RAW` is the one event that changes nothing and leaves chunked items open.
#[cfg(feature = "server")]
pub(super) fn event() -> Event<'static> {
    let raw = crate::event::RawEvent::new(crate::Map::default());
    raw.with_source(SOURCE).into()
}

#[cfg(feature = "client")]
#[inline]
pub(crate) fn is_keep_alive(event: &Event<'_>) -> bool {
    matches!(event, Event::Raw(raw) if raw.source.as_deref() == Some(SOURCE))
}
