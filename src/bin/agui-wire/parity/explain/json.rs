//! Compares events by value, with numbers as doubles. The schema tells the protocol's own members,
//! where a default or a stripped member changes nothing, from open data, where everything counts.

use std::cmp::Ordering;

use agui_wire::Json;
use agui_wire::schema::{Member, Record, Shape};
use agui_wire::value::{Array, Number, Object};

use super::causes::change_of_kind;
use super::difference::{Difference, LONG_LIST, ROOM, contrast};
use super::scalars::{bare, of_number, of_text};
use super::text::repeats_a_key;
use crate::describe::parse;
use crate::escape::shorten;
use crate::mistakes::{PROTOBUF_JSON, is_protobuf_json};
use crate::parity::samples::EVENT;
use crate::screen::count;

const OPEN: Shape = Shape::Any { nullable: true };

/// Compares a decoded event. With nothing `expected`, any JSON will do.
pub fn json(expected: Option<&str>, actual: &str) -> Option<Difference> {
    Comparison::run(expected, actual, false)
}

/// Compares an event with the text that it was read from, in which a null optional has to go, and
/// material from a later version may.
pub fn roundtrip(sent: &str, actual: &str) -> Option<Difference> {
    Comparison::run(Some(sent), actual, true)
}

/// Completes "it accepts …, and …" with what became of the value at `pointer`.
pub fn acceptance(sent: &str, actual: &str, pointer: &str) -> &'static str {
    let [sent, actual] = [sent, actual].map(|text| {
        let mut json: serde_json::Value = serde_json::from_str(text).ok()?;
        json.pointer_mut(pointer).map(serde_json::Value::take)
    });
    match (sent, actual) {
        _ if pointer.is_empty() => "writes an event",
        (sent, actual) if sent == actual => "passes it on unchecked",
        (_, None) => "drops the value",
        (None, Some(value)) if value == "" => "reads the member as an empty string",
        (None, Some(_)) => "gives the member a value",
        (Some(sent), Some(actual)) if sent.is_f64() && actual.is_number() => {
            "truncates or rounds it"
        }
        _ => "coerces the value",
    }
}

struct Comparison {
    is_roundtrip: bool,
    path: Vec<String>,
    /// The first difference that the specification allows, which counts only if there is no other.
    tolerated: Option<Difference>,
}

type Compared = Result<(), Box<Difference>>;

impl Comparison {
    fn run(expected: Option<&str>, text: &str, is_roundtrip: bool) -> Option<Difference> {
        let unreadable = |whose: &str, error| Difference {
            expected: "JSON text".into(),
            actual: format!("{error}"),
            cause: Some(format!("{whose} is not JSON")),
            ..Difference::default()
        };
        let (expected, actual) = match (expected.map(parse).transpose(), parse(text)) {
            (Err(error), _) => return Some(unreadable("the corpus's event", error)),
            (_, Err(error)) => return Some(unreadable("the answer", error)),
            (Ok(expected), Ok(actual)) => (expected?, actual),
        };
        let mut comparison = Self {
            is_roundtrip,
            path: Vec::new(),
            tolerated: None,
        };
        match comparison.values(&expected, &actual, EVENT) {
            Err(mut difference) if is_protobuf_json(&actual) => {
                difference.cause = Some(PROTOBUF_JSON.into());
                Some(*difference)
            }
            Err(difference) => Some(*difference),
            Ok(()) if is_roundtrip && repeats_a_key(text, &actual) => Some(Difference {
                expected: "each key once".into(),
                actual: shorten(text, 2 * ROOM),
                cause: Some("a member was written twice".into()),
                ..Difference::default()
            }),
            Ok(()) => comparison.tolerated,
        }
    }

