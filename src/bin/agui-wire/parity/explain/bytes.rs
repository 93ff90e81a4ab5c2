//! Compares two encodings of an event, field by field.

use std::collections::{BTreeMap, VecDeque};

use agui_wire::Limits;
use agui_wire::schema::descriptors::Label;

use super::causes;
use super::difference::{Difference, ROOM, contrast, spell};
use crate::adapter::{Builtin, Implementation, Reply, Request};
use crate::anatomy::{Part, Parts, Type};
use crate::escape::quote;

/// Deeper messages are compared as bytes, which bounds the stack.
const MAX_DEPTH: usize = Limits::DEPTH_CEILING;

pub fn bytes(expected: &[u8], actual: &[u8]) -> Option<Difference> {
    if expected == actual {
        return None;
    }
    let pairs = expected.iter().zip(actual);
    let offset = pairs.take_while(|(a, b)| a == b).count();
    let plainly = |cause: Option<&str>| Difference {
        offset: Some(offset),
        expected: spell(&expected[offset..]),
        actual: spell(&actual[offset..]),
        cause: cause.map(String::from),
        ..Difference::default()
    };
    if let Some(cause) = causes::of_whole(expected, actual) {
        return Some(plainly(Some(&cause)));
    }
    let mut comparison = Comparison::default();
    let (expected, actual) = (Parts::of_event(expected), Parts::of_event(actual));
    Some(match comparison.messages(expected, actual, 0) {
        Err(difference) => *difference,
        Ok(()) => (comparison.spelling.or(comparison.map_order)).unwrap_or_else(|| plainly(None)),
    })
}

/// Whether `actual` is another encoding of the message in `expected`, with nothing added or lost.
pub fn is_same_message(expected: &[u8], actual: &[u8]) -> bool {
    let ask = |request: fn(Vec<u8>) -> Request| {
        [expected, actual].map(|message| Builtin(Limits::DEFAULT).ask(&request(message.into())))
    };
    // Each view misses something: JSON the sign of zero, bytes a null that an encoder leaves out,
    // and both a field that the schema does not have.
    let is_same_json = matches!(ask(Request::Decode), [Reply::Json(ours), Reply::Json(theirs)]
        if super::json(Some(&ours), &theirs).is_none());
    let is_same_bytes = || {
        matches!(ask(Request::Reencode), [Reply::Bytes(ours), Reply::Bytes(theirs)]
        if bytes(&ours, &theirs).is_none_or(|found| found.is_tolerated))
    };
    is_same_json && is_same_bytes() && has_known_fields_only(actual)
}

fn has_known_fields_only(message: &[u8]) -> bool {
    let mut unvisited = vec![Parts::of_event(message)];
    while let Some(parts) = unvisited.pop() {
        for part in parts {
            match part {
                Ok(part) if part.fits() && !matches!(part.meaning.holds, Type::Unknown) => {
                    unvisited.extend(part.children());
                }
                _ => return false,
            }
        }
    }
    true
}

type Compared<T = ()> = Result<T, Box<Difference>>;

#[derive(Default)]
struct Comparison {
    path: Vec<String>,
    /// The first place where the same value has other bytes, which counts only if no value differs.
    spelling: Option<Difference>,
    /// The first map in another order or with its empty key written, which counts only if nothing else differs.
    map_order: Option<Difference>,
}

/// What pairs a field with its counterpart: its number, and its key if it is a map entry.
type Identity<'a> = (u32, &'a [u8]);

