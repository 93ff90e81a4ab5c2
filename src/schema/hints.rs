//! The cures for mistakes that producers often make.

use super::{Record, Shape, Union, shapes};
use crate::Excerpt;
use crate::value::{Json, Object};

/// The types that producers invent to keep a connection open.
const KEEP_ALIVES: [&str; 4] = ["heartbeat", "keepalive", "ping", "pong"];

/// Why `object` may lack the required member `name`.
pub(super) fn missing_member(
    object: &Object,
    name: &str,
    record: Option<&Record>,
) -> Option<String> {
    if let Some((key, _)) = object.iter().find(|(key, _)| alike(key, name)) {
        return Some(format!(
            "found {}, did you mean `{name}`? Protocol keys are camelCase",
            Excerpt::new(key)
        ));
    }
    if record.is_none()
        && let Some(hint) = not_an_event(object)
    {
        return Some(hint);
    }
    let mut strangers = object
        .iter()
        .filter(|(key, _)| record.is_none_or(|record| record.member(key).is_none()));
    let holds_it = |value: &Json| {
        value
            .as_object()
            .is_some_and(|inner| inner.iter().any(|(key, _)| alike(key, name)))
    };
    let (wrapper, _) = strangers.find(|(_, value)| holds_it(value))?;
    Some(format!(
        "it is wrapped in {}, but an event's members belong at its top level, beside `type`",
        Excerpt::new(wrapper)
    ))
}

/// What an object with no `type` may be instead.
fn not_an_event(object: &Object) -> Option<String> {
    let is_event = |json: &Json| shapes::EVENT.variant_of(json).is_some();
    let holds_events = |value: &Json| {
        value
            .as_array()
            .and_then(|array| array.front())
            .is_some_and(is_event)
    };
    if let Some((key, _)) = object.iter().find(|(_, value)| holds_events(value)) {
        return Some(format!(
            "the events are wrapped in {}; pass that array alone",
            Excerpt::new(key)
        ));
    }
    let complaint = ["detail", "error"]
        .into_iter()
        .find_map(|key| object.get(key))?;
    Some(format!(
        "this looks like a server's error response: {}",
        Excerpt::new(&complaint.to_string())
    ))
}

pub(crate) fn unknown_member(key: &str, record: &Record) -> Option<String> {
    did_you_mean(key, record.members.iter().map(|member| member.name))
}

/// Why a retired `binary` part could not be translated.
pub(super) fn lacks_of_binary_part(part: &Json) -> Option<&'static str> {
    let text = |key| part.get(key).and_then(Json::as_str);
    let is_empty = |key| text(key).is_none_or(str::is_empty);
    text("type").filter(|&kind| kind == "binary")?;
    match is_empty("data") && is_empty("url") {
        true => Some("`data` or `url`"),
        false => text("mimeType").is_none().then_some("`mimeType`"),
    }
}

pub(super) fn unknown_event(name: &str) -> Option<String> {
    if KEEP_ALIVES.iter().any(|invented| alike(name, invented)) {
        return Some("AG-UI has no such event: as a keep-alive, send an SSE comment line (`: ping`), or a `RAW` event on protobuf".to_owned());
    }
    did_you_mean(name, shapes::EVENT.variants.iter().map(|(tag, _)| *tag))
}

pub(super) fn did_you_mean<'k>(
    found: &str,
    known: impl IntoIterator<Item = &'k str>,
) -> Option<String> {
    let meant = known.into_iter().find(|known| alike(found, known))?;
    Some(format!("did you mean `{meant}`?"))
}

/// Why `found` may stand where the name of a variant of `union` is expected.
pub(super) fn wrong_tag(found: &Json, union: &Union) -> Option<String> {
    (matches!(found, Json::Number(_)) && std::ptr::eq(union, &shapes::EVENT))
        .then(|| "the numbers of `EventType` are for protobuf; JSON has its names".to_owned())
}

/// Why `found` may stand where `shape` is expected.
pub(super) fn wrong_value(shape: Shape, found: &Json, optional: bool) -> Option<String> {
    let hint = match (shape, found) {
        (_, Json::Null) if optional => {
            "leave an optional member out when it has no value (in Pydantic, exclude_none=True)"
        }
        (Shape::Record(_) | Shape::Union(_), Json::String(text)) if text.starts_with("data:") => {
            "the SSE is encoded twice: pass the encoder's output on as it is, and not to another SSE wrapper"
        }
        (Shape::Record(_) | Shape::Union(_) | Shape::Object, Json::String(text))
            if text.starts_with('{') =>
        {
            "the JSON is encoded twice: send the object, and not a string of it"
        }
        (Shape::Text | Shape::Content(_), Json::Object(_) | Json::Array(_)) => {
            "send structured data here as JSON text"
        }
        (Shape::Integer { signed: true }, Json::Number(_) | Json::String(_)) => {
            "use whole milliseconds since 1970"
        }
        (Shape::Pointer, Json::String(_)) => {
            "start each step with `/`, and write `~` as `~0` and `/` as `~1`"
        }
        _ => return None,
    };
    Some(hint.to_owned())
}

/// Whether two names differ only in case and separators.
fn alike(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        let letters = name.bytes().filter(|byte| !b"_- ".contains(byte));
        letters.map(|byte| byte.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}

/// A member's name as Python spells it.
pub(crate) fn snake_case(camel_case: &str) -> String {
    let letters = camel_case.chars().flat_map(|letter| {
        let gap = letter.is_ascii_uppercase().then_some('_');
        gap.into_iter().chain([letter.to_ascii_lowercase()])
    });
    letters.collect()
}
