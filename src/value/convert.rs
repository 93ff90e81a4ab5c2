//! Conversions between encoded values, open JSON and `serde_json`.

use super::binary::{self, Node};
use super::{Json, MAX_SAFE_INTEGER, Map, Number, Object, Value, View};
use crate::{Error, Limits};

macro_rules! from_trees {
    ($($tree:ty),*) => {$(
        impl TryFrom<&$tree> for Value<'_> {
            type Error = Error;

            /// Fails past the default depth limit.
            fn try_from(tree: &$tree) -> Result<Self, Error> {
                binary::encode(tree, &Limits::DEFAULT)
            }
        }

        impl TryFrom<$tree> for Value<'_> {
            type Error = Error;

            fn try_from(tree: $tree) -> Result<Self, Error> {
                Self::try_from(&tree)
            }
        }

        impl TryFrom<&$tree> for Map<'_> {
            type Error = Error;

            /// Fails past the default depth limit, and on anything but an object.
            fn try_from(tree: &$tree) -> Result<Self, Error> {
                Value::try_from(tree)?.try_into()
            }
        }

        impl TryFrom<$tree> for Map<'_> {
            type Error = Error;

            fn try_from(tree: $tree) -> Result<Self, Error> {
                Self::try_from(&tree)
            }
        }

        impl From<&Value<'_>> for $tree {
            fn from(value: &Value<'_>) -> Self {
                value.view().into()
            }
        }

        impl From<&Map<'_>> for $tree {
            fn from(map: &Map<'_>) -> Self {
                map.view().into()
            }
        }
    )*};
}
from_trees!(Json, serde_json::Value);

impl Json {
    /// Encodes the tree, within the depth of `limits`.
    pub fn to_value(&self, limits: &Limits) -> Result<Value<'static>, Error> {
        binary::encode(self, limits)
    }
}

macro_rules! from_scalars {
    ($($source:ty => |$value:ident| $node:expr;)*) => {$(
        impl From<$source> for Value<'_> {
            fn from($value: $source) -> Self {
                Self::from_canonical($node.to_bytes())
            }
        }
    )*};
}
from_scalars! {
    bool => |value| Node::Bool(value);
    i32 => |value| Node::Number(value.into());
    u32 => |value| Node::Number(value.into());
    Number => |value| Node::Number(value.as_f64());
    &str => |text| Node::String(text.as_bytes());
    String => |text| Node::String(text.as_bytes());
    Map<'_> => |map| map.node();
}

impl TryFrom<View<'_>> for Value<'_> {
    type Error = Error;

    /// Copies a part of another value. Fails only on a number that is not finite.
    fn try_from(view: View<'_>) -> Result<Self, Error> {
        match view {
            View::Number(number) if !number.is_finite() => {
                Err(Error::invalid("a finite number", number))
            }
            view => Ok(Self::from_canonical(view.node().to_bytes())),
        }
    }
}

impl From<View<'_>> for Json {
    fn from(view: View<'_>) -> Self {
        match view {
            View::Null => Self::Null,
            View::Bool(value) => Self::Bool(value),
            View::Number(value) => Number::from_f64(value).map_or(Self::Null, Self::Number),
            View::String(text) => text.into(),
            View::Array(elements) => Self::Array(elements.map(Self::from).collect()),
            View::Object(entries) => Self::Object(entries.collect::<Object>()),
        }
    }
}

impl From<View<'_>> for serde_json::Value {
    fn from(view: View<'_>) -> Self {
        match view {
            View::Null => Self::Null,
            View::Bool(value) => Self::Bool(value),
            View::Number(value) => as_integer(value).map_or_else(|| value.into(), Self::from),
            View::String(text) => text.into(),
            View::Array(elements) => elements.collect(),
            View::Object(entries) => entries.collect(),
        }
    }
}

impl From<&Json> for serde_json::Value {
    /// An integer beyond 64 bits is rounded.
    fn from(json: &Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(*value),
            Json::Number(number) => match (number.digits(), number.as_i64(), number.as_u64()) {
                (Some(_), Some(exact), _) => exact.into(),
                (Some(_), _, Some(exact)) => exact.into(),
                _ => View::Number(number.as_f64()).into(),
            },
            Json::String(text) => text.as_str().into(),
            Json::Array(array) => array.iter().collect(),
            Json::Object(object) => object.iter().collect(),
        }
    }
}

/// Up to here, a whole double is given back as an integer.
pub(super) const MAX_EXACT_INTEGER: u64 = MAX_SAFE_INTEGER as u64 + 1;

/// The double as an integer, if JSON would write it as one. Negative zero stays a double.
#[inline]
pub(super) fn as_integer(value: f64) -> Option<i64> {
    let whole = value as i64;
    let exact = (whole as f64).to_bits() == value.to_bits();
    (exact && whole.unsigned_abs() <= MAX_EXACT_INTEGER).then_some(whole)
}
