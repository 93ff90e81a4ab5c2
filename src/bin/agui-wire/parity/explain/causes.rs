//! The mistakes that implementations are known to make, and how to recognise each.

use agui_wire::schema::descriptors::Label;
use agui_wire::wire::Payload::{Delimited, Fixed64, Varint};

use super::scalars::{of_number, of_text};
use crate::anatomy::{Part, Parts, Type};
use crate::input::Framing;
use crate::mistakes::{OLD_ENUM, is_old_number};

pub const LENGTH_PREFIX: &str = "a length is in front of the event; answer with the event alone";
pub const PADDED: &str = "a varint is padded; write each in its shortest form";
pub const FIELD_ORDER: &str = "fields are out of order; write them by ascending number";

pub const EMPTY_KEY: &str = "an empty map key is written out, which every reader takes alike";

const DEFAULT_WRITTEN: &str =
    "a default was written; a field that is not `optional` is left out when empty or 0";

pub fn of_whole(expected: &[u8], actual: &[u8]) -> Option<String> {
    let arm = Parts::of_event(expected).next().and_then(Result::ok);
    let is_prefixed =
        |framing: &Framing| actual.strip_suffix(expected) == Some(&framing.prefix(expected.len()));
    if let Some(framing) = Framing::ALL.into_iter().find(is_prefixed) {
        return Some(format!(
            "{LENGTH_PREFIX}. In a stream too it would be wrong to have {framing}"
        ));
    }
    let cause = match actual {
        [] => "nothing was written",
        [0, _, _, _, rest @ ..] if rest.len() == expected.len() => LENGTH_PREFIX,
        _ if arm.and_then(|arm| arm.bytes()) == Some(actual) => {
            "the envelope is missing; wrap the message in `Event`"
        }
        [b'{', b'"', ..] => "this is JSON, not protobuf",
        _ => return None,
    };
    Some(cause.into())
}

pub fn of_value(expected: &Part<'_>, actual: &Part<'_>) -> Option<&'static str> {
    if !actual.fits() {
        return Some("the wire type is wrong; check the field's type in the .proto file");
    }
    let payloads = (expected.field.payload, actual.field.payload);
    Some(match (expected.meaning.holds, payloads) {
        (Type::Enum(values), (Varint(ours), Varint(theirs)))
            if is_old_number(values, ours, theirs) =>
        {
            OLD_ENUM
        }
        (Type::Enum(_), _) => "wrong enum number; take the numbers from the .proto file",
        (Type::Int64, (Varint(ours), Varint(theirs))) => of_integer(ours as i64, theirs)?,
        (Type::Double, (Fixed64(ours), Fixed64(theirs))) => {
            of_number(f64::from_bits(ours), f64::from_bits(theirs))?
        }
        (Type::Text, (Delimited(ours), Delimited(theirs))) => match str::from_utf8(theirs) {
            Ok(theirs) => of_text(&String::from_utf8_lossy(ours), theirs)?,
            Err(error) => of_encoding(ours, theirs, error.valid_up_to()),
        },
        _ => return None,
    })
}

/// Also finds the field that was written in its place, if there is one.
pub fn of_absence<'p, 'a>(
    of: Type,
    absent: &Part<'_>,
    extras: &[&'p Part<'a>],
) -> (Option<&'p Part<'a>>, String) {
    let first = extras.first().copied();
    let same = extras
        .iter()
        .find(|e| e.field.payload == absent.field.payload);
    if let (Type::Value, Some(other)) = (of, first) {
        let [from, to] = [absent, other].map(|part| format!("`{}`", part.meaning.name));
        return (first, change_of_kind(&from, &to));
    }
    let (substitute, cause) = match (of, absent.meaning.holds) {
        (Type::Struct, _) if first.is_some() => (first, "a key was changed; keys are data"),
        (Type::Struct, _) => (
            None,
            "a key was dropped; every key is data, even with a null",
        ),
        _ if same.is_some() => (same.copied(), "wrong field number; see the .proto file"),
        (Type::Message(message), _) if message.oneof && first.is_some() => {
            (first, "another arm of the oneof was written")
        }
        (_, Type::Enum(values)) if matches!(absent.field.payload, Varint(ours) if is_old_number(values, ours, 0)) => {
            (None, OLD_ENUM)
        }
        (_, Type::Enum(_)) => (
            None,
            "wrong enum number: 0 was chosen, which is not written",
        ),
        _ if is_default(absent) => (
            None,
            "a default was left out; this field is written whenever it is set, even if empty, 0, false or null",
        ),
        _ if absent.meaning.label == Label::Repeated => {
            (None, "the field was dropped, or a list was cut short")
        }
        _ => (None, "the field was dropped"),
    };
    (substitute, cause.into())
}

pub fn change_of_kind(from: &str, to: &str) -> String {
    format!("the value changed its kind, from {from} to {to}")
}