impl Comparison {
    /// `start` is the offset of `actual`.
    fn messages(&mut self, expected: Parts<'_>, actual: Parts<'_>, start: usize) -> Compared {
        let of = expected.of();
        let expected = self.sound(expected, "the corpus is not protobuf here")?;
        let actual = self.sound(actual, "the answer is not protobuf here")?;
        let mut unpaired = BTreeMap::<Identity<'_>, VecDeque<&Part<'_>>>::new();
        for part in &actual {
            unpaired.entry(identity(part)).or_default().push_back(part);
        }
        let pair = |part| unpaired.get_mut(&identity(part))?.pop_front();
        let counterparts: Vec<_> = expected.iter().map(pair).collect();
        let extras: Vec<_> = unpaired.into_values().flatten().collect();

        let mut counts = BTreeMap::<u32, usize>::new();
        let mut position = start;
        for (part, counterpart) in expected.iter().zip(counterparts) {
            let index = counts.entry(part.field.number).or_default();
            self.path.push(step(part, *index));
            *index += 1;
            let Some(counterpart) = counterpart else {
                return Err(self.absent(of, part, &extras, position));
            };
            self.fields(of, part, counterpart)?;
            position = counterpart.field.end;
            self.path.pop();
        }
        for extra in &extras {
            let index = counts.get(&extra.field.number).copied().unwrap_or(0);
            self.path.push(step(extra, index));
            let values = ("nothing".into(), summary(extra));
            let cause = causes::of_extra(extra, index > 0);
            let difference = self.at(of, extra, values, cause);
            if !causes::is_needless(extra, index > 0) {
                return Err(difference);
            }
            match of {
                // Google's runtimes write both fields of every map entry, and cannot be told not to.
                Type::Entry => self.map_order.get_or_insert(Difference {
                    is_tolerated: true,
                    cause: Some(causes::EMPTY_KEY.into()),
                    ..*difference
                }),
                _ => self.spelling.get_or_insert(*difference),
            };
            self.path.pop();
        }
        if extras.is_empty() {
            self.order(of, &expected, &actual);
        }
        Ok(())
    }

    fn fields(&mut self, of: Type, expected: &Part<'_>, actual: &Part<'_>) -> Compared {
        if expected.field.payload != actual.field.payload {
            if let cause @ Some(_) = causes::of_wrapper(expected, actual) {
                let bytes = [expected, actual].map(|part| spell(part.bytes().unwrap_or_default()));
                return Err(self.at(of, actual, bytes.into(), cause));
            }
            match (expected.children(), actual.children()) {
                (Some(ours), Some(theirs)) if self.path.len() < MAX_DEPTH => {
                    self.messages(ours, theirs, actual.field.payload_start)?;
                }
                _ => {
                    let cause = causes::of_value(expected, actual);
                    return Err(self.at(of, actual, values(expected, actual), cause));
                }
            }
        }
        let size = |part: &Part<'_>| part.field.end - part.field.start;
        // A message of another length has been explained from within.
        let is_as_long = expected.bytes().map(<[u8]>::len) == actual.bytes().map(<[u8]>::len);
        if is_as_long && size(expected) != size(actual) && self.spelling.is_none() {
            let sizes = [expected, actual].map(|part| format!("it in {} bytes", size(part)));
            self.spelling = Some(*self.at(of, actual, sizes.into(), Some(causes::PADDED)));
        }
        Ok(())
    }

    /// Compares two messages that have the same fields.
    fn order(&mut self, of: Type, expected: &[Part<'_>], actual: &[Part<'_>]) {
        let mut pairs = expected.iter().zip(actual);
        let Some((_, moved)) = pairs.find(|(a, b)| identity(a) != identity(b)) else {
            return;
        };
        let is_map = matches!(of, Type::Struct);
        let list = |parts: &[Part<'_>]| {
            let names = parts.iter().take(8).map(|part| match is_map {
                true => quote(&String::from_utf8_lossy(part.key()), 20),
                false => part.field.number.to_string(),
            });
            let names = names.collect::<Vec<_>>().join(", ");
            let noun = if is_map { "keys" } else { "fields" };
            format!("{noun} {names}{}", if parts.len() > 8 { ", …" } else { "" })
        };
        let lists = (list(expected), list(actual));
        if !is_map {
            let difference = self.at(of, moved, lists, Some(causes::FIELD_ORDER));
            self.spelling.get_or_insert(*difference);
        } else if self.map_order.is_none() {
            let cause = causes::of_map_order(expected, actual);
            self.map_order = Some(Difference {
                is_tolerated: true,
                ..*self.at(of, moved, lists, Some(cause))
            });
        }
    }

