use std::collections::VecDeque;
use std::fmt;
use std::str::FromStr;

use super::text::{parse, print};
use super::{Number, Object};
use crate::{Diagnostics, Error, Excerpt, Limits};

/// A JSON array. Both ends take constant time, so a patch that trims a log stays cheap.
pub type Array = VecDeque<Json>;

/// Open JSON: a tree that keeps key order and exact integers. It displays as compact JSON text.
///
/// ```
/// use agui_wire::Json;
///
/// let json: Json = r#"{"b": 12345678901234567890123, "a": [true]}"#.parse()?;
/// assert_eq!(json.to_string(), r#"{"b":12345678901234567890123,"a":[true]}"#);
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone, Default, PartialEq)]
pub enum Json {
    /// `null`
    #[default]
    Null,
    /// `true` or `false`
    Bool(bool),
    /// A number.
    Number(Number),
    /// A string.
    String(String),
    /// An array.
    Array(Array),
    /// An object.
    Object(Object),
}

impl Json {
    /// Reads one JSON text. Half of a surrogate pair becomes U+FFFD, with a warning.
    pub fn parse(
        text: &str,
        limits: &Limits,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self, Error> {
        let parsed = parse::document(text, diagnostics.position(), limits)?;
        Ok(parsed.warn(diagnostics))
    }

    /// The member of this name, if this is an object that has one.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.as_object()?.get(key)
    }

    /// The member of this name, for changing.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        self.as_object_mut()?.get_mut(key)
    }

    /// Whether this is `null`.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The boolean, if this is one.
    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Self::Bool(value) => Some(*value),
            _ => None,
        }
    }

    /// The number, if this is one.
    pub fn as_number(&self) -> Option<&Number> {
        match self {
            Self::Number(number) => Some(number),
            _ => None,
        }
    }

    /// The nearest double, if this is a number.
    pub fn as_f64(&self) -> Option<f64> {
        self.as_number().map(Number::as_f64)
    }

    /// The string, if this is one.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    /// The array, if this is one.
    pub fn as_array(&self) -> Option<&Array> {
        match self {
            Self::Array(array) => Some(array),
            _ => None,
        }
    }

    /// The array, for changing.
    pub fn as_array_mut(&mut self) -> Option<&mut Array> {
        match self {
            Self::Array(array) => Some(array),
            _ => None,
        }
    }

    /// The object, if this is one.
    pub fn as_object(&self) -> Option<&Object> {
        match self {
            Self::Object(object) => Some(object),
            _ => None,
        }
    }

    /// The object, for changing.
    pub fn as_object_mut(&mut self) -> Option<&mut Object> {
        match self {
            Self::Object(object) => Some(object),
            _ => None,
        }
    }

    /// What this is, in a few words, for an error.
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Null | Self::Bool(_) => self.to_string(),
            Self::Number(number) => format!("the number {}", Excerpt::new(&number.to_string())),
            Self::String(text) => format!("the string {}", Excerpt::new(text)),
            Self::Array(array) if array.is_empty() => "an empty array".to_owned(),
            Self::Array(_) => "an array".to_owned(),
            Self::Object(_) => "an object".to_owned(),
        }
    }
}

impl FromStr for Json {
    type Err = Error;

    /// Reads one JSON text within the default limits. Half of a surrogate pair is an error.
    fn from_str(text: &str) -> Result<Self, Error> {
        Diagnostics::strictly(|diagnostics| {
            Self::parse(text, &Limits::DEFAULT, diagnostics).map(Some)
        })
    }
}

macro_rules! from {
    ($($variant:ident: $($source:ty),*;)*) => {$($(
        impl From<$source> for Json {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*)*};
}
from! {
    Bool: bool;
    Number: Number, i32, u32, i64, u64, usize;
    String: &str, String;
    Array: Array, Vec<Json>;
    Object: Object;
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print::display(f, |out| print::tree(out, self))
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
