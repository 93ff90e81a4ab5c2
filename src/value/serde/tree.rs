//! Reads the application's types from a tree.

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{Error as _, IntoDeserializer, Unexpected, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use super::key::KeyDeserializer;
use super::{SERDE_JSON_PRIVATE, conversion};
use crate::Error;
use crate::value::{Json, Object, View};

pub(super) struct TreeDeserializer<'de>(pub(super) &'de Json);

macro_rules! forward_numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            match self.0 {
                Json::Number(number) => View::from(number.node()).$method(visitor),
                _ => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for TreeDeserializer<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Json::Null => visitor.visit_unit(),
            Json::Bool(value) => visitor.visit_bool(*value),
            Json::Number(number) => View::from(number.node()).deserialize_any(visitor),
            Json::String(text) => visitor.visit_borrowed_str(text),
            Json::Array(array) => {
                SeqDeserializer::new(array.iter().map(Self)).deserialize_any(visitor)
            }
            Json::Object(object) => visitor.visit_map(members(object)),
        }
    }

    forward_numbers!(deserialize_f32 deserialize_f64 deserialize_i128 deserialize_u128);

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Json::String(text) => View::String(text).deserialize_string(visitor),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Json::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        if name.starts_with(SERDE_JSON_PRIVATE) {
            let tree = serde_json::Value::from(self.0);
            return (tree.deserialize_newtype_struct(name, visitor)).map_err(conversion);
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.0 {
            Json::String(text) => View::String(text).deserialize_enum(name, variants, visitor),
            Json::Object(object) if object.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(members(object)))
            }
            Json::Object(_) => Err(Error::invalid_value(
                Unexpected::Map,
                &"a map with a single key",
            )),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 char str bytes byte_buf unit
        unit_struct seq tuple tuple_struct map struct identifier
    }
}

fn members(object: &Object) -> impl serde::de::MapAccess<'_, Error = Error> {
    let members = object.iter();
    MapDeserializer::new(
        members.map(|(key, value)| (KeyDeserializer(key), TreeDeserializer(value))),
    )
}

impl<'de> IntoDeserializer<'de, Error> for TreeDeserializer<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> IntoDeserializer<'de, Error> for KeyDeserializer<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
