//! `encode` and `decode` lose nothing unless they are told to.

use std::fs;

use crate::support::run;

const LONG_ID: &str = "{\"type\":\"STATE_SNAPSHOT\",\"snapshot\":{\"id\":1234567890123456789}}\n";

/// `TEXT_MESSAGE_END` with a field 15 that AG-UI 1.0 does not have.
const NEWER_FIELD: &[u8] = b"\0\0\0\x0b\x1a\x09\x0a\x02\x08\x02\x12\x01m\x78\x07";

/// Runs the command with a file as both its input and its output, and gives what the file then holds.
fn in_place(args: &[&str], content: &[u8], status: i32, words: &[&str]) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    let path = file.path().to_str().unwrap();
    run(&[args, &[path, "-o", path]].concat(), "").says(status, words);
    fs::read(path).unwrap()
}

#[test]
fn encode_refuses_what_protobuf_cannot_carry() {
    for (input, cause) in [
        (LONG_ID, "/snapshot/id"),
        (r#"{"type":"HOLOGRAM"}"#, "HOLOGRAM"),
        (
            r#"{"type":"STEP_STARTED","stepName":"s","mood":1}"#,
            "/mood",
        ),
        (
            r#"{"type":"STEP_STARTED","stepName":"\ud83c"}"#,
            "/stepName",
        ),
    ] {
        let refused = run(&["encode"], input);
        assert!(!refused.stderr.contains("warning"), "{}", refused.stderr);
        refused.says(1, &["event 1", cause, "--lossy"]);
        let input = input.as_bytes();
        assert_eq!(in_place(&["encode"], input, 1, &[cause]), input);
        assert_ne!(
            in_place(&["encode", "--lossy"], input, 0, &["warning", cause]),
            input
        );
    }
}

#[test]
fn a_null_is_no_loss() {
    let input = r#"{"type":"TEXT_MESSAGE_END","timestamp":null,"messageId":"m","mood":null}"#;
    let output = run(&["encode"], input).says(0, &["/timestamp", "/mood"]);
    assert_eq!(output, b"\0\0\0\x09\x1a\x07\x0a\x02\x08\x02\x12\x01m");
}

#[test]
fn an_unknown_field_stays_in_frames_and_keeps_decode_from_replacing_them() {
    assert_eq!(run(&["encode"], NEWER_FIELD).clean(), NEWER_FIELD);
    let text = run(&["decode"], NEWER_FIELD).says(0, &["unknown field 15"]);
    assert_eq!(
        text,
        b"{\"type\":\"TEXT_MESSAGE_END\",\"messageId\":\"m\"}\n"
    );
    assert_eq!(
        in_place(&["decode"], NEWER_FIELD, 1, &["left as it was"]),
        NEWER_FIELD
    );
}

#[test]
fn decode_keeps_numbers_as_they_were_written() {
    let input = LONG_ID.replace("}}", r#","f":1.000000000000000001}}"#);
    assert_eq!(run(&["decode"], &input).clean(), input.as_bytes());
}

#[test]
fn a_part_is_named_by_the_index_at_which_it_was_sent() {
    let parts = [
        r#"{"type":"image","source":{"type":"data","value":"AAAA","mimeType":"image/png"}}"#,
        r#"{"type":"binary","mimeType":"image/png","data":"AAAA"}"#,
        r#"{"type":"text","text":"kept"}"#,
    ];
    for (last, words) in [
        (
            r#"{"type":"binary","mimeType":"application/pdf","id":"upload-7"}"#,
            ["/content/3:", "`data`"],
        ),
        (
            r#"{"type":"text","text":7}"#,
            ["/content/3/text", "a string"],
        ),
    ] {
        let content = format!("[{},{last}]", parts.join(","));
        let input = format!(
            r#"{{"type":"MESSAGES_SNAPSHOT","messages":[{{"id":"u","role":"user","content":{content}}}]}}"#
        );
        run(&["encode"], input).says(1, &words);
    }
}

#[test]
fn a_translation_that_drops_a_member_does_not_replace_its_input() {
    let input = br#"{"type":"THINKING_START","title":"Tides"}"#;
    run(&["encode"], input).says(0, &["/title"]);
    assert_eq!(in_place(&["encode"], input, 1, &["left as it was"]), input);
}

#[test]
fn check_keeps_a_long_integer_and_warns_that_others_may_not() {
    let ids = r#""threadId":"t","runId":"r""#;
    let input =
        format!(r#"{{"type":"RUN_STARTED",{ids}}}{LONG_ID}{{"type":"RUN_FINISHED",{ids}}}"#);
    let report = run(&["check", "--json"], input).says(0, &["/snapshot/id", "JavaScript"]);
    let report: serde_json::Value = serde_json::from_slice(&report).unwrap();
    assert_eq!(report["state"]["id"], 1_234_567_890_123_456_789_u64);
}
