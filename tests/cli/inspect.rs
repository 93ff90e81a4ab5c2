//! `inspect`

use std::io::{BufRead, BufReader, Write};

use crate::support::*;

const STARTED: &str = r#"{"type":"RUN_STARTED","threadId":"t","runId":"r"}"#;
const FINISHED: &str = r#"{"type":"RUN_FINISHED","threadId":"t","runId":"r"}"#;

/// The lines of the output, with each run of spaces made one.
fn lines(output: Vec<u8>) -> Vec<String> {
    let text = String::from_utf8(output).unwrap();
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    text.lines().map(squeeze).collect()
}

fn timeline(events: &[&str]) -> Vec<String> {
    lines(run(&["inspect"], events.join("\n")).clean())
}

#[test]
fn deltas_share_a_line_in_every_format() {
    let [start, content, end] = EVENTS;
    let events = [STARTED, start, content, content, end, FINISHED];
    let expected = [
        "1 RUN_STARTED r threadId=t",
        "2 TEXT_MESSAGE_START m",
        "3-4 TEXT_MESSAGE_CONTENT m \"é潮🌊é潮🌊\"",
        "5 TEXT_MESSAGE_END m",
        "6 RUN_FINISHED r threadId=t",
        "",
        "6 events: the run succeeded",
    ];
    assert_eq!(timeline(&events), expected);
    let frames = run(&["encode"], events.join("\n")).clean();
    assert_eq!(lines(run(&["inspect"], gzip(&frames)).clean()), expected);
    assert_eq!(lines(run(&["inspect", "--full"], frames).clean()).len(), 8);
}

