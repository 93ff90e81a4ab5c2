//! The protocol's types as serde types, in the protocol's JSON form.

use std::convert::Infallible;

use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::build::{FromJson, from_open};
use super::guide::Within;
use super::tape::FromTape;
use super::write::{MemberSink, Members};
use crate::event::{Content, Count, Message, NonEmpty, Pointer, Timestamp};
use crate::limits::Budget;
use crate::schema::{Shape, shapes};
use crate::value::Tape;
use crate::{Diagnostics, Error, Limits};

#[inline]
pub(super) fn serialize<S: Serializer>(
    object: &impl Members,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut counter = Counter(0);
    let Ok(()) = object.members(&mut counter);
    let mut entries = Entries(serializer.serialize_map(Some(counter.0))?);
    object.members(&mut entries)?;
    entries.0.end()
}

#[inline]
pub(super) fn deserialize<'de, D: Deserializer<'de>, T: FromTape + FromJson>(
    deserializer: D,
    shape: Shape,
) -> Result<T, D::Error> {
    let mut tape = Tape::default();
    tape.record(deserializer, Within::root_of(shape))?;
    match T::from_tape(
        tape.root(),
        &mut Budget::new(Limits::DEFAULT.max_elements()),
    ) {
        Some(built) => Ok(built),
        None => deserialize_general(&tape, shape, &Limits::DEFAULT).map_err(de::Error::custom),
    }
}

/// serde has no place for warnings, so whatever would get one is an error.
#[cold]
fn deserialize_general<T: FromJson>(
    tape: &Tape<'_>,
    shape: Shape,
    limits: &Limits,
) -> Result<T, Error> {
    let json = tape.root().to_json(limits)?;
    Diagnostics::strictly(|diagnostics| from_open(json, shape, limits, diagnostics))
}

/// Reads one message after another, within other limits than the default ones. A fault in a message
/// is kept apart from the format's own, so that the caller can read on.
#[derive(Default)]
pub(crate) struct MessageTape<'de>(Tape<'de>);

impl<'de> MessageTape<'de> {
    #[inline]
    pub(crate) fn seed(&mut self, limits: &Limits) -> impl de::DeserializeSeed<'de, Value = ()> {
        self.0.seed(Within::Protocol, limits)
    }

    /// The message that the seed has recorded.
    #[inline]
    pub(crate) fn message(&self, limits: &Limits) -> Result<Message<'static>, Error> {
        let budget = &mut Budget::new(limits.max_elements());
        // The tuned lane knows only the default depth.
        if limits.max_depth() >= Limits::DEFAULT.max_depth()
            && let Some(message) = Message::from_tape(self.0.root(), budget)
        {
            return Ok(message);
        }
        deserialize_general(&self.0, Shape::Union(&shapes::MESSAGE), limits)
    }
}

/// Formats other than JSON need a map's length first.
struct Counter(usize);

impl MemberSink for Counter {
    type Error = Infallible;

    #[inline(always)]
    fn member<T: ?Sized>(&mut self, _: &str, _: &str, _: &T) -> Result<(), Infallible> {
        self.0 += 1;
        Ok(())
    }

    #[inline(always)]
    fn fixed(&mut self, name: &str, value: &str, text: &str) -> Result<(), Infallible> {
        self.member(name, text, value)
    }
}

struct Entries<M>(M);

impl<M: SerializeMap> MemberSink for Entries<M> {
    type Error = M::Error;

    #[inline(always)]
    fn member<T: Serialize + ?Sized>(
        &mut self,
        name: &str,
        _: &str,
        value: &T,
    ) -> Result<(), M::Error> {
        self.0.serialize_entry(name, value)
    }

    #[inline(always)]
    fn fixed(&mut self, name: &str, value: &str, _: &str) -> Result<(), M::Error> {
        self.0.serialize_entry(name, value)
    }
}

macro_rules! leaves {
    ($($name:ty, $shape:expr => |$value:ident, $serializer:ident| $serialize:expr;)*) => {$(
        impl Serialize for $name {
            #[inline]
            fn serialize<S: Serializer>(&self, $serializer: S) -> Result<S::Ok, S::Error> {
                let $value = self;
                $serialize
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserialize(deserializer, $shape)
            }
        }
    )*};
}
leaves! {
    Timestamp, Shape::Integer { signed: true } => |time, serializer| serializer.serialize_i64(time.get());
    Count, Shape::Integer { signed: false } => |count, serializer| serializer.serialize_u64(count.get());
    Pointer<'_>, Shape::Pointer => |pointer, serializer| serializer.serialize_str(pointer.as_str());
    Content<'_>, Shape::Content(&PART) => |content, serializer| match content {
        Content::Text(text) => text.serialize(serializer),
        Content::Parts(parts) => parts.serialize(serializer),
    };
}

static PART: Shape = Shape::Union(&shapes::CONTENT_PART);

impl<T: Serialize> Serialize for NonEmpty<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self[..].serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for NonEmpty<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(Vec::deserialize(deserializer)?)
            .ok_or_else(|| de::Error::invalid_length(0, &"at least one element"))
    }
}
