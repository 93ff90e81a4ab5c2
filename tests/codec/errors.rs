//! An error names the event, its position and the path inside it.

use agui_wire::codec::{Format, Reader};
use agui_wire::{Diagnostics, Error, ErrorKind, Event, Limits, WarningKind};

use crate::support::stream::{FORMATS, convert, encode, field, frame, write};

const GOOD: &str = r#"{"type":"STEP_STARTED","stepName":"s"}"#;
const BAD: &str = r#"{"type":"MESSAGES_SNAPSHOT","messages":[{"id":"a","role":"assistant","toolCalls":[{"id":"c","type":"function","function":{"name":"f","arguments":{}}}]}]}"#;

fn error_of(format: Format, input: impl AsRef<[u8]>) -> Error {
    convert(format, Format::Frames, input.as_ref()).unwrap_err()
}

#[test]
fn a_wrong_value_in_sse() {
    let error = error_of(
        Format::Sse,
        format!("data: {GOOD}\n\n: note\n\ndata: {BAD}\n\n"),
    );
    let expected = "event 2 (MESSAGES_SNAPSHOT), line 5, at /messages/0/toolCalls/0/function/arguments: expected a string, found an object";
    assert!(error.to_string().starts_with(expected), "{error}");
}

#[test]
fn a_missing_member_in_json_lines() {
    let error = error_of(
        Format::Json,
        format!(
            "{GOOD}\n\n{GOOD}\n{}\n",
            GOOD.replace("stepName", "step_name")
        ),
    );
    assert_eq!(
        (
            error.position().event(),
            error.position().line(),
            error.path()
        ),
        (Some(3), Some(4), "/stepName")
    );
    assert!(matches!(
        error.kind(),
        ErrorKind::MissingMember {
            member: "stepName",
            ..
        }
    ));
    assert!(error.hint().unwrap().contains("step_name"), "{error}");
}

#[test]
fn broken_json_in_a_pretty_printed_array() {
    let error = error_of(
        Format::Json,
        format!("[\n{GOOD},\n{{\n\"type\": \"RAW\",\n\"event\": {{\"a/b\": [1, oops]}}\n}}\n]"),
    );
    assert!(
        matches!(error.kind(), ErrorKind::InvalidJson { .. }),
        "{error}"
    );
    assert_eq!(
        (
            error.position().event(),
            error.position().line(),
            error.path()
        ),
        (Some(2), Some(5), "/event/a~1b/1")
    );
}

#[test]
fn invalid_utf8_in_text() {
    let on_its_first_line = &b"\n{\"type\":\"\xff\"}\n"[..];
    let on_its_third_line = &b"\n{\n\"type\":\n\"\xff\"}\n"[..];
    for (second, line) in [(on_its_first_line, 2), (on_its_third_line, 4)] {
        let error = error_of(Format::Json, [GOOD.as_bytes(), second].concat());
        assert_eq!(
            (
                error.kind(),
                error.position().event(),
                error.position().line()
            ),
            (&ErrorKind::InvalidUtf8, Some(2), Some(line))
        );
    }
}

#[test]
fn invalid_utf8_in_a_frame() {
    let mut input = write(
        Format::Frames,
        &[
            Event::step_started("s"),
            Event::text_message_content("m", "ab"),
        ],
    );
    *input.last_mut().unwrap() = 0xff;
    let error = error_of(Format::Frames, &input);
    assert_eq!(
        (
            error.position().event(),
            error.position().byte(),
            error.path()
        ),
        (Some(2), Some(input.len() as u64 - 1), "/delta")
    );
    assert_eq!(*error.kind(), ErrorKind::InvalidUtf8);
}

#[test]
fn a_missing_member_in_a_frame() {
    let first = write(Format::Frames, &[Event::step_started("s")]);
    let error = error_of(
        Format::Frames,
        [first.clone(), frame(&field(7, &field(1, &[0x08, 6])))].concat(),
    );
    let expected = format!(
        "event 2 (STATE_SNAPSHOT), byte {}, at /snapshot: the required member `snapshot` is missing",
        first.len()
    );
    assert!(error.to_string().starts_with(&expected), "{error}");
}

#[test]
fn text_read_as_frames_gets_a_hint() {
    let error = error_of(Format::Frames, format!("data: {GOOD}\n\n"));
    assert!(error.hint().unwrap().contains("SSE"), "{error}");
}

#[test]
fn a_failed_reader_stays_failed() {
    for format in FORMATS {
        let (mut reader, mut diagnostics) =
            (Reader::new(format, Limits::default()), Diagnostics::new());
        reader.push(&b"data: }\n\n"[..]);
        let error = reader.read(&mut diagnostics).unwrap_err();
        reader.push(&write(format, &[Event::step_started("s")])[..]);
        assert_eq!(reader.read(&mut diagnostics), Err(error));
    }
}

#[test]
fn a_repeated_warning_is_counted_at_its_first_position() {
    let odd = GOOD.replace('}', r#","extra":1}"#);
    let warnings = encode(&format!("{GOOD}\n{odd}\n{odd}\n")).unwrap().warnings;
    let [warning] = &warnings[..] else {
        panic!("{warnings:?}")
    };
    assert!(matches!(warning.kind(), WarningKind::UnknownMember { .. }));
    assert_eq!(
        (warning.position().event(), warning.path(), warning.count()),
        (Some(2), "/extra", 2)
    );
}

#[test]
fn a_peers_text_is_short_and_inert_in_messages() {
    let text = format!(r"\u001b[2J\n{}", "x".repeat(100_000));
    let warning = encode(&GOOD.replace('}', &format!(r#","{text}":1}}"#)))
        .unwrap()
        .warnings[0]
        .to_string();
    let error = encode(&GOOD.replace('}', &format!(r#","timestamp":"{text}"}}"#)))
        .unwrap_err()
        .to_string();
    for message in [warning, error] {
        assert!(
            message.len() < 1000 && !message.contains(char::is_control),
            "{message:?}"
        );
    }
}

#[test]
fn single_events_are_read_strictly() {
    let extra = GOOD.replace('}', r#","extra":1}"#);
    assert_eq!(Event::from_json(&extra).unwrap_err().path(), "/extra");
    assert!(
        serde_json::from_str::<Event>(&extra)
            .unwrap_err()
            .to_string()
            .contains("/extra")
    );
    assert!(
        Event::from_json(r#"{"type":"FUTURE_EVENT"}"#)
            .unwrap_err()
            .is_unknown_event()
    );
    assert!(!Event::from_json(BAD).unwrap_err().is_unknown_event());
}