#[test]
fn faults_are_marked_and_the_timeline_goes_on() {
    let [start, content, end] = EVENTS;
    let (unknown, invalid) = (r#"{"type":"NEW"}"#, r#"{"type":"RUN_ERROR","message":1}"#);
    let shown = timeline(&[STARTED, start, end, content, unknown, invalid, FINISHED]);
    for (index, start) in [
        (3, "4 ✗ TEXT_MESSAGE_CONTENT"),
        (4, "└ error at /messageId"),
        (6, "└ warning"),
        (8, "└ error at /message"),
        (9, "7 RUN_FINISHED"),
        (11, "7 events, 1 warning: 2 faults"),
    ] {
        assert!(shown[index].starts_with(start), "{shown:#?}");
    }
    assert!(timeline(&[STARTED]).last().unwrap().contains("truncated"));
}

#[test]
fn what_precedes_an_unreadable_end_is_shown() {
    let cut = &frames()[..frames().len() - 1];
    for (view, word) in [
        ("--full", "é潮🌊"),
        ("--stats", "total 2"),
        ("--hex", "3 delta"),
    ] {
        let shown = lines(run(&["inspect", view], cut).says(1, &["event 3", "truncated"]));
        assert!(shown.iter().any(|line| line.contains(word)), "{shown:#?}");
    }
}

#[test]
fn control_characters_never_reach_the_output() {
    let text = r"\u001b[2J\u009b\r\n\u202e\u007f";
    let input = format!(
        r#"{{"type":"{text}"}} {{"type":"CUSTOM","name":"{text}","value":{{"{text}":"{text}"}},"{text}":1}}
        {{"type":"TEXT_MESSAGE_CONTENT","messageId":"{text}","delta":"{text}"}} "{text}""#
    );
    for view in ["--from=json", "--full", "--hex", "--stats"] {
        let shown = String::from_utf8(run(&["inspect", view], &input).says(0, &[])).unwrap();
        let is_safe = |c: char| c == '\n' || !(c.is_control() || c == '\u{202e}');
        assert!(shown.chars().all(is_safe), "{shown:?}");
        assert_eq!(shown.contains(r"\u{1b}[2J"), view != "--stats");
    }
}

#[test]
fn events_appear_while_the_input_is_open() {
    let mut child = spawn(&["inspect"]);
    writeln!(child.stdin.as_mut().unwrap(), "{STARTED}").unwrap();
    let mut shown = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(shown.next().unwrap().unwrap().contains("RUN_STARTED"));
    assert!(child.wait().unwrap().success());
}

#[test]
fn hex_reaches_into_open_values() {
    let event = r#"{"type":"STATE_SNAPSHOT","snapshot":{"a":[1.5]}}"#;
    let expected = [
        "event 1 STATE_SNAPSHOT encoded from line 1",
        "0 00 00 00 1e length 30 bytes",
        "4 3a 1c 7 state_snapshot 28 bytes",
        "6 0a 02 1 base_event 2 bytes",
        "8 08 06 1 type = STATE_SNAPSHOT (6)",
        "10 12 16 2 snapshot 22 bytes",
        "12 2a 14 5 struct_value 20 bytes",
        "14 0a 12 1 fields 18 bytes",
        "16 0a 01 61 1 key = \"a\"",
        "19 12 0d 2 value 13 bytes",
        "21 32 0b 6 list_value 11 bytes",
        "23 0a 09 1 values 9 bytes",
        "25 11 00 00 00 00 00 00 f8 3f 2 number_value = 1.5",
    ];
    assert_eq!(lines(run(&["inspect", "--hex"], event).clean()), expected);
}

#[test]
fn hex_shows_frames_as_they_were_sent() {
    let padded_with_unknown_field = b"\0\0\0\x0a\x0a\x87\x00\x0a\x00\x12\x01m\x78\x07";
    let input = join("HTTP/1.1 200 OK\r\n\r\n", gzip(padded_with_unknown_field));
    let shown = lines(run(&["inspect", "--hex"], input).says(0, &["unknown field 15"]));
    assert_eq!(shown[2], "4 0a 87 00 1 text_message_start 7 bytes");
    assert_eq!(shown[5], "12 78 07 15 (unknown) varint 7");
}

#[test]
fn hex_reads_a_broken_frame_up_to_its_fault() {
    for (frame, last) in [
        (
            "000000070a050a0012096d",
            "15 12 09 6d 2 message_id = \"m\" ✗ runs 8 bytes past its message",
        ),
        (
            "000000070a050a001201ff",
            "15 12 01 ff 2 message_id = \"\u{fffd}\" ✗ invalid UTF-8 after 0 bytes",
        ),
        (
            "000000070a050a0017016d",
            "15 17 01 6d ✗ a field has an invalid wire type",
        ),
        (
            "000000060a040a001001",
            "15 10 01 2 message_id = varint 1 ✗ wrong wire type",
        ),
        (
            "000000070a050a0012",
            "15 12 ✗ the input ends here, 2 bytes early",
        ),
        ("0000", "7 00 00 ✗ the input ends inside the length"),
        ("7fffffff0a", "11 0a ✗ the length is over the limit"),
    ] {
        let input = join(b"\0\0\0\x03\x82\x02\0", hex::decode(frame).unwrap());
        let shown = lines(run(&["inspect", "--hex"], input).says(1, &["event 2"]));
        assert_eq!(shown.last().unwrap(), last);
    }
}

#[test]
fn hex_marks_a_cut_at_any_byte() {
    let event = r#"{"type":"CUSTOM","name":"潮","value":{"a":[1.5,null]},"timestamp":300}"#;
    let frame = run(&["encode"], event).clean();
    for length in 1..frame.len() {
        let output = run(&["inspect", "--hex"], &frame[..length]).says(1, &["truncated"]);
        let shown = lines(output).join("\n");
        assert_eq!(shown.matches('✗').count(), 1, "{shown}");
        assert!(shown.contains("✗ the input ends"), "{shown}");
    }
}

#[test]
fn stats_add_up_to_the_real_sizes() {
    for input in [jsonl().into(), frames()] {
        let shown = lines(run(&["inspect", "--stats"], input).clean());
        let content = format!(
            "TEXT_MESSAGE_CONTENT 1 {} {} ",
            EVENTS[1].len() + 8,
            FRAMES[1].len()
        );
        assert!(shown[1].starts_with(&content), "{shown:#?}");
        let total = format!("total 3 {} {} ", sse().len(), frames().len());
        assert!(shown[4].starts_with(&total), "{shown:#?}");
    }
}

#[test]
fn timestamps_are_read_in_the_unit_that_they_plainly_have() {
    let timeline = |first: f64, second: f64| {
        let started =
            format!(r#"{{"type":"RUN_STARTED","threadId":"t","runId":"r","timestamp":{first}}}"#);
        let ended = format!(r#"{{"type":"RUN_ERROR","message":"m","timestamp":{second}}}"#);
        String::from_utf8(run(&["inspect"], started + &ended).clean()).unwrap()
    };
    for (first, second, elapsed, unit) in [
        (1.7e9, 1.7e9 + 3.0, "3.000s", Some("in seconds")),
        (1.7e9 + 0.5, 1.7e9 + 3.0, "2.500s", Some("in seconds")),
        (1.7e12, 1.7e9 + 3.0, "3.000s", Some("in seconds")),
        (1.7e15, 1.7e15 + 3e6, "3.000s", Some("in microseconds")),
        (1.7e12, 1.7e12 + 3.0, "0.003s", None),
        (0.0, 3.0, "0.003s", None),
        (0.0, 1.7e9, " 0.000s   RUN_ERROR", Some("in seconds")),
        (0.0, 1.7e12, " 0.000s   RUN_ERROR", None),
        (1e9 - 1000.0, 1e9 + 500.0, "1.500s", None),
    ] {
        let shown = timeline(first, second);
        assert!(shown.contains(elapsed), "{shown}");
        assert_eq!(
            shown.matches("timestamps are").count(),
            usize::from(unit.is_some()),
            "{shown}"
        );
        assert!(shown.contains(unit.unwrap_or_default()), "{shown}");
    }
}
