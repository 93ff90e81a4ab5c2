//! Converts between the protocol's types and the prost messages, with no bytes in between.
//!
//! The way from a message is the tuned lane: it declines whatever [`Cursor`](super::Cursor) would.
//! A message is first checked whole and only then taken apart, so that its strings can be moved
//! and the general lane still gets all of a message that is declined.

use std::borrow::Cow;

use super::cursor::join_content;
use super::open::open_message;
use super::put::{self, Gap};
use crate::codec::{Document, with_doubles, wrapper};
use crate::event::*;
use crate::schema::is_pointer;
use crate::value::binary::{Checker, NULL, Node, OBJECT};
use crate::value::{Map, Value};
use crate::{Diagnostics, Error, Limits, pb};

impl From<&Event<'_>> for pb::Event {
    /// The message that [`Event::encode`] writes, so an event that would lose data is wrapped.
    fn from(event: &Event<'_>) -> Self {
        Event::to_pb(&event.for_the_wire())
    }
}

impl From<Event<'_>> for pb::Event {
    fn from(event: Event<'_>) -> Self {
        Self::from(&event)
    }
}

impl TryFrom<pb::Event> for Event<'_> {
    type Error = Error;

    /// Validates the message as strictly as [`Event::decode`], and unwraps it likewise. Its strings
    /// and values are moved, not copied.
    fn try_from(message: pb::Event) -> Result<Self, Error> {
        if let Some(pb::event::Event::Raw(raw)) = &message.event
            && raw.source.as_deref() == Some(wrapper::SOURCE)
        {
            return Event::decode(&prost::Message::encode_to_vec(&message)).map(Event::into_owned);
        }
        through_both_lanes(message, open_message)
    }
}

impl TryFrom<pb::RunAgentInput> for RunAgentInput<'_> {
    type Error = Error;

    /// Validates the message, as strictly as an event. Protobuf does not tell an empty list from an
    /// absent one, so `tools`, `context` and `resume` are always there. A null `state` or
    /// `forwardedProps` is read as absent, as it is in a request's JSON.
    fn try_from(mut message: pb::RunAgentInput) -> Result<Self, Error> {
        for member in [&mut message.state, &mut message.forwarded_props] {
            member.take_if(|raw| raw.0 == Value::NULL.as_bytes());
        }
        through_both_lanes(message, open_message)
    }
}

impl TryFrom<&RunAgentInput<'_>> for pb::RunAgentInput {
    type Error = Error;

    /// Fails on an integer that a double cannot hold, and names its path. An input has no wrapper.
    fn try_from(input: &RunAgentInput<'_>) -> Result<Self, Error> {
        if put::gap_in_fields(input) != Gap::Data {
            return Ok(input.to_pb());
        }
        let json = with_doubles(input.to_open())?;
        let fit =
            Diagnostics::strictly(|it| RunAgentInput::from_open(json, &Limits::UNBOUNDED, it))?;
        Ok(fit.to_pb())
    }
}

impl TryFrom<RunAgentInput<'_>> for pb::RunAgentInput {
    type Error = Error;

    fn try_from(input: RunAgentInput<'_>) -> Result<Self, Error> {
        Self::try_from(&input)
    }
}

#[inline(always)]
fn through_both_lanes<'a, P, T: Convert<P> + Document<'a>>(
    message: P,
    open: fn(P, &Limits, &mut Diagnostics) -> Result<crate::Json, Error>,
) -> Result<T, Error> {
    let limits = &Limits::DEFAULT;
    match T::check(&message, &mut Checker::new(limits)) {
        Some(()) => Ok(T::from_pb(message).expect("a message that passed its check converts")),
        None => Diagnostics::strictly(|it| T::from_open(open(message, limits, it)?, limits, it)),
    }
}

/// A type of the protocol that prost holds as a `P`.
trait Convert<P>: Sized {
    /// Gives `None` unless the message is canonical and fits the schema.
    fn check(message: &P, checker: &mut Checker) -> Option<()>;

    /// The message must have passed its check, and then this never gives `None`.
    fn from_pb(message: P) -> Option<Self>;

    /// The value must have no [`Gap::Data`].
    fn to_pb(&self) -> P;
}

macro_rules! leaf {
    ($name:ty as $prost:ty, |$message:ident, $checker:pat_param, $value:ident| $check:expr, $from:expr, $to:expr) => {
        impl Convert<$prost> for $name {
            #[inline]
            #[allow(unused_variables, reason = "some types have nothing to check")]
            fn check($message: &$prost, $checker: &mut Checker) -> Option<()> {
                $check
            }

            #[inline]
            fn from_pb($message: $prost) -> Option<Self> {
                $from
            }

            #[inline]
            fn to_pb(&self) -> $prost {
                let $value = self;
                $to
            }
        }
    };
}

