//! Open values and serde: as serde types themselves, and as a format for the application's types.

mod deserializer;
mod integer;
mod key;
mod output;
mod raw;
mod serializer;
mod single;
mod tape;
mod tree;
mod typed;

use std::fmt::Display;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

#[cfg(feature = "server")]
pub(crate) use self::serializer::to_text;
use self::serializer::to_value_within;
pub(crate) use self::tape::{Guide, OpenValue, Tape, Taped};
use super::convert::as_integer;
use super::{Json, MAX_SAFE_INTEGER, Map, Value, View};
use crate::limits::Budget;
use crate::{Error, ErrorKind, Limits};

/// serde_json gives its `RawValue`, and its `Number` under `arbitrary_precision`, names that start
/// with this. Both stand for JSON text, and any crate in a build can turn them on.
const SERDE_JSON_PRIVATE: &str = "$serde_json::private::";

impl Serialize for View<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => serializer.serialize_bool(*value),
            Self::Number(value) => match as_integer(*value) {
                Some(whole) => serializer.serialize_i64(whole),
                None => serializer.serialize_f64(*value),
            },
            Self::Integer(digits) => integer::serialize(digits, serializer),
            Self::String(text) => serializer.serialize_str(text),
            Self::Array(elements) => serializer.collect_seq(elements.clone()),
            Self::Object(entries) => serializer.collect_map(entries.clone()),
        }
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => serializer.serialize_bool(*value),
            Self::Number(number) => View::from(number.node()).serialize(serializer),
            Self::String(text) => serializer.serialize_str(text),
            Self::Array(array) => serializer.collect_seq(array),
            Self::Object(object) => serializer.collect_map(object.iter()),
        }
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut tape = Tape::default();
        tape.record(deserializer, OpenValue)?;
        tape.root()
            .to_json(&Limits::DEFAULT)
            .map_err(de::Error::custom)
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.view().serialize(serializer)
    }
}

/// From serde_json's text it takes every digit of an integer, and so do [`Json`], events and threads.
/// A `serde_json::Value`, or serde's buffer for a flattened field or a tagged enum, has made a double
/// of one beyond 64 bits before it gets here.
impl<'de> Deserialize<'de> for Value<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut tape = Tape::default();
        tape.record(deserializer, OpenValue)?;
        let (root, limits) = (tape.root(), &Limits::DEFAULT);
        let value = root.to_value(&mut Budget::new(limits.max_elements()));
        // The tree explains any refusal.
        let value = value.map_or_else(|| Self::try_from(root.to_json(limits)?), Ok);
        value.map_err(de::Error::custom)
    }
}

impl Serialize for Map<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.view().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Map<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::try_from(Value::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

impl ser::Error for Error {
    fn custom<T: Display>(problem: T) -> Self {
        conversion(problem)
    }
}

impl de::Error for Error {
    fn custom<T: Display>(problem: T) -> Self {
        conversion(problem)
    }

    /// In JSON's words, such as "null" for serde's "unit value".
    #[cold]
    fn invalid_type(found: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        let error = conversion(serde_json::Error::invalid_type(found, expected));
        match found {
            de::Unexpected::Float(value)
                if value.abs() > MAX_SAFE_INTEGER as f64 && is_wide_integer(expected) =>
            {
                error.with_hint(
                    "a double this large may have been rounded, so send the integer's digits",
                )
            }
            _ => error,
        }
    }
}

/// serde names an integer type last, as in "u64" and "a nonzero u64".
fn is_wide_integer(expected: &dyn de::Expected) -> bool {
    let expected = expected.to_string();
    ["i64", "u64", "i128", "u128", "isize", "usize"]
        .iter()
        .any(|name| expected.ends_with(name))
}

#[cold]
fn conversion(problem: impl Display) -> Error {
    let problem = problem.to_string();
    ErrorKind::Conversion { problem }.into()
}
