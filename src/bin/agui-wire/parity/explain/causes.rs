//! The mistakes that implementations are known to make, and how to recognise each.

use agui_wire::schema::descriptors::Label;
use agui_wire::wire::Payload::{Delimited, Fixed64, Varint};

use crate::anatomy::{Part, Parts, Type};
use crate::input::Framing;
use crate::mistakes::{OLD_ENUM, is_old_number};

pub const LENGTH_PREFIX: &str = "a length is in front of the event; answer with the event alone";
pub const PADDED: &str = "a varint is padded; write each in its shortest form";
pub const FIELD_ORDER: &str = "fields are out of order; write them by ascending number";

pub const DEFAULT_WRITTEN: &str =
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
) -> (Option<&'p Part<'a>>, &'static str) {
    let first = extras.first().copied();
    let same = extras
        .iter()
        .find(|e| e.field.payload == absent.field.payload);
    match (of, absent.meaning.holds) {
        (Type::Struct, _) if first.is_some() => (first, "a key was changed; keys are data"),
        (Type::Struct, _) => (
            None,
            "a key was dropped; every key is data, even with a null",
        ),
        (Type::Value, _) if first.is_some() => (first, "the value changed its kind"),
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
        _ => (None, "the field was dropped"),
    }
}

/// `has_siblings` says that fields of its number were expected, but fewer.
pub fn of_extra(extra: &Part<'_>, has_siblings: bool) -> Option<&'static str> {
    let is_message = extra.children().is_some();
    Some(match (extra.meaning.holds, extra.meaning.label) {
        (Type::Unknown, _) => "the schema has no field of this number",
        (_, Label::Repeated) => return None,
        _ if has_siblings => "the field was written twice",
        (_, Label::Plain) if is_default(extra) && !is_message => DEFAULT_WRITTEN,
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

pub fn of_number(ours: f64, theirs: f64) -> Option<&'static str> {
    Some(match () {
        _ if ours == theirs => "zero lost or gained its sign",
        _ if theirs == f64::from(ours as f32) => "the number passed through a 32-bit float",
        _ if ours.to_bits().abs_diff(theirs.to_bits()) <= 2 => {
            "the number was not rounded to the nearest double"
        }
        _ if theirs == ours.trunc() => "the number passed through an integer",
        _ => return None,
    })
}

pub fn of_text(ours: &str, theirs: &str) -> Option<&'static str> {
    Some(match theirs {
        _ if ours.strip_prefix('\u{feff}') == Some(theirs) => "a leading U+FEFF is content",
        _ if ours.trim() == theirs => "the string was trimmed",
        _ if ours.split('\0').next() == Some(theirs) => "the string was cut at a NUL",
        _ if ours.contains('\u{fffd}') => "each half of a surrogate pair becomes one U+FFFD",
        _ if theirs
            .chars()
            .map(u32::from)
            .eq(ours.bytes().map(u32::from)) =>
        {
            "UTF-8 was read as Latin-1"
        }
        "null" | "undefined" | "None" | "nil" => "an absent value was turned into text",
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
