//! Conversions between open values and the application's own serde types.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::tree::TreeDeserializer;
use super::{conversion, serializer};
use crate::value::text::parse::PROTOCOL_DEPTH;
use crate::value::{Json, Map, Value};
use crate::{Error, Limits};

impl Value<'_> {
    /// Converts any serde type. Integers keep their digits, and an `f32` stands for its shortest
    /// decimal. NaN and the infinities are errors.
    ///
    /// ```
    /// #[derive(serde::Serialize, serde::Deserialize, PartialEq, Debug)]
    /// struct Plan { days: u64 }
    ///
    /// let value = agui_wire::Value::from_serde(&Plan { days: u64::MAX })?;
    /// assert_eq!(value.to_serde::<Plan>()?, Plan { days: u64::MAX });
    /// assert_eq!(agui_wire::Value::from_serde(&[f64::NAN]).unwrap_err().path(), "/0");
    /// # Ok::<(), agui_wire::Error>(())
    /// ```
    pub fn from_serde<T: Serialize + ?Sized>(value: &T) -> Result<Self, Error> {
        serializer::to_value(value)
    }

    /// Converts to any serde type. For one that borrows its strings, use
    /// `T::deserialize(value.view())`.
    pub fn to_serde<T: DeserializeOwned>(&self) -> Result<T, Error> {
        T::deserialize(self.view())
    }
}

impl Map<'_> {
    /// Converts any serde type that is an object in JSON, as [`Value::from_serde`] does.
    pub fn from_serde<T: Serialize + ?Sized>(value: &T) -> Result<Self, Error> {
        Value::from_serde(value)?.try_into()
    }

    /// Converts to any serde type.
    pub fn to_serde<T: DeserializeOwned>(&self) -> Result<T, Error> {
        T::deserialize(self.view())
    }
}

impl Json {
    /// Converts any serde type. NaN and the infinities are errors, and Rust's integers keep their digits.
    ///
    /// ```
    /// use agui_wire::Json;
    ///
    /// let json = Json::from_serde(&[u64::MAX])?;
    /// assert_eq!(json.to_serde::<Vec<u64>>()?, [u64::MAX]);
    /// assert_eq!(json.to_serde::<Vec<u8>>().unwrap_err().path(), "/0");
    /// # Ok::<(), agui_wire::Error>(())
    /// ```
    pub fn from_serde<T: Serialize + ?Sized>(value: &T) -> Result<Self, Error> {
        let max_depth = Limits::DEFAULT.max_depth() + PROTOCOL_DEPTH;
        let text = serializer::to_text(value, Vec::new(), max_depth)?;
        str::from_utf8(&text).map_err(conversion)?.parse()
    }

    /// Converts to any serde type.
    pub fn to_serde<T: DeserializeOwned>(&self) -> Result<T, Error> {
        T::deserialize(TreeDeserializer(self))
    }
}
