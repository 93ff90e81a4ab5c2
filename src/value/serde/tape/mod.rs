//! Whatever a serde format holds, recorded as one flat list of tokens.
//!
//! serde reads its input once. But an event's `type` may come last, and a fault is explained from
//! the whole event. A tape can be read twice, and unlike a tree it costs no allocation for each
//! value. It also keeps small the code that is compiled once for each format.
//!
//! An open value that comes from JSON is recorded as its text, which we then read exactly.

mod recorder;

use std::sync::LazyLock;

use serde::de::DeserializeSeed;
use serde::{Deserializer, Serialize, Serializer, ser};
use smallvec::SmallVec;

use self::recorder::Recorder;
pub(crate) use self::recorder::{Guide, OpenValue};
use super::{raw, to_value_within};
use crate::limits::Budget;
use crate::value::text::parse::PROTOCOL_DEPTH;
use crate::value::text::{Scanner, Scratch};
use crate::value::{Json, Number, Object, Value, View};
use crate::{Diagnostics, Error, Limits};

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
    // JSON text, which is the one token after it.
    Text,
}

impl<'de> Tape<'de> {
    /// Fills an empty tape, within the default limits. It works in place, since moving a tape costs
    /// as much as a few tokens.
    #[inline(always)]
    pub(crate) fn record<D: Deserializer<'de>>(
        &mut self,
        deserializer: D,
        guide: impl Guide,
    ) -> Result<(), D::Error> {
        self.seed(guide, &Limits::DEFAULT).deserialize(deserializer)
    }

    /// What fills an empty tape.
    #[inline(always)]
    pub(crate) fn seed(
        &mut self,
        guide: impl Guide,
        limits: &Limits,
    ) -> impl DeserializeSeed<'de, Value = ()> {
        Recorder::new(self, guide, (limits.max_depth() + PROTOCOL_DEPTH) as u32)
    }

    pub(crate) fn clear(&mut self) {
        self.tokens.clear();
        self.copied.clear();
        self.last_owned = 0;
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

    /// Replaces the object at `start` with JSON text, if it is serde_json's way to give that.
    fn unwrap_text(&mut self, start: usize) {
        if self.value_at(start + 1).as_str() == Some(raw::NAME)
            && self.value_at(start + 2).as_str().is_some()
        {
            self.tokens[start] = Token::Text;
            self.tokens.remove(start + 1);
        }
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

    /// A string that stands where an open value could, and so came as JSON text.
    pub(crate) fn unquote(self) -> Option<String> {
        serde_json::from_str(self.as_text()?).ok()
    }

    /// Spends `budget` on the value, within the default limit on depth.
    pub(crate) fn to_value(self, budget: &mut Budget) -> Option<Value<'static>> {
        let Some(text) = self.as_text() else {
            return to_value_within(&self, budget).ok();
        };
        let mut scratch = Scratch::default();
        let mut scanner = Scanner::new(text, &Limits::DEFAULT, None, &mut scratch);
        scanner.budget = budget.clone();
        let value = scanner.value()?.into_owned();
        *budget = scanner.budget.clone();
        scanner.end().map(|()| value)
    }

    /// A tree may be as large as a thread's state, so only its depth is limited.
    pub(crate) fn to_json(self, limits: &Limits) -> Result<Json, Error> {
        Ok(match *self.token {
            Token::Null => Json::Null,
            Token::Bool(value) => value.into(),
            Token::Number(value) => Number::finite(value).into(),
            Token::Borrowed(text) => text.into(),
            Token::Copied { start, end } => self.copied[start..end].into(),
            Token::LargeInteger { start, end } => {
                Number::from_digits(&self.copied[start..end]).into()
            }
            Token::Array { .. } => {
                let element = |(index, it): (_, Self)| {
                    it.to_json(limits)
                        .map_err(|error| error.inside_element(index))
                };
                Json::Array(
                    self.children()
                        .enumerate()
                        .map(element)
                        .collect::<Result<_, _>>()?,
                )
            }
            Token::Object { .. } => {
                let mut object = Object::new();
                for (key, value) in self.pairs() {
                    object.insert(
                        key,
                        value
                            .to_json(limits)
                            .map_err(|error| error.inside_member(key))?,
                    );
                }
                object.into()
            }
            Token::Text => {
                let text = self.as_text().unwrap_or_default();
                let limits = limits.with_max_elements(usize::MAX);
                Diagnostics::strictly(|own| Json::parse(text, &limits, own).map(Some))?
            }
        })
    }

    #[inline]
    fn as_text(mut self) -> Option<&'t str> {
        matches!(*self.token, Token::Text).then(|| self.take_child()?.as_str())?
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
            Token::Text => self.content.split_off(..1)?,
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
            Token::LargeInteger { start, end } => {
                View::Integer(&self.copied[start..end]).serialize(serializer)
            }
            Token::Text => {
                let value = self.as_text().unwrap_or_default().parse::<Value<'_>>();
                value.map_err(ser::Error::custom)?.serialize(serializer)
            }
            Token::Array { .. } => serializer.collect_seq(self.children()),
            Token::Object { .. } => serializer.collect_map(self.pairs()),
        }
    }
}
