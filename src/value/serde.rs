//! Open values as serde types.

use std::fmt;
use std::sync::LazyLock;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::convert::as_integer;
use super::text::parse::PROTOCOL_DEPTH;
use super::{Array, Json, Map, Number, Object, Value, View};
use crate::{Error, Limit, Limits};

/// With `arbitrary_precision`, which any crate in a build can turn on, serde_json hands over a
/// number as a map with this one key.
const NUMBER_KEY: &str = "$serde_json::private::Number";

static ARBITRARY_PRECISION: LazyLock<bool> =
    LazyLock::new(|| serde_json::from_str::<serde_json::Number>("1e999").is_ok());

impl Serialize for View<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => serializer.serialize_bool(*value),
            Self::Number(value) => match as_integer(*value) {
                Some(whole) => serializer.serialize_i64(whole),
                None => serializer.serialize_f64(*value),
            },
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
            Self::Number(number) => match (number.digits(), number.as_i64(), number.as_u64()) {
                (Some(_), Some(exact), _) => serializer.serialize_i64(exact),
                (Some(_), _, Some(exact)) => serializer.serialize_u64(exact),
                _ => View::Number(number.as_f64()).serialize(serializer),
            },
            Self::String(text) => serializer.serialize_str(text),
            Self::Array(array) => serializer.collect_seq(array),
            Self::Object(object) => serializer.collect_map(object.iter()),
        }
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_json(deserializer)
    }
}

macro_rules! through_trees {
    ($($name:ident),*) => {$(
        impl Serialize for $name<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                self.view().serialize(serializer)
            }
        }

        impl<'de> Deserialize<'de> for $name<'_> {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Self::try_from(deserialize_json(deserializer)?).map_err(de::Error::custom)
            }
        }
    )*};
}
through_trees!(Value, Map);

pub(crate) fn deserialize_json<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Json, D::Error> {
    let levels = Limits::DEFAULT.max_depth() + PROTOCOL_DEPTH;
    Tree {
        levels,
        may_be_number: false,
    }
    .deserialize(deserializer)
}

#[derive(Clone, Copy)]
struct Tree {
    levels: usize,
    may_be_number: bool,
}

impl Tree {
    fn child<E: de::Error>(self) -> Result<Self, E> {
        match self.levels.checked_sub(1) {
            Some(levels) => Ok(Self {
                levels,
                may_be_number: false,
            }),
            None => Err(E::custom(Error::limit(Limit::Depth, &Limits::DEFAULT))),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Tree {
    type Value = Json;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Json, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_integers {
    ($($method:ident: $integer:ty),*) => {$(
        fn $method<E>(self, value: $integer) -> Result<Json, E> {
            Ok(Json::Number(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for Tree {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    visit_integers!(visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128);

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_none<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Json, D::Error> {
        self.deserialize(deserializer)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json, E> {
        Ok(value.into())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Json, E> {
        let number = Number::from_f64(value).map(Json::Number);
        number.ok_or_else(|| E::invalid_value(de::Unexpected::Float(value), &"a finite number"))
    }

    fn visit_str<E>(self, text: &str) -> Result<Json, E> {
        Ok(text.into())
    }

    /// A number's digits arrive here, while the strings of JSON text arrive borrowed.
    fn visit_string<E: de::Error>(self, text: String) -> Result<Json, E> {
        match self.may_be_number {
            true => text.parse().map_err(E::custom),
            false => Ok(text.into()),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Json, A::Error> {
        let (child, mut array) = (self.child()?, Array::new());
        while let Some(element) = elements.next_element_seed(child)? {
            array.push_back(element);
        }
        Ok(array.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Json, A::Error> {
        let (child, mut object) = (self.child()?, Object::new());
        while let Some(key) = members.next_key::<String>()? {
            let may_be_number = key == NUMBER_KEY && object.is_empty() && *ARBITRARY_PRECISION;
            match members.next_value_seed(Self {
                may_be_number,
                ..child
            })? {
                number @ Json::Number(_) if may_be_number => return Ok(number),
                value => object.insert(key, value),
            };
        }
        Ok(object.into())
    }
}
