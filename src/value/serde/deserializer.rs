//! Reads the application's types straight from a value's bytes, as serde_json would from its text.

use std::marker::PhantomData;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, DeserializeSeed, Error as _, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};

use super::key::KeyDeserializer;
use super::{SERDE_JSON_PRIVATE, conversion, integer};
use crate::Error;
use crate::value::convert::as_integer;
use crate::value::{Elements, Entries, View};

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
            Self::Number(value) => match as_integer(value) {
                Some(whole @ 0..) => visitor.visit_u64(whole.cast_unsigned()),
                Some(whole) => visitor.visit_i64(whole),
                None => visitor.visit_f64(value),
            },
            Self::Integer(digits) => integer::visit_any(digits, visitor),
            Self::String(text) => visitor.visit_borrowed_str(text),
            Self::Array(elements) => visit_array(elements, visitor),
            Self::Object(entries) => visit_object(entries, visitor),
        }
    }

    /// serde's own conversion would give an infinity, where serde_json refuses the text.
    #[inline]
    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Number(value) if (value as f32).is_infinite() => {
                Err(conversion("number out of range for f32"))
            }
            Self::Integer(digits) => nearest(digits)?.deserialize_f32(visitor),
            other => other.deserialize_any(visitor),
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
        if name.starts_with(SERDE_JSON_PRIVATE) {
            let tree = serde_json::Value::from(self);
            return (tree.deserialize_newtype_struct(name, visitor)).map_err(conversion);
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self {
            Self::String(name) => visitor.visit_enum(BorrowedStrDeserializer::new(name)),
            Self::Object(mut entries) => match (entries.next(), entries.next()) {
                (Some((name, content)), None) => visitor.visit_enum(Variant { name, content }),
                _ => Err(Error::invalid_value(
                    Unexpected::Map,
                    &"a map with a single key",
                )),
            },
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
        bool i8 i16 i32 i64 u8 u16 u32 u64 char str bytes byte_buf unit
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

#[inline]
fn visit_array<'de, V: Visitor<'de>>(
    mut elements: Elements<'de>,
    visitor: V,
) -> Result<V::Value, Error> {
    // Counting is a jump for each element, which costs less than growing a `Vec`.
    let len = elements.clone().count();
    let value = visitor.visit_seq(ArrayAccess {
        elements: &mut elements,
        index: 0,
        len,
    })?;
    match elements.next() {
        None => Ok(value),
        Some(_) => Err(Error::invalid_length(len, &"fewer elements")),
    }
}

struct ArrayAccess<'r, 'de> {
    elements: &'r mut Elements<'de>,
    index: usize,
    len: usize,
}

impl<'de> de::SeqAccess<'de> for ArrayAccess<'_, 'de> {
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
        match seed.deserialize(KeyDeserializer(key)) {
            Ok(key) => Ok(Some(key)),
            Err(error) => Err(error.inside_member(key)),
        }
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

/// An enum's variant, written as `{"name": content}`.
struct Variant<'de> {
    name: &'de str,
    content: View<'de>,
}

impl<'de> Variant<'de> {
    fn read<T>(self, read: impl FnOnce(View<'de>) -> Result<T, Error>) -> Result<T, Error> {
        read(self.content).map_err(|error| error.inside_member(self.name))
    }
}

impl<'de> de::EnumAccess<'de> for Variant<'de> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<(T::Value, Self), Error> {
        Ok((seed.deserialize(KeyDeserializer(self.name))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'de> {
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
