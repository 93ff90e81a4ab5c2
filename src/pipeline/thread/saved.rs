//! The stored form of a thread. It is a format, so a change to it needs a new version.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Thread;
use super::waiting::Waiting;
use crate::codec::Document;
use crate::event::Message;
use crate::value::{Array, Object};
use crate::{Diagnostics, Error, ErrorKind, Json, Limits};

const VERSION: u32 = 1;

impl Thread {
    /// Like its `Deserialize`, with other limits than the default ones. Limits are not saved.
    pub fn deserialize_with_limits<'de, D: Deserializer<'de>>(
        deserializer: D,
        limits: Limits,
    ) -> Result<Self, D::Error> {
        let loaded = Self::load(Json::deserialize(deserializer)?, limits);
        loaded.map_err(|error| D::Error::custom(format_args!("not a saved thread: {error}")))
    }

    fn load(mut saved: Json, limits: Limits) -> Result<Self, Error> {
        let version = required(&mut saved, "version", Some)?;
        if version != Json::from(VERSION) {
            return Err(
                Error::invalid(format_args!("version {VERSION}"), version.describe())
                    .with_path("/version")
                    .with_hint("a newer agui-wire may have saved it"),
            );
        }
        let id = required(&mut saved, "threadId", |id| id.as_str().map(String::from))?;
        let mut thread = Self::new(id, limits);
        for message in documents::<Message<'static>>(&mut saved, "messages", &limits)? {
            thread.admit_message(&message)?;
            thread.history.append(message);
        }
        thread.set_state(required(&mut saved, "state", Some)?)?;
        let interrupts = documents(&mut saved, "interrupts", &limits)?;
        thread.waiting = Waiting::load(&mut saved, interrupts)?;
        thread.admit().map(|()| thread)
    }
}

/// Takes a member out of an object, as what `read` makes of it.
pub(super) fn required<T>(
    object: &mut Json,
    member: &'static str,
    read: impl FnOnce(Json) -> Option<T>,
) -> Result<T, Error> {
    let value = object.get_mut(member).map(std::mem::take);
    let value = value.ok_or(ErrorKind::MissingMember { member })?;
    let found = value.describe();
    read(value).ok_or_else(|| Error::invalid("what was saved there", found).inside_member(member))
}

/// Reads a list strictly, since to strip anything would change the conversation in silence.
fn documents<T: Document<'static>>(
    saved: &mut Json,
    member: &'static str,
    limits: &Limits,
) -> Result<Vec<T>, Error> {
    let list = required(saved, member, |mut it| {
        it.as_array_mut().map(std::mem::take)
    })?;
    // A message that was streamed may be larger than any one event.
    let limits = limits.with_max_event_size(usize::MAX);
    let read = |(index, json)| {
        Diagnostics::strictly(|diagnostics| T::from_open(json, &limits, diagnostics))
            .map_err(|error| error.inside_element(index).inside_member(member))
    };
    list.into_iter().enumerate().map(read).collect()
}

/// Saves the messages, the state, and the calls and interrupts that are open, as version 1 of the
/// form in `docs/pipeline.md`. It suits JSON, and any other format that describes itself.
impl Serialize for Thread {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let messages: Array = self.messages().map(Document::to_open).collect();
        let mut saved = Object::new();
        saved.insert("version", VERSION);
        saved.insert("threadId", self.id());
        saved.insert("messages", Json::Array(messages));
        saved.insert("state", self.state().clone());
        self.waiting.save(&mut saved);
        Json::Object(saved).serialize(serializer)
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
