//! What keeps a silent stream from being cut by a proxy.

use std::time::Duration;

use super::peek::member;
use crate::codec::Item;
use crate::event::RawEvent;
use crate::{Event, Map};

/// How long a stream is silent before a keep-alive, by default.
pub const KEEP_ALIVE_AFTER: Duration = Duration::from_secs(15);

/// The `source` of the `RAW` event that is a keep-alive in protobuf, which has no comments. `RAW` is
/// the one event that changes nothing and leaves chunked items open. Outside a run it is fatal.
const KEEP_ALIVE_SOURCE: &str = "agui-wire.keep-alive";

/// The keep-alive of SSE, which is a comment.
pub const SSE_KEEP_ALIVE: &[u8] = b": keep-alive\n\n";

/// The keep-alive of protobuf, for use inside a run.
pub fn keep_alive_event() -> Event<'static> {
    let raw = RawEvent::new(Map::default());
    raw.with_source(KEEP_ALIVE_SOURCE).into()
}

/// Keep-alives are no events of a run, and count nowhere.
#[inline]
pub fn is_keep_alive(item: &Item<'_>) -> bool {
    match item.event() {
        Some(event) => {
            matches!(event, Event::Raw(raw) if raw.source.as_deref() == Some(KEEP_ALIVE_SOURCE))
        }
        None => member(item, "source") == KEEP_ALIVE_SOURCE && member(item, "type") == "RAW",
    }
}
