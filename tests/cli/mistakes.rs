//! The usual mistakes of a new implementation are named, and another spelling of a message is told
//! from a changed one.

use std::fs;

use agui_wire::Event;
use serde_json::{Value, json};

use crate::parity::adapter::{Act, correct, with_adapter};
use crate::parity::{assert_says, check, file, report};
use crate::support::*;

type Prefix = fn(usize) -> Vec<u8>;

const FRAMINGS: [(&str, Prefix); 4] = [
    ("little-endian", |length| {
        (length as u32).to_le_bytes().into()
    }),
    ("varint", |length| {
        let mut prefix = Vec::new();
        prost::encode_length_delimiter(length, &mut prefix).unwrap();
        prefix
    }),
    ("gRPC", |length| join([0], (length as u32).to_be_bytes())),
    ("no length prefix", |_| Vec::new()),
];

#[test]
fn a_mistaken_framing_is_named_whatever_its_first_byte_looks_like() {
    // As lengths these include a line feed, a quote, a colon, a bracket and a brace.
    for length in [9, 10, 34, 58, 91, 123, 200, 256, 70_000] {
        let event = Event::step_started("x".repeat(length - 8)).encode_to_vec();
        for (name, prefix) in FRAMINGS {
            let stream = join(prefix(event.len()), &event).repeat(2);
            run(&["decode"], &stream).says(1, &[name, "big-endian"]);
            run(&["inspect", "--from=frames"], gzip(&stream)).says(1, &[name]);
        }
    }
}

