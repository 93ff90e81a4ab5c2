//! Finds NaN and the infinities in a serde value, which serde_json would write as null.

use serde::Serialize;
use serde::ser::{self, Error as _};

type Checked<T = ()> = serde_json::Result<T>;

pub(super) fn check<T: Serialize + ?Sized>(value: &T) -> Checked {
    value.serialize(Finite)
}

pub(super) struct Finite;

macro_rules! accept {
    ($($method:ident($($parameter:ty),*) -> $output:ty = $value:expr;)*) => {$(
        fn $method(self, $(_: $parameter),*) -> Checked<$output> {
            Ok($value)
        }
    )*};
    ($($method:ident($($parameter:ty),*))*) => {
        accept!($($method($($parameter),*) -> () = ();)*);
    };
}

type Name = &'static str;

impl ser::Serializer for Finite {
    type Ok = ();
    type Error = serde_json::Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    fn serialize_f64(self, value: f64) -> Checked {
        match value.is_finite() {
            true => Ok(()),
            false => Err(serde_json::Error::custom(format!("JSON has no {value}"))),
        }
    }

    fn serialize_f32(self, value: f32) -> Checked {
        self.serialize_f64(value.into())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Checked {
        check(value)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: Name, value: &T) -> Checked {
        check(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        _: Name,
        value: &T,
    ) -> Checked {
        check(value)
    }

    accept! {
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_none() serialize_unit() serialize_unit_struct(Name) serialize_unit_variant(Name, u32, Name)
    }

    accept! {
        serialize_seq(Option<usize>) -> Self = Self;
        serialize_tuple(usize) -> Self = Self;
        serialize_tuple_struct(Name, usize) -> Self = Self;
        serialize_tuple_variant(Name, u32, Name, usize) -> Self = Self;
        serialize_map(Option<usize>) -> Self = Self;
        serialize_struct(Name, usize) -> Self = Self;
        serialize_struct_variant(Name, u32, Name, usize) -> Self = Self;
    }
}

macro_rules! compounds {
    ($($compound:ident: $($method:ident($($name:ty)?)),*;)*) => {$(
        impl ser::$compound for Finite {
            type Ok = ();
            type Error = serde_json::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> Checked {
                check(value)
            })*

            fn end(self) -> Checked {
                Ok(())
            }
        }
    )*};
}
compounds! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key(), serialize_value();
    SerializeStruct: serialize_field(Name);
    SerializeStructVariant: serialize_field(Name);
}