macro_rules! keyword {
    ($name:ident) => {
        leaf!(
            $name as String,
            |word, _, it| Self::from_word(word).map(drop),
            Self::from_word(&word),
            it.word().to_owned()
        );
    };
}

leaf!(bool as bool, |flag, _, it| Some(()), Some(flag), *it);
leaf!(Cow<'_, str> as String, |text, _, it| Some(()), Some(Cow::Owned(text)), String::from(&**it));
leaf!(Pointer<'_> as String, |text, _, it| require(is_pointer(text.as_str())), Self::new(text).ok(), it.as_str().to_owned());
leaf!(
    Timestamp as i64,
    |time, _, it| Self::new(*time).map(drop),
    Self::new(time),
    it.get()
);
leaf!(
    Count as i64,
    |count, _, it| Self::from_pb(*count).map(drop),
    Self::new(count.try_into().ok()?),
    it.get().cast_signed()
);
leaf!(Value<'_> as pb::Value, |raw, checker, it| checker.value(&raw.0, &raw.0), Some(Self::from_canonical(raw.0)), pb::Value(it.as_bytes().to_vec()));
leaf!(Map<'_> as pb::Struct, |raw, checker, it| checker.map(&raw.0, &raw.0), Some(Self::from_canonical(raw.0)), pb::Struct(it.as_bytes().to_vec()));
leaf!(
    Map<'_> as pb::Value,
    |raw, checker, it| require(raw.0.first() == Some(&OBJECT)).and_then(|()| checker.value(&raw.0, &raw.0)),
    Value::from_canonical(raw.0).try_into().ok(),
    raw_value(it.node())
);

impl<P, T: Convert<P>> Convert<Vec<P>> for Vec<T> {
    fn check(messages: &Vec<P>, checker: &mut Checker) -> Option<()> {
        messages.iter().try_for_each(|message| {
            checker.budget.list_entry()?;
            T::check(message, checker)
        })
    }

    #[inline]
    fn from_pb(messages: Vec<P>) -> Option<Self> {
        let mut values = Self::with_capacity(messages.len());
        for message in messages {
            values.push(T::from_pb(message)?);
        }
        Some(values)
    }

    fn to_pb(&self) -> Vec<P> {
        list(self)
    }
}

impl<P, T: Convert<P>> Convert<Vec<P>> for NonEmpty<T> {
    fn check(messages: &Vec<P>, checker: &mut Checker) -> Option<()> {
        require(!messages.is_empty())?;
        Vec::<T>::check(messages, checker)
    }

    fn from_pb(messages: Vec<P>) -> Option<Self> {
        Self::new(Convert::from_pb(messages)?)
    }

    fn to_pb(&self) -> Vec<P> {
        list(self)
    }
}

impl<P, T: Convert<P>> Convert<P> for Box<T> {
    fn check(message: &P, checker: &mut Checker) -> Option<()> {
        T::check(message, checker)
    }

    fn from_pb(message: P) -> Option<Self> {
        T::from_pb(message).map(Box::new)
    }

    fn to_pb(&self) -> P {
        T::to_pb(self)
    }
}

include!(concat!(env!("OUT_DIR"), "/convert.rs"));

#[inline(always)]
fn require(holds: bool) -> Option<()> {
    holds.then_some(())
}

#[inline]
fn is_null(raw: &pb::Value) -> bool {
    raw.0.first() == Some(&NULL)
}

#[inline]
fn optional<P, T: Convert<P>>(message: Option<P>) -> Option<Option<T>> {
    match message {
        Some(message) => T::from_pb(message).map(Some),
        None => Some(None),
    }
}

#[inline]
fn list<P>(values: &[impl Convert<P>]) -> Vec<P> {
    values.iter().map(Convert::to_pb).collect()
}

#[inline]
fn spare_text(extra: Option<&Map<'_>>, name: &str) -> Option<String> {
    extra?.get(name)?.as_str().map(str::to_owned)
}

#[inline]
fn spare_value(extra: Option<&Map<'_>>, name: &str) -> Option<pb::Value> {
    Some(raw_value(extra?.get(name)?.node()))
}

fn raw_value(node: Node<'_>) -> pb::Value {
    pb::Value(node.to_bytes())
}
