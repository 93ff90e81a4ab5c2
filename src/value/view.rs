//! Walks an encoded value.

use std::fmt;

use super::binary::{self, Items, Members, Node};
use super::convert::as_integer;

/// A look into a [`Value`](super::Value) or a [`Map`](super::Map). Nothing is allocated or copied.
///
/// ```
/// let state: agui_wire::Value = r#"{"cart": [{"price": 3}, {"price": 4.5}]}"#.parse()?;
/// let cart = state.view().get("cart").and_then(|cart| cart.as_array()).unwrap();
/// let total: f64 = cart.filter_map(|item| item.get("price")?.as_f64()).sum();
/// assert_eq!(total, 7.5);
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone, Debug)]
pub enum View<'v> {
    /// `null`
    Null,
    /// `true` or `false`
    Bool(bool),
    /// A finite double, which is any number but a long integer.
    Number(f64),
    /// The digits of an integer beyond ±2^53, with its sign.
    Integer(&'v str),
    /// A string.
    String(&'v str),
    /// An array.
    Array(Elements<'v>),
    /// An object.
    Object(Entries<'v>),
}

impl<'v> View<'v> {
    /// The member of this name, if this is an object that has one.
    pub fn get(&self, key: &str) -> Option<Self> {
        let Self::Object(Entries(members)) = self else {
            return None;
        };
        let (_, node) = members.clone().find(|(name, _)| *name == key.as_bytes())?;
        Some(node.into())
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

    /// The nearest double, if this is a number.
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Number(value) => Some(*value),
            Self::Integer(digits) => digits.parse().ok(),
            _ => None,
        }
    }

    /// The integer, if this is one that fits. A double beyond ±2^53 is none, since whoever wrote it
    /// may have rounded it.
    pub fn as_i64(&self) -> Option<i64> {
        match self {
            Self::Number(value) => as_integer(*value),
            Self::Integer(digits) => digits.parse().ok(),
            _ => None,
        }
    }

    /// The integer, if this is one that fits, as for [`as_i64`](Self::as_i64).
    pub fn as_u64(&self) -> Option<u64> {
        match self {
            Self::Integer(digits) => digits.parse().ok(),
            _ => self.as_i64()?.try_into().ok(),
        }
    }

    /// The string, if this is one.
    pub fn as_str(&self) -> Option<&'v str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    /// The elements, if this is an array.
    pub fn as_array(&self) -> Option<Elements<'v>> {
        match self {
            Self::Array(elements) => Some(elements.clone()),
            _ => None,
        }
    }

    /// The members, if this is an object.
    pub fn as_object(&self) -> Option<Entries<'v>> {
        match self {
            Self::Object(entries) => Some(entries.clone()),
            _ => None,
        }
    }

    /// `value` must be canonical.
    #[inline(always)]
    pub(super) fn of(value: &'v [u8]) -> Self {
        Node::of(value).into()
    }

    pub(crate) fn node(&self) -> Node<'v> {
        match self {
            Self::Null => Node::Null,
            Self::Bool(value) => Node::Bool(*value),
            Self::Number(value) => Node::Number(*value),
            Self::Integer(digits) => Node::Integer(digits.as_bytes()),
            Self::String(text) => Node::String(text.as_bytes()),
            Self::Array(Elements(Items(bytes))) => Node::Array(bytes),
            Self::Object(Entries(Members(bytes))) => Node::Object(bytes),
        }
    }
}

impl<'v> From<Node<'v>> for View<'v> {
    #[inline(always)]
    fn from(node: Node<'v>) -> Self {
        match node {
            Node::Null => Self::Null,
            Node::Bool(value) => Self::Bool(value),
            Node::Number(value) => Self::Number(value),
            Node::Integer(digits) => Self::Integer(text(digits)),
            Node::String(bytes) => Self::String(text(bytes)),
            Node::Array(bytes) => Self::Array(Elements(Items(bytes))),
            Node::Object(bytes) => Self::Object(Entries::new(bytes)),
        }
    }
}

/// The elements of an array.
#[derive(Clone)]
pub struct Elements<'v>(Items<'v>);

impl<'v> Iterator for Elements<'v> {
    type Item = View<'v>;

    #[inline(always)]
    fn next(&mut self) -> Option<View<'v>> {
        Some(self.0.next()?.into())
    }

    #[inline]
    fn count(self) -> usize {
        binary::count(self.0.0)
    }
}

impl fmt::Debug for Elements<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone()).finish()
    }
}

/// The members of an object.
#[derive(Clone)]
pub struct Entries<'v>(Members<'v>);

impl<'v> Entries<'v> {
    pub(super) fn new(bytes: &'v [u8]) -> Self {
        Self(Members(bytes))
    }

    /// The next key, and the bytes of its value.
    #[inline(always)]
    pub(super) fn next_encoded(&mut self) -> Option<(&'v str, &'v [u8])> {
        let (key, value) = self.0.next_encoded()?;
        Some((text(key), value))
    }
}

impl<'v> Iterator for Entries<'v> {
    type Item = (&'v str, View<'v>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (key, node) = self.0.next()?;
        Some((text(key), node.into()))
    }

    #[inline]
    fn count(self) -> usize {
        binary::count(self.0.0)
    }
}

impl fmt::Debug for Entries<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.clone()).finish()
    }
}

/// The bytes were validated already, but safe Rust has no way to say so.
#[inline(always)]
fn text(bytes: &[u8]) -> &str {
    smoothutf8::from_utf8(bytes).unwrap_or_default()
}
