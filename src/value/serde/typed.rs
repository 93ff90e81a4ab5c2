//! Conversions between open values and the application's own serde types.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;

use super::tree::TreeDeserializer;
use super::{conversion, finite, serializer};
use crate::Error;
use crate::report::Path;
use crate::value::{Json, Map, Value};

impl Value<'_> {
    /// Converts any serde type. Integers keep their digits. NaN and the infinities are errors.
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
        to_text(value)?.parse()
    }

    /// Converts to any serde type.
    pub fn to_serde<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_path_to_error::deserialize(TreeDeserializer(self)).map_err(|error| {
            let path = pointer(error.path());
            error.into_inner().with_path(path)
        })
    }
}

fn to_text<T: Serialize + ?Sized>(value: &T) -> Result<String, Error> {
    let text = serde_json::to_string(value).map_err(conversion)?;
    // serde_json writes a NaN as null, so only text with a null can hide one.
    if text.contains("null") && finite::check(value).is_err() {
        serde_path_to_error::serialize(value, finite::Finite).map_err(located)?;
    }
    Ok(text)
}

fn located(error: serde_path_to_error::Error<serde_json::Error>) -> Error {
    conversion(error.inner()).with_path(pointer(error.path()))
}

fn pointer(path: &serde_path_to_error::Path) -> String {
    let steps = path.iter().map_while(|segment| match segment {
        Segment::Seq { index } => Some(Path::Root.index(*index).to_string()),
        Segment::Map { key } | Segment::Enum { variant: key } => {
            Some(Path::Root.key(key).to_string())
        }
        Segment::Unknown => None,
    });
    String::from_iter(steps)
}
