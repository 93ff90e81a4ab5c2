//! Open values as an event holds them.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use super::binary::{self, Node};
use super::bytes::Bytes;
use super::text::print;
use super::{Entries, Json, View};
use crate::Error;
use crate::limits::{Budget, Limits};

/// Any JSON value, held as the canonical bytes of a `google.protobuf.Value`.
///
/// An integer keeps all its digits, and a fraction is the nearest double. Keys are in the official
/// order: array indices first, ascending, then the rest as they were given. Two values are equal if
/// their JSON text is. The limits on depth and elements apply when a value is made.
///
/// ```
/// use agui_wire::Value;
///
/// let value: Value = r#"{"city": "Onomichi", "1": [true]}"#.parse()?;
/// assert_eq!(value.to_string(), r#"{"1":[true],"city":"Onomichi"}"#);
/// assert_eq!(value.view().get("city").and_then(|city| city.as_str()), Some("Onomichi"));
/// assert_eq!(Value::from(u64::MAX).to_string(), "18446744073709551615");
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone)]
pub struct Value<'a>(Bytes<'a>);

/// A JSON object, held as the canonical bytes of a `google.protobuf.Struct`. See [`Value`].
///
/// ```
/// let metadata = agui_wire::Map::try_from(serde_json::json!({"model": "small"}))?;
/// for (key, value) in &metadata {
///     assert_eq!((key, value.as_str()), ("model", Some("small")));
/// }
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone)]
pub struct Map<'a>(Bytes<'a>);

impl Value<'_> {
    /// `null`
    pub const NULL: Self = Self(Bytes::Borrowed(&[binary::NULL, 0]));

    /// Whether this is `null`.
    #[inline]
    pub fn is_null(&self) -> bool {
        self.as_bytes().first() == Some(&binary::NULL)
    }

    /// The value, for walking without allocating.
    pub fn view(&self) -> View<'_> {
        self.node().into()
    }
}

impl Map<'_> {
    /// `{}`
    pub const fn new() -> Self {
        Self(Bytes::Borrowed(&[]))
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.as_bytes().is_empty()
    }

    /// The members, in order.
    pub fn iter(&self) -> Entries<'_> {
        Entries::new(self.as_bytes())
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
            ///
            /// That message has no field for an integer beyond ±2^53, so other protobuf readers
            /// refuse the bytes of a value that holds one.
            #[inline]
            pub fn as_bytes(&self) -> &[u8] {
                self.0.get()
            }

            /// Copies the bytes if they are borrowed.
            #[inline]
            pub fn into_owned(self) -> $name<'static> {
                $name(self.0.into_owned())
            }

            /// The same value, borrowing these bytes.
            pub fn borrowed(&self) -> $name<'_> {
                $name::new_from(self.as_bytes().into(), self.has_long_integer())
            }

            /// `bytes` must be canonical, and fit for the wire.
            #[inline]
            pub(crate) fn from_canonical(bytes: impl Into<Cow<'a, [u8]>>) -> Self {
                Self::new_from(bytes.into(), false)
            }

            #[inline(always)]
            fn new_from(bytes: Cow<'a, [u8]>, has_long_integer: bool) -> Self {
                Self(Bytes::new(bytes, has_long_integer))
            }

            /// Whether it holds an integer beyond ±2^53, so that its bytes are not fit for the wire.
            #[inline(always)]
            pub(crate) fn has_long_integer(&self) -> bool {
                self.0.has_long_integer()
            }

            #[inline]
            pub(crate) fn node(&self) -> Node<'_> {
                $node(self.as_bytes())
            }
        }

        impl PartialEq for $name<'_> {
            fn eq(&self, other: &Self) -> bool {
                // A long integer has other bytes than the double of the same value.
                self.as_bytes() == other.as_bytes()
                    || (self.has_long_integer() || other.has_long_integer())
                        && self.to_string() == other.to_string()
            }
        }

        impl Eq for $name<'_> {}

        impl Hash for $name<'_> {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.to_string().hash(state);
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
                let budget = &mut Budget::new(Limits::DEFAULT.max_elements());
                match super::text::Scanner::whole_value(text, budget) {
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
    /// `bytes` must be canonical.
    #[inline]
    pub(crate) fn new(bytes: impl Into<Cow<'a, [u8]>>, has_long_integer: bool) -> Self {
        Self::new_from(bytes.into(), has_long_integer)
    }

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
        let header = value.as_bytes().len() - entries.len();
        Ok(Self(value.0.skip(header)))
    }
}

impl<'m> IntoIterator for &'m Map<'_> {
    type Item = (&'m str, View<'m>);
    type IntoIter = Entries<'m>;

    fn into_iter(self) -> Entries<'m> {
        self.iter()
    }
}

impl Default for Map<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl Default for Value<'_> {
    fn default() -> Self {
        Self::NULL
    }
}
