//! What `encode` and `decode` make of events.

use std::fs;

use agui_wire::codec::{Format, Reader, Writer};
use agui_wire::pipeline::Normalizer;
use agui_wire::{Diagnostics, Limits};

use crate::support::*;

const TRACES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/traces");

/// A frame of an event type that AG-UI 1.0 does not have.
const UNKNOWN_FRAME: &[u8] = b"\0\0\0\x05\xa2\x06\x02\x0a\x00";

#[test]
fn traces_encode_to_the_official_bytes_and_back() {
    let mut pinned = 0;
    for entry in fs::read_dir(TRACES).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_none_or(|extension| extension != "bin") {
            continue;
        }
        let official = fs::read(&path).unwrap();
        let trace = path.with_extension("sse");
        let encoded = run(&["encode", trace.to_str().unwrap()], "").says(0, &[]);
        assert!(encoded == official, "{path:?}");
        for to in ["jsonl", "sse"] {
            let text = run(&["decode", "--to", to], &official).clean();
            assert!(
                run(&["encode"], text).clean() == official,
                "{path:?} through {to}"
            );
        }
        pinned += 1;
    }
    assert!(pinned >= 5);
}

#[test]
fn retired_events_are_translated() {
    let trace = format!("{TRACES}/pydanticai0110-thinking.sse");
    let encoded = run(&["encode", &trace], "").says(0, &["warning", "THINKING_START"]);
    let decoded = String::from_utf8(run(&["decode"], encoded).clean()).unwrap();
    assert!(decoded.contains("REASONING_MESSAGE_CONTENT") && !decoded.contains("THINKING"));
}

#[test]
fn encode_writes_what_the_normalizer_gives() {
    let trace = fs::read(format!("{TRACES}/pydanticai0110-thinking.sse")).unwrap();
    let (limits, diagnostics) = (Limits::default(), &mut Diagnostics::new());
    let mut reader = Reader::new(Format::Sse, limits);
    let mut normalizer = Normalizer::new(limits);
    let mut writer = Writer::new(Format::Frames, limits);
    let two_runs = trace.repeat(2);
    reader.push(&two_runs[..]);
    while let Some(item) = reader.read(diagnostics).unwrap() {
        let event = normalizer.normalize(item, diagnostics).unwrap().unwrap();
        writer.write(&event, diagnostics).unwrap();
    }
    assert!(run(&["encode"], two_runs).says(0, &[]) == writer.as_bytes());
}

#[test]
fn every_format_converts_to_every_other() {
    for input in [jsonl().into_bytes(), sse().into_bytes(), frames()] {
        assert_eq!(run(&["encode", "-"], &input).clean(), frames());
        assert_eq!(run(&["decode"], &input).clean(), jsonl().as_bytes());
        assert_eq!(
            run(&["decode", "--to", "sse"], &input).clean(),
            sse().as_bytes()
        );
    }
}

#[test]
fn from_overrides_detection() {
    let input = format!("x-trace: 1\n{}", sse());
    run(&["encode"], &input).says(1, &["x-trace", "--from"]);
    assert_eq!(
        run(&["encode", "--from", "sse"], gzip(&input)).says(0, &[]),
        frames()
    );
    assert_eq!(
        run(&["encode", "--from", "frames"], gzip(frames())).clean(),
        frames()
    );
    run(&["encode", "--from", "frames"], jsonl()).says(1, &["error"]);
    run(&["encode", "--from", "jsonl"], sse()).says(1, &["line 1"]);
}

#[test]
fn encode_drops_what_a_producer_must_not_send() {
    let start = r#"{"type":"TEXT_MESSAGE_START","messageId":"m","name":null,"mood":1}"#;
    let input = format!("data: {start}\n\ndata: {{\"type\":\"FUTURE\"}}\n\ndata: [DONE]\n\n");
    let output = run(&["encode", "--lossy"], input).says(0, &["name", "mood", "FUTURE", "[DONE]"]);
    assert_eq!(output, FRAMES[0]);
}

#[test]
fn an_error_names_the_event_its_line_and_the_path() {
    let bad = r#"{"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":7}"#;
    let input = format!("\n\n{}\n\n{bad}\n", EVENTS[0]);
    assert_eq!(
        run(&["encode"], input).says(1, &["event 2", "line 5", "/delta"]),
        FRAMES[0]
    );
}

