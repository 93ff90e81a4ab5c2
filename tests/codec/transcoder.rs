//! The transcoder gives the bytes, errors and warnings of reading each item and writing it.

use agui_wire::codec::{Format, Reader, Writer};
use agui_wire::{Diagnostics, Event, Limits};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::properties::{limits, piece_lens, stream_text};
use crate::support::cases::{self, encode_cases, unhex};
use crate::support::generate::{binary_edits, damaged, event_text, seeded, text_edits};
use crate::support::laws::assert_transcoding_changes_nothing;
use crate::support::stream::{frame, read, snapshot_json, write};
use crate::traces::BEFORE_1_0;

/// The events that hold objects of the protocol other than patch operations.
const NEVER_TRANSCODED: [&str; 5] = [
    "RUN_STARTED",
    "RUN_FINISHED",
    "RUN_ERROR",
    "SUBAGENT_FINISHED",
    "MESSAGES_SNAPSHOT",
];

/// Short strings take another path when more input follows them.
const PADDING: &str = r#"{"type":"STEP_STARTED","stepName":"Longer than the longest window that is read past the end of a string"}"#;

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn from_frames(texts in vec(event_text(), 1..4), edits in binary_edits(), lens in piece_lens(), limits in limits()) {
        let events = Vec::from_iter(texts.iter().map(|text| Event::from_json(text).unwrap()));
        let input = damaged(write(Format::Frames, &events), &edits);
        assert_transcoding_changes_nothing(Format::Frames, &input, &lens, limits);
    }

    #[test]
    fn from_text(texts in vec((stream_text(), any::<bool>()), 1..4), edits in text_edits(), lens in piece_lens(), limits in limits()) {
        // Generated texts seldom start with their type, so half of them get it in front as well.
        let texts = Vec::from_iter(texts.into_iter().map(|(text, leads)| match Event::from_json(&text) {
            Ok(event) if leads => format!(r#"{{"type":"{}",{}"#, event.tag(), &text[1..]).replacen(&format!(r#","type":"{}""#, event.tag()), "", 1),
            _ => text,
        }));
        for (format, before, after) in [(Format::Json, "", "\n"), (Format::Sse, "data: ", "\n\n")] {
            let input = String::from_iter(texts.iter().map(|text| format!("{before}{text}{after}")));
            assert_transcoding_changes_nothing(format, &damaged(input.into(), &edits), &lens, limits);
        }
    }
}

