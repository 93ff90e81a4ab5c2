//! Field types to and from `serde_json::Value`. Strings and keys move; none is copied.

use prost_types::value::Kind;
use prost_types::{ListValue, Struct, Value};
use serde_json::Value as Json;

pub type Object = serde_json::Map<String, Json>;

/// The largest whole number that a double holds along with all smaller ones.
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

pub trait Field: Sized {
    /// `None` when the JSON has another shape.
    fn from_json(json: Json) -> Option<Self>;

    /// `None` when there is nothing to write.
    fn into_json(self) -> Option<Json>;

    /// What a missing member reads as, unless it is required.
    fn missing() -> Option<Self> {
        None
    }
}

pub fn take<T: Field>(object: &mut Object, name: &str) -> Option<T> {
    object.remove(name).map_or_else(T::missing, T::from_json)
}

pub fn put(object: &mut Object, name: &str, field: impl Field) {
    if let Some(json) = field.into_json() {
        object.insert(name.into(), json);
    }
}

impl Field for Object {
    fn from_json(json: Json) -> Option<Self> {
        if let Json::Object(object) = json {
            Some(object)
        } else {
            None
        }
    }

    fn into_json(self) -> Option<Json> {
        Some(self.into())
    }
}

impl Field for String {
    fn from_json(json: Json) -> Option<Self> {
        if let Json::String(text) = json {
            Some(text)
        } else {
            None
        }
    }

    fn into_json(self) -> Option<Json> {
        Some(self.into())
    }
}

impl Field for i64 {
    fn from_json(json: Json) -> Option<Self> {
        json.as_i64()
    }

    fn into_json(self) -> Option<Json> {
        Some(self.into())
    }
}

impl<T: Field> Field for Option<T> {
    fn from_json(json: Json) -> Option<Self> {
        T::from_json(json).map(Some)
    }

    fn into_json(self) -> Option<Json> {
        self?.into_json()
    }

    fn missing() -> Option<Self> {
        Some(None)
    }
}

impl<T: Field> Field for Vec<T> {
    fn from_json(json: Json) -> Option<Self> {
        let Json::Array(items) = json else {
            return None;
        };
        items.into_iter().map(T::from_json).collect()
    }

    fn into_json(self) -> Option<Json> {
        (!self.is_empty()).then(|| self.into_iter().filter_map(T::into_json).collect())
    }

    fn missing() -> Option<Self> {
        Some(Vec::new())
    }
}

impl Field for Struct {
    fn from_json(json: Json) -> Option<Self> {
        Object::from_json(json).map(to_struct)
    }

    fn into_json(self) -> Option<Json> {
        Some(from_struct(self))
    }
}

impl Field for Value {
    fn from_json(json: Json) -> Option<Self> {
        Some(to_value(json))
    }

    fn into_json(self) -> Option<Json> {
        Some(from_value(self))
    }
}

fn to_value(json: Json) -> Value {
    Value::from(match json {
        Json::Null => Kind::NullValue(0),
        Json::Bool(flag) => Kind::BoolValue(flag),
        Json::Number(number) => Kind::NumberValue(number.as_f64().unwrap_or_default()),
        Json::String(text) => Kind::StringValue(text),
        Json::Array(items) => Kind::ListValue(ListValue {
            values: items.into_iter().map(to_value).collect(),
        }),
        Json::Object(object) => Kind::StructValue(to_struct(object)),
    })
}

fn to_struct(object: Object) -> Struct {
    Struct {
        fields: object
            .into_iter()
            .map(|(key, json)| (key, to_value(json)))
            .collect(),
    }
}

fn from_value(value: Value) -> Json {
    match value.kind {
        None | Some(Kind::NullValue(_)) => Json::Null,
        Some(Kind::BoolValue(flag)) => flag.into(),
        Some(Kind::NumberValue(number)) if is_integer(number) => (number as i64).into(),
        Some(Kind::NumberValue(number)) => number.into(),
        Some(Kind::StringValue(text)) => text.into(),
        Some(Kind::ListValue(list)) => list.values.into_iter().map(from_value).collect(),
        Some(Kind::StructValue(object)) => from_struct(object),
    }
}

fn from_struct(object: Struct) -> Json {
    Json::Object(
        object
            .fields
            .into_iter()
            .map(|(key, value)| (key, from_value(value)))
            .collect(),
    )
}

fn is_integer(number: f64) -> bool {
    number.abs() <= MAX_SAFE_INTEGER && number as i64 as f64 == number
}
