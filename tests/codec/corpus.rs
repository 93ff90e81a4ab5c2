//! The corpus, byte for byte.

use agui_wire::codec::{Document, Format, Item, Reader};
use agui_wire::value::View;
use agui_wire::{Diagnostics, Error, Event, Limits, Value, WarningKind, pb};
use prost::Message as _;

use crate::support::cases::{EncodeCase, by_value, decode_cases, encode_cases, unhex};
use crate::support::stream::{Converted, convert, encode, frame};

#[test]
fn json_encodes_to_the_official_bytes() {
    encode_cases().iter().for_each(assert_encodes);
}

#[test]
fn official_bytes_decode_to_the_official_json() {
    encode_cases().iter().for_each(assert_decodes);
}

#[test]
fn prost_messages_read_and_write_the_official_bytes() {
    encode_cases().iter().for_each(assert_crosses_pb);
}

#[test]
fn events_survive_json_and_serde() {
    for EncodeCase { name, json, .. } in encode_cases() {
        let event = encode(&json).unwrap().events.remove(0);
        assert_eq!(
            Event::from_json(&event.to_json()).as_ref(),
            Ok(&event),
            "{name}"
        );
        let text = serde_json::to_string(&event).unwrap();
        assert_eq!(by_value(&text), by_value(&event.to_json()), "{name}");
        assert_eq!(
            serde_json::from_str::<Event>(&text).unwrap(),
            event,
            "{name}"
        );
    }
}

#[test]
fn our_own_json_takes_the_tuned_lane() {
    for EncodeCase { name, hex, .. } in encode_cases() {
        let bytes = unhex(&hex);
        let event = Event::decode(&bytes).unwrap();
        let mut line = b"data: ".to_vec();
        event.write_json(&mut line);
        // This is sound, and is left to the general lane by design.
        let has_extra_member = format!("{event:?}").contains("extra: Some(");
        let mut reader = Reader::new(Format::Sse, Limits::default());
        reader.push(&[&line[..], b"\n\n"].concat()[..]);
        let mut items = Vec::new();
        let keep = |item: &mut Item<'_>, _: &mut Diagnostics| {
            items.push(item.clone().into_owned());
            Ok::<_, Error>(())
        };
        reader.for_each(&mut Diagnostics::new(), keep).unwrap();
        match &items[..] {
            [Item::Open(_)] if has_extra_member => {}
            items => assert_eq!(items, [event.into()], "{name}"),
        }
    }
}

#[test]
fn frames_get_an_allowed_verdict_in_both_lanes() {
    let limits = Limits::default();
    for case in decode_cases() {
        let (name, bytes) = (&case.name, unhex(&case.hex));
        for item in [
            Item::decode(&bytes, &limits, &mut Diagnostics::new()),
            Item::decode_general(&bytes, &limits, &mut Diagnostics::new()),
        ] {
            let (verdict, json) = match &item {
                Ok(Item::Event(event)) => ("event", Some(event.to_json())),
                Ok(Item::Open(json)) => ("event", Some(json.to_string())),
                Ok(Item::NewerFrame(frame)) => ("event", Some(frame.json().to_string())),
                Ok(Item::UnknownFrame(_)) => ("unknown", None),
                Ok(other) => panic!("{name}: {other:?}"),
                Err(error) if error.is_truncated() => {
                    panic!("{name}: the frame is whole, but {error}")
                }
                Err(_) => ("malformed", None),
            };
            assert!(
                case.allowed.iter().any(|allowed| allowed == verdict),
                "{name}: {item:?}"
            );
            if let (Some(json), Some(expected)) = (json, &case.decoded) {
                assert_eq!(by_value(&json), by_value(expected), "{name}");
            }
        }
    }
}

pub fn assert_encodes(case: &EncodeCase) {
    let name = &case.name;
    let encoded = encode(&case.json).unwrap_or_else(|error| panic!("{name}: {error}"));
    let [event] = &encoded.events[..] else {
        panic!("{name}: {encoded:?}")
    };
    assert_eq!(encoded.bytes, frame(&unhex(&case.hex)), "{name}");
    let alone = event.encode_to_vec();
    assert_eq!(event.encoded_len(), alone.len(), "{name}");
    match is_beyond_protobuf(&case.json, &encoded) {
        true => assert_eq!(Event::decode(&alone).as_ref(), Ok(event), "{name}"),
        false => assert_eq!(hex::encode(alone), case.hex, "{name}"),
    }
}

/// Whether the event has an integer beyond ±2^53, or a patch member that the writer had to drop.
/// The input decides, because our JSON writes a double such as 6e20 with the digits of an integer.
fn is_beyond_protobuf(json: &str, encoded: &Converted) -> bool {
    fn has_long_integer(view: View<'_>) -> bool {
        match view {
            View::Integer(_) => true,
            View::Array(mut elements) => elements.any(has_long_integer),
            View::Object(mut entries) => entries.any(|(_, value)| has_long_integer(value)),
            _ => false,
        }
    }
    let mut warnings = encoded.warnings.iter();
    // Half of a surrogate pair is no `Value`, and such a case must give the official bytes.
    json.parse::<Value>()
        .is_ok_and(|it| has_long_integer(it.view()))
        || warnings.any(|it| matches!(it.kind(), WarningKind::NotCarried { .. }))
}

pub fn assert_decodes(case: &EncodeCase) {
    let (name, bytes) = (&case.name, unhex(&case.hex));
    let event = Event::decode(&bytes).unwrap_or_else(|error| panic!("{name}: {error}"));
    assert_eq!(
        by_value(&event.to_json()),
        by_value(&case.decoded),
        "{name}"
    );
    assert_eq!(hex::encode(event.encode_to_vec()), case.hex, "{name}");
    for format in [Format::Sse, Format::Json] {
        let text = convert(Format::Frames, format, &frame(&bytes))
            .unwrap()
            .bytes;
        assert_eq!(
            convert(format, Format::Frames, &text).unwrap().bytes,
            frame(&bytes),
            "{name}"
        );
    }
}

pub fn assert_crosses_pb(case: &EncodeCase) {
    let (name, bytes) = (&case.name, unhex(&case.hex));
    let message = pb::Event::decode(&bytes[..]).unwrap_or_else(|error| panic!("{name}: {error}"));
    assert_eq!(hex::encode(message.encode_to_vec()), case.hex, "{name}");
    let encoded = encode(&case.json).unwrap();
    let converted = pb::Event::from(&encoded.events[0]);
    match is_beyond_protobuf(&case.json, &encoded) {
        true => assert_eq!(
            Event::try_from(converted).as_ref(),
            Ok(&encoded.events[0]),
            "{name}"
        ),
        false => assert_eq!(converted, message, "{name}"),
    }
    let event = Event::try_from(message).unwrap_or_else(|error| panic!("{name}: {error}"));
    assert_eq!(
        by_value(&event.to_json()),
        by_value(&case.decoded),
        "{name}"
    );
    assert_eq!(hex::encode(event.encode_to_vec()), case.hex, "{name}");
}
