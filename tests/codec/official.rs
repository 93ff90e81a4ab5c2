//! The AG-UI project's test data and its npm package, neither of which is in this repository.

use agui_wire::codec::{Document, Format};
use agui_wire::{Diagnostics, Error, Event, Json, Limits, WarningKind, event};
use serde::Deserialize;

use crate::corpus::{assert_crosses_pb, assert_decodes, assert_encodes};
use crate::support::cases::{self, EncodeCase, by_value, load, unhex};
use crate::support::node::{self, official_decode, official_encode};
use crate::support::stream::{convert, data_lines, encode, frame};
use crate::traces::{BEFORE_1_0, THINKING, assert_tuned_both_ways};

#[derive(Deserialize)]
struct DocumentCase {
    name: String,
    definition: String,
    json: String,
}

#[test]
#[ignore = "needs ../shared"]
fn official_events_match_byte_for_byte() {
    for case in load::<EncodeCase>("../shared/official/events.jsonl") {
        assert_encodes(&case);
        assert_decodes(&case);
        assert_crosses_pb(&case);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn no_invalid_document_passes_in_silence() {
    for case in load::<DocumentCase>("../shared/official/invalid.jsonl") {
        let mut diagnostics = Diagnostics::new();
        let (strict, lenient) = read_as(&case, &mut diagnostics);
        assert!(strict.is_err(), "{}", case.name);
        assert!(
            lenient.is_err() || !diagnostics.warnings().is_empty(),
            "{}",
            case.name
        );
        if case.definition.ends_with("Event")
            && let Ok(converted) = encode(&case.json)
        {
            use WarningKind::{NullOptional, UnknownEvent, UnknownMember, UnknownValue};
            let excused = |(kind, _): &(WarningKind, &str)| {
                matches!(
                    kind,
                    NullOptional | UnknownEvent { .. } | UnknownMember { .. } | UnknownValue { .. }
                )
            };
            assert!(
                converted.warned().iter().any(excused),
                "{}: {converted:?}",
                case.name
            );
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn other_valid_documents_come_back_unchanged() {
    for case in load::<DocumentCase>("../shared/official/other.jsonl") {
        let mut diagnostics = Diagnostics::new();
        let (strict, lenient) = read_as(&case, &mut diagnostics);
        let json = strict.unwrap_or_else(|error| panic!("{}: {error}", case.name));
        assert_eq!(by_value(&json), by_value(&case.json), "{}", case.name);
        assert_eq!(
            (lenient, diagnostics.warnings()),
            (Ok(Some(json)), &[][..]),
            "{}",
            case.name
        );
    }
}

#[test]
#[ignore = "needs ../shared and Node"]
fn every_trace_encodes_as_the_npm_package_does() {
    for (name, sse) in cases::traces("../shared/traces") {
        let ours = convert(Format::Sse, Format::Frames, &sse).unwrap();
        // The package cannot encode THINKING_* events, so it gets our translation of them.
        let texts = if name == THINKING {
            ours.events.iter().map(Event::to_json).collect()
        } else {
            data_lines(&sse)
        };
        let theirs: Vec<u8> = official_encode(&texts)
            .iter()
            .flat_map(|hex| frame(&unhex(hex)))
            .collect();
        assert!(ours.bytes == theirs, "{name}");
        if !name.starts_with(BEFORE_1_0) {
            assert_tuned_both_ways(&name, &sse, &theirs);
        }
    }
}

#[test]
#[ignore = "needs ../shared and Node"]
fn random_events_match_the_npm_package_in_both_directions() {
    let texts = node::run(
        &[
            "../shared/tools/gen-events.mjs",
            "../shared/official/schema.json",
            "agui-wire",
            "20000",
        ],
        &[],
    );
    assert_eq!(texts.len(), 20_000);
    let encoded = official_encode(&texts);
    let decoded = official_decode(&encoded);
    for (index, ((json, hex), decoded)) in texts.into_iter().zip(encoded).zip(decoded).enumerate() {
        let case = EncodeCase {
            name: format!("event {index}, {json}"),
            json,
            hex,
            decoded,
        };
        assert_encodes(&case);
        assert_decodes(&case);
        assert_crosses_pb(&case);
    }
}

/// The document written back as JSON after a strict reading, and after a lenient one.
type Readings = (Result<String, Error>, Result<Option<String>, Error>);

fn read_as(case: &DocumentCase, diagnostics: &mut Diagnostics) -> Readings {
    fn read<'a, T: Document<'a>>(text: &'a str, diagnostics: &mut Diagnostics) -> Readings {
        let lenient = T::from_open(
            text.parse::<Json>().unwrap(),
            &Limits::default(),
            diagnostics,
        );
        (
            T::from_json(text).map(|document| document.to_json()),
            lenient.map(|document| document.map(|document| document.to_json())),
        )
    }
    macro_rules! by_definition {
        ($($name:ident)*) => {
            match case.definition.as_str() {
                $(stringify!($name) => read::<event::$name>(&case.json, diagnostics),)*
                other => panic!("{}: no type is listed for {other}", case.name),
            }
        };
    }
    by_definition! {
        ActivitySnapshotEvent CustomEvent FileSource Interrupt MessagesSnapshotEvent RawEvent
        ReasoningEncryptedValueEvent ReasoningMessageStartEvent ResumeEntry RunAgentInput
        RunErrorEvent RunFinishedEvent StateDeltaEvent StateSnapshotEvent SubagentErrorEvent
        SubagentFinishedEvent SubagentStartedEvent TextMessageContentEvent TextMessageEndEvent Tool
        ToolCallChunkEvent ToolCallResultEvent ToolCallStartEvent ToolMessage UserMessage
    }
}