#[test]
fn protobufs_own_json_and_the_old_enum_are_named() {
    for json in [
        r#"{"runStarted":{"baseEvent":{"type":"RUN_STARTED"}}}"#,
        r#"{"base_event":{},"run_id":"r"}"#,
        r#"{"runStarted":{"threadId":"t","runId":"r"}}"#,
        "data: { \"text_message_end\" : {} }\n\n",
    ] {
        run(&["decode"], json).says(1, &["protobuf's own JSON"]);
        let shown = String::from_utf8(run(&["inspect"], json).clean()).unwrap();
        assert!(shown.contains("protobuf's own JSON"), "{shown}");
    }
    // Chunks as TEXT_MESSAGE_START, as TOOL_CALL_START, and numbered after the old enum's end.
    for chunk in [
        &b"\x8a\x01\x02\x0a\x00"[..],
        b"\x92\x01\x04\x0a\x02\x08\x03",
        b"\x8a\x01\x04\x0a\x02\x08\x10",
    ] {
        let stream = join(FRAMES[0], join((chunk.len() as u32).to_be_bytes(), chunk));
        for command in ["decode", "inspect"] {
            run(&[command], &stream).says(1, &["event 2", "before 1.0"]);
        }
    }
    // Its length and its first tag are the bytes of CRLF.
    let crlf = b"\0\0\0\x10\xb2\x01\r\n\x02\x08\0\x1a\x01m\"\x01c*\x01x";
    run(&["decode"], crlf).says(1, &["before 1.0"]);
    assert!(
        !run(&["decode"], r#"{"run":{"raw":{}}}"#)
            .stderr
            .contains("protobuf")
    );
    run(&["decode"], b"\0\0\0\x08{\"a\":{}}").says(1, &["holds JSON"]);
    run(&["check"], r#"{"type":11}"#).says(1, &["numbers of `EventType`"]);
    let other = run(&["decode"], b"\0\0\0\x04\x12\x02\x0a\x00");
    assert!(other.stderr.contains("envelope") && !other.stderr.contains("1.0"));
}

/// Runs `parity` on one event, with an adapter that answers `operation` with `reply`.
fn parity(event: &str, operation: &str, reply: Value, options: &[&str]) -> Run {
    let hex = hex::encode(Event::from_json(event).unwrap().encode_to_vec());
    let case = json!({"name": "a/b #1", "json": event, "hex": hex, "decoded": event});
    let (_file, path) = file(&case.to_string());
    let args = ["parity", "--corpus", &path];
    with_adapter(&[&args, options].concat(), |request| {
        match request["op"] == operation {
            true => Act::Reply(reply.clone()),
            false => correct(request),
        }
    })
}

#[test]
fn parity_names_them_too() {
    let cause = |event, operation, reply| {
        let report = report(parity(event, operation, reply, &["--json"]), 1);
        check(&report, &format!("a/b #1:{operation}"))["difference"]["cause"].clone()
    };
    for (name, prefix) in &FRAMINGS[..3] {
        let hex = hex::encode(join(prefix(7), &FRAMES[0][4..]));
        assert_says(&cause(EVENTS[0], "encode", json!({"hex": hex})), name);
    }
    let mirrored = json!({"json": r#"{"textMessageStart":{"baseEvent":{},"messageId":"m"}}"#});
    assert_says(&cause(EVENTS[0], "decode", mirrored), "protobuf's own JSON");
    let chunk = r#"{"type":"TEXT_MESSAGE_CHUNK"}"#;
    assert_says(
        &cause(chunk, "encode", json!({"hex": "8a01020a00"})),
        "before 1.0",
    );

    let reads_little_endian = |request: &Value| {
        if request["op"] == "hello" {
            return Act::Reply(json!({"name": "fake", "supports": ["split"]}));
        }
        let bytes = hex::decode(request["chunks"][0].as_str().unwrap_or_default()).unwrap();
        Act::Reply(match bytes.split_first_chunk() {
            Some((length, rest)) if u32::from_le_bytes(*length) as usize == rest.len() => {
                json!({"frames": [hex::encode(rest)]})
            }
            _ => json!({"refused": "too long"}),
        })
    };
    let shown = with_adapter(&["parity", "--filter=:split"], reads_little_endian).says(1, &[]);
    assert!(
        String::from_utf8(shown)
            .unwrap()
            .contains("reads an event with a little-endian")
    );
}

#[test]
fn the_same_message_in_other_bytes_is_told_apart_and_still_fails_by_default() {
    let event = r#"{"type":"STATE_SNAPSHOT","timestamp":1,"snapshot":-0.0}"#;
    for (hex, is_same, cause) in [
        (
            "3a11 1209110000000000000080 0a0408061001",
            true,
            "out of order",
        ),
        ("3a9100 0a0408061001 1209110000000000000080", true, "padded"),
        ("3a13 0a020806 0a021001 1209110000000000000080", true, ""),
        // An order that differs early does not hide a later value.
        ("3a11 0a0410010806 1209110000000000000000", false, "sign"),
        (
            "3a13 0a0408061001 1209110000000000000080 7801",
            false,
            "no field",
        ),
        (
            "3a15 0a08080610011a020800 1209110000000000000080",
            false,
            "",
        ),
    ] {
        let reply = json!({"hex": hex.replace(' ', "")});
        let report = report(parity(event, "encode", reply.clone(), &["--json"]), 1);
        let check = check(&report, "a/b #1:encode");
        assert_eq!(check["outcome"], "different");
        assert_eq!(
            (check["sameMessage"] == true, report["sameMessage"] == 1),
            (is_same, is_same),
            "{hex}"
        );
        assert_says(&check["difference"]["cause"], cause);

        let shown =
            parity(event, "encode", reply.clone(), &["--by-value"]).says(i32::from(!is_same), &[]);
        assert_eq!(
            String::from_utf8(shown).unwrap().contains("same-message"),
            is_same
        );
        let (_file, known) = file("*:encode = different");
        parity(event, "encode", reply, &["--known-failures", &known]).says(0, &[]);
    }
}

#[test]
fn written_known_failures_pass_and_keep_their_reasons() {
    let (_file, known) = file("elsewhere/* # Not run here.\n*:decode # Mended since.\n");
    let wrong = |options: &[&str]| parity(EVENTS[0], "encode", json!({"hex": ""}), options);
    wrong(&["--write-known-failures", &known]).says(0, &["wrote 2"]);
    let written = fs::read_to_string(&known).unwrap();
    let entries =
        "elsewhere/*  # Not run here.\na/b**1:encode = different  # nothing was written\n";
    assert!(written.ends_with(entries), "{written}");
    wrong(&["--known-failures", &known]).says(0, &[]);

    let edited = written.replace("nothing was written", "Ours.");
    fs::write(&known, &edited).unwrap();
    wrong(&["--write-known-failures", &known]).says(0, &[]);
    assert_eq!(fs::read_to_string(&known).unwrap(), edited);
}
