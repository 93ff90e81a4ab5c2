//! The keys of the application's maps. JSON has only strings there, so a number or a boolean is
//! written as its text, as serde_json does.

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{DeserializeSeed, Visitor};
use serde::ser::Impossible;
use serde::{Deserializer, Serialize, Serializer, forward_to_deserialize_any};

use super::conversion;
use crate::Error;
use crate::value::binary::Key;
use crate::value::span::Span;
use crate::value::text::eight_digits;

pub(super) struct KeyDeserializer<'de>(pub &'de str);

impl<'de> KeyDeserializer<'de> {
    #[inline(always)]
    pub(super) fn read<K: DeserializeSeed<'de>>(self, seed: K) -> Result<K::Value, Error> {
        let key = self.0;
        (seed.deserialize(self)).map_err(|error| error.inside_member(key))
    }

    /// The key, if it is a `u64` as JSON writes one.
    #[inline]
    fn as_u64(&self) -> Option<u64> {
        let is_plain = matches!(self.0.as_bytes(), [b'0'] | [b'1'..=b'9', ..]);
        is_plain.then(|| self.0.parse().ok())?
    }
}

macro_rules! parse_keys {
    ($($method:ident $(by $quickly:ident)?,)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            $(if let Some(key) = self.$quickly() {
                return visitor.visit_u64(key);
            })?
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

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_borrowed_bytes(self.0.as_bytes())
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_bytes(visitor)
    }

    parse_keys! {
        deserialize_bool, deserialize_f32, deserialize_f64, deserialize_i128, deserialize_u128,
        deserialize_i8 by as_u64, deserialize_i16 by as_u64, deserialize_i32 by as_u64, deserialize_i64 by as_u64,
        deserialize_u8 by as_u64, deserialize_u16 by as_u64, deserialize_u32 by as_u64, deserialize_u64 by as_u64,
    }

    forward_to_deserialize_any! {
        char str string unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

/// Gives a key to a function.
pub(super) struct KeySerializer<F>(pub F);

type Name = &'static str;
type Refused<R> = Impossible<R, Error>;

macro_rules! print_keys {
    ($($method:ident($integer:ty))*) => {$(
        #[inline]
        #[allow(clippy::unnecessary_fallible_conversions, clippy::useless_conversion, reason = "for some of the types")]
        fn $method(self, key: $integer) -> Result<R, Error> {
            match u32::try_from(key) {
                // These digits are made in a register, where the key is wanted.
                Ok(key @ ..100_000_000) => {
                    let (digits, zeros) = eight_digits(key.into());
                    let text = u128::from(digits >> (8 * zeros)).to_le_bytes();
                    self.0(Key::new(Span::new(&text, 8 - zeros as usize)))
                }
                _ => self.serialize_str(itoa::Buffer::new().format(key)),
            }
        }
    )*};
    ($($method:ident($float:ty) if finite;)*) => {$(
        fn $method(self, key: $float) -> Result<R, Error> {
            match key.is_finite() {
                true => self.serialize_str(zmij::Buffer::new().format_finite(key)),
                false => Err(conversion(format_args!("JSON has no {key}"))),
            }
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

impl<R, F: FnOnce(Key<'_>) -> Result<R, Error>> Serializer for KeySerializer<F> {
    type Ok = R;
    type Error = Error;
    type SerializeSeq = Refused<R>;
    type SerializeTuple = Refused<R>;
    type SerializeTupleStruct = Refused<R>;
    type SerializeTupleVariant = Refused<R>;
    type SerializeMap = Refused<R>;
    type SerializeStruct = Refused<R>;
    type SerializeStructVariant = Refused<R>;

    #[inline]
    fn serialize_str(self, key: &str) -> Result<R, Error> {
        self.0(Key::exact(key.as_bytes()))
    }

    fn serialize_char(self, key: char) -> Result<R, Error> {
        self.serialize_str(key.encode_utf8(&mut [0; 4]))
    }

    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Result<R, Error> {
        self.serialize_str(variant)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, key: &T) -> Result<R, Error> {
        key.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, key: &T) -> Result<R, Error> {
        key.serialize(self)
    }

    fn serialize_bool(self, key: bool) -> Result<R, Error> {
        self.serialize_str(if key { "true" } else { "false" })
    }

    print_keys! {
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
    }

    print_keys! {
        serialize_f32(f32) if finite;
        serialize_f64(f64) if finite;
    }

    refuse_keys! {
        serialize_bytes(&[u8]) -> R;
        serialize_none() -> R;
        serialize_unit() -> R;
        serialize_unit_struct(Name) -> R;
        serialize_newtype_variant<T>(Name, u32, Name, &T) -> R;
        serialize_seq(Option<usize>) -> Refused<R>;
        serialize_tuple(usize) -> Refused<R>;
        serialize_tuple_struct(Name, usize) -> Refused<R>;
        serialize_tuple_variant(Name, u32, Name, usize) -> Refused<R>;
        serialize_map(Option<usize>) -> Refused<R>;
        serialize_struct(Name, usize) -> Refused<R>;
        serialize_struct_variant(Name, u32, Name, usize) -> Refused<R>;
    }
}