    fn values(&mut self, ours: &Json, theirs: &Json, shape: Shape) -> Compared {
        let cause = match (ours, theirs, shape) {
            (Json::Object(one), Json::Object(other), Shape::Union(union)) => {
                if let (Some(tag), Some(theirs)) = (one.get(union.tag), other.get(union.tag))
                    && tag != theirs
                {
                    self.path.push(union.tag.into());
                    let cause = of_word(tag, theirs, union.variant_of(ours).is_some());
                    return Err(self.at(Some(tag), Some(theirs), cause));
                }
                return self.objects(one, other, union.variant_of(ours).map(|(_, record)| record));
            }
            (Json::Object(one), Json::Object(other), Shape::Record(record)) => {
                return self.objects(one, other, Some(record));
            }
            (Json::Object(one), Json::Object(other), _) => return self.objects(one, other, None),
            (
                Json::Array(one),
                Json::Array(other),
                Shape::List { item, .. } | Shape::Content(item),
            ) => {
                return self.lists(one, other, *item);
            }
            (Json::Array(one), Json::Array(other), _) => return self.lists(one, other, OPEN),
            (Json::Number(one), Json::Number(other), _) if one.as_f64() == other.as_f64() => {
                if self.is_roundtrip && one != other && is_integer(one) {
                    let cause = "an integer beyond 2^53 was rounded to a double, as in JavaScript";
                    return self.allow(Some(ours), Some(theirs), cause);
                }
                return Ok(());
            }
            _ if ours == theirs => return Ok(()),
            (Json::Number(one), Json::Number(other), _) => {
                of_number(one.as_f64(), other.as_f64()).unwrap_or("the number was changed")
            }
            (Json::String(_), Json::String(_), Shape::Enum(_) | Shape::Const(_)) => {
                of_word(ours, theirs, !is_newer(ours, shape))
            }
            (Json::String(one), Json::String(other), _) => {
                of_text(one, other).unwrap_or("the string was changed")
            }
            _ => &of_kinds(ours, theirs, shape),
        };
        Err(self.at(Some(ours), Some(theirs), cause))
    }

    /// With no `record`, they are open data.
    fn objects(&mut self, expected: &Object, actual: &Object, record: Option<&Record>) -> Compared {
        let extras = || actual.iter().filter(|(key, _)| !expected.contains_key(key));
        for (key, _) in expected.iter().chain(extras()) {
            (self.path).push(shorten(key, ROOM).replace('~', "~0").replace('/', "~1"));
            let member = record.and_then(|record| record.member(key));
            let (ours, theirs) = (expected.get(key), actual.get(key));
            let is_null_optional =
                member.is_some_and(|it| !it.required) && ours == Some(&Json::Null);
            match (ours, theirs) {
                (_, Some(Json::Null)) if is_null_optional && self.is_roundtrip => {
                    let cause = "a null in an optional member was written back; leave it out";
                    return Err(self.at(None, theirs, cause));
                }
                (_, theirs) if is_null_optional && self.is_roundtrip => {
                    self.added(key, theirs, record)?;
                }
                // An unknown value may be stripped, and then the member's default may be written.
                (Some(ours), Some(value))
                    if self.is_roundtrip
                        && member.is_some_and(|it| is_newer(ours, it.shape))
                        && record.is_some_and(|it| is_stated_default(it, key, value)) =>
                {
                    self.added(key, theirs, record)?;
                }
                (Some(ours), Some(theirs)) => {
                    let compared = self.values(ours, theirs, member.map_or(OPEN, |it| it.shape));
                    let mut others = expected.iter().filter(|(other, _)| *other != key);
                    let source = others.find(|(_, value)| *value == theirs && is_telling(value));
                    match (compared, source) {
                        (Err(_), Some((source, _))) if member.is_some() => {
                            let cause = format!("the member was given the value of `{source}`");
                            return Err(self.at(Some(ours), Some(theirs), &cause));
                        }
                        (compared, _) => compared?,
                    }
                }
                (Some(ours), None) => {
                    let is_it = |(other, value): &(&str, &Json)| {
                        bare(other) == bare(key) || *value == ours && is_telling(ours)
                    };
                    match extras().find(is_it) {
                        Some((other, _)) => {
                            let cause = of_renaming(key, other, record.is_some());
                            let mut difference = self.at(Some(ours), None, cause);
                            difference.actual = format!("it under `{}`", shorten(other, ROOM));
                            return Err(difference);
                        }
                        None => self.dropped(key, ours, record)?,
                    }
                }
                (None, theirs) => self.added(key, theirs, record)?,
            }
            self.path.pop();
        }
        Ok(())
    }

    fn dropped(&mut self, key: &str, ours: &Json, record: Option<&Record>) -> Compared {
        let cause = match record.map(|record| (record, record.member(key))) {
            None if ours.is_null() => "a null in open data was lost; there it is data",
            None if is_empty(ours) => "an empty, zero or false value in open data was lost",
            None if key == "__proto__" => "the key `__proto__` was lost; it is data like any other",
            None => "a key of open data was lost",
            Some((record, None)) if record.open => {
                "an extra member of a patch operation was lost; JSON must keep it"
            }
            Some((record, member)) => match may_go(record, member, ours) {
                Some(Going::Unknown | Going::Newer) if self.is_roundtrip => return Ok(()),
                Some(Going::Unknown) => {
                    return self.allow(
                        Some(ours),
                        None,
                        "a member that the schema does not admit there was left out",
                    );
                }
                Some(Going::Default) => {
                    return self.allow(
                        Some(ours),
                        None,
                        "a stated default or an empty optional list was left out",
                    );
                }
                _ if ours.is_null() => "a null was dropped; here it is data",
                _ if is_empty(ours) => {
                    "an empty, zero or false value was dropped, as if it were absent"
                }
                _ => "the field was dropped",
            },
        };
        Err(self.at(Some(ours), None, cause))
    }

