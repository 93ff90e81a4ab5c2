//! One protobuf `Event`, in both lanes.

mod convert;
mod cursor;
mod open;
mod out;
mod put;
mod scan;

use bytes::BufMut;
use prost::Message as _;

pub(super) use self::cursor::{Cursor, Repeated, Unchecked};
use self::open::open_message;
use self::out::{Buffer, Short};
pub(super) use self::out::{Out, ROOM};
use self::put::Fields;
pub(super) use self::put::{FlatSink, Gap, Put, Sink, Size};
use self::scan::Envelope;
use super::{Item, NewerFrame, UnknownFrame, wrapper};
use crate::varint::{self, DELIMITED};
use crate::{Diagnostics, Error, Event, Limits, pb};

/// The base event, with the number of the type that the wire repeats in it.
struct Typed<B> {
    kind: u32,
    base: B,
}

mod generated {
    use super::cursor::{Cursor, Take, TakeFields, join_content, take_event};
    use super::put::{Fields, Put, Sink, Spare};
    use super::{Deliver, Out, Typed};
    use crate::Limits;
    use crate::event::*;

    macro_rules! wire_keyword {
        ($name:ident) => {
            impl Put for $name {
                fn size(&self) -> usize {
                    self.word().size()
                }

                fn put(&self, out: &mut impl Out) {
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

/// The size of a protobuf `Message`.
pub(crate) fn message_size(message: &crate::event::Message<'_>) -> usize {
    put::size_of_fields(message)
}

#[inline(never)]
pub(super) fn put(event: &Event<'_>, out: &mut Vec<u8>) {
    event.fields(out);
}

#[inline(never)]
pub(super) fn put_in_buffer(event: &Event<'_>, out: &mut (impl BufMut + ?Sized)) {
    event.fields(&mut Buffer(out));
}

/// Writes an event that needs no wrapper in any format, and says whether it was one.
#[inline]
pub(super) fn put_if_whole(event: &Event<'_>, out: &mut (impl BufMut + ?Sized)) -> bool {
    let room = &mut [0; ROOM];
    match put_short(event, room) {
        Some(len) => out.put_slice(&room[..len]),
        None if gap(event) == Gap::None && !wrapper::resembles(event) => put_in_buffer(event, out),
        None => return false,
    }
    true
}

/// Writes an event that is short and needs no wrapper in any format, as nearly all do, and gives
/// its size. It declines any other.
#[inline(never)]
pub(super) fn put_short(event: &Event<'_>, room: &mut [u8; ROOM]) -> Option<usize> {
    Short::write(event, room).filter(|_| !wrapper::resembles(event))
}

/// What a reader of the event's bytes would not get back. Unless that is less than
/// [`Gap::Data`], they must not be written.
pub(super) fn gap(event: &Event<'_>) -> Gap {
    put::gap_in_fields(event)
}

/// Makes the caller's result, of an event or of a message that the tuned lane declines.
///
/// An event is over 200 bytes, and moving it into a `Result` costs as much as reading it. Given
/// this, each arm builds its event where the caller wants it.
pub(super) trait Deliver<'a> {
    type Output;

    fn accept(self, event: Event<'a>) -> Self::Output;

    fn decline(self) -> Self::Output;
}

/// The tuned lane: reads a canonical message that fits the schema, and declines any other.
#[inline(always)]
pub(super) fn decode_tuned<'a, D: Deliver<'a>>(
    message: &'a [u8],
    limits: &Limits,
    to: D,
) -> D::Output {
    match only_arm(message) {
        Some((number, payload)) if message.len() <= limits.max_event_size() => {
            generated::take_arm(number, payload, limits, to)
        }
        _ => to.decline(),
    }
}

/// The number and the payload of the envelope's arm, if the message has no other field.
#[inline(always)]
pub(super) fn only_arm(message: &[u8]) -> Option<(u64, &[u8])> {
    let (key, rest) = varint::take(message).filter(|(key, _)| key & 7 == u64::from(DELIMITED))?;
    let (payload, after) = varint::take_delimited(rest)?;
    after.is_empty().then_some((key >> 3, payload))
}

/// Reads a message through both lanes. It starts at `offset` in its stream, and a fault is also
/// put in `failure`.
pub(super) struct BothLanes<'a, 'r> {
    pub message: &'a [u8],
    pub offset: u64,
    pub limits: &'r Limits,
    pub diagnostics: &'r mut Diagnostics,
    pub failure: &'r mut Option<Error>,
}

impl<'a> BothLanes<'a, '_> {
    /// There is always an item. The `Option` is what a reader returns.
    #[inline(always)]
    pub(super) fn decode(mut self) -> Result<Option<Item<'a>>, Error> {
        decode_tuned(self.message, self.limits, &mut self)
    }
}

impl<'a> Deliver<'a> for &mut BothLanes<'a, '_> {
    type Output = Result<Option<Item<'a>>, Error>;

    #[inline(always)]
    fn accept(self, event: Event<'a>) -> Self::Output {
        Ok(Some(Item::Event(event)))
    }

    #[cold]
    #[inline(never)]
    fn decline(self) -> Self::Output {
        let item = decode_general(self.message, self.offset, self.limits, self.diagnostics);
        item.map(Some)
            .inspect_err(|error| *self.failure = Some(error.clone()))
    }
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
    if message.len() > limits.max_event_size() {
        return Err(Error::limit(crate::Limit::EventSize, limits).with_position(position));
    }
    let at_fault =
        |(error, at): (Error, usize)| error.with_position(position.at_byte(offset + at as u64));
    let mut unknown = match scan::envelope(message, limits).map_err(at_fault)? {
        Envelope::Known(unknown) => unknown,
        Envelope::Unknown(field) => {
            let message = message.to_vec();
            return Ok(Item::UnknownFrame(UnknownFrame { field, message }));
        }
    };
    let event = pb::Event::decode(message)
        .map_err(|error| Error::protobuf(error.to_string()).with_position(position))?;
    // What is unknown is not dropped yet, since a writer of frames copies the message.
    unknown.set_position(position);
    let json = open_message(event, limits, &mut unknown)?;
    Ok(match unknown.warnings() {
        [] => Item::Open(json),
        unknown => Item::NewerFrame(NewerFrame {
            json,
            message: message.to_vec(),
            unknown: unknown.to_vec(),
        }),
    })
}
