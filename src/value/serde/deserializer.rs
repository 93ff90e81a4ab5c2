//! Reads the application's types straight from a value's bytes, as serde_json would from its text.

use std::marker::PhantomData;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, DeserializeSeed, Error as _, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};

use super::key::KeyDeserializer;
use super::{conversion, integer, raw, single};
use crate::Error;
use crate::value::binary::Node;
use crate::value::convert::as_integer;
use crate::value::text::print;
use crate::value::{Entries, View};

/// Unlike [`Value::to_serde`](crate::Value::to_serde), this can lend strings. An error has the path.
///
/// ```
/// use serde::Deserialize;
///
/// #[derive(Deserialize)]
/// struct Trip<'a> { city: &'a str }
///
/// let state: agui_wire::Value = r#"{"city": "Onomichi"}"#.parse()?;
/// assert_eq!(Trip::deserialize(state.view())?.city, "Onomichi");
/// # Ok::<(), agui_wire::Error>(())
/// ```
impl<'de> Deserializer<'de> for View<'de> {
    type Error = Error;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Null => visitor.visit_unit(),
            Self::Bool(value) => visitor.visit_bool(value),
            Self::Number(value) => visit_double(value, visitor),
            Self::Integer(digits) => integer::visit_any(digits, visitor),
            Self::String(text) => visitor.visit_borrowed_str(text),
            // Counting is a jump for each element, which costs less than growing a `Vec`.
            Self::Array(elements) => visit_array(elements.clone(), elements.count(), visitor),
            Self::Object(entries) => visit_object(entries, visitor),
        }
    }

    /// serde's own conversion would give an infinity, where serde_json refuses the text.
    #[inline]
    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Number(value) => match single::narrow(value) {
                narrow if narrow.is_finite() => visitor.visit_f64(narrow.into()),
                _ => Err(conversion("number out of range for f32")),
            },
            Self::Integer(digits) => match digits.parse::<f32>() {
                Ok(narrow) if narrow.is_finite() => visitor.visit_f64(narrow.into()),
                _ => Err(conversion("number out of range for f32")),
            },
            other => unexpected(other, visitor),
        }
    }

    #[inline]
    fn deserialize_i128<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Integer(digits) => integer::visit_128(digits, visitor),
            other => other.deserialize_any(visitor),
        }
    }

    #[inline]
    fn deserialize_u128<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_i128(visitor)
    }

    #[inline]
    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Number(value) => visitor.visit_f64(value),
            Self::Integer(digits) => unexpected(nearest(digits)?, visitor),
            other => unexpected(other, visitor),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Null => visitor.visit_none(),
            other => visitor.visit_some(other),
        }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        match name {
            raw::NAME => raw::visit(
                print::to_string(|out| print::value(out, self.node())),
                visitor,
            ),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::String(text) => visitor.visit_borrowed_bytes(text.as_bytes()),
            other => other.deserialize_any(visitor),
        }
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_bytes(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self {
            Self::String(name) => visitor.visit_enum(BorrowedStrDeserializer::new(name)),
            Self::Object(entries) => visit_variant(entries, visitor),
            other => other.deserialize_any(visitor),
        }
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::String(text) => visitor.visit_string(text.to_owned()),
            other => unexpected(other, visitor),
        }
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self {
            Self::Object(entries) => visit_object(entries, visitor),
            other => unexpected(other, visitor),
        }
    }

    /// The bytes are valid, so there is nothing to walk.
    #[inline]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 char str unit
        unit_struct seq tuple tuple_struct map identifier
    }
}

/// A long integer, for a type that asks for a float.
#[cold]
fn nearest(digits: &str) -> Result<View<'static>, Error> {
    let double = digits.parse().ok().filter(|it: &f64| it.is_finite());
    (double.map(View::Number)).ok_or_else(|| conversion("number out of range"))
}

/// For a value of another kind than the type asked for. Out of line, it keeps the usual case small.
#[cold]
#[inline(never)]
fn unexpected<'de, V: Visitor<'de>>(value: View<'de>, visitor: V) -> Result<V::Value, Error> {
    value.deserialize_any(visitor)
}

#[inline(always)]
fn visit_double<'de, V: Visitor<'de>>(value: f64, visitor: V) -> Result<V::Value, Error> {
    match as_integer(value) {
        Some(whole @ 0..) => visitor.visit_u64(whole.cast_unsigned()),
        Some(whole) => visitor.visit_i64(whole),
        None => visitor.visit_f64(value),
    }
}

