//! Conversions between encoded values, open JSON and `serde_json`.

use super::binary::{self, LargeIntegers, Node};
use super::{Array, Elements, Json, MAX_SAFE_INTEGER, Map, Number, Object, Value, View};
use crate::{Error, Limits};

macro_rules! from_trees {
    ($($tree:ty),*) => {$(
        impl TryFrom<&$tree> for Value<'_> {
            type Error = Error;

            /// Fails past the default depth limit, and on an integer that a double cannot hold.
            fn try_from(tree: &$tree) -> Result<Self, Error> {
                binary::encode(tree, &Limits::DEFAULT, LargeIntegers::Refuse)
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
    /// Encodes the tree, within the depth of `limits`. An integer that a double cannot hold is an error.
    pub fn to_value(&self, limits: &Limits) -> Result<Value<'static>, Error> {
        binary::encode(self, limits, LargeIntegers::Refuse)
    }

    /// For a caller that warns of large integers itself, or guards against their rounding.
    pub(crate) fn to_rounded_value(&self, limits: &Limits) -> Result<Value<'static>, Error> {
        binary::encode(self, limits, LargeIntegers::Round)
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
    &str => |text| Node::String(text.as_bytes());
    String => |text| Node::String(text.as_bytes());
    Map<'_> => |map| map.node();
}

impl From<Number> for Value<'_> {
    /// An integer that a double cannot hold keeps its digits as a string, which is how protobuf's
    /// JSON writes a 64-bit integer. To refuse it, convert a [`Json`] with `try_from`.
    fn from(value: Number) -> Self {
        match value.is_rounded_by_the_wire() {
            true => value.to_string().into(),
            false => Self::from_canonical(Node::Number(value.as_f64()).to_bytes()),
        }
    }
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
