//! Finds what makes an implementation refuse a valid event. The event is made plainer, one change
//! at a time, and then fuller. The change after which it is accepted is the one to blame.

use agui_wire::Json;
use agui_wire::schema::{Record, Shape, shapes};
use agui_wire::value::Object;

use super::difference::Blame;
use crate::adapter::{Implementation, Reply, Request};
use crate::describe::parse;
use crate::parity::samples::{self, EVENT, Fill};

/// Bounds the questions about one event.
const MAX_CHANGES: usize = 300;

const SPELLING: &str = "it refuses this spelling of valid JSON: an integer written as 1.0 or 1e3, \
    an escape or white space";

const LONG_TEXT: usize = 1000;
const DEEP: usize = 16;

/// `request` asks about an event. Bytes get no blame if their canonical form is accepted.
pub fn refusal(
    text: &str,
    request: fn(String) -> Request,
    implementation: &mut dyn Implementation,
) -> Option<Blame> {
    let mut event = parse(text).ok()?;
    let (kind, record) = shapes::EVENT.variant_of(&event)?;
    let is_text = matches!(
        request(text.into()),
        Request::Encode(_) | Request::Roundtrip(_)
    );
    let mut blame = is_text.then(|| Blame::new(SPELLING));
    let mut is_plain = false;
    for _ in 0..MAX_CHANGES {
        match implementation.ask(&request(event.to_string())) {
            Reply::Json(_) | Reply::Bytes(_) => return blame,
            Reply::Refused(_) | Reply::Unknown => {}
            _ => return None,
        }
        let simplified = match is_plain {
            true => None,
            false => simplify_record(event.as_object_mut()?, record, Some(shapes::EVENT.tag), ""),
        };
        is_plain = simplified.is_none();
        match simplified.or_else(|| fill(&mut event, EVENT, "")) {
            Some(next) => blame = Some(next),
            None => {
                return Some(Blame::new(format!(
                    "it does not know the event {kind}, or refuses every one"
                )));
            }
        }
    }
    None
}

/// Makes one change, and says what an implementation refuses if that change was needed.
fn simplify(json: &mut Json, shape: Shape, path: &str) -> Option<Blame> {
    let mut plain = samples::value(shape, "a", Fill::Required);
    let cause = match (shape, &mut *json) {
        (Shape::Record(record), Json::Object(object)) => {
            return simplify_record(object, record, None, path);
        }
        (Shape::Union(union), json) => {
            let (tag, record) = union.variant_of(json)?;
            let changed = simplify_record(json.as_object_mut()?, record, Some(union.tag), path);
            if changed.is_some() || tag == union.variants[0].0 {
                return changed;
            }
            format!("it does not know the {} `{tag}`", union.name)
        }
        (Shape::List { item, .. } | Shape::Content(item), Json::Array(items))
            if !items.is_empty() =>
        {
            let last = items.len() - 1;
            let changed = simplify(&mut items[last], *item, &format!("{path}/{last}"));
            if changed.is_some() || last == 0 && matches!(shape, Shape::List { .. }) {
                return changed;
            }
            if last > 0 {
                items.pop_back();
                return Some(Blame::at(
                    path,
                    "it refuses a list of several items, or of like ones",
                ));
            }
            "it takes only text as content, and no parts".into()
        }
        (Shape::List { .. } | Shape::Content(_), Json::Array(_)) => {
            "it refuses an empty list".into()
        }
        (Shape::Enum(_), Json::String(word)) => format!("it does not know the value `{word}`"),
        (Shape::Text | Shape::Pointer | Shape::Content(_), Json::String(text)) => {
            of_text(text).into()
        }
        (Shape::Integer { .. }, json) => {
            plain = 1.into();
            match json.as_f64()? {
                number if number.abs() > f64::from(i32::MAX) => {
                    "it refuses an integer beyond 32 bits"
                }
                ..0.0 => "it refuses a negative integer",
                0.0 => "it takes 0 for a missing value",
                _ => "it refuses this integer",
            }
            .into()
        }
        (Shape::Any { .. } | Shape::Object, json) => of_open_data(json).into(),
        _ => return None,
    };
    (*json != plain).then(|| {
        *json = plain;
        Blame::at(path, cause)
    })
}