/// An object is a `Struct` in some fields, and in others a `Value` around one.
pub fn of_wrapper(expected: &Part<'_>, actual: &Part<'_>) -> Option<&'static str> {
    const FIELDS: u32 = 1;
    const STRUCT_VALUE: u32 = 5;
    let starts_with = |part: &Part<'_>, number| {
        let first = part.children().and_then(|mut parts| parts.next()?.ok());
        first
            .filter(|it| it.field.number == number)?
            .bytes()
            .map(<[u8]>::len)
    };
    match expected.meaning.holds {
        Type::Value => {
            let is_empty = starts_with(expected, STRUCT_VALUE)? == 0 && actual.bytes()?.is_empty();
            (is_empty || starts_with(actual, FIELDS).is_some()).then_some(
                "a Struct was written where the wire has a Value; put it in `struct_value`",
            )
        }
        Type::Struct => starts_with(actual, STRUCT_VALUE).map(
            |_| "a Value was written where the wire has a Struct; write its `struct_value` alone",
        ),
        _ => None,
    }
}

/// Whether it is a plain scalar field, written once with the value that its absence means.
pub fn is_needless(extra: &Part<'_>, has_siblings: bool) -> bool {
    let is_scalar = extra.meaning.label == Label::Plain && extra.children().is_none();
    is_scalar && !has_siblings && is_default(extra)
}

/// `has_siblings` says that fields of its number were expected, but fewer.
pub fn of_extra(extra: &Part<'_>, has_siblings: bool) -> Option<&'static str> {
    Some(match (extra.meaning.holds, extra.meaning.label) {
        (Type::Unknown, _) => "the schema has no field of this number",
        (_, Label::Repeated) => return None,
        _ if has_siblings => "the field was written twice",
        _ if is_needless(extra, has_siblings) => DEFAULT_WRITTEN,
        (Type::Enum(_), _) => "wrong enum number: 0 was expected, which is not written",
        _ if is_default(extra) => {
            "a default was written; an optional member that is absent or null writes nothing"
        }
        _ => "a member was filled in; an absent one stays absent",
    })
}

pub fn of_map_order(expected: &[Part<'_>], actual: &[Part<'_>]) -> &'static str {
    let is_index = |part: &Part<'_>| {
        let key = String::from_utf8_lossy(part.key());
        key.parse::<u32>()
            .is_ok_and(|n| n < u32::MAX && n.to_string() == key)
    };
    let others = |parts: &[Part<'_>]| {
        let others = parts.iter().filter(|part| !is_index(part));
        others.map(|part| part.key().to_vec()).collect::<Vec<_>>()
    };
    if actual.is_sorted_by_key(Part::key) {
        "sorted keys; the official encoder keeps their order, with array indices first"
    } else if others(expected) == others(actual) {
        "keys that are array indices come first, ascending, as in JavaScript"
    } else {
        "the keys lost their order, as in a hash map"
    }
}

/// The mistake that a group of decoding cases is there to find.
pub fn of_verdict(name: &str) -> Option<&'static str> {
    Some(match name.split_once('/')? {
        ("envelope", "empty") => "an empty frame holds no event, and is malformed",
        ("envelope", "arm-without-base") | ("type", _) => {
            "`base_event` must be there, and its `type` must be that of the arm"
        }
        ("unknown", "arm-truncated") | ("truncated" | "leaf", _) => {
            "a field that is broken or runs past its message makes the frame malformed"
        }
        ("unknown", _) => "an arm that it does not know is an unknown event, to be skipped",
        ("skip" | "group", _) => "unknown fields of every wire type are skipped, if they are whole",
        ("merge", _) => "of a repeated field the last scalar wins, lists append and messages merge",
        ("varint", _) => "a varint has up to 10 bytes, and may be padded",
        ("utf8", _) => "a string must be valid UTF-8, and is not repaired",
        ("depth", _) => "its limit on nesting is too low; each object takes three messages",
        ("outcome" | "unchecked", _) => "a decoder passes on values that it does not know",
        ("message", role) if role.starts_with("robot") && !role.contains("-and-") => {
            "a role that it does not know is passed on, with whichever content it has"
        }
        ("part", kind) if kind.contains("unknown") => {
            "a content part of an unknown kind is dropped, and the rest is kept"
        }
        ("message" | "content", _) => "content has one form, which must suit a known role",
        _ => return None,
    })
}

/// `theirs` stops being UTF-8 at `index`.
fn of_encoding(ours: &[u8], theirs: &[u8], index: usize) -> &'static str {
    let ours = String::from_utf8_lossy(ours);
    match theirs[index..] {
        [0xed, 0xa0..=0xbf, ..] if ours.contains('\u{fffd}') => {
            "the string is not UTF-8; half of a surrogate pair becomes U+FFFD"
        }
        [0xed, 0xa0..=0xbf, ..] => {
            "the string is not UTF-8; a surrogate pair is one character, of four bytes"
        }
        [byte, ..] if ours.contains(char::from(byte)) => "the string is Latin-1, not UTF-8",
        _ => "the string is not UTF-8",
    }
}

fn of_integer(ours: i64, theirs: u64) -> Option<&'static str> {
    Some(match theirs {
        _ if theirs == ((ours << 1) ^ (ours >> 63)) as u64 => {
            "zigzag; the type is int64, not sint64"
        }
        _ if theirs as u32 == ours as u32 => "the number was cut to 32 bits",
        _ => return None,
    })
}

fn is_default(part: &Part<'_>) -> bool {
    match part.field.payload {
        Varint(0) | Fixed64(0) | Delimited([]) => true,
        Delimited(bytes) => matches!(part.meaning.holds, Type::Value) && bytes == b"\x08\0",
        _ => false,
    }
}
