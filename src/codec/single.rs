//! One event on its own, outside any stream.

use prost::Message as _;

use super::{Document, Item, frames, protobuf};
use crate::{Diagnostics, Error, Event, Limits, WarningKind, pb};

impl<'a> Event<'a> {
    /// Reads one protobuf `Event` (a frame without its length) within the default limits,
    /// borrowing its strings and values.
    ///
    /// This is strict: whatever a stream reader would strip with a warning is an error. An event
    /// from a newer protocol is one too, which [`Error::is_unknown_event`] tells apart.
    pub fn decode(message: &'a [u8]) -> Result<Self, Error> {
        protobuf::decode_tuned(message, &Limits::DEFAULT, Strictly(message))
    }

    /// The size of the protobuf `Event`.
    pub fn encoded_len(&self) -> usize {
        protobuf::size(self)
    }

    /// Appends the protobuf `Event`, with no length before it.
    ///
    /// Extra members of patch operations have no field, and are left out. A
    /// [`Writer`](super::Writer) warns of that.
    pub fn encode(&self, out: &mut Vec<u8>) {
        protobuf::put(self, out);
    }

    /// The protobuf `Event`, with no length before it.
    pub fn encode_to_vec(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.encoded_len());
        self.encode(&mut out);
        out
    }

    /// Appends a frame: the length, then the protobuf `Event`. Past the default size limit, `out`
    /// is left as it was.
    #[inline]
    pub fn encode_frame(&self, out: &mut Vec<u8>) -> Result<(), Error> {
        frames::write(out, &Limits::DEFAULT, |out| self.encode(out))
    }

    /// Reads JSON text, strictly. See [`Document::from_json`].
    pub fn from_json(text: &'a str) -> Result<Self, Error> {
        Document::from_json(text)
    }

    /// Compact JSON text.
    pub fn to_json(&self) -> String {
        Document::to_json(self)
    }
}

struct Strictly<'a>(&'a [u8]);

impl<'a> protobuf::Deliver<'a> for Strictly<'a> {
    type Output = Result<Event<'a>, Error>;

    #[inline(always)]
    fn accept(self, event: Event<'a>) -> Self::Output {
        Ok(event)
    }

    #[cold]
    #[inline(never)]
    fn decline(self) -> Self::Output {
        let limits = &Limits::DEFAULT;
        Diagnostics::strictly(|diagnostics| {
            Item::decode_general(self.0, limits, diagnostics)?.enforce(limits, diagnostics)
        })
    }
}

impl<'a> Item<'a> {
    /// Enforces the schema, so that the item becomes an event, a warning or an error.
    ///
    /// Unknown events are dropped and unknown material is stripped, each with a warning.
    #[inline]
    pub fn enforce(
        self,
        limits: &Limits,
        diagnostics: &mut Diagnostics,
    ) -> Result<Option<Event<'a>>, Error> {
        match self {
            Self::Event(event) => Ok(Some(event)),
            Self::Open(json) => Event::from_open(json, limits, diagnostics),
            Self::UnknownFrame(frame) => {
                diagnostics.warn(WarningKind::UnknownFrame { field: frame.field }, "");
                Ok(None)
            }
            Self::Done => {
                let hint = "a run ends with RUN_FINISHED or RUN_ERROR, so send nothing after that";
                Err(Error::from(crate::ErrorKind::Done)
                    .with_hint(hint)
                    .with_position(diagnostics.position()))
            }
        }
    }
}

impl From<&Event<'_>> for pb::Event {
    fn from(event: &Event<'_>) -> Self {
        Self::decode(&event.encode_to_vec()[..]).expect("prost reads what we write")
    }
}

impl From<Event<'_>> for pb::Event {
    fn from(event: Event<'_>) -> Self {
        Self::from(&event)
    }
}

impl TryFrom<pb::Event> for Event<'_> {
    type Error = Error;

    /// Validates the message, as strictly as [`Event::decode`].
    fn try_from(message: pb::Event) -> Result<Self, Error> {
        let limits = &Limits::DEFAULT;
        Diagnostics::strictly(|diagnostics| {
            Self::from_open(
                protobuf::open_event(message, limits, diagnostics)?,
                limits,
                diagnostics,
            )
        })
    }
}
