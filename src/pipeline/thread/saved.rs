//! The stored form of a thread. It is a format, so a change to it needs a new version.

use std::fmt;
use std::mem::take;

use serde::de::{DeserializeSeed, Error as _, MapAccess, SeqAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Thread;
use super::history::History;
use super::waiting::Waiting;
use crate::codec::{Document, MessageTape};
use crate::event::Interrupt;
use crate::value::{Object, OpenValue, Tape};
use crate::{Diagnostics, Error, ErrorKind, Json, Limits};

const VERSION: u32 = 1;

impl Thread {
    /// Like its `Deserialize`, with other limits than the default ones. Limits are not saved.
    pub fn deserialize_with_limits<'de, D: Deserializer<'de>>(
        deserializer: D,
        limits: Limits,
    ) -> Result<Self, D::Error> {
        let mut loader = Loader {
            thread: Self::new("", limits),
            messages: Err(ErrorKind::MissingMember { member: "messages" }.into()),
            others: Object::new(),
        };
        deserializer.deserialize_map(&mut loader)?;
        let loaded = loader.finish();
        loaded.map_err(|error| D::Error::custom(format_args!("not a saved thread: {error}")))
    }
}

/// Puts each message into the thread as it is read, and keeps the other members for the end.
struct Loader {
    thread: Thread,
    /// A fault among the messages waits for the version, which may come later and explain it.
    messages: Result<(), Error>,
    others: Object,
}

impl Loader {
    /// A message that was streamed may be larger than any one event.
    fn limits(&self) -> Limits {
        self.thread.limits.with_max_event_size(usize::MAX)
    }

    /// Reads it strictly, since to strip anything would change the conversation in silence.
    #[inline]
    fn add_message(&mut self, tape: &MessageTape<'_>) -> Result<(), Error> {
        let message = tape.message(&self.limits())?;
        self.thread.admit_message(&message)?;
        self.thread.history.append(message);
        Ok(())
    }

    fn finish(self) -> Result<Thread, Error> {
        let limits = self.limits();
        let (mut thread, mut saved) = (self.thread, Json::from(self.others));
        let version = required(&mut saved, "version", |it| Some(take(it)))?;
        if version != Json::from(VERSION) {
            return Err(
                Error::invalid(format_args!("version {VERSION}"), version.describe())
                    .with_path("/version")
                    .with_hint("a newer agui-wire may have saved it"),
            );
        }
        thread.id = required(&mut saved, "threadId", |id| id.as_str().map(String::from))?;
        self.messages?;
        thread.set_state(required(&mut saved, "state", |it| Some(take(it)))?)?;
        let interrupts = interrupts(&mut saved, &limits)?;
        thread.waiting = Waiting::load(&mut saved, interrupts)?;
        thread.admit().map(|()| thread)
    }
}

impl<'de> Visitor<'de> for &mut Loader {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a saved thread, which is an object with a `version`")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(key) = members.next_key::<String>()? {
            if key == "messages" {
                members.next_value_seed(Messages(self))?;
                continue;
            }
            let (mut tape, limits) = (Tape::default(), self.limits());
            members.next_value_seed(tape.seed(OpenValue, &limits))?;
            let json = tape.root().to_json(&limits);
            let json = json.map_err(|error| A::Error::custom(error.inside_member(&key)))?;
            self.others.insert(key, json);
        }
        Ok(())
    }
}

struct Messages<'l>(&'l mut Loader);

impl<'de> DeserializeSeed<'de> for Messages<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for Messages<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the list of a saved thread's `messages`")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let (limits, loader) = (self.0.limits(), self.0);
        (loader.thread.history, loader.messages) = (History::default(), Ok(()));
        let (mut tape, mut index) = (MessageTape::default(), 0);
        while let Some(()) = list.next_element_seed(tape.seed(&limits))? {
            if loader.messages.is_ok() {
                let added = loader.add_message(&tape);
                loader.messages =
                    added.map_err(|error| error.inside_element(index).inside_member("messages"));
            }
            index += 1;
        }
        Ok(())
    }
}

/// Takes a member out of an object, as what `read` makes of it.
pub(super) fn required<T>(
    object: &mut Json,
    member: &'static str,
    read: impl FnOnce(&mut Json) -> Option<T>,
) -> Result<T, Error> {
    let value = object.get_mut(member);
    let value = value.ok_or(ErrorKind::MissingMember { member })?;
    read(value).ok_or_else(|| {
        Error::invalid("what was saved there", value.describe()).inside_member(member)
    })
}

fn interrupts(saved: &mut Json, limits: &Limits) -> Result<Vec<Interrupt<'static>>, Error> {
    let list = required(saved, "interrupts", |it| it.as_array_mut().map(take))?;
    let read = |(index, json)| {
        Diagnostics::strictly(|diagnostics| Interrupt::from_open(json, limits, diagnostics))
            .map_err(|error| error.inside_element(index).inside_member("interrupts"))
    };
    list.into_iter().enumerate().map(read).collect()
}

/// Saves the thread in JSON, or in any other format that describes itself. With serde_json every
/// integer keeps its digits, and another format gets up to 128 bits or an error. Later releases will
/// load this form, which `docs/formats.md` describes.
impl Serialize for Thread {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut saved = serializer.serialize_map(Some(4 + Waiting::SAVED_MEMBERS))?;
        saved.serialize_entry("version", &VERSION)?;
        saved.serialize_entry("threadId", self.id())?;
        saved.serialize_entry("messages", &Vec::from_iter(self.messages()))?;
        saved.serialize_entry("state", self.state())?;
        self.waiting.save(&mut saved)?;
        saved.end()
    }
}

/// Loads a saved thread, under the default limits.
///
/// ```
/// use agui_wire::{Limits, event::Message, pipeline::Thread};
///
/// let mut thread = Thread::new("t", Limits::default());
/// thread.push_message(Message::user("m1", "Hello"))?;
/// let loaded: Thread = serde_json::from_str(&serde_json::to_string(&thread)?)?;
/// assert_eq!(loaded.next_input("r")?, thread.next_input("r")?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl<'de> Deserialize<'de> for Thread {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize_with_limits(deserializer, Limits::DEFAULT)
    }
}
