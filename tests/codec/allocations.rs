//! A token event costs no allocation once the buffers have grown.

use std::collections::BTreeMap;
use std::hint::black_box;

use agui_wire::codec::{Format, Reader, Writer};
use agui_wire::pipeline::Normalizer;
use agui_wire::{Diagnostics, Event, Json, Limits, Value};
use serde::de::IgnoredAny;

use crate::support::stream::{FORMATS, write};

fn tokens() -> Vec<Event<'static>> {
    let texts = [
        r#"{"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"plain"}"#,
        r#"{"type":"TEXT_MESSAGE_CONTENT","timestamp":1767225600000,"messageId":"m","delta":"line\n\u0001語😀"}"#,
        r#"{"type":"TOOL_CALL_ARGS","subagentRunId":"s","toolCallId":"c","delta":"{\"city\":\""}"#,
        r#"{"type":"REASONING_MESSAGE_CONTENT","messageId":"r","delta":""}"#,
        r#"{"type":"TEXT_MESSAGE_CHUNK","messageId":"m","role":"assistant","delta":"chunk"}"#,
        r#"{"type":"TEXT_MESSAGE_CONTENT","rawEvent":{"a":[1,"x"],"b":{}},"metadata":{"k":0.5},"messageId":"m","delta":"raw"}"#,
    ];
    texts.map(|text| Event::from_json(text).unwrap()).into()
}

fn steady_allocations(mut round: impl FnMut()) -> u64 {
    (0..100).for_each(|_| round());
    allocation_counter::measure(|| (0..100).for_each(|_| round())).count_total
}

/// Converts the tokens again and again, as they arrive whole and in pieces that cut through them.
fn assert_no_allocation(from: Format, to: Format) {
    let (input, expected) = (write(from, &tokens()), write(to, &tokens()));
    for piece_len in [input.len(), 50, 1] {
        let limits = Limits::default();
        let (mut reader, mut normalizer, mut writer) = (
            Reader::new(from, limits),
            Normalizer::new(limits),
            Writer::new(to, limits),
        );
        let mut diagnostics = Diagnostics::new();
        let allocations = steady_allocations(|| {
            for piece in input.chunks(piece_len) {
                reader.push(piece);
                while let Some(item) = reader.read(&mut diagnostics).unwrap() {
                    let event = normalizer
                        .normalize(item, &mut diagnostics)
                        .unwrap()
                        .unwrap();
                    writer.write(&event, &mut diagnostics).unwrap();
                }
            }
            assert_eq!(writer.as_bytes(), expected);
            writer.clear();
        });
        assert_eq!(
            allocations, 0,
            "{from:?} to {to:?} in pieces of {piece_len}"
        );
    }
}

#[test]
fn the_counter_counts() {
    assert_eq!(steady_allocations(|| drop(black_box(vec![1]))), 100);
}

#[test]
fn encode() {
    let (events, mut diagnostics) = (tokens(), Diagnostics::new());
    for format in FORMATS {
        let mut writer = Writer::new(format, Limits::default());
        let allocations = steady_allocations(|| {
            writer.clear();
            events
                .iter()
                .for_each(|event| writer.write(event, &mut diagnostics).unwrap());
        });
        assert_eq!(allocations, 0, "{format:?}");
    }
}

#[test]
fn decode() {
    for event in tokens() {
        let message = event.encode_to_vec();
        assert_eq!(
            steady_allocations(|| assert_eq!(Event::decode(&message).unwrap(), event)),
            0,
            "{event:?}"
        );
    }
    assert_no_allocation(Format::Frames, Format::Frames);
}

#[test]
fn json_to_frame() {
    assert_no_allocation(Format::Sse, Format::Frames);
    assert_no_allocation(Format::Json, Format::Frames);
}

#[test]
fn frame_to_json() {
    assert_no_allocation(Format::Frames, Format::Sse);
    assert_no_allocation(Format::Frames, Format::Json);
}

#[test]
fn transcode() {
    let patch = r#"{"type":"STATE_DELTA","delta":[{"op":"add","path":"/a","value":{"b":[1]}}]}"#;
    let events = [tokens(), vec![Event::from_json(patch).unwrap()]].concat();
    for (from, to) in [(Format::Sse, Format::Frames), (Format::Frames, Format::Sse)] {
        let (input, limits) = (write(from, &events), Limits::default());
        let (mut reader, mut writer) = (Reader::new(from, limits), Writer::new(to, limits));
        let allocations = steady_allocations(|| {
            writer.clear();
            reader.push(&input[..]);
            let written = reader.transcode(&mut writer, &mut Diagnostics::new());
            assert_eq!(written, Ok(events.len()));
        });
        assert_eq!(allocations, 0, "{from:?}");
    }
}

#[test]
fn serde_builds_no_tree() {
    let count = |call: &dyn Fn()| allocation_counter::measure(call).count_total;
    let rows = vec![(7, [("key", true)].into_iter().collect::<BTreeMap<_, _>>()); 5_000];
    let value = Value::from_serde(&rows).unwrap();
    // Buffers double a few dozen times, while a tree would allocate for each row.
    assert!(count(&|| drop(Value::from_serde(&rows).unwrap())) < 50);
    assert_eq!(
        count(&|| drop(value.to_serde::<Vec<(u8, IgnoredAny)>>().unwrap())),
        1
    );
    for text in [
        format!(r#"{{"type":"STATE_SNAPSHOT","snapshot":{value}}}"#),
        format!(r#"{{"snapshot":{value},"type":"STATE_SNAPSHOT"}}"#),
    ] {
        assert!(count(&|| drop(serde_json::from_str::<Event>(&text).unwrap())) < 50);
    }
    // Its two strings.
    let token = r#"{"delta":"a","messageId":"m","type":"TEXT_MESSAGE_CONTENT"}"#;
    assert_eq!(
        count(&|| drop(serde_json::from_str::<Event>(token).unwrap())),
        2
    );
}

#[test]
fn many_nested_objects_take_little_more_than_their_encoding() {
    // Every tenth is long enough for lengths of three bytes.
    let nested = |index: usize| {
        let text = "a".repeat(if index.is_multiple_of(10) { 16_000 } else { 0 });
        format!("{}\"{text}\"{}", "{\"a\":".repeat(99), "}".repeat(99))
    };
    let text = format!("[{}]", Vec::from_iter((0..2_000).map(nested)).join(","));
    let tree: Json = text.parse().unwrap();

    let mut value = Value::NULL;
    let counted = allocation_counter::measure(|| value = Value::try_from(&tree).unwrap());
    assert!(
        counted.bytes_max < 3 * value.as_bytes().len() as u64,
        "{counted:?}"
    );
    assert!(value == text.parse().unwrap() && value.to_string() == text);
}
