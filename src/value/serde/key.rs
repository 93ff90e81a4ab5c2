//! The keys of the application's maps. JSON has only strings there, so a number or a boolean is
//! written as its text, as serde_json does.

use serde::de::Visitor;
use serde::de::value::BorrowedStrDeserializer;
use serde::ser::Impossible;
use serde::{Deserializer, Serialize, Serializer, forward_to_deserialize_any};

use super::conversion;
use crate::Error;

pub(super) struct KeyDeserializer<'de>(pub &'de str);

macro_rules! parse_keys {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            // JSON allows space around a number, which would make two keys into one.
            if self.0.trim_ascii() != self.0 {
                return self.deserialize_any(visitor);
            }
            let mut text = serde_json::Deserializer::from_str(self.0);
            let key = text.$method(visitor).map_err(conversion)?;
            text.end().map_err(conversion)?;
            Ok(key)
        }
    )*};
}

impl<'de> Deserializer<'de> for KeyDeserializer<'de> {
    type Error = Error;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_borrowed_str(self.0)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(BorrowedStrDeserializer::new(self.0))
    }

    parse_keys! {
        deserialize_bool deserialize_f32 deserialize_f64
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
    }

    forward_to_deserialize_any! {
        char str string bytes byte_buf unit unit_struct seq tuple tuple_struct map struct
        identifier ignored_any
    }
}

/// Appends a key's text.
pub(super) struct KeySerializer<'t>(pub &'t mut String);

type Name = &'static str;
type Refused = Impossible<(), Error>;

macro_rules! print_keys {
    ($($method:ident($source:ty) $(if $is_valid:path)?;)*) => {$(
        fn $method(self, key: $source) -> Result<(), Error> {
            $(if !$is_valid(key) {
                return Err(conversion(format_args!("JSON has no {key}")));
            })?
            self.serialize_str(&serde_json::to_string(&key).map_err(conversion)?)
        }
    )*};
}

macro_rules! refuse_keys {
    ($($method:ident $(<$generic:ident>)? ($($parameter:ty),*) -> $output:ty;)*) => {$(
        fn $method $(<$generic: Serialize + ?Sized>)? (self, $(_: $parameter),*) -> Result<$output, Error> {
            Err(conversion("a key must be a string, a number or a boolean"))
        }
    )*};
}

impl Serializer for KeySerializer<'_> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Refused;
    type SerializeTuple = Refused;
    type SerializeTupleStruct = Refused;
    type SerializeTupleVariant = Refused;
    type SerializeMap = Refused;
    type SerializeStruct = Refused;
    type SerializeStructVariant = Refused;

    #[inline]
    fn serialize_str(self, key: &str) -> Result<(), Error> {
        self.0.push_str(key);
        Ok(())
    }

    fn serialize_char(self, key: char) -> Result<(), Error> {
        self.serialize_str(key.encode_utf8(&mut [0; 4]))
    }

    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Result<(), Error> {
        self.serialize_str(variant)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, key: &T) -> Result<(), Error> {
        key.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: Name,
        key: &T,
    ) -> Result<(), Error> {
        key.serialize(self)
    }

    print_keys! {
        serialize_bool(bool);
        serialize_i8(i8); serialize_i16(i16); serialize_i32(i32); serialize_i64(i64); serialize_i128(i128);
        serialize_u8(u8); serialize_u16(u16); serialize_u32(u32); serialize_u64(u64); serialize_u128(u128);
        serialize_f32(f32) if f32::is_finite;
        serialize_f64(f64) if f64::is_finite;
    }

    refuse_keys! {
        serialize_bytes(&[u8]) -> ();
        serialize_none() -> ();
        serialize_unit() -> ();
        serialize_unit_struct(Name) -> ();
        serialize_newtype_variant<T>(Name, u32, Name, &T) -> ();
        serialize_seq(Option<usize>) -> Refused;
        serialize_tuple(usize) -> Refused;
        serialize_tuple_struct(Name, usize) -> Refused;
        serialize_tuple_variant(Name, u32, Name, usize) -> Refused;
        serialize_map(Option<usize>) -> Refused;
        serialize_struct(Name, usize) -> Refused;
        serialize_struct_variant(Name, u32, Name, usize) -> Refused;
    }
}