#[inline(always)]
pub(super) fn visit_number<'de, V: Visitor<'de>>(
    number: Node<'de>,
    visitor: V,
) -> Result<V::Value, Error> {
    match number {
        Node::Number(value) => visit_double(value, visitor),
        long => unexpected(long.into(), visitor),
    }
}

#[inline]
pub(super) fn visit_array<'de, V: Visitor<'de>>(
    elements: impl Iterator<Item: Deserializer<'de, Error = Error>>,
    len: usize,
    visitor: V,
) -> Result<V::Value, Error> {
    let mut access = ArrayAccess {
        elements,
        index: 0,
        len,
    };
    let value = visitor.visit_seq(&mut access)?;
    match access.index == len {
        true => Ok(value),
        false => Err(Error::invalid_length(len, &"fewer elements")),
    }
}

struct ArrayAccess<I> {
    elements: I,
    index: usize,
    len: usize,
}

impl<'de, I: Iterator<Item: Deserializer<'de, Error = Error>>> de::SeqAccess<'de>
    for ArrayAccess<I>
{
    type Error = Error;

    #[inline(always)]
    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Error> {
        let Some(element) = self.elements.next() else {
            return Ok(None);
        };
        self.index += 1;
        match seed.deserialize(element) {
            Ok(value) => Ok(Some(value)),
            Err(error) => Err(error.inside_element(self.index - 1)),
        }
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.len - self.index)
    }
}

/// A visitor may leave members unread, as it may ignore them. Nothing follows its call, so the
/// application's struct is built where the caller wants it and is not moved.
#[inline(always)]
fn visit_object<'de, V: Visitor<'de>>(
    entries: Entries<'de>,
    visitor: V,
) -> Result<V::Value, Error> {
    visitor.visit_map(ObjectAccess {
        entries,
        key: "",
        value: &[],
    })
}

struct ObjectAccess<'de> {
    entries: Entries<'de>,
    /// The member whose key was given last.
    key: &'de str,
    value: &'de [u8],
}

impl<'de> de::MapAccess<'de> for ObjectAccess<'de> {
    type Error = Error;

    #[inline(always)]
    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        let Some((key, value)) = self.entries.next_encoded() else {
            return Ok(None);
        };
        (self.key, self.value) = (key, value);
        KeyDeserializer(key).read(seed).map(Some)
    }

    /// Only a map asks, and counting costs it less than growing.
    fn size_hint(&self) -> Option<usize> {
        Some(self.entries.clone().count())
    }

    /// As the provided method, but in line.
    #[inline(always)]
    fn next_value<T: Deserialize<'de>>(&mut self) -> Result<T, Error> {
        self.next_value_seed(PhantomData)
    }

    #[inline(always)]
    fn next_value_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<T::Value, Error> {
        (seed.deserialize(View::of(self.value))).map_err(|error| error.inside_member(self.key))
    }
}

/// Reads an enum's variant, written as `{"name": content}`.
pub(super) fn visit_variant<'de, D: Deserializer<'de, Error = Error>, V: Visitor<'de>>(
    mut members: impl Iterator<Item = (&'de str, D)>,
    visitor: V,
) -> Result<V::Value, Error> {
    match (members.next(), members.next()) {
        (Some((name, content)), None) => visitor.visit_enum(Variant { name, content }),
        _ => Err(Error::invalid_value(
            Unexpected::Map,
            &"a map with a single key",
        )),
    }
}

struct Variant<'de, D> {
    name: &'de str,
    content: D,
}

impl<D> Variant<'_, D> {
    fn read<T>(self, read: impl FnOnce(D) -> Result<T, Error>) -> Result<T, Error> {
        read(self.content).map_err(|error| error.inside_member(self.name))
    }
}

impl<'de, D: Deserializer<'de, Error = Error>> de::EnumAccess<'de> for Variant<'de, D> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<(T::Value, Self), Error> {
        Ok((seed.deserialize(KeyDeserializer(self.name))?, self))
    }
}

impl<'de, D: Deserializer<'de, Error = Error>> de::VariantAccess<'de> for Variant<'de, D> {
    type Error = Error;

    fn unit_variant(self) -> Result<(), Error> {
        self.read(<()>::deserialize)
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value, Error> {
        self.read(|content| seed.deserialize(content))
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.read(|content| content.deserialize_any(visitor))
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.read(|content| content.deserialize_any(visitor))
    }
}
