//! Streams recorded from real frameworks.

use agui_wire::codec::{Format, Item};
use agui_wire::{Event, WarningKind};

use crate::support::cases::{self, by_value};
use crate::support::stream::{convert, data_lines, read};

/// Their names say that they were recorded with ag-ui-protocol 0.1.10.
pub const BEFORE_1_0: &str = "pydanticai0110";
pub const THINKING: &str = "pydanticai0110-thinking";

fn trace(name: &str, extension: &str) -> Vec<u8> {
    cases::read(&format!("corpus/traces/{name}.{extension}"))
}

#[test]
fn traces_encode_to_the_official_frames() {
    for (name, sse) in cases::traces("corpus/traces")
        .iter()
        .filter(|(name, _)| *name != THINKING)
    {
        assert!(
            convert(Format::Sse, Format::Frames, sse).unwrap().bytes == trace(name, "bin"),
            "{name}"
        );
    }
}

#[test]
fn current_traces_go_there_and_back_in_the_tuned_lane() {
    for (name, sse) in cases::traces("corpus/traces")
        .iter()
        .filter(|(name, _)| !name.starts_with(BEFORE_1_0))
    {
        assert_tuned_both_ways(name, sse, &trace(name, "bin"));
    }
}

#[test]
fn null_optionals_are_left_out_with_a_warning() {
    let converted = convert(
        Format::Sse,
        Format::Sse,
        &trace("pydanticai0110-nulls", "sse"),
    )
    .unwrap();
    assert!(
        converted
            .warned()
            .contains(&(WarningKind::NullOptional, "/timestamp"))
    );
    assert!(
        converted
            .warnings
            .iter()
            .all(|warning| *warning.kind() == WarningKind::NullOptional)
    );
}

#[test]
fn thinking_events_become_reasoning_events() {
    let sse = trace(THINKING, "sse");
    let converted = convert(Format::Sse, Format::Frames, &sse).unwrap();
    assert!(
        converted
            .warnings
            .iter()
            .any(|warning| matches!(warning.kind(), WarningKind::RetiredEvent { .. }))
    );
    let events = convert(Format::Frames, Format::Json, &converted.bytes)
        .unwrap()
        .events;
    let sent = data_lines(&sse);
    assert_eq!(events.len(), sent.len());

    let mut open_message = None;
    for (event, sent) in events.iter().zip(sent) {
        let sent: serde_json::Value = serde_json::from_str(&sent).unwrap();
        let successor = sent["type"]
            .as_str()
            .unwrap()
            .replace("THINKING_TEXT", "REASONING")
            .replace("THINKING", "REASONING");
        assert_eq!(event.tag(), successor);
        match event {
            Event::ReasoningMessageStart(_) => open_message = event.message_id(),
            Event::ReasoningMessageContent(content) => {
                assert_eq!(event.message_id(), open_message);
                assert_eq!(sent["delta"], *content.delta);
            }
            Event::ReasoningMessageEnd(_) => assert_eq!(event.message_id(), open_message.take()),
            _ => {}
        }
    }
}

pub fn assert_tuned_both_ways(name: &str, sse: &[u8], frames: &[u8]) {
    let sent = data_lines(sse);
    for (format, input) in [(Format::Sse, sse), (Format::Frames, frames)] {
        let transcript = read(format, input);
        assert_eq!(
            (
                transcript.error,
                transcript.warnings,
                transcript.items.len()
            ),
            (None, vec![], sent.len()),
            "{name}"
        );
        for (item, sent) in transcript.items.iter().zip(&sent) {
            let Item::Event(event) = item else {
                panic!("{name}: the tuned lane declined {item:?}")
            };
            assert_eq!(
                essence(&event.to_json()),
                essence(sent),
                "{name} as {format:?}"
            );
        }
    }
}

/// Protobuf cannot tell an empty list of tool calls from none.
fn essence(json: &str) -> String {
    by_value(json).replace(r#","toolCalls":[]"#, "")
}
