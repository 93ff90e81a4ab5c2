//! Conversions between encoded values, open JSON and `serde_json`.

use super::binary::{self, Node};
use super::number::MAX_EXACT_INTEGER;
use super::{Array, Elements, Json, Map, Number, Object, Value, View, exact_double};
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

            /// Fails where a [`Value`] would, and on anything but an object.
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

impl Value<'_> {
    fn from_node(node: Node<'_>) -> Self {
        Self::new(node.to_bytes(), node.has_long_integer())
    }
}

macro_rules! from_scalars {
    ($($($source:ty),* => |$value:ident| $node:expr;)*) => {$($(
        impl From<$source> for Value<'_> {
            fn from($value: $source) -> Self {
                Self::from_node($node)
            }
        }
    )*)*};
}
from_scalars! {
    bool => |value| Node::Bool(value);
    i8, u8, i16, u16, i32, u32, i64, u64, isize, usize, i128, u128 => |value| Number::from(value).node();
    Number => |number| number.node();
    &str, String => |text| Node::String(text.as_bytes());
    Map<'_> => |map| map.node();
}

macro_rules! from_floats {
    ($($float:ty),*) => {$(
        impl TryFrom<$float> for Value<'_> {
            type Error = Error;

            /// Fails on NaN and the infinities, which JSON does not have.
            fn try_from(value: $float) -> Result<Self, Error> {
                Self::from_serde(&value)
            }
        }
    )*};
}
from_floats!(f32, f64);

impl TryFrom<View<'_>> for Value<'_> {
    type Error = Error;

    /// Copies a part of another value. Fails only on a number that JSON does not have.
    fn try_from(view: View<'_>) -> Result<Self, Error> {
        match view {
            View::Number(number) => number.try_into(),
            View::Integer(digits) => match digits.parse()? {
                Json::Number(number) => Ok(number.into()),
                other => Err(Error::invalid("an integer", other.describe())),
            },
            view => Ok(Self::from_node(view.node())),
        }
    }
}

impl From<View<'_>> for Json {
    fn from(view: View<'_>) -> Self {
        Self::from_view(view)
    }
}

impl Json {
    /// In line, so that a loop over a container calls itself only for another container.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn from_view(view: View<'_>) -> Self {
        match view {
            View::Null => Self::Null,
            View::Bool(value) => Self::Bool(value),
            View::Number(value) => Number::from_f64(value).map_or(Self::Null, Self::Number),
            View::Integer(digits) => Number::from_digits(digits).into(),
            View::String(text) => text.into(),
            View::Array(elements) => Self::Array(array_of(elements)),
            View::Object(entries) => Self::Object(Object::from_entries(entries)),
        }
    }
}

#[inline(never)]
fn array_of(elements: Elements<'_>) -> Array {
    let mut array = Vec::with_capacity(elements.clone().count());
    for element in elements {
        array.push(Json::from_view(element));
    }
    array.into()
}

impl From<View<'_>> for serde_json::Value {
    /// An integer that serde_json cannot hold keeps its digits as a string.
    fn from(view: View<'_>) -> Self {
        match view {
            View::Null => Self::Null,
            View::Bool(value) => Self::Bool(value),
            View::Number(value) => as_integer(value).map_or_else(|| value.into(), Self::from),
            View::Integer(digits) => {
                let exact = (digits.parse().ok()).filter(|it: &serde_json::Number| {
                    it.to_string() == digits || exact_double(digits).is_some()
                });
                exact.map_or_else(|| digits.into(), Self::Number)
            }
            View::String(text) => text.into(),
            View::Array(elements) => elements.collect(),
            View::Object(entries) => entries.collect(),
        }
    }
}

impl From<&Json> for serde_json::Value {
    /// An integer that serde_json cannot hold keeps its digits as a string.
    fn from(json: &Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(*value),
            Json::Number(number) => View::from(number.node()).into(),
            Json::String(text) => text.as_str().into(),
            Json::Array(array) => array.iter().collect(),
            Json::Object(object) => object.iter().collect(),
        }
    }
}

/// The double as an integer, if JSON would write it as one. Negative zero stays a double.
#[inline]
pub(super) fn as_integer(value: f64) -> Option<i64> {
    let whole = value as i64;
    let exact = (whole as f64).to_bits() == value.to_bits();
    (exact && whole.unsigned_abs() <= MAX_EXACT_INTEGER).then_some(whole)
}