    fn absent(
        &self,
        of: Type,
        part: &Part<'_>,
        extras: &[&Part<'_>],
        at: usize,
    ) -> Box<Difference> {
        let (substitute, cause) = causes::of_absence(of, part, extras);
        let actual = substitute.map_or("nothing".into(), |other| match other.meaning.holds {
            Type::Entry => summary(other),
            _ => format!(
                "field {} (`{}`): {}",
                other.field.number,
                other.meaning.name,
                summary(other)
            ),
        });
        let mut difference = self.at(of, part, (summary(part), actual), Some(&cause));
        difference.offset = Some(substitute.map_or(at, |other| other.field.start));
        difference
    }

    /// The fields of a message, unless one is broken.
    fn sound<'a>(&self, parts: Parts<'a>, cause: &str) -> Compared<Vec<Part<'a>>> {
        let checked = parts.map(|part| match part {
            Ok(part) if part.missing == 0 => Ok(part),
            Ok(part) => Err((part.field.start, "a field runs past the end of its message")),
            Err(broken) => Err((broken.offset, broken.problem)),
        });
        checked
            .collect::<Result<_, _>>()
            .map_err(|(offset, problem)| {
                Box::new(Difference {
                    path: self.path(),
                    offset: Some(offset),
                    expected: "a field".into(),
                    actual: problem.into(),
                    cause: Some(cause.into()),
                    ..Difference::default()
                })
            })
    }

    fn at(
        &self,
        of: Type,
        part: &Part<'_>,
        (expected, actual): (String, String),
        cause: Option<&str>,
    ) -> Box<Difference> {
        Box::new(Difference {
            path: self.path(),
            field: of.message_name().map(|name| (name, part.field.number)),
            offset: Some(part.field.start),
            expected,
            actual,
            cause: cause.map(String::from),
            is_tolerated: false,
        })
    }

    fn path(&self) -> String {
        self.path.concat().trim_start_matches('.').into()
    }
}

fn identity<'a>(part: &Part<'a>) -> Identity<'a> {
    match part.meaning.holds {
        Type::Entry => (part.field.number, part.key()),
        _ => (part.field.number, &[]),
    }
}

/// Open values read as they do in JSON, without the messages that wrap them.
fn step(part: &Part<'_>, index: usize) -> String {
    match (part.meaning.holds, part.meaning.name) {
        (Type::Entry, _) => format!("[{}]", quote(&String::from_utf8_lossy(part.key()), 40)),
        (Type::Value, "values") => format!("[{index}]"),
        (Type::Struct, "struct_value") | (Type::List, _) => String::new(),
        (Type::Value, "value") if part.field.number == 2 => String::new(),
        (_, name) if part.meaning.label == Label::Repeated => format!(".{name}[{index}]"),
        (_, name) => format!(".{name}"),
    }
}

fn values(expected: &Part<'_>, actual: &Part<'_>) -> (String, String) {
    match (expected.meaning.holds, expected.bytes(), actual.bytes()) {
        (Type::Text, Some(ours), Some(theirs)) => contrast(
            &String::from_utf8_lossy(ours),
            &String::from_utf8_lossy(theirs),
        ),
        _ => (summary(expected), summary(actual)),
    }
}

fn summary(part: &Part<'_>) -> String {
    let first = || part.children()?.next()?.ok();
    match (part.meaning.holds, first()) {
        (Type::Entry, _) => format!(
            "the key {}",
            quote(&String::from_utf8_lossy(part.key()), ROOM)
        ),
        (Type::Value, Some(kind)) if kind.children().is_none() => kind.value(ROOM),
        (holds, _) => match holds.message_name().filter(|_| part.fits()) {
            Some(name) => format!("{name} of {}", part.value(ROOM)),
            None => part.value(ROOM),
        },
    }
}
