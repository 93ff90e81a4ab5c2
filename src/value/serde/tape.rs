//! Whatever a serde format holds, recorded as one flat list of tokens.
//!
//! serde reads its input once. But an event's `type` may come last, and a fault is explained from
//! the whole event. A tape can be read twice, and unlike a tree it costs no allocation for each
//! value. It also keeps small the code that is compiled once for each format.

use std::fmt;
use std::sync::LazyLock;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use crate::value::text::parse::PROTOCOL_DEPTH;
use crate::value::{Json, MAX_SAFE_INTEGER, Number};
use crate::{Error, Limit, Limits};

/// With `arbitrary_precision`, which any crate in a build can turn on, serde_json hands over a
/// number as a map with this one key.
const NUMBER_KEY: &str = "$serde_json::private::Number";

static ARBITRARY_PRECISION: LazyLock<bool> =
    LazyLock::new(|| serde_json::from_str::<serde_json::Number>("1e999").is_ok());

/// Enough for most events, whose tape then needs no allocation.
const INLINE_TOKENS: usize = 16;

#[derive(Default)]
pub(crate) struct Tape<'de> {
    tokens: SmallVec<[Token<'de>; INLINE_TOKENS]>,
    /// The strings that the format could not lend, and the digits of large integers.
    copied: String,
    /// The place of the last string that the format gave away as a `String`.
    last_owned: usize,
}

#[derive(Clone, Copy)]
enum Token<'de> {
    Null,
    Bool(bool),
    Number(f64),
    Borrowed(&'de str),
    Copied { start: usize, end: usize },
    LargeInteger { start: usize, end: usize },
    // The tokens of a container's content follow it. Those of an object alternate between keys and values.
    Array { tokens: usize },
    Object { tokens: usize },
}

impl<'de> Tape<'de> {
    /// Fills an empty tape. It works in place, since moving a tape costs as much as a few tokens.
    #[inline(always)]
    pub(crate) fn record<D: Deserializer<'de>>(&mut self, deserializer: D) -> Result<(), D::Error> {
        let levels = Limits::DEFAULT.max_depth() + PROTOCOL_DEPTH;
        self.recorder(levels).deserialize(deserializer)
    }

    #[inline]
    pub(crate) fn root(&self) -> Taped<'_> {
        self.value_at(0)
    }

    #[inline]
    fn value_at(&self, at: usize) -> Taped<'_> {
        Taped {
            token: &self.tokens[at],
            content: &self.tokens[at + 1..],
            copied: &self.copied,
        }
    }

    #[inline]
    fn recorder(&mut self, levels: usize) -> Recorder<'_, 'de> {
        Recorder { tape: self, levels }
    }

    #[inline]
    fn copy(&mut self, text: &str) -> (usize, usize) {
        let start = self.copied.len();
        self.copied.push_str(text);
        (start, self.copied.len())
    }

    fn push_number(&mut self, number: &Number) {
        let token = match number.digits().map(|digits| self.copy(digits)) {
            Some((start, end)) => Token::LargeInteger { start, end },
            None => Token::Number(number.as_f64()),
        };
        self.tokens.push(token);
    }

    /// Replaces the object at `start` with a number, if it is serde_json's way to give one.
    #[cold]
    fn unwrap_number(&mut self, start: usize) -> Result<(), Error> {
        let [key, value] = [start + 1, start + 2].map(|at| self.value_at(at).as_str());
        if let (Some(NUMBER_KEY), Some(digits)) = (key, value)
            && *ARBITRARY_PRECISION
            && let Json::Number(number) = digits.parse()?
        {
            self.tokens.truncate(start);
            self.push_number(&number);
        }
        Ok(())
    }
}

/// One value on a tape.
#[derive(Clone, Copy)]
pub(crate) struct Taped<'t> {
    token: &'t Token<'t>,
    /// The tokens inside it, if it is an object or an array.
    content: &'t [Token<'t>],
    copied: &'t str,
}

