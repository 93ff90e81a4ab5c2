//! Finds what makes an implementation refuse a valid event. The event is made plainer, one change
//! at a time, and the change after which it is accepted is the one to blame.

use agui_wire::Json;
use agui_wire::schema::{Record, Shape, shapes};
use agui_wire::value::Object;

use super::difference::{Blame, LONG_LIST};
use crate::adapter::{Implementation, Reply, Request};
use crate::describe::parse;
use crate::parity::samples::{self, EVENT, Fill};

/// Bounds the questions about one event.
const MAX_QUESTIONS: usize = 300;

const SPELLING: &str = "it refuses this spelling of valid JSON: an integer written as 1.0, 1e3 or -0, \
    an escape or white space";

/// What SDKs take a string to be, where the schema says no such thing.
const USUAL_FORMS: [&str; 4] = [
    "2030-01-02T03:04:05Z",
    "0f8fad5b-d9cb-469f-a165-70867728950e",
    "https://example.com/a",
    "1234",
];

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
    let mut questions = 0..MAX_QUESTIONS;
    let mut accepts = |event: &Json| {
        questions.next()?;
        match implementation.ask(&request(event.to_string())) {
            Reply::Json(_) | Reply::Bytes(_) => Some(true),
            Reply::Refused(_) | Reply::Unknown => Some(false),
            _ => None,
        }
    };
    let mut refused = None;
    while !accepts(&event)? {
        refused = Some(event.clone());
        blame = simplify_record(event.as_object_mut()?, record, Some(shapes::EVENT.tag), "");
        if blame.is_none() {
            let cause = format!("it does not know the event {kind}, or refuses every one");
            blame = Some(Blame::new(cause));
            break;
        }
    }
    let (Some(refused), Some(coarse)) = (refused, &blame) else {
        return blame;
    };
    // What was taken away whole may have needed only a smaller change.
    let mut changes = Vec::new();
    list_changes(&refused, EVENT, "", &mut changes);
    changes.retain(|change| {
        format!("{}/", change.blame.path).starts_with(&format!("{}/", coarse.path))
    });
    changes.sort_by_key(|change| !change.is_addition);
    let mut fuller = refused.clone();
    for change in changes {
        let changed = match change.is_addition {
            // It may require several optional members.
            true => {
                set(&mut fuller, &change.blame.path, change.value)?;
                fuller.clone()
            }
            false => {
                let mut other = refused.clone();
                set(&mut other, &change.blame.path, change.value)?;
                other
            }
        };
        if accepts(&changed) == Some(true) {
            return Some(change.blame);
        }
    }
    blame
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
            unknown(union.name, tag)
        }
        (Shape::List { .. } | Shape::Content(_), Json::Array(items)) if items.len() > LONG_LIST => {
            items.truncate(2);
            return Some(Blame::at(path, "it refuses a long list"));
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
        (Shape::Enum(_), Json::String(word)) => unknown("value", word),
        (Shape::Text | Shape::Pointer | Shape::Content(_), Json::String(text)) => {
            of_text(text).into()
        }
        (Shape::Integer { .. }, json) => {
            plain = 1.into();
            match json.as_f64()? {
                ..0.0 => "it refuses a negative integer",
                number if number.abs() > f64::from(i32::MAX) => {
                    "it refuses an integer beyond 32 bits"
                }
                zero @ 0.0 if zero.is_sign_negative() => SPELLING,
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
        let value = object.get_mut(member.name)?;
        let changed = match samples::forms(record, member) {
            Some(forms) => simplify_form(value, forms, &path),
            None => simplify(value, member.shape, &path),
        };
        changed.or_else(|| {
            (!member.required).then(|| object.remove(member.name))?;
            Some(Blame::at(&path, "it refuses this optional member"))
        })
    })
}

/// Any other plain text would give an SDK that parses this member a second reason to refuse.
fn simplify_form(json: &mut Json, forms: &[&str], path: &str) -> Option<Blame> {
    let cause = match json.as_str().filter(|text| *text != forms[0])? {
        text if forms == samples::BASE64 && !text.is_empty() => "it cannot decode this as base64",
        text => of_text(text),
    };
    *json = forms[0].into();
    Some(Blame::at(path, cause))
}

/// A value to try at the path of `blame`.
struct Change {
    value: Json,
    blame: Blame,
    is_addition: bool,
}

/// Lists each optional member that could be added, and other values for what is as plain as can be.
fn list_changes(json: &Json, shape: Shape, path: &str, changes: &mut Vec<Change>) {
    let mut replace = |value: Json, cause: &str| {
        changes.push(Change {
            value,
            blame: Blame::at(path, cause),
            is_addition: false,
        });
    };
    match (shape, json) {
        (Shape::Text, Json::String(text))
            if *json == samples::value(shape, "a", Fill::Required) =>
        {
            USUAL_FORMS
                .into_iter()
                .for_each(|form| replace(form.into(), of_text(text)));
        }
        (Shape::Enum(words), Json::String(word)) if word == words[0] => {
            replace(words[words.len() - 1].into(), &unknown("value", word));
        }
        (Shape::Union(union), _) => {
            let Some((tag, record)) = union.variant_of(json) else {
                return;
            };
            if let [(first, _), (_, second), ..] = union.variants
                && tag == *first
                && !path.is_empty()
            {
                replace(
                    samples::record(second, Fill::Required).into(),
                    &unknown(union.name, tag),
                );
            }
            list_changes(json, Shape::Record(record), path, changes);
        }
        (Shape::Record(record), _) => {
            for member in record.members {
                let path = format!("{path}/{}", member.name);
                match json.get(member.name) {
                    Some(value) => list_changes(value, member.shape, &path, changes),
                    None => changes.push(Change {
                        value: samples::member(record, member, Fill::Required),
                        blame: Blame::at(&path, "it requires a member that is optional"),
                        is_addition: true,
                    }),
                }
            }
        }
        (Shape::List { item, .. } | Shape::Content(item), Json::Array(items)) => {
            for (index, value) in items.iter().enumerate() {
                list_changes(value, *item, &format!("{path}/{index}"), changes);
            }
        }
        _ => {}
    }
}

/// `pointer` has only the schema's names, which need no escapes.
fn set(json: &mut Json, pointer: &str, value: Json) -> Option<()> {
    let place = pointer
        .split('/')
        .skip(1)
        .try_fold(json, |json, step| match json {
            Json::Array(items) => items.get_mut(step.parse().ok()?),
            Json::Object(members) => {
                if !members.contains_key(step) {
                    members.insert(step, Json::Null);
                }
                members.get_mut(step)
            }
            _ => None,
        })?;
    *place = value;
    Some(())
}

fn unknown(kind: &str, name: &str) -> String {
    format!("it does not know the {kind} `{name}`")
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
