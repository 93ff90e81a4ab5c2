//! One event on its own, outside any stream.

use std::borrow::Cow;

use bytes::BufMut;

use super::protobuf::Gap;
use super::{Document, Item, Loss, frames, protobuf, wrapper};
use crate::{Diagnostics, Error, Event, Limits, WarningKind};

impl<'a> Event<'a> {
    /// Reads one protobuf `Event` (a frame without its length) within the default limits,
    /// borrowing its strings and values.
    ///
    /// Unknown fields are skipped, as by any protobuf reader; [`Item::decode`] keeps them. Otherwise
    /// this is strict: whatever a stream reader would strip with a warning is an error. An event
    /// from a newer protocol is one too, which [`Error::is_unknown_event`] tells apart.
    ///
    /// This, [`from_json`](Self::from_json) and serde are strict because they have nowhere to put a
    /// warning. To read what real producers send, use a [`Reader`](super::Reader) and the
    /// [`pipeline`](crate::pipeline).
    pub fn decode(message: &'a [u8]) -> Result<Self, Error> {
        match wrapper::text_in(message) {
            None => protobuf::decode_tuned(message, &Limits::DEFAULT, Strictly(message)),
            Some(text) => Self::from_json(text),
        }
    }

    /// The size of what [`encode`](Self::encode) writes.
    pub fn encoded_len(&self) -> usize {
        protobuf::size(&self.for_the_wire())
    }

    /// Appends the protobuf `Event`, with no length before it.
    ///
    /// This loses nothing. An event with an integer beyond ±2^53, or with a patch member that has no
    /// field, is wrapped as in [`Format::ExactFrames`](super::Format::ExactFrames), and
    /// [`decode`](Self::decode) unwraps it. For a peer that does not, use
    /// [`encode_frame`](Self::encode_frame) or a [`Writer`](super::Writer), which refuse instead.
    ///
    /// An event is wrapped only to keep data. An empty optional list, and a null in an extra member
    /// of a patch operation, get the official bytes and so decode as absent. An input's absent lists
    /// decode as `[]`.
    ///
    /// ```
    /// let (event, mut bytes) = (agui_wire::Event::step_started("plan"), bytes::BytesMut::new());
    /// event.encode(&mut bytes);
    /// assert_eq!(bytes, event.encode_to_vec());
    /// ```
    ///
    /// # Panics
    ///
    /// If `out` cannot grow, and has room for less than [`encoded_len`](Self::encoded_len).
    #[inline]
    pub fn encode(&self, out: &mut (impl BufMut + ?Sized)) {
        if !protobuf::put_if_whole(self, out) {
            protobuf::put_in_buffer(&self.for_the_wire(), out);
        }
    }

    /// The event itself, or its wrapper if it needs one.
    #[inline]
    pub(super) fn for_the_wire(&self) -> Cow<'_, Event<'_>> {
        match protobuf::gap(self) == Gap::Data || wrapper::resembles(self) {
            false => Cow::Borrowed(self),
            true => Cow::Owned(wrapper::wrap(&self.to_json())),
        }
    }

    /// The protobuf `Event`, with no length before it.
    pub fn encode_to_vec(&self) -> Vec<u8> {
        let room = &mut [0; protobuf::ROOM];
        if let Some(len) = protobuf::put_short(self, room) {
            return room[..len].to_vec();
        }
        let event = self.for_the_wire();
        let mut out = Vec::with_capacity(protobuf::size(&event));
        protobuf::put(&event, &mut out);
        out
    }

    /// Appends a frame of the standard binding: the length, then the protobuf `Event`. It refuses
    /// what that [cannot carry](Loss), and an event past the default size limit, and then leaves
    /// `out` as it was.
    #[inline]
    pub fn encode_frame(&self, out: &mut Vec<u8>) -> Result<(), Error> {
        match frames::write_short(out, &Limits::DEFAULT, self) {
            true => Ok(()),
            false => self.encode_long_frame(out),
        }
    }

    fn encode_long_frame(&self, out: &mut Vec<u8>) -> Result<(), Error> {
        if protobuf::gap(self) == Gap::Data {
            return Loss::Refuse
                .fit(self, &mut Diagnostics::new())?
                .encode_frame(out);
        }
        frames::write(out, &Limits::DEFAULT, |out| protobuf::put(self, out))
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
            let mut item = Item::decode_general(self.0, limits, diagnostics)?;
            if let Item::NewerFrame(frame) = &mut item {
                (frame.unknown).retain(|it| !matches!(it.kind(), WarningKind::UnknownField { .. }));
            }
            item.enforce(limits, diagnostics)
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
            Self::Loose(loose) if loose.enforce(diagnostics) => Ok(Some(loose.event)),
            Self::Loose(loose) => Event::from_open(loose.to_json(), limits, diagnostics),
            Self::Open(json) => Event::from_open(json, limits, diagnostics),
            Self::NewerFrame(frame) => {
                frame.warn(diagnostics);
                Event::from_open(frame.json, limits, diagnostics)
            }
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