#[test]
fn a_repeated_warning_is_printed_once_with_its_count() {
    let input = "{\"type\":\"TEXT_MESSAGE_END\",\"messageId\":\"m\",\"mood\":1}\n".repeat(9000);
    for run in [
        run(&["encode", "--lossy"], &input),
        run_on_file(&["encode", "--lossy"], &input),
    ] {
        assert_eq!(run.stderr.matches("warning:").count(), 1, "{}", run.stderr);
        assert_eq!(run.says(0, &["mood", "9000 times"]), FRAMES[2].repeat(9000));
    }
}

#[test]
fn messages_never_carry_control_characters() {
    let input = r#"{"type":"TEXT_MESSAGE_END","messageId":"m","\u001b[2J\n\u009b":1}"#;
    for run in [run(&["encode"], input), run(&["encode"], "what\x1b[2J")] {
        assert!(run.stderr.contains("[2J"), "{}", run.stderr);
        assert!(
            !run.stderr.trim_end().contains(char::is_control),
            "{:?}",
            run.stderr
        );
    }
}

#[test]
fn decode_skips_an_unknown_event() {
    let output = run(&["decode"], join(UNKNOWN_FRAME, frames())).says(0, &["warning", "event 1"]);
    assert_eq!(output, jsonl().as_bytes());
}

#[test]
fn decode_writes_the_events_before_a_fault() {
    for (fault, place) in [
        (&FRAMES[0][..2], "event 4, byte 48"),
        (&FRAMES[0][..6], "event 4, byte 48"),
        (b"\0\0\0\x01\x07", "event 4, byte 52"),
        (b"\0\0\0\0", "event 4, byte 52"),
    ] {
        let output = run(&["decode"], join(frames(), fault)).says(1, &[place]);
        assert_eq!(output, jsonl().as_bytes());
    }
}

#[test]
fn limits_can_be_changed() {
    run(&["encode", "--max-event-size", "10"], jsonl()).says(1, &["--max-event-size"]);
    run(&["encode", "--max-event-size", "10"], frames()).says(1, &["event 2"]);
    assert_eq!(
        run(&["--max-event-size", "1kB", "encode"], jsonl()).clean(),
        frames()
    );

    let value = "[".repeat(150) + &"]".repeat(150);
    let deep = format!("{{\"type\":\"STATE_SNAPSHOT\",\"snapshot\":{value}}}\n");
    run(&["encode"], &deep).says(1, &["--max-depth"]);
    run(&["encode", "--max-elements", "9"], &deep).says(1, &["--max-elements"]);
    run(&["encode", "--max-depth", "5000"], &deep).says(2, &["1024"]);
    let encoded = run(&["encode", "--max-depth", "200"], &deep).clean();
    assert_eq!(
        run(&["decode", "--max-depth", "200"], encoded).clean(),
        deep.as_bytes()
    );
}

#[test]
fn wrong_usage_and_io_failures_exit_with_2() {
    run(&[], "").says(2, &["Usage"]);
    run(&["decode", "--to", "xml"], "").says(2, &["jsonl"]);
    for size in ["0", "lots", "1.5MB", "99999999999999999999"] {
        run(&["encode", "--max-event-size", size], "").says(2, &[size]);
    }
    run(&["encode", "no-such-file"], "").says(2, &["cannot read no-such-file"]);
    run(&["encode", TRACES], "").says(2, &["cannot read"]);
}

#[test]
fn a_line_that_sse_ignores_is_not_lost_in_silence() {
    let event = r#"{"type":"STEP_STARTED","stepName":"s"}"#;
    for start in ["", "  data: ", "Data: "] {
        let stream = format!("data: {event}\n\n{start}{event}\n\n");
        run(&["encode"], stream).says(0, &["line 3", "ignored a line"]);
    }
    let file = format!("\u{feff}data: {event}\n\n");
    let once = run(&["encode"], &file).clean();
    assert_eq!(run(&["encode"], file.repeat(2)).clean(), once.repeat(2));
}

#[test]
fn what_is_not_a_stream_of_events_is_named() {
    let event = r#"{"type":"STEP_STARTED","stepName":"s"}"#;
    let cases = [
        (format!("data: {event}\ndata: {event}\n\n"), "blank line"),
        (format!(r#"{{"events":[{event}]}}"#), "wrapped in `events`"),
        (r#"{"detail":"Not Found"}"#.to_owned(), "Not Found"),
    ];
    for (input, cause) in cases {
        run(&["encode"], input).says(1, &[cause]);
    }
}