    fn added(&mut self, key: &str, theirs: Option<&Json>, record: Option<&Record>) -> Compared {
        let Some(value) = theirs else {
            return Ok(());
        };
        let cause = match record.map(|record| (record, record.member(key))) {
            None => "a key was added to open data",
            Some(_) if value.is_null() => "null was written for an absent member; leave it out",
            Some((_, None)) => "a member that the schema does not have was written",
            // A tool result's `role` can have no other value.
            Some((record, Some(member)))
                if is_stated_default(record, key, value)
                    || matches!(member.shape, Shape::Const(word) if value.as_str() == Some(word)) =>
            {
                return self.allow(
                    None,
                    theirs,
                    "a default that the specification states was written",
                );
            }
            _ if is_empty(value) => {
                "a default was invented: an absent member became empty, zero or false"
            }
            _ => "a default was invented; an absent member stays absent",
        };
        Err(self.at(None, theirs, cause))
    }

    fn lists(&mut self, expected: &Array, actual: &Array, item: Shape) -> Compared {
        let is_stripped = self.is_roundtrip && actual.len() < expected.len();
        let mut ours = Vec::from_iter(expected.iter().enumerate());
        ours.retain(|(_, value)| !(is_stripped && is_newer(value, item)));
        let whole = |comparison: &Self, cause| {
            let [ours, theirs] = [expected, actual].map(|list| Json::Array(list.clone()));
            comparison.at(Some(&ours), Some(&theirs), cause)
        };
        let has_each = || ours.iter().all(|(_, value)| actual.contains(value));
        let without_nulls = || ours.iter().filter(|(_, value)| !value.is_null()).count();
        let cause = match actual.len().cmp(&ours.len()) {
            Ordering::Greater => "an item was added to a list",
            Ordering::Less if has_each() => "repeated items of a list were merged",
            Ordering::Less if without_nulls() == actual.len() => {
                "a null in a list of open data was lost"
            }
            Ordering::Less if ours.len() > LONG_LIST => {
                let mut difference = self.at(None, None, "a long list was cut short");
                difference.expected = count(ours.len(), "item");
                difference.actual = count(actual.len(), "item");
                return Err(difference);
            }
            Ordering::Less => "an item of a list was dropped",
            Ordering::Equal => {
                for ((index, one), other) in ours.iter().zip(actual) {
                    let depth = self.path.len();
                    self.path.push(index.to_string());
                    let compared = self.values(one, other, item);
                    self.path.truncate(depth);
                    match compared {
                        Err(_) if has_each() => {
                            return Err(whole(self, "a list was put in another order"));
                        }
                        compared => compared?,
                    }
                }
                return Ok(());
            }
        };
        Err(whole(self, cause))
    }

    fn allow(&mut self, ours: Option<&Json>, theirs: Option<&Json>, cause: &str) -> Compared {
        if self.tolerated.is_none() {
            self.tolerated = Some(Difference {
                is_tolerated: true,
                ..*self.at(ours, theirs, cause)
            });
        }
        Ok(())
    }

    fn at(&self, ours: Option<&Json>, theirs: Option<&Json>, cause: &str) -> Box<Difference> {
        let show = |json: Option<&Json>| {
            json.map_or("nothing".into(), |it| shorten(&it.to_string(), ROOM))
        };
        let (expected, actual) = match (ours, theirs) {
            (Some(Json::String(ours)), Some(Json::String(theirs))) => contrast(ours, theirs),
            _ => (show(ours), show(theirs)),
        };
        Box::new(Difference {
            path: self.path.iter().flat_map(|step| ["/", step]).collect(),
            expected,
            actual,
            cause: Some(cause.into()),
            ..Difference::default()
        })
    }
}

/// Why a member of a closed record may be left out.
enum Going {
    /// The record has no such member, or admits no null in it.
    Unknown,
    /// Its value is from a later version.
    Newer,
    /// Its absence means the same.
    Default,
}

fn may_go(record: &Record, member: Option<&Member>, value: &Json) -> Option<Going> {
    let Some(member) = member else {
        return Some(Going::Unknown);
    };
    let is_empty_list = matches!(member.shape, Shape::List { .. }) && is_empty(value);
    match value {
        _ if member.required => None,
        Json::Null => Some(Going::Unknown),
        _ if is_newer(value, member.shape) => Some(Going::Newer),
        _ => (is_empty_list || is_stated_default(record, member.name, value))
            .then_some(Going::Default),
    }
}

