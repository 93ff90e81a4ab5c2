//! Reads the application's types from a tree, as they would be read from its value.

use serde::Deserializer;
use serde::de::{self, DeserializeSeed, Visitor};

use super::deserializer::{visit_array, visit_number, visit_variant};
use super::key::KeyDeserializer;
use super::raw;
use crate::Error;
use crate::value::{Json, Members, Object, View};

pub(super) struct TreeDeserializer<'de>(pub(super) &'de Json);

impl<'de> Deserializer<'de> for TreeDeserializer<'de> {
    type Error = Error;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Json::Null => visitor.visit_unit(),
            Json::Bool(value) => visitor.visit_bool(*value),
            Json::Number(number) => visit_number(number.node(), visitor),
            Json::String(text) => visitor.visit_borrowed_str(text),
            Json::Array(array) => visit_array(array.iter().map(Self), array.len(), visitor),
            Json::Object(object) => visit_object(object, visitor),
        }
    }

    #[inline(always)]
    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.double() {
            Some(value) => View::Number(value).deserialize_f32(visitor),
            None => self.other_float(visitor, View::deserialize_f32),
        }
    }

    #[inline(always)]
    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.double() {
            Some(value) => visitor.visit_f64(value),
            None => self.other_float(visitor, View::deserialize_f64),
        }
    }

    fn deserialize_i128<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Json::Number(number) => View::from(number.node()).deserialize_i128(visitor),
            _ => self.unexpected(visitor),
        }
    }

    fn deserialize_u128<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_i128(visitor)
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Json::String(text) => View::String(text).deserialize_string(visitor),
            _ => self.unexpected(visitor),
        }
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Json::String(text) => View::String(text).deserialize_bytes(visitor),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_bytes(visitor)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Json::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        match name {
            raw::NAME => raw::visit(self.0.to_string(), visitor),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.0 {
            Json::Object(object) => visit_object(object, visitor),
            _ => self.unexpected(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.0 {
            Json::String(text) => View::String(text).deserialize_enum(name, variants, visitor),
            Json::Object(object) => {
                visit_variant(object.iter().map(|(key, it)| (key, Self(it))), visitor)
            }
            _ => self.unexpected(visitor),
        }
    }

    #[inline]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 char str unit unit_struct seq tuple tuple_struct map
        identifier
    }
}

impl<'de> TreeDeserializer<'de> {
    #[inline(always)]
    fn double(&self) -> Option<f64> {
        match self.0 {
            Json::Number(number) => number.as_double(),
            _ => None,
        }
    }

    /// For a long integer, or no number at all, where a float is asked for.
    #[cold]
    #[inline(never)]
    fn other_float<V: Visitor<'de>>(
        self,
        visitor: V,
        read: fn(View<'de>, V) -> Result<V::Value, Error>,
    ) -> Result<V::Value, Error> {
        match self.0 {
            Json::Number(number) => read(number.node().into(), visitor),
            _ => self.deserialize_any(visitor),
        }
    }

    /// For a value of another kind than the type asked for. Out of line, it keeps the usual case small.
    #[cold]
    #[inline(never)]
    fn unexpected<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_any(visitor)
    }
}

#[inline(always)]
fn visit_object<'de, V: Visitor<'de>>(object: &'de Object, visitor: V) -> Result<V::Value, Error> {
    static NULL: Json = Json::Null;
    visitor.visit_map(ObjectAccess {
        members: object.iter(),
        member: ("", &NULL),
    })
}

struct ObjectAccess<'de> {
    members: Members<'de>,
    /// The one whose key was given last.
    member: (&'de str, &'de Json),
}

impl<'de> de::MapAccess<'de> for ObjectAccess<'de> {
    type Error = Error;

    #[inline(always)]
    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        let Some(member) = self.members.next() else {
            return Ok(None);
        };
        self.member = member;
        KeyDeserializer(member.0).read(seed).map(Some)
    }

    #[inline(always)]
    fn next_value_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<T::Value, Error> {
        let (key, value) = self.member;
        (seed.deserialize(TreeDeserializer(value))).map_err(|error| error.inside_member(key))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.members.clone().count())
    }
}