#[test]
fn whichever_one_byte_is_wrong() {
    let padding = Event::from_json(PADDING).unwrap().encode_to_vec();
    let check = |format, input: &[&[u8]]| {
        assert_transcoding_changes_nothing(format, &input.concat(), &[4096], Limits::default());
    };
    let state = snapshot_json(r#"{"0":[1.5,"é",null],"ab":{"c":true,"d":"e\n"},"ac":-2,"":false}"#);
    let cases = encode_cases().into_iter();
    let cases = cases.filter(|case| case.name.starts_with("all-fields/") && case.json.len() < 400);
    for json in cases.map(|case| case.json).chain([state]) {
        let event = Event::from_json(&json).unwrap();
        let (message, json) = (event.encode_to_vec(), event.to_json().into_bytes());
        for at in 0..message.len() {
            for byte in [0, message[at] ^ 1, message[at] ^ 8, message[at] ^ 0x80] {
                let message = [&message[..at], &[byte], &message[at + 1..]].concat();
                check(Format::Frames, &[&frame(&message), &frame(&padding)]);
            }
        }
        for at in 0..json.len() {
            let (before, after) = (&json[..at], &json[at + 1..]);
            check(Format::Json, &[before, after, b"\n", PADDING.as_bytes()]);
        }
    }
}

#[test]
fn every_case_of_the_corpus_gives_the_official_bytes() {
    for case in encode_cases() {
        let (line, frame) = (case.json + "\n", frame(&unhex(&case.hex)));
        assert_transcoding_changes_nothing(Format::Frames, &frame, &[4096], Limits::default());
        let (mut reader, mut writer) = pair(Format::Json, Format::Frames, line.as_bytes());
        if reader.transcode_usual(&mut writer, &mut Diagnostics::new()) == 1 {
            assert_eq!(writer.as_bytes(), frame, "{}", case.name);
        }
    }
}

#[test]
fn it_takes_every_event_of_which_a_run_has_many() {
    let cases = encode_cases();
    let mut taken = std::collections::BTreeSet::new();
    for event in cases.iter().flat_map(|case| Event::from_json(&case.json)) {
        for (from, to) in [(Format::Sse, Format::Frames), (Format::Frames, Format::Sse)] {
            if declined(from, to, &write(from, std::slice::from_ref(&event))).is_empty() {
                taken.insert((event.tag(), from == Format::Sse));
            }
        }
    }
    assert!(taken.iter().all(|(tag, _)| !NEVER_TRANSCODED.contains(tag)));
    assert_eq!(taken.len(), 2 * (31 - NEVER_TRANSCODED.len()));
}

#[test]
fn it_takes_members_in_any_order() {
    let text = r#"{"type":"TOOL_CALL_ARGS","delta":"{","metadata":{"a":1},"toolCallId":"c","rawEvent":[],"timestamp":7}"#;
    let line = format!("{text}\n");
    let (mut reader, mut writer) = pair(Format::Json, Format::Frames, line.as_bytes());
    assert_eq!(
        reader.transcode_usual(&mut writer, &mut Diagnostics::new()),
        1
    );
    let expected = Event::from_json(text).unwrap().encode_to_vec();
    assert_eq!(writer.as_bytes(), frame(&expected));
}

#[test]
fn it_takes_the_traces_of_real_frameworks() {
    for (name, sse) in cases::traces("corpus/traces") {
        assert_transcoding_changes_nothing(Format::Sse, &sse, &[1000], Limits::default());
        if name.starts_with(BEFORE_1_0) {
            continue;
        }
        let frames = cases::read(&format!("corpus/traces/{name}.bin"));
        assert_transcoding_changes_nothing(Format::Frames, &frames, &[1000], Limits::default());
        let mut declined_tags = declined(Format::Sse, Format::Frames, &sse);
        declined_tags.extend(declined(Format::Frames, Format::Json, &frames));
        declined_tags.retain(|tag| !NEVER_TRANSCODED.contains(tag));
        assert_eq!(declined_tags, [""; 0], "{name}");
    }
}

#[test]
fn lengths_of_every_size_are_written_in_objects_and_patches() {
    // Beyond 65,536 long lengths, the encoder stops noting them and moves the bytes at once.
    let many = format!(
        "[{}]",
        vec![format!(r#"["{}"]"#, "a".repeat(130)); 33_000].join(",")
    );
    let lens = [0, 100, 115, 116, 117, 127, 128, 16_370, 16_384];
    let texts = lens.map(|len| format!(r#""{}""#, "a".repeat(len)));
    let pairs = texts.iter().map(|text| (text, text));
    for (first, second) in pairs.chain([(&many, &texts[6])]) {
        let line = format!(
            r#"{{"type":"STATE_DELTA","rawEvent":{first},"metadata":{{"k":{second}}},"delta":[{{"op":"add","path":"","value":[{second}]}}]}}{}"#,
            "\n"
        );
        assert_eq!(
            declined(Format::Json, Format::Frames, line.as_bytes()),
            [""; 0]
        );
        let (input, whole) = (line.as_bytes(), [line.len()]);
        assert_transcoding_changes_nothing(Format::Json, input, &whole, Limits::default());
    }
}

#[test]
fn an_event_too_large_for_the_official_client_still_warns() {
    let event = Event::text_message_content("m", "a".repeat(10 << 20));
    for (from, to) in [(Format::Sse, Format::Frames), (Format::Frames, Format::Sse)] {
        let input = write(from, std::slice::from_ref(&event));
        let ((mut reader, mut writer), mut diagnostics) =
            (pair(from, to, &input), Diagnostics::new());
        assert_eq!(reader.transcode(&mut writer, &mut diagnostics), Ok(1));
        assert_eq!(diagnostics.warnings().len(), 1);
        assert_eq!(read(to, writer.as_bytes()).items, [event.clone().into()]);
    }
}

fn pair(from: Format, to: Format, input: &[u8]) -> (Reader, Writer) {
    let mut reader = Reader::new(from, Limits::default());
    reader.push(input);
    (reader, Writer::new(to, Limits::default()))
}

/// The types of the events that were left to the ordinary path.
fn declined(from: Format, to: Format, input: &[u8]) -> Vec<&'static str> {
    let ((mut reader, mut writer), diagnostics) = (pair(from, to, input), &mut Diagnostics::new());
    let next = || {
        reader.transcode_usual(&mut writer, diagnostics);
        let item = reader.read(diagnostics).unwrap()?;
        Some(
            item.enforce(&Limits::default(), diagnostics)
                .unwrap()?
                .tag(),
        )
    };
    std::iter::from_fn(next).collect()
}
