//! One protobuf `Event`, in both lanes.

mod cursor;
mod open;
mod put;
mod scan;

use prost::Message as _;

use self::cursor::{Cursor, TakeFields};
pub(super) use self::open::open_event;
use self::put::Fields;
use super::Item;
use crate::value::binary::{Checker, Prints};
use crate::{Diagnostics, Error, Event, Excerpt, Limits, pb};

/// The base event, with the number of the type that the wire repeats in it.
struct Typed<B> {
    kind: u32,
    base: B,
}

mod generated {
    use super::Typed;
    use super::cursor::{Cursor, Take, TakeFields, join_content};
    use super::put::{Fields, Put, Sink, Spare};
    use crate::event::*;

    macro_rules! wire_keyword {
        ($name:ident) => {
            impl Put for $name {
                fn size(&self) -> usize {
                    self.word().size()
                }

                fn put(&self, out: &mut Vec<u8>) {
                    self.word().put(out);
                }
            }

            impl<'a> Take<'a> for $name {
                fn take(cursor: &mut Cursor<'a, '_>) -> Option<Self> {
                    Self::from_word(cursor.take()?)
                }
            }
        };
    }

    include!(concat!(env!("OUT_DIR"), "/protobuf.rs"));
}

pub(super) fn size(event: &Event<'_>) -> usize {
    put::size_of_fields(event)
}

#[inline]
pub(super) fn put(event: &Event<'_>, out: &mut Vec<u8>) {
    event.fields(out);
}

/// A member of the event that has no place on the wire.
#[inline]
pub(super) fn lost_member(event: &Event<'_>) -> Option<Excerpt> {
    put::lost_in_fields(event)
}

/// The tuned lane: reads a canonical message that fits the schema, and declines any other.
#[inline]
pub(super) fn decode_tuned<'a>(
    message: &'a [u8],
    limits: &Limits,
    prints: Option<&mut Prints>,
) -> Option<Event<'a>> {
    let mut cursor = Cursor::new(message, Checker::new(limits, prints));
    let event = Event::take_fields(&mut cursor)?;
    cursor.is_at_end().then_some(event)
}

/// The general lane: reads any legal message as open JSON. It starts at `offset` in its stream.
#[cold]
pub(super) fn decode_general<'a>(
    message: &[u8],
    offset: u64,
    limits: &Limits,
    diagnostics: &mut Diagnostics,
) -> Result<Item<'a>, Error> {
    let position = diagnostics.position();
    let at_fault = |(error, at): (Error, usize)| error.at(position.at_byte(offset + at as u64));
    if let Some(field) = scan::envelope(message, limits).map_err(at_fault)? {
        return Ok(Item::UnknownFrame(super::UnknownFrame {
            field,
            message: message.to_vec(),
        }));
    }
    let event = pb::Event::decode(message)
        .map_err(|error| Error::protobuf(error.to_string()).at(position))?;
    open_event(event, limits, diagnostics).map(Item::Open)
}
