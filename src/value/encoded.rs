//! Open values as an event holds them.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use super::binary::{self, Node};
use super::text::print;
use super::{Entries, Json, View};
use crate::Error;

/// Any JSON value, held as the canonical bytes of a `google.protobuf.Value`.
///
/// Numbers are doubles, on either binding. An integer that a double cannot hold is rounded with a
/// warning in a stream, and refused with its path by a conversion. (serde_json itself rounds one of
/// more than 64 bits, before `Deserialize` sees it.) Keys are in the official order:
/// array indices first, ascending, then the rest as they were given. Two values are equal if
/// their bytes are. The limits on depth and elements apply when a value is made.
///
/// ```
/// use agui_wire::Value;
///
/// let value: Value = r#"{"city": "Onomichi", "1": [true]}"#.parse()?;
/// assert_eq!(value.to_string(), r#"{"1":[true],"city":"Onomichi"}"#);
/// assert_eq!(value.view().get("city").and_then(|city| city.as_str()), Some("Onomichi"));
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Value<'a>(Cow<'a, [u8]>);

/// A JSON object, held as the canonical bytes of a `google.protobuf.Struct`. See [`Value`].
///
/// ```
/// let metadata = agui_wire::Map::try_from(serde_json::json!({"model": "small"}))?;
/// for (key, value) in &metadata {
///     assert_eq!((key, value.as_str()), ("model", Some("small")));
/// }
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Map<'a>(Cow<'a, [u8]>);

impl Value<'_> {
    /// `null`
    pub const NULL: Self = Self(Cow::Borrowed(&[binary::NULL, 0]));

    /// Whether this is `null`.
    #[inline]
    pub fn is_null(&self) -> bool {
        self.0.first() == Some(&binary::NULL)
    }

    /// The value, for walking without allocating.
    pub fn view(&self) -> View<'_> {
        Node::of(&self.0).into()
    }
}

impl Map<'_> {
    /// `{}`
    pub const fn new() -> Self {
        Self(Cow::Borrowed(&[]))
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The members, in order.
    pub fn iter(&self) -> Entries<'_> {
        Entries::new(&self.0)
    }

    /// The member of this name. It takes time in proportion to the number of members.
    pub fn get(&self, key: &str) -> Option<View<'_>> {
        self.view().get(key)
    }

    /// The object, for walking without allocating.
    pub fn view(&self) -> View<'_> {
        View::Object(self.iter())
    }
}

macro_rules! encoded {
    ($name:ident, $message:literal, $node:expr) => {
        impl<'a> $name<'a> {
            #[doc = concat!("The canonical bytes of the `google.protobuf.", $message, "`.")]
            #[inline]
            pub fn as_bytes(&self) -> &[u8] {
                &self.0
            }

            /// Copies the bytes if they are borrowed.
            pub fn into_owned(self) -> $name<'static> {
                $name(Cow::Owned(self.0.into_owned()))
            }

            /// The same value, borrowing these bytes.
            pub fn borrowed(&self) -> $name<'_> {
                $name(Cow::Borrowed(&self.0))
            }

            /// `bytes` must be canonical.
            #[inline]
            pub(crate) fn from_canonical(bytes: impl Into<Cow<'a, [u8]>>) -> Self {
                Self(bytes.into())
            }

            #[inline]
            pub(crate) fn node(&self) -> Node<'_> {
                $node(&self.0)
            }
        }

        impl fmt::Display for $name<'_> {
            /// Compact JSON text.
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                print::display(f, |out| print::value(out, self.node()))
            }
        }

        impl fmt::Debug for $name<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name<'_> {
            type Err = Error;

            /// Reads JSON text within the default limits.
            fn from_str(text: &str) -> Result<Self, Error> {
                match super::text::Scanner::whole_value(text) {
                    Some(value) => Self::from_value(value),
                    None => Self::try_from(&text.parse::<Json>()?),
                }
            }
        }
    };
}
encoded!(Value, "Value", Node::of);
encoded!(Map, "Struct", Node::Object);

impl<'a> Value<'a> {
    fn from_value(value: Self) -> Result<Self, Error> {
        Ok(value)
    }
}

impl<'a> Map<'a> {
    fn from_value(value: Value<'a>) -> Result<Self, Error> {
        value.try_into()
    }
}

impl<'a> TryFrom<Value<'a>> for Map<'a> {
    type Error = Error;

    fn try_from(value: Value<'a>) -> Result<Self, Error> {
        let Node::Object(entries) = value.node() else {
            return Err(Error::invalid("an object", Json::from(&value).describe()));
        };
        let header = value.0.len() - entries.len();
        Ok(Self(match value.0 {
            Cow::Borrowed(bytes) => Cow::Borrowed(&bytes[header..]),
            Cow::Owned(mut bytes) => {
                bytes.drain(..header);
                Cow::Owned(bytes)
            }
        }))
    }
}

impl<'m> IntoIterator for &'m Map<'_> {
    type Item = (&'m str, View<'m>);
    type IntoIter = Entries<'m>;

    fn into_iter(self) -> Entries<'m> {
        self.iter()
    }
}

impl Default for Value<'_> {
    fn default() -> Self {
        Self::NULL
    }
}
