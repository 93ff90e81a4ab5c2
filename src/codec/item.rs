use super::protobuf;
use crate::{Diagnostics, Error, Event, Json, Limits};

/// One event as it was received, before anything is translated, stripped or refused.
///
/// ```
/// use agui_wire::codec::Item;
/// use agui_wire::{Diagnostics, Limits};
///
/// // Field 500 of the envelope is no event of AG-UI 1.0.
/// let (limits, diagnostics) = (&Limits::default(), &mut Diagnostics::new());
/// let item = Item::decode(b"\xa2\x1f\x00", limits, diagnostics)?;
/// assert!(matches!(&item, Item::UnknownFrame(frame) if frame.field() == 500));
/// assert_eq!(item.enforce(limits, diagnostics)?, None);
/// assert_eq!(diagnostics.warnings().len(), 1);
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Item<'a> {
    /// From the tuned lane: an event that fits the schema exactly.
    Event(Event<'a>),
    /// From the general lane: anything else, whole. It may be newer than the schema, older, wrong,
    /// or just unusually encoded. [`pipeline`](crate::pipeline) makes it an event or says why not.
    Open(Json),
    /// A sound frame with an event that this version does not know.
    UnknownFrame(UnknownFrame),
    /// The line `[DONE]`, with which other protocols end a stream.
    Done,
}

impl<'a> Item<'a> {
    /// Reads one protobuf `Event`, for a transport that has its own framing.
    pub fn decode(
        message: &'a [u8],
        limits: &Limits,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self, Error> {
        let lanes = protobuf::BothLanes {
            message,
            offset: 0,
            limits,
            diagnostics,
            failure: &mut None,
        };
        lanes
            .decode()?
            .ok_or_else(|| Error::protobuf("it holds no event"))
    }

    /// The same through the general lane alone, so that the lanes can be compared.
    #[doc(hidden)]
    pub fn decode_general(
        message: &[u8],
        limits: &Limits,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self, Error> {
        protobuf::decode_general(message, 0, limits, diagnostics)
    }

    /// Copies whatever is borrowed.
    pub fn into_owned(self) -> Item<'static> {
        match self {
            Self::Event(event) => Item::Event(event.into_owned()),
            Self::Open(json) => Item::Open(json),
            Self::UnknownFrame(frame) => Item::UnknownFrame(frame),
            Self::Done => Item::Done,
        }
    }
}

impl<'a> From<Event<'a>> for Item<'a> {
    fn from(event: Event<'a>) -> Self {
        Self::Event(event)
    }
}

/// An event from a newer protocol, as protobuf.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownFrame {
    pub(super) field: u32,
    pub(super) message: Vec<u8>,
}

impl UnknownFrame {
    /// The number of its field in the envelope.
    pub fn field(&self) -> u32 {
        self.field
    }

    /// The whole `Event` message, without the frame's length.
    pub fn as_bytes(&self) -> &[u8] {
        &self.message
    }
}
