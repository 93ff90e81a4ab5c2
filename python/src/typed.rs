//! The tuned lane: builds the events that carry most of a run's bytes, with no JSON text in between.
//!
//! It declines any other event, and any that has a member or a value that it does not expect. Such
//! an event is written as [`text`](crate::text) and read by the codec, which also explains a fault.
//! Whatever this lane accepts, that way gives the same event.

use std::cell::Cell;

use agui_wire::event::{JsonPatchOperation, Pointer, Timestamp, ToolCallResultEvent, ToolRole};
use agui_wire::{Event, Value};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString};
use serde::ser::{Error, Serialize, SerializeMap, SerializeSeq, Serializer};

use crate::LIMITS;
use crate::text::each_model_member;

/// Lends the event to `handle`, unless it is declined.
#[inline]
pub(crate) fn with_event<T>(
    object: &Bound<'_, PyAny>,
    handle: impl FnOnce(&Event<'_>) -> T,
) -> Option<T> {
    let room = Cell::new(LIMITS.max_event_size());
    let mut it = Members::new(&room);
    it.gather(object)?;
    let mut event = match it.text(Key::Type)? {
        "TEXT_MESSAGE_CONTENT" => {
            Event::text_message_content(it.text(Key::MessageId)?, it.text(Key::Delta)?)
        }
        "REASONING_MESSAGE_CONTENT" => {
            Event::reasoning_message_content(it.text(Key::MessageId)?, it.text(Key::Delta)?)
        }
        "TOOL_CALL_ARGS" => Event::tool_call_args(it.text(Key::ToolCallId)?, it.text(Key::Delta)?),
        "TOOL_CALL_RESULT" => {
            let (message, call) = (it.text(Key::MessageId)?, it.text(Key::ToolCallId)?);
            let mut result = ToolCallResultEvent::new(message, call, it.text(Key::Content)?);
            if it.has(Key::Role) {
                result.role = Some(it.text(Key::Role)?.parse::<ToolRole>().ok()?);
            }
            result.into()
        }
        "STATE_SNAPSHOT" => Event::state_snapshot(it.value(Key::Snapshot)?),
        "STATE_DELTA" => Event::state_delta(it.patch(Key::Delta)?),
        "CUSTOM" => Event::custom(it.text(Key::Name)?, it.value(Key::Value)?),
        "RAW" => Event::raw(it.value(Key::Event)?),
        _ => return None,
    };
    if it.has(Key::Timestamp) {
        let millis = it.take(Key::Timestamp)?.cast_exact::<PyInt>().ok()?;
        event.base_mut().timestamp = Some(Timestamp::new(millis.extract().ok()?)?);
    }
    if it.has(Key::RawEvent) {
        event.base_mut().raw_event = Some(it.value(Key::RawEvent).filter(|it| !it.is_null())?);
    }
    (it.untaken.get() == 0).then(|| handle(&event))
}

macro_rules! keys {
    ($($variant:ident $name:literal)*) => {
        #[derive(Clone, Copy)]
        enum Key { $($variant),* }

        impl Key {
            const COUNT: usize = [$($name),*].len();

            #[inline]
            fn of(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}
keys! {
    Type "type" Timestamp "timestamp" RawEvent "rawEvent" MessageId "messageId" Delta "delta"
    ToolCallId "toolCallId" Content "content" Role "role" Snapshot "snapshot" Name "name"
    Value "value" Event "event" Op "op" Path "path"
}

/// The members of an event or of a patch operation. Each is to be taken once.
struct Members<'py, 'r> {
    values: [Option<Bound<'py, PyAny>>; Key::COUNT],
    untaken: Cell<usize>,
    room: &'r Cell<usize>,
}

impl<'py, 'r> Members<'py, 'r> {
    #[inline]
    fn new(room: &'r Cell<usize>) -> Self {
        Self {
            values: [const { None }; Key::COUNT],
            untaken: Cell::new(0),
            room,
        }
    }

    #[inline]
    fn gather(&mut self, object: &Bound<'py, PyAny>) -> Option<()> {
        let mut add = |name: &str, value| {
            self.values[Key::of(name)? as usize] = Some(value);
            *self.untaken.get_mut() += 1;
            Some(())
        };
        match object.cast_exact::<PyDict>() {
            Ok(dict) => (dict.iter().take(dict.len()))
                .try_for_each(|(key, value)| add(text_of(&key)?, value)),
            Err(_) => each_model_member(object, |key, value| add(key, value.clone())),
        }
    }

    #[inline]
    fn has(&self, key: Key) -> bool {
        self.values[key as usize].is_some()
    }

    #[inline]
    fn take(&self, key: Key) -> Option<&Bound<'py, PyAny>> {
        let value = self.values[key as usize].as_ref()?;
        self.untaken.set(self.untaken.get() - 1);
        Some(value)
    }

    #[inline]
    fn text(&self, key: Key) -> Option<&str> {
        text_of(self.take(key)?)
    }

    #[inline(never)]
    fn value(&self, key: Key) -> Option<Value<'static>> {
        Value::from_serde(&Plain(self.take(key)?, self.room)).ok()
    }

    #[inline(never)]
    fn patch(&self, key: Key) -> Option<Vec<JsonPatchOperation<'static>>> {
        let operations = self.take(key)?.cast_exact::<PyList>().ok()?.iter();
        let read = |operation| {
            let mut it = Members::new(self.room);
            it.gather(&operation)?;
            let path = it.text(Key::Path)?;
            spend(self.room, 4 + path.len())?;
            let path = Pointer::new(path.to_owned()).ok()?;
            let operation = match it.text(Key::Op)? {
                "add" => JsonPatchOperation::add(path, it.value(Key::Value)?),
                "replace" => JsonPatchOperation::replace(path, it.value(Key::Value)?),
                "remove" => JsonPatchOperation::remove(path),
                _ => return None,
            };
            (it.untaken.get() == 0).then_some(operation)
        };
        operations.map(read).collect()
    }
}

#[inline]
fn text_of<'a>(object: &'a Bound<'_, PyAny>) -> Option<&'a str> {
    let text = object.cast_exact::<PyString>().or_else(|_| object.cast());
    text.ok()?.to_str().ok()
}

/// Counts bytes against the room that the event has left.
#[inline]
fn spend(room: &Cell<usize>, bytes: usize) -> Option<()> {
    room.get().checked_sub(bytes).map(|left| room.set(left))
}

/// An open value of JSON's own types, and the room that its event has left. One list can hold one
/// long string a million times, so the size is checked as it grows.
///
/// No Python code runs while it is written, so no dict can change under its iterator.
#[derive(Clone, Copy)]
struct Plain<'a, 'py>(&'a Bound<'py, PyAny>, &'a Cell<usize>);

impl Serialize for Plain<'_, '_> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (Self(value, room), declined) = (*self, || S::Error::custom(""));
        // Each value takes this much of a frame at least.
        spend(room, 4).ok_or_else(declined)?;
        if let Ok(text) = value.cast_exact::<PyString>() {
            let text = text
                .to_str()
                .ok()
                .filter(|it| spend(room, it.len()).is_some());
            serializer.serialize_str(text.ok_or_else(declined)?)
        } else if let Ok(integer) = value.cast_exact::<PyInt>() {
            serializer.serialize_i64(integer.extract().map_err(|_| declined())?)
        } else if let Ok(float) = value.cast_exact::<PyFloat>() {
            serializer.serialize_f64(float.value())
        } else if let Ok(flag) = value.cast_exact::<PyBool>() {
            serializer.serialize_bool(flag.is_true())
        } else if value.is_none() {
            serializer.serialize_unit()
        } else {
            self.container(serializer)
        }
    }
}

impl Plain<'_, '_> {
    #[inline(never)]
    fn container<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (Self(value, room), declined) = (*self, || S::Error::custom(""));
        if let Ok(dict) = value.cast_exact::<PyDict>() {
            let (members, len) = (dict.iter(), dict.len());
            let mut object = serializer.serialize_map(Some(len))?;
            for (key, member) in members.take(len) {
                let key = text_of(&key).filter(|it| spend(room, it.len()).is_some());
                object.serialize_entry(key.ok_or_else(declined)?, &Plain(&member, room))?;
            }
            return object.end();
        }
        let list = value.cast_exact::<PyList>().map_err(|_| declined())?;
        let mut array = serializer.serialize_seq(Some(list.len()))?;
        for element in list {
            array.serialize_element(&Plain(&element, room))?;
        }
        array.end()
    }
}