/// Whether the specification reads the member's absence as this value.
fn is_stated_default(record: &Record, key: &str, value: &Json) -> bool {
    let default = match (record.name, key) {
        ("TextMessageStartEvent", "role") => r#""assistant""#,
        ("ActivitySnapshotEvent", "replace") => "true",
        ("RunFinishedEvent" | "SubagentFinishedEvent", "outcome") => r#"{"type":"success"}"#,
        ("RunAgentInput", "tools" | "context" | "resume") => "[]",
        ("RunAgentInput", "state") => "{}",
        _ => return false,
    };
    value.to_string() == default
}

/// Whether it is an unknown tag or enum value, or a record that requires one.
fn is_newer(json: &Json, shape: Shape) -> bool {
    match shape {
        Shape::Enum(words) => json.as_str().is_some_and(|word| !words.contains(&word)),
        Shape::Union(union) => {
            (union.variant_of(json)).is_none_or(|(_, it)| is_newer(json, Shape::Record(it)))
        }
        Shape::Record(record) => record.members.iter().any(|member| {
            member.required
                && json
                    .get(member.name)
                    .is_some_and(|it| is_newer(it, member.shape))
        }),
        _ => false,
    }
}

/// For a tag, an enum value or a constant.
fn of_word(ours: &Json, theirs: &Json, is_known: bool) -> &'static str {
    match (ours.as_str(), theirs.as_str()) {
        (_, None) => "an enum was left as its number",
        _ if !is_known => "an unknown value was replaced by another; keep it or strip it",
        (Some(ours), Some(theirs)) if bare(theirs).ends_with(&bare(ours)) => {
            "an enum value was written under the SDK's own name for it"
        }
        _ => "one enum value or kind was turned into another",
    }
}

fn of_kinds(ours: &Json, theirs: &Json, shape: Shape) -> String {
    let cause = match (ours, theirs, shape) {
        (Json::Null, ..) => "a null was replaced by another value; here it is data",
        (_, Json::Null, _) if is_empty(ours) => "an empty, zero or false value became null",
        (_, Json::Null, _) => "the value became null",
        (Json::String(_), Json::Array(_), Shape::Content(_)) => {
            "text content became a list of parts"
        }
        (Json::Array(_), Json::String(_), Shape::Content(_)) => {
            "content parts were flattened to text"
        }
        (Json::Number(_), Json::String(text), Shape::Integer { .. })
            if *text == ours.to_string() =>
        {
            "a number became a string, as in protobuf's own JSON, which AG-UI does not use"
        }
        (Json::Number(_), Json::String(_), _) => "a number became a string",
        (Json::Object(_), Json::Array(_), _) if is_empty(ours) => "an empty object became a list",
        (_, Json::Number(_), Shape::Enum(_) | Shape::Const(_)) => "an enum was left as its number",
        (Json::String(_), ..) => "a string was parsed, and became another kind of value",
        (_, Json::String(_), _) => "a value was turned into a string",
        (Json::Bool(_), Json::Number(_), _) => "a boolean became a number",
        (Json::Bool(_), Json::Bool(_), _) => "a boolean was inverted, or replaced by its default",
        _ => return change_of_kind(kind(ours), kind(theirs)),
    };
    cause.into()
}

fn kind(json: &Json) -> &'static str {
    match json {
        Json::Null => "null",
        Json::Bool(_) => "a boolean",
        Json::Number(_) => "a number",
        Json::String(_) => "a string",
        Json::Array(_) => "a list",
        Json::Object(_) => "an object",
    }
}

fn of_renaming(key: &str, other: &str, is_record: bool) -> &'static str {
    match bare(key) == bare(other) {
        _ if !is_record => "a key of open data was renamed; its keys are data",
        true if other.trim_matches('_').contains('_') => {
            "a key was written in snake_case; JSON names are camelCase"
        }
        true => "a key was spelled otherwise; JSON names are camelCase",
        false => "the member was written under another name",
    }
}

fn is_empty(json: &Json) -> bool {
    match json {
        Json::Null => false,
        Json::Bool(value) => !value,
        Json::Number(number) => number.as_f64() == 0.0,
        Json::String(text) => text.is_empty(),
        Json::Array(items) => items.is_empty(),
        Json::Object(members) => members.is_empty(),
    }
}

/// Whether finding this value under another key is more than chance.
fn is_telling(json: &Json) -> bool {
    !json.is_null() && !is_empty(json)
}

fn is_integer(number: &Number) -> bool {
    !number.to_string().contains(['.', 'e'])
}
