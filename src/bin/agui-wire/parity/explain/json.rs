//! Compares decoded events by value, with numbers as doubles.

use agui_wire::Json;
use agui_wire::value::Object;

use super::causes;
use super::difference::{Difference, ROOM, contrast};
use crate::describe::parse;
use crate::escape::shorten;
use crate::mistakes::{PROTOBUF_JSON, is_protobuf_json};

/// With nothing `expected`, any JSON will do.
pub fn json(expected: Option<&str>, actual: &str) -> Option<Difference> {
    let unreadable = |whose: &str, error| Difference {
        expected: "JSON text".into(),
        actual: format!("{error}"),
        cause: Some(format!("{whose} is not JSON")),
        ..Difference::default()
    };
    match (expected.map(parse).transpose(), parse(actual)) {
        (Err(error), _) => Some(unreadable("the corpus's `decoded`", error)),
        (_, Err(error)) => Some(unreadable("the answer", error)),
        (Ok(expected), Ok(actual)) => {
            let mut difference = values(Some(&expected?), Some(&actual))?;
            if is_protobuf_json(&actual) {
                difference.cause = Some(PROTOBUF_JSON.into());
            }
            Some(difference)
        }
    }
}

fn values(expected: Option<&Json>, actual: Option<&Json>) -> Option<Difference> {
    let show = |json: Option<&Json>| match json {
        Some(json) => shorten(&json.to_string(), ROOM),
        None => "nothing".into(),
    };
    let is_empty = |json: &Json| ["\"\"", "[]", "{}", "0", "false"].contains(&&*json.to_string());
    let mut texts = None;
    let cause = match (expected, actual) {
        (Some(Json::Object(ours)), Some(Json::Object(theirs))) => return objects(ours, theirs),
        (Some(Json::Array(ours)), Some(Json::Array(theirs))) => {
            let differs = |index| Some(under(index, values(ours.get(index), theirs.get(index))?));
            return (0..ours.len().max(theirs.len())).find_map(differs);
        }
        (Some(Json::Number(ours)), Some(Json::Number(theirs))) => {
            if ours.as_f64() == theirs.as_f64() {
                return None;
            }
            causes::of_number(ours.as_f64(), theirs.as_f64())
        }
        _ if expected == actual => return None,
        (Some(Json::String(ours)), Some(Json::String(theirs))) => {
            texts = Some(contrast(ours, theirs));
            causes::of_text(ours, theirs)
        }
        (Some(Json::Number(_)), Some(Json::String(_))) => {
            Some("a number became a string, as in protobuf's own JSON, which AG-UI does not use")
        }
        (Some(Json::String(_)), Some(Json::Number(_))) => Some("an enum was left as its number"),
        (Some(Json::Null), None) => Some("a null was dropped; here it is data"),
        (Some(ours), None) if is_empty(ours) => Some("a default was left out"),
        (Some(_), None) => Some("the member was dropped"),
        (None, Some(Json::Null)) => Some("an absent member became null; leave it out"),
        (None, Some(theirs)) if is_empty(theirs) => Some("a default was written"),
        _ => None,
    };
    let (expected, actual) = texts.unwrap_or_else(|| (show(expected), show(actual)));
    Some(Difference {
        expected,
        actual,
        cause: cause.map(String::from),
        ..Difference::default()
    })
}

fn objects(expected: &Object, actual: &Object) -> Option<Difference> {
    let extras = || actual.iter().filter(|(key, _)| !expected.contains_key(key));
    let (key, mut difference) = expected
        .iter()
        .chain(extras())
        .find_map(|(key, _)| Some((key, values(expected.get(key), actual.get(key))?)))?;
    let bare = |key: &str| key.replace('_', "").to_lowercase();
    if !actual.contains_key(key)
        && let Some((other, _)) = extras().find(|(other, _)| bare(other) == bare(key))
    {
        let other = shorten(other, ROOM);
        difference.cause = Some(format!("it is spelled `{other}`; JSON names are camelCase"));
    }
    let key = shorten(key, ROOM).replace('~', "~0").replace('/', "~1");
    Some(under(key, difference))
}

fn under(step: impl std::fmt::Display, mut difference: Difference) -> Difference {
    difference.path = format!("/{step}{}", difference.path);
    difference
}
