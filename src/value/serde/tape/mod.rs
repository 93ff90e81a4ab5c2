//! Whatever a serde format holds, recorded as one flat list of tokens.
//!
//! serde reads its input once. But an event's `type` may come last, and a fault is explained from
//! the whole event. A tape can be read twice, and unlike a tree it costs no allocation for each
//! value. It also keeps small the code that is compiled once for each format. A short tape
//! stays on the stack.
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
use crate::value::text::Scanner;
use crate::value::text::parse::PROTOCOL_DEPTH;
use crate::value::{Json, Number, Object, Value, View};
use crate::{Diagnostics, Error, Limits};

/// With `arbitrary_precision`, which any crate in a build can turn on, serde_json hands over a
/// number as a map with this one key.
const NUMBER_KEY: &str = "$serde_json::private::Number";

static ARBITRARY_PRECISION: LazyLock<bool> =
    LazyLock::new(|| serde_json::from_str::<serde_json::Number>("1e999").is_ok());

/// Enough for most events, whose tape then needs no allocation.
const INLINE_ENTRIES: usize = 12;

#[derive(Default)]
pub(crate) struct Tape<'de> {
    entries: SmallVec<[Entry<'de>; INLINE_ENTRIES]>,
    /// The strings that the format could not lend, and the digits of large integers.
    copied: String,
    /// How many more objects and arrays may be opened.
    levels: usize,
    /// How many entries there were when the format last gave a string away as a `String`.
    last_owned: usize,
    /// How many there were when it was last asked for a value's text.
    last_asked: usize,
}

/// A value, with its key if it is a member. The entries of a container's content follow it.
#[derive(Clone, Copy)]
struct Entry<'de> {
    key: Str<'de>,
    token: Token<'de>,
}

#[derive(Clone, Copy)]
enum Token<'de> {
    Null,
    Bool(bool),
    /// Within ±2^53.
    Integer(i64),
    Number(f64),
    String(Str<'de>),
    LargeInteger(Str<'de>),
    /// The JSON of an open value.
    Text(Str<'de>),
    Array {
        entries: usize,
    },
    Object {
        entries: usize,
    },
}

#[derive(Clone, Copy)]
enum Str<'de> {
    Borrowed(&'de str),
    Copied { start: usize, end: usize },
}

impl<'t> Str<'t> {
    #[inline(always)]
    fn get(self, copied: &'t str) -> &'t str {
        match self {
            Self::Borrowed(text) => text,
            Self::Copied { start, end } => copied.get(start..end).unwrap_or_default(),
        }
    }
}

impl<'de> Tape<'de> {
    /// Fills the tape, within the default limits. It works in place, since moving a tape costs
    /// as much as a few tokens.
    #[inline(always)]
    pub(crate) fn record<D: Deserializer<'de>>(
        &mut self,
        deserializer: D,
        guide: impl Guide,
    ) -> Result<(), D::Error> {
        self.seed(guide, &Limits::DEFAULT).deserialize(deserializer)
    }

    /// Empties the tape, and gives what fills it.
    #[inline(always)]
    pub(crate) fn seed(
        &mut self,
        guide: impl Guide,
        limits: &Limits,
    ) -> impl DeserializeSeed<'de, Value = ()> {
        self.entries.clear();
        self.copied.clear();
        (self.last_owned, self.last_asked) = (0, 0);
        self.levels = limits.max_depth() + PROTOCOL_DEPTH;
        self.begin(Str::Borrowed(""));
        Recorder { tape: self, guide }
    }

    #[inline(always)]
    pub(crate) fn root(&self) -> Taped<'_> {
        Taped {
            token: &self.entries[0].token,
            content: &self.entries[1..],
            copied: &self.copied,
        }
    }

    /// Adds the entry of the value that is recorded next.
    #[inline(always)]
    fn begin(&mut self, key: Str<'de>) {
        let token = Token::Null;
        self.entries.push(Entry { key, token });
    }

    /// Fills in the last entry.
    #[inline(always)]
    fn set(&mut self, token: Token<'de>) {
        if let Some(last) = self.entries.last_mut() {
            last.token = token;
        }
    }

    #[inline]
    fn copy(&mut self, text: &str) -> Str<'de> {
        let start = self.copied.len();
        self.copied.push_str(text);
        let end = self.copied.len();
        Str::Copied { start, end }
    }

    fn set_number(&mut self, number: &Number) {
        let digits = number.digits().map(|digits| self.copy(digits));
        self.set(digits.map_or_else(|| Token::Number(number.as_f64()), Token::LargeInteger));
    }

    /// Replaces the last object, which has one member, if it is serde_json's way to give a value's
    /// text or a number's digits. The digits arrive owned, while the strings of JSON text never do.
    fn unwrap_private(&mut self, was_asked: bool) -> Result<(), Error> {
        let len = self.entries.len();
        let Some(&Entry {
            key,
            token: Token::String(text),
        }) = self.entries.last()
        else {
            return Ok(());
        };
        let key = key.get(&self.copied);
        if key == raw::NAME && was_asked {
            self.entries.pop();
            self.set(Token::Text(text));
        } else if key == NUMBER_KEY
            && self.last_owned == len
            && *ARBITRARY_PRECISION
            && let Json::Number(number) = text.get(&self.copied).parse()?
        {
            self.entries.pop();
            self.set_number(&number);
        }
        // Later entries will have these places.
        (self.last_owned, self.last_asked) = (0, 0);
        Ok(())
    }
}

