use super::{Loose, protobuf, text, wrapper};
use crate::{Diagnostics, Error, Event, Json, Limits, Warning};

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
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Item<'a> {
    /// From the tuned lane: an event that fits the schema exactly.
    Event(Event<'a>),
    /// From the tuned lane: an event whose JSON has null optionals or unknown members too.
    Loose(Loose<'a>),
    /// From the general lane: anything else, whole. It may be newer than the schema, older, wrong,
    /// or just unusually encoded. [`pipeline`](crate::pipeline) makes it an event or says why not.
    Open(Json),
    /// A frame with a known event, and fields that this version does not know.
    NewerFrame(NewerFrame),
    /// A sound frame with an event that this version does not know.
    UnknownFrame(UnknownFrame),
    /// The line `[DONE]`, with which other protocols end a stream.
    Done,
}

impl<'a> Item<'a> {
    /// Reads one protobuf `Event`, for a transport that has its own framing. An event that
    /// [`Event::encode`] had to wrap is unwrapped.
    pub fn decode(
        message: &'a [u8],
        limits: &Limits,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self, Error> {
        match wrapper::text_in(message) {
            Some(json) => {
                limits.admit(crate::Limit::EventSize, message.len())?;
                text::read_document(json, None, limits, diagnostics)
            }
            None => Self::decode_standard(message, limits, diagnostics),
        }
    }

    /// Whether it is `{}`, which some agents send during a silence.
    pub(crate) fn is_heartbeat(&self) -> bool {
        matches!(self, Self::Open(Json::Object(members)) if members.is_empty())
    }

    /// Reads the JSON text of one event, and lends its item to `handle`.
    #[doc(hidden)]
    pub fn lend_json<T>(
        json: &str,
        limits: &Limits,
        diagnostics: &mut Diagnostics,
        handle: impl FnOnce(&mut Item<'_>, &mut Diagnostics) -> Result<T, Error>,
    ) -> Result<T, Error> {
        limits.admit(crate::Limit::EventSize, json.len())?;
        let arena = bumpalo::Bump::new();
        let mut item = text::read_document(json, Some(&arena), limits, diagnostics)?;
        handle(&mut item, diagnostics)
    }

    /// Like [`decode`](Self::decode), but for the standard binding, in which a wrapper is a `RAW` event like any other.
    pub(crate) fn decode_standard(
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

    /// The event, if the tuned lane has read one. Nothing is enforced, so the JSON of a
    /// [`Loose`](Self::Loose) item may have more to it, or a null that a strict consumer rejects.
    #[inline]
    pub fn event(&self) -> Option<&Event<'a>> {
        match self {
            Self::Event(event) => Some(event),
            Self::Loose(loose) if !loose.is_retired() => Some(&loose.event),
            _ => None,
        }
    }

    /// Makes a [`Loose`](Self::Loose) item or a [`NewerFrame`](Self::NewerFrame) an
    /// [`Open`](Self::Open) one, as middleware gets it. Unknown fields have no JSON form, and are
    /// dropped with a warning.
    #[inline]
    pub fn open(&mut self, diagnostics: &mut Diagnostics) {
        match self {
            Self::Loose(loose) => *self = Self::Open(loose.to_json()),
            Self::NewerFrame(frame) => {
                frame.warn(diagnostics);
                *self = Self::Open(std::mem::take(&mut frame.json));
            }
            _ => {}
        }
    }

    /// Enforces the schema where the item stands, and lends the event. See [`enforce`](Self::enforce).
    #[inline(always)]
    pub(crate) fn enforce_in_place(
        &mut self,
        limits: &Limits,
        diagnostics: &mut Diagnostics,
    ) -> Result<Option<&mut Event<'a>>, Error> {
        match self {
            Self::Event(_) => {}
            Self::Loose(loose) if loose.enforce(diagnostics) => {}
            _ => self.replace_with_event(limits, diagnostics)?,
        }
        Ok(match self {
            Self::Event(event) => Some(event),
            Self::Loose(loose) => Some(&mut loose.event),
            _ => None,
        })
    }

    /// What is dropped leaves `Done` in its place.
    #[inline(never)]
    fn replace_with_event(
        &mut self,
        limits: &Limits,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Error> {
        let event = std::mem::replace(self, Self::Done).enforce(limits, diagnostics)?;
        *self = event.map_or(Self::Done, Self::Event);
        Ok(())
    }

    /// The tree that an item of the general lane has.
    #[inline]
    pub(crate) fn json_mut(&mut self) -> Option<&mut Json> {
        match self {
            Self::Open(json) | Self::NewerFrame(NewerFrame { json, .. }) => Some(json),
            _ => None,
        }
    }

    /// Copies whatever is borrowed. A [`Loose`](Self::Loose) item becomes an open one.
    pub fn into_owned(self) -> Item<'static> {
        match self {
            Self::Event(event) => Item::Event(event.into_owned()),
            Self::Loose(loose) => Item::Open(loose.to_json()),
            Self::Open(json) => Item::Open(json),
            Self::NewerFrame(frame) => Item::NewerFrame(frame),
            Self::UnknownFrame(frame) => Item::UnknownFrame(frame),
            Self::Done => Item::Done,
        }
    }
}

impl PartialEq for Item<'_> {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Event(one), Self::Event(other)) => one == other,
            (Self::Loose(one), Self::Loose(other)) => {
                one == other || one.to_json() == other.to_json()
            }
            (Self::Loose(loose), Self::Open(json)) | (Self::Open(json), Self::Loose(loose)) => {
                loose.to_json() == *json
            }
            (Self::Open(one), Self::Open(other)) => one == other,
            (Self::NewerFrame(one), Self::NewerFrame(other)) => one.message == other.message,
            (Self::UnknownFrame(one), Self::UnknownFrame(other)) => one == other,
            (one, other) => matches!((one, other), (Self::Done, Self::Done)),
        }
    }
}

impl<'a> From<Event<'a>> for Item<'a> {
    fn from(event: Event<'a>) -> Self {
        Self::Event(event)
    }
}

/// A known event with fields from a newer protocol. A writer of frames copies it whole, and
/// anything else skips those fields with a warning.
#[derive(Clone, Debug, PartialEq)]
pub struct NewerFrame {
    pub(super) json: Json,
    pub(super) message: Vec<u8>,
    /// What to say once the unknown fields are skipped.
    pub(super) unknown: Vec<Warning>,
}

impl NewerFrame {
    /// The fields that this version knows, as open JSON.
    pub fn json(&self) -> &Json {
        &self.json
    }

    /// The whole `Event` message, without the frame's length.
    pub fn as_bytes(&self) -> &[u8] {
        &self.message
    }

    pub(super) fn warn(&self, diagnostics: &mut Diagnostics) {
        for warning in &self.unknown {
            diagnostics.warn(warning.kind().clone(), warning.path());
        }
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
