//! The usual mistakes of a new implementation in an event. Those in its framing are [`Framing`]s.
//!
//! [`Framing`]: crate::input::Framing

use agui_wire::schema::descriptors::{EVENT, EVENT_TYPE, Enum};
use agui_wire::{Error, ErrorKind, Json};

use crate::failure::add_hint;

pub const PROTOBUF_JSON: &str = "this is protobuf's own JSON, which AG-UI does not use; \
    an event is one flat object with a `type`, as in {\"type\":\"RUN_STARTED\",…}";

pub const OLD_ENUM: &str = "wrong enum number, as from before 1.0, when `EventType` had none for chunks \
    and later events; generate the code again from the .proto files of 1.0";

/// The first number that `EventType` did not have before 1.0. It ended at 15, and later at 18.
const FIRST_NEW_NUMBER: u64 = 19;

/// Whether an event that is new to the enum was written under one of the older numbers.
pub fn is_old_number(values: &Enum, right: u64, written: u64) -> bool {
    values.name == EVENT_TYPE.name && right >= FIRST_NEW_NUMBER && written < FIRST_NEW_NUMBER
}

/// Whether `json` mirrors the protobuf messages, with the envelope or without it.
pub fn is_protobuf_json(json: &Json) -> bool {
    let has_base = |json: &Json| json.get("baseEvent").or(json.get("base_event")).is_some();
    let mut members = json.as_object().into_iter().flat_map(|it| it.iter());
    let is_event =
        |(key, arm): (&str, &Json)| has_base(arm) || (is_arm(key) && arm.as_object().is_some());
    json.get("type").is_none() && (has_base(json) || members.any(is_event))
}

/// Whether a key names an arm of the envelope, in either spelling that protobuf's JSON has.
fn is_arm(key: &str) -> bool {
    let key = key.replace('_', "");
    (EVENT.fields.iter()).any(|arm| arm.name.replace('_', "").eq_ignore_ascii_case(&key))
}

/// Whether the first key in the start of an input is an arm of the envelope, with an object in it.
fn opens_with_arm(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text).replace(char::is_whitespace, "");
    let key = text
        .split_once("{\"")
        .and_then(|(_, rest)| rest.split_once("\":{"));
    key.is_some_and(|(key, _)| is_arm(key))
}

/// Adds the mistake that an error shows, if any. `text` is the input that it was found in.
pub fn explain(error: Error, text: &[u8]) -> Error {
    let has = |key: &str| memchr::memmem::find(text, key.as_bytes()).is_some();
    let mistake = match error.kind() {
        ErrorKind::MissingMember { member: "type", .. } => {
            let har =
                has("\"log\"").then_some("if this is a HAR file, make `log` its first member");
            (has("\"baseEvent\"") || has("\"base_event\"") || opens_with_arm(text))
                .then_some(PROTOBUF_JSON)
                .or(har)
        }
        ErrorKind::InvalidProtobuf {
            event_types: Some([envelope, base]),
            ..
        } => is_old_number(&EVENT_TYPE, *envelope as u64, *base as u64).then_some(OLD_ENUM),
        ErrorKind::InvalidProtobuf { .. } if text.get(4..6) == Some(b"{\"") => {
            Some("the frame holds JSON; it must hold a protobuf `Event`")
        }
        _ => None,
    };
    mistake.into_iter().fold(error, add_hint)
}