/// One value on a tape.
#[derive(Clone, Copy)]
pub(crate) struct Taped<'t> {
    token: &'t Token<'t>,
    /// The entries inside it, if it is an object or an array.
    content: &'t [Entry<'t>],
    copied: &'t str,
}

impl<'t> Taped<'t> {
    #[inline(always)]
    pub(crate) fn as_str(self) -> Option<&'t str> {
        match *self.token {
            Token::String(text) => Some(text.get(self.copied)),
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
            Token::Integer(value) => Some(value),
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
    #[inline(never)]
    pub(crate) fn unquote(self) -> Option<String> {
        match *self.token {
            Token::Text(text) => serde_json::from_str(text.get(self.copied)).ok(),
            _ => None,
        }
    }

    /// Spends `budget` on the value, within the default limit on depth.
    pub(crate) fn to_value(self, budget: &mut Budget) -> Option<Value<'static>> {
        match *self.token {
            Token::Text(text) => Scanner::whole_value(text.get(self.copied), budget),
            _ => to_value_within(&self, budget).ok(),
        }
    }

    /// A tree may be as large as a thread's state, so only its depth is limited.
    pub(crate) fn to_json(self, limits: &Limits) -> Result<Json, Error> {
        Ok(match *self.token {
            Token::Null => Json::Null,
            Token::Bool(value) => value.into(),
            Token::Number(value) => Number::finite(value).into(),
            Token::Integer(value) => value.into(),
            Token::String(text) => text.get(self.copied).into(),
            Token::LargeInteger(digits) => Number::from_digits(digits.get(self.copied)).into(),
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
            Token::Text(text) => {
                let text = text.get(self.copied);
                let limits = limits.with_max_elements(usize::MAX);
                Diagnostics::strictly(|own| Json::parse(text, &limits, own).map(Some))?
            }
        })
    }

    #[inline(always)]
    fn children(self) -> impl Iterator<Item = Self> {
        self.pairs().map(|(_, value)| value)
    }

    #[inline(always)]
    fn pairs(mut self) -> impl Iterator<Item = (&'t str, Self)> {
        std::iter::from_fn(move || {
            let Entry { key, token } = self.content.split_off_first()?;
            let content = match *token {
                Token::Array { entries } | Token::Object { entries } => {
                    self.content.split_off(..entries)?
                }
                _ => &[],
            };
            Some((
                key.get(self.copied),
                Self {
                    token,
                    content,
                    ..self
                },
            ))
        })
    }
}

impl Serialize for Taped<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self.token {
            Token::Null => serializer.serialize_unit(),
            Token::Bool(value) => serializer.serialize_bool(value),
            Token::Number(value) => serializer.serialize_f64(value),
            Token::Integer(value) => serializer.serialize_i64(value),
            Token::String(text) => serializer.serialize_str(text.get(self.copied)),
            Token::LargeInteger(digits) => {
                View::Integer(digits.get(self.copied)).serialize(serializer)
            }
            Token::Text(text) => {
                let value = text.get(self.copied).parse::<Value<'_>>();
                value.map_err(ser::Error::custom)?.serialize(serializer)
            }
            Token::Array { .. } => serializer.collect_seq(self.children()),
            Token::Object { .. } => serializer.collect_map(self.pairs()),
        }
    }
}