impl<'t> Taped<'t> {
    #[inline(always)]
    pub(crate) fn as_str(self) -> Option<&'t str> {
        match *self.token {
            Token::Borrowed(text) => Some(text),
            Token::Copied { start, end } => self.copied.get(start..end),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn as_bool(self) -> Option<bool> {
        match *self.token {
            Token::Bool(value) => Some(value),
            _ => None,
        }
    }

    /// The number, if it is whole. The caller checks its range.
    #[inline]
    pub(crate) fn as_integer(self) -> Option<i64> {
        match *self.token {
            Token::Number(value) => Some(value as i64).filter(|&whole| whole as f64 == value),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn elements(self) -> Option<impl Iterator<Item = Self>> {
        matches!(*self.token, Token::Array { .. }).then(|| self.children())
    }

    /// An object's members as they came, repeated keys included.
    #[inline]
    pub(crate) fn members(self) -> Option<impl Iterator<Item = (&'t str, Self)>> {
        matches!(*self.token, Token::Object { .. }).then(|| self.pairs())
    }

    pub(crate) fn to_json(self) -> Json {
        match *self.token {
            Token::Null => Json::Null,
            Token::Bool(value) => value.into(),
            Token::Number(value) => Number::finite(value).into(),
            Token::Borrowed(text) => text.into(),
            Token::Copied { start, end } => self.copied[start..end].into(),
            Token::LargeInteger { start, end } => {
                Number::from_digits(&self.copied[start..end]).into()
            }
            Token::Array { .. } => Json::Array(self.children().map(Self::to_json).collect()),
            Token::Object { .. } => {
                let members = self.pairs().map(|(key, value)| (key, value.to_json()));
                Json::Object(members.collect())
            }
        }
    }

    #[inline(always)]
    fn children(mut self) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || self.take_child())
    }

    #[inline(always)]
    fn pairs(mut self) -> impl Iterator<Item = (&'t str, Self)> {
        std::iter::from_fn(move || {
            let token = self.content.split_off_first()?;
            Some((Self { token, ..self }.as_str()?, self.take_child()?))
        })
    }

    #[inline(always)]
    fn take_child(&mut self) -> Option<Self> {
        let token = self.content.split_off_first()?;
        let content = match *token {
            Token::Array { tokens } | Token::Object { tokens } => {
                self.content.split_off(..tokens)?
            }
            _ => &[],
        };
        Some(Self {
            token,
            content,
            ..*self
        })
    }
}

impl Serialize for Taped<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self.token {
            Token::Null => serializer.serialize_unit(),
            Token::Bool(value) => serializer.serialize_bool(value),
            Token::Number(value) => serializer.serialize_f64(value),
            Token::Borrowed(_) | Token::Copied { .. } => self.as_str().serialize(serializer),
            Token::LargeInteger { .. } => self.to_json().serialize(serializer),
            Token::Array { .. } => serializer.collect_seq(self.children()),
            Token::Object { .. } => serializer.collect_map(self.pairs()),
        }
    }
}

/// Appends one value to a tape.
struct Recorder<'t, 'de> {
    tape: &'t mut Tape<'de>,
    /// How many more objects and arrays may be opened.
    levels: usize,
}

impl<'de> Recorder<'_, 'de> {
    #[inline]
    fn push<E>(self, token: Token<'de>) -> Result<(), E> {
        self.tape.tokens.push(token);
        Ok(())
    }

    /// Keeps a place for a container's token, and gives that place and the levels left inside it.
    #[inline]
    fn open<E: de::Error>(&mut self) -> Result<(usize, usize), E> {
        let Some(levels) = self.levels.checked_sub(1) else {
            return Err(E::custom(Error::limit(Limit::Depth, &Limits::DEFAULT)));
        };
        self.tape.tokens.push(Token::Null);
        Ok((self.tape.tokens.len() - 1, levels))
    }
}

impl<'de> DeserializeSeed<'de> for Recorder<'_, 'de> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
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

impl<'de> Visitor<'de> for Recorder<'_, 'de> {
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
        while let Some(()) = elements.next_element_seed(self.tape.recorder(levels))? {}
        let tokens = self.tape.tokens.len() - start - 1;
        self.tape.tokens[start] = Token::Array { tokens };
        Ok(())
    }

    #[inline(never)]
    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
        let (start, levels) = self.open()?;
        while let Some(()) = members.next_key_seed(KeyRecorder(self.tape.recorder(0)))? {
            members.next_value_seed(self.tape.recorder(levels))?;
        }
        let tokens = self.tape.tokens.len() - start - 1;
        self.tape.tokens[start] = Token::Object { tokens };
        // A number's digits arrive owned, while the strings of JSON text never do.
        if tokens == 2 && self.tape.last_owned == start + 2 {
            self.tape.unwrap_number(start).map_err(de::Error::custom)?;
        }
        Ok(())
    }
}

/// Appends a key, which must be a string.
struct KeyRecorder<'t, 'de>(Recorder<'t, 'de>);

impl<'de> DeserializeSeed<'de> for KeyRecorder<'_, 'de> {
    type Value = ();

    #[inline(always)]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_string(self)
    }
}

impl<'de> Visitor<'de> for KeyRecorder<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    #[inline]
    fn visit_borrowed_str<E: de::Error>(self, key: &'de str) -> Result<(), E> {
        self.0.visit_borrowed_str(key)
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<(), E> {
        self.0.visit_str(key)
    }

    fn visit_bytes<E: de::Error>(self, key: &[u8]) -> Result<(), E> {
        self.visit_str(str::from_utf8(key).map_err(E::custom)?)
    }
}
