//! Fills a tape from a serde format.

use std::fmt;

use serde::Deserializer;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use super::{Str, Tape, Token};
use crate::value::MAX_SAFE_INTEGER;
use crate::value::serde::raw;
use crate::{Error, Limit, Limits};

/// Where a value stands in its document. It tells the open values, whose text is asked for, from
/// the rest, which would then be read twice for nothing.
pub(crate) trait Guide: Copy {
    fn is_open(self) -> bool;

    /// The guide for a member of this object.
    fn member(self, key: &str) -> Self;

    /// The guide for the elements of this array.
    fn element(self) -> Self;
}

/// The guide for a document that is an open value.
#[derive(Clone, Copy)]
pub(crate) struct OpenValue;

impl Guide for OpenValue {
    fn is_open(self) -> bool {
        true
    }

    fn member(self, _: &str) -> Self {
        self
    }

    fn element(self) -> Self {
        self
    }
}

/// Records one value, in the last entry of a tape.
pub(super) struct Recorder<'t, 'de, G> {
    pub(super) tape: &'t mut Tape<'de>,
    pub(super) guide: G,
}

impl<'de, G> Recorder<'_, 'de, G> {
    #[inline(always)]
    fn set<E>(self, token: Token<'de>) -> Result<(), E> {
        self.tape.set(token);
        Ok(())
    }

    /// Begins a container, and gives the place at which its content starts.
    #[inline(always)]
    fn open<E: de::Error>(&mut self) -> Result<usize, E> {
        let Some(levels) = self.tape.levels.checked_sub(1) else {
            return Err(E::custom(Error::limit(Limit::Depth, &Limits::DEFAULT)));
        };
        self.tape.levels = levels;
        Ok(self.tape.entries.len())
    }

    #[inline(always)]
    fn close(&mut self, start: usize, token: Token<'de>) {
        self.tape.entries[start - 1].token = token;
        self.tape.levels += 1;
    }

    #[inline(always)]
    fn with(&mut self, guide: G) -> Recorder<'_, 'de, G> {
        let tape = &mut *self.tape;
        Recorder { tape, guide }
    }
}

impl<'de, G: Guide> DeserializeSeed<'de> for Recorder<'_, 'de, G> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if raw::is_given_by::<D>() && self.guide.is_open() {
            self.tape.last_asked = self.tape.entries.len();
            return deserializer.deserialize_newtype_struct(raw::NAME, self);
        }
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_integers {
    ($($method:ident: $integer:ty),*) => {$(
        #[inline]
        fn $method<E>(self, value: $integer) -> Result<(), E> {
            if u128::from(value.abs_diff(0)) <= MAX_SAFE_INTEGER as u128 {
                return self.set(Token::Integer(value as i64));
            }
            self.tape.set_number(&value.into());
            Ok(())
        }
    )*};
}

impl<'de, G: Guide> Visitor<'de> for Recorder<'_, 'de, G> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    visit_integers!(visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128);

    fn visit_unit<E>(self) -> Result<(), E> {
        self.set(Token::Null)
    }

    fn visit_none<E>(self) -> Result<(), E> {
        self.set(Token::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.deserialize(deserializer)
    }

    /// So answers a format that has no text to give, such as the buffer of an untagged enum.
    fn visit_newtype_struct<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.tape.last_asked = 0;
        deserializer.deserialize_any(self)
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.set(Token::Bool(value))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        match value.is_finite() {
            true => self.set(Token::Number(value)),
            false => Err(E::invalid_value(
                de::Unexpected::Float(value),
                &"a finite number",
            )),
        }
    }

    #[inline]
    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<(), E> {
        self.set(Token::String(Str::Borrowed(text)))
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        let text = self.tape.copy(text);
        self.set(Token::String(text))
    }

    fn visit_string<E: de::Error>(self, text: String) -> Result<(), E> {
        self.tape.last_owned = self.tape.entries.len();
        self.visit_str(&text)
    }

    #[inline(never)]
    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<(), A::Error> {
        let (start, guide) = (self.open()?, self.guide.element());
        self.tape.begin(Str::Borrowed(""));
        while let Some(()) = elements.next_element_seed(self.with(guide))? {
            self.tape.begin(Str::Borrowed(""));
        }
        self.tape.entries.pop();
        let entries = self.tape.entries.len() - start;
        self.close(start, Token::Array { entries });
        Ok(())
    }

    #[inline(never)]
    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
        let (start, asked) = (self.open()?, self.tape.last_asked);
        while let Some(guide) = members.next_key_seed(KeyRecorder(self.tape, self.guide))? {
            members.next_value_seed(self.with(guide))?;
        }
        let entries = self.tape.entries.len() - start;
        self.close(start, Token::Object { entries });
        if entries == 1 {
            (self.tape.unwrap_private(asked == start)).map_err(de::Error::custom)?;
        }
        Ok(())
    }
}

/// Begins an entry with its key, which must be a string, and gives the guide for its value.
struct KeyRecorder<'t, 'de, G>(&'t mut Tape<'de>, G);

impl<'de, G: Guide> DeserializeSeed<'de> for KeyRecorder<'_, 'de, G> {
    type Value = G;

    #[inline(always)]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<G, D::Error> {
        deserializer.deserialize_string(self)
    }
}

impl<'de, G: Guide> Visitor<'de> for KeyRecorder<'_, 'de, G> {
    type Value = G;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    #[inline(always)]
    fn visit_borrowed_str<E: de::Error>(self, key: &'de str) -> Result<G, E> {
        self.0.begin(Str::Borrowed(key));
        Ok(self.1.member(key))
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<G, E> {
        let copied = self.0.copy(key);
        self.0.begin(copied);
        Ok(self.1.member(key))
    }

    fn visit_bytes<E: de::Error>(self, key: &[u8]) -> Result<G, E> {
        self.visit_str(str::from_utf8(key).map_err(E::custom)?)
    }
}
