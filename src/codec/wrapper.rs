//! The `RAW` event in which an event travels as JSON text, when protobuf cannot carry it whole.

use super::protobuf::{Cursor, Unchecked, only_arm};
use crate::event::RawEvent;
use crate::schema::descriptors;
use crate::value::binary::{Checker, STRING};
use crate::{Event, Limits, varint};

pub(super) const SOURCE: &str = "agui-wire.json";

pub(super) fn wrap(text: &str) -> Event<'static> {
    RawEvent::new(text).with_source(SOURCE).into()
}

/// Whether a reader might take this event for a wrapper. It then needs one of its own.
#[inline(always)]
pub(super) fn resembles(event: &Event<'_>) -> bool {
    matches!(event, Event::Raw(raw) if raw.source.as_deref() == Some(SOURCE))
}

/// The JSON text in a protobuf `Event` that is a wrapper.
#[inline(always)]
pub(super) fn text_in(message: &[u8]) -> Option<&str> {
    // The source is a wrapper's last field, so any other message costs one comparison.
    (message.ends_with(SOURCE.as_bytes())).then(|| unwrap(message))?
}

#[cold]
fn unwrap(message: &[u8]) -> Option<&str> {
    let (number, payload) = only_arm(message)?;
    let arm = descriptors::EVENT.field(number.try_into().ok()?)?;
    let mut checker = Checker::new(&Limits::DEFAULT);
    let mut cursor = Cursor::new(payload, &mut checker);
    let (Unchecked(base), Unchecked(event)) = (cursor.always(1)?, cursor.always(2)?);
    cursor.exactly(3, SOURCE)?;
    cursor.end()?;
    let [STRING, string @ ..] = event else {
        return None;
    };
    let (text, after) = varint::take_delimited(string)?;
    let is_bare =
        matches!(base, [8, kind] if descriptors::EVENT_TYPE.name_of((*kind).into()) == Some("RAW"));
    (arm.name == "raw" && is_bare && after.is_empty())
        .then(|| simdutf8::basic::from_utf8(text).ok())?
}
