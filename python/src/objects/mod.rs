//! Events as Python's objects: what `json.loads` would make of their JSON.

mod strings;

use std::fmt::{self, Display};

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList};
use serde::ser::{self, Impossible, Serialize, Serializer};

use self::strings::Strings;
use crate::report;

/// Below this, the codec's JSON has a whole double as an integer with all its digits.
const EXPONENT_FORM: f64 = 1e21;

/// `to_json` is for the rare document with an integer of over 128 bits, which serde cannot pass.
#[inline]
pub(crate) fn to_python<'py>(
    py: Python<'py>,
    document: &impl Serialize,
    to_json: impl FnOnce() -> String,
) -> PyResult<Bound<'py, PyAny>> {
    match Strings::with(|strings| document.serialize(&mut Builder { py, strings })) {
        Ok(object) => Ok(object),
        Err(Failure::Python(error)) => Err(*error),
        Err(Failure::Unsupported) => {
            // Python refuses to read an integer of thousands of digits.
            let loaded = py.import("json")?.call_method1("loads", (to_json(),));
            loaded.map_err(|error| report::exception(agui_wire::Error::refused(error)))
        }
    }
}

#[derive(Debug)]
enum Failure {
    Python(Box<PyErr>),
    Unsupported,
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for Failure {}

impl ser::Error for Failure {
    fn custom<T: Display>(_: T) -> Self {
        Self::Unsupported
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Python(Box::new(error))
    }
}

struct Builder<'py, 'c> {
    py: Python<'py>,
    strings: Strings<'c>,
}

type Built<'py> = Result<Bound<'py, PyAny>, Failure>;

macro_rules! integers {
    ($($method:ident($type:ty))*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Built<'py> {
            Ok(PyInt::new(self.py, value).into_any())
        }
    )*};
}

/// The codec's types use none of these.
macro_rules! unsupported {
    ($($method:ident $(<$generic:ident>)? ($($type:ty),*) -> $output:ty;)*) => {$(
        fn $method$(<$generic: Serialize + ?Sized>)?(self, $(_: $type),*) -> Result<$output, Failure> {
            Err(Failure::Unsupported)
        }
    )*};
}

impl<'b, 'py, 'c> Serializer for &'b mut Builder<'py, 'c> {
    type Ok = Bound<'py, PyAny>;
    type Error = Failure;
    type SerializeSeq = Open<'b, 'py, 'c, PyList>;
    type SerializeMap = Open<'b, 'py, 'c, PyDict>;
    type SerializeTuple = Impossible<Self::Ok, Failure>;
    type SerializeTupleStruct = Self::SerializeTuple;
    type SerializeTupleVariant = Self::SerializeTuple;
    type SerializeStruct = Self::SerializeTuple;
    type SerializeStructVariant = Self::SerializeTuple;

    integers! {
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Built<'py> {
        Ok(PyBool::new(self.py, value).to_owned().into_any())
    }

    /// An id such as 2^60 crosses the standard binding as a double, and must be an integer again.
    #[inline]
    fn serialize_f64(self, value: f64) -> Built<'py> {
        let whole_doubles = (1u64 << f64::MANTISSA_DIGITS) as f64..EXPONENT_FORM;
        match whole_doubles.contains(&value.abs()) {
            true => self.serialize_i128(value as i128),
            false => Ok(PyFloat::new(self.py, value).into_any()),
        }
    }

    #[inline(always)]
    fn serialize_str(self, value: &str) -> Built<'py> {
        Ok(self.strings.get(self.py, value).into_any())
    }

    #[inline]
    fn serialize_unit(self) -> Built<'py> {
        Ok(self.py.None().into_bound(self.py))
    }

    fn serialize_none(self) -> Built<'py> {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Built<'py> {
        value.serialize(self)
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Self::SerializeSeq, Failure> {
        Ok(Open(PyList::empty(self.py), self))
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Self::SerializeMap, Failure> {
        Ok(Open(PyDict::new(self.py), self))
    }

    unsupported! {
        serialize_f32(f32) -> Self::Ok;
        serialize_char(char) -> Self::Ok;
        serialize_bytes(&[u8]) -> Self::Ok;
        serialize_unit_struct(&'static str) -> Self::Ok;
        serialize_unit_variant(&'static str, u32, &'static str) -> Self::Ok;
        serialize_newtype_struct<T>(&'static str, &T) -> Self::Ok;
        serialize_newtype_variant<T>(&'static str, u32, &'static str, &T) -> Self::Ok;
        serialize_tuple(usize) -> Self::SerializeTuple;
        serialize_tuple_struct(&'static str, usize) -> Self::SerializeTuple;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> Self::SerializeTuple;
        serialize_struct(&'static str, usize) -> Self::SerializeTuple;
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> Self::SerializeTuple;
    }
}

/// A list or a dict that is being filled.
struct Open<'b, 'py, 'c, T>(Bound<'py, T>, &'b mut Builder<'py, 'c>);

impl<'py> ser::SerializeSeq for Open<'_, 'py, '_, PyList> {
    type Ok = Bound<'py, PyAny>;
    type Error = Failure;

    #[inline]
    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Failure> {
        Ok(self.0.append(value.serialize(&mut *self.1)?)?)
    }

    fn end(self) -> Built<'py> {
        Ok(self.0.into_any())
    }
}

impl<'py> ser::SerializeMap for Open<'_, 'py, '_, PyDict> {
    type Ok = Bound<'py, PyAny>;
    type Error = Failure;

    #[inline(always)]
    fn serialize_entry<K, V>(&mut self, key: &K, value: &V) -> Result<(), Failure>
    where
        K: Serialize + ?Sized,
        V: Serialize + ?Sized,
    {
        let key = key.serialize(&mut *self.1)?;
        Ok(self.0.set_item(key, value.serialize(&mut *self.1)?)?)
    }

    fn serialize_key<T: Serialize + ?Sized>(&mut self, _: &T) -> Result<(), Failure> {
        Err(Failure::Unsupported)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, _: &T) -> Result<(), Failure> {
        Err(Failure::Unsupported)
    }

    fn end(self) -> Built<'py> {
        Ok(self.0.into_any())
    }
}
