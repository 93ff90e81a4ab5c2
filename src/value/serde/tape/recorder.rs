//! Fills a tape from a serde format.

use std::fmt;

use serde::Deserializer;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use super::{Tape, Token};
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

/// Appends one value to a tape.
pub(super) struct Recorder<'t, 'de, G> {
    tape: &'t mut Tape<'de>,
    /// How many more objects and arrays may be opened.
    levels: u32,
    guide: G,
    /// Whether the format has been asked for this value's text.
    may_be_text: bool,
}

impl<'t, 'de, G> Recorder<'t, 'de, G> {
    #[inline(always)]
    pub(super) fn new(tape: &'t mut Tape<'de>, guide: G, levels: u32) -> Self {
        Self {
            tape,
            levels,
            guide,
            may_be_text: false,
        }
    }

    #[inline]
    fn push<E>(self, token: Token<'de>) -> Result<(), E> {
        self.tape.tokens.push(token);
        Ok(())
    }

    /// Keeps a place for a container's token, and gives that place and the levels left inside it.
    #[inline]
    fn open<E: de::Error>(&mut self) -> Result<(usize, u32), E> {
        let Some(levels) = self.levels.checked_sub(1) else {
            return Err(E::custom(Error::limit(Limit::Depth, &Limits::DEFAULT)));
        };
        self.tape.tokens.push(Token::Null);
        Ok((self.tape.tokens.len() - 1, levels))
    }
}

impl<'de, G: Guide> DeserializeSeed<'de> for Recorder<'_, 'de, G> {
    type Value = ();

    #[inline(always)]
    fn deserialize<D: Deserializer<'de>>(mut self, deserializer: D) -> Result<(), D::Error> {
        self.may_be_text = raw::is_given_by::<D>() && self.guide.is_open();
        match self.may_be_text {
            true => deserializer.deserialize_newtype_struct(raw::NAME, self),
            false => deserializer.deserialize_any(self),
        }
    }
}

macro_rules! visit_integers {
    ($($method:ident: $integer:ty),*) => {$(
        #[inline]
        fn $method<E>(self, value: $integer) -> Result<(), E> {
            if u128::from(value.abs_diff(0)) <= MAX_SAFE_INTEGER as u128 {
                return self.push(Token::Number(value as i64 as f64));
            }
            self.tape.push_number(&value.into());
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
        self.push(Token::Null)
    }

    fn visit_none<E>(self) -> Result<(), E> {
        self.push(Token::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        self.deserialize(deserializer)
    }

    /// So answers a format that has no text to give, such as the buffer of an untagged enum.
    fn visit_newtype_struct<D: Deserializer<'de>>(
        mut self,
        deserializer: D,
    ) -> Result<(), D::Error> {
        self.may_be_text = false;
        deserializer.deserialize_any(self)
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.push(Token::Bool(value))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        match value.is_finite() {
            true => self.push(Token::Number(value)),
            false => Err(E::invalid_value(
                de::Unexpected::Float(value),
                &"a finite number",
            )),
        }
    }

    #[inline]
    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<(), E> {
        self.push(Token::Borrowed(text))
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        let (start, end) = self.tape.copy(text);
        self.push(Token::Copied { start, end })
    }

    fn visit_string<E: de::Error>(self, text: String) -> Result<(), E> {
        self.tape.last_owned = self.tape.tokens.len();
        self.visit_str(&text)
    }

    #[inline(never)]
    fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<(), A::Error> {
        let (start, levels) = self.open()?;
        let guide = self.guide.element();
        while let Some(()) = elements.next_element_seed(Recorder::new(self.tape, guide, levels))? {}
        let tokens = self.tape.tokens.len() - start - 1;
        self.tape.tokens[start] = Token::Array { tokens };
        Ok(())
    }

    #[inline(never)]
    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
        let (start, levels) = self.open()?;
        while let Some(guide) = members.next_key_seed(KeyRecorder(self.tape, self.guide))? {
            members.next_value_seed(Recorder::new(self.tape, guide, levels))?;
        }
        let tokens = self.tape.tokens.len() - start - 1;
        self.tape.tokens[start] = Token::Object { tokens };
        // A number's digits arrive owned, while the strings of JSON text never do.
        if tokens == 2 && self.tape.last_owned == start + 2 {
            self.tape.unwrap_number(start).map_err(de::Error::custom)?;
        }
        if self.may_be_text && self.tape.tokens.len() == start + 3 {
            self.tape.unwrap_text(start);
        }
        Ok(())
    }
}

/// Appends a key, which must be a string, and gives the guide for its value.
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
        self.0.tokens.push(Token::Borrowed(key));
        Ok(self.1.member(key))
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<G, E> {
        let (start, end) = self.0.copy(key);
        self.0.tokens.push(Token::Copied { start, end });
        Ok(self.1.member(key))
    }

    fn visit_bytes<E: de::Error>(self, key: &[u8]) -> Result<G, E> {
        self.visit_str(str::from_utf8(key).map_err(E::custom)?)
    }
}