fn simplify_record(
    object: &mut Object,
    record: &Record,
    tag: Option<&str>,
    path: &str,
) -> Option<Blame> {
    if let Some(tag) =
        tag.filter(|tag| object.iter().next().is_some_and(|(first, _)| first != *tag))
    {
        let first = object.remove(tag).map(|value| (tag.to_owned(), value));
        *object = first.into_iter().chain(std::mem::take(object)).collect();
        return Some(Blame::at(
            path,
            format!("it needs `{tag}` to be the first member"),
        ));
    }
    let unknown = object.iter().find(|(key, _)| record.member(key).is_none());
    if let Some(key) = unknown.map(|(key, _)| key.to_owned()) {
        object.remove(&key);
        let cause = "it refuses a member that it does not know, where it must keep or strip it";
        return Some(Blame::at(&format!("{path}/{key}"), cause));
    }
    record.members.iter().find_map(|member| {
        let path = format!("{path}/{}", member.name);
        let changed = simplify(object.get_mut(member.name)?, member.shape, &path);
        changed.or_else(|| {
            (!member.required).then(|| object.remove(member.name))?;
            Some(Blame::at(&path, "it refuses this optional member"))
        })
    })
}

/// Adds one optional member, in case the implementation requires it.
fn fill(json: &mut Json, shape: Shape, path: &str) -> Option<Blame> {
    match shape {
        Shape::Union(union) => fill(json, Shape::Record(union.variant_of(json)?.1), path),
        Shape::List { item, .. } => fill(
            json.as_array_mut()?.front_mut()?,
            *item,
            &format!("{path}/0"),
        ),
        Shape::Record(record) => record.members.iter().find_map(|member| {
            let path = format!("{path}/{}", member.name);
            let object = json.as_object_mut()?;
            if let Some(value) = object.get_mut(member.name) {
                return fill(value, member.shape, &path);
            }
            object.insert(
                member.name,
                samples::value(member.shape, "a", Fill::Required),
            );
            Some(Blame::at(&path, "it requires a member that is optional"))
        }),
        _ => None,
    }
}

fn of_text(text: &str) -> &'static str {
    match text {
        "" => "it refuses an empty string, which is a valid value",
        _ if text.trim().is_empty() => "it refuses a string of white space",
        _ if text.len() > LONG_TEXT => "it refuses a long string",
        _ if text.contains(char::is_control) => "it refuses control characters in a string",
        _ if !text.is_ascii() => "it refuses text that is not ASCII",
        _ => "it checks the form of a string that the schema leaves free",
    }
}

fn of_open_data(json: &Json) -> &'static str {
    let (mut level, mut depth, mut leaves) = (vec![json], 0, Vec::new());
    while !level.is_empty() {
        for value in std::mem::take(&mut level) {
            match value {
                Json::Object(members) => level.extend(members.iter().map(|(_, value)| value)),
                Json::Array(items) => level.extend(items),
                leaf => leaves.push(leaf),
            }
        }
        depth += 1;
    }
    let is_huge = |leaf: &&Json| leaf.as_f64().is_some_and(|it| it.abs() >= i64::MAX as f64);
    match json {
        Json::Null => "it refuses null, which is data here",
        _ if depth > DEEP => "its limit on nesting is too low",
        _ if leaves.iter().any(is_huge) => "it refuses a number beyond 64 bits in open data",
        Json::Object(members) if members.is_empty() => "it refuses an empty object",
        Json::Object(_) => "it refuses open data with a null, a nested value or an unusual key",
        _ => "it takes only an object where any JSON value is valid",
    }
}
