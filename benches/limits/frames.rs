//! Frames that no encoder would write, put together by field number.

use prost::encoding::{WireType, encode_key, encode_varint};

/// In a `Value`.
pub const OBJECT: u32 = 5;
pub const ARRAY: u32 = 6;
/// In a `ListValue` or a `Struct`.
pub const ITEM: u32 = 1;
/// A `Value` that is null.
pub const NULL: &[u8] = b"\x08\x00";
/// Field 15, which no message has.
pub const UNKNOWN: &[u8] = b"\x78\x00";

pub fn field(number: u32, payload: &[u8]) -> Vec<u8> {
    [&header(number, payload.len()), payload].concat()
}

pub fn run_started() -> Vec<u8> {
    event(12, 11, &[field(2, b"t"), field(3, b"r")].concat())
}

pub fn state_snapshot(value: &[u8]) -> Vec<u8> {
    event(7, 6, &field(2, value))
}

/// A snapshot of an array that has `value` this many `times`.
pub fn array_snapshot(value: &[u8], times: usize) -> Vec<u8> {
    state_snapshot(&field(ARRAY, &field(ITEM, value).repeat(times)))
}

pub fn messages_snapshot(message: &[u8], times: usize) -> Vec<u8> {
    event(9, 8, &field(2, message).repeat(times))
}

/// A `Value` of arrays inside one another, with a null in the middle.
pub fn nested_arrays(depth: usize) -> Vec<u8> {
    // Each length depends on all that is inside it, so the bytes are made last to first.
    let mut reversed = Vec::from_iter(NULL.iter().rev().copied());
    for number in [ITEM, ARRAY].repeat(depth) {
        reversed.extend(header(number, reversed.len()).iter().rev());
    }
    reversed.reverse();
    reversed
}

/// `arm` is the event's field in the envelope, and `kind` its number in `EventType`.
fn event(arm: u32, kind: u8, fields: &[u8]) -> Vec<u8> {
    let message = field(arm, &[&field(1, &[0x08, kind]), fields].concat());
    [&(message.len() as u32).to_be_bytes(), &message[..]].concat()
}

fn header(number: u32, length: usize) -> Vec<u8> {
    let mut header = Vec::new();
    encode_key(number, WireType::LengthDelimited, &mut header);
    encode_varint(length as u64, &mut header);
    header
}
