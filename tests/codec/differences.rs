//! Faults of the official codec that we do not share. The rustdoc of `codec` lists them.

use agui_wire::codec::{Format, Item};
use agui_wire::{Diagnostics, ErrorKind, Event, Excerpt, Limits, Value, WarningKind};

use crate::support::cases::{decode_cases, unhex};
use crate::support::stream::{convert, encode, field, snapshot_json, snapshot_message};

fn messages(message: &str) -> String {
    format!(r#"{{"type":"MESSAGES_SNAPSHOT","messages":[{message}]}}"#)
}

fn user(parts: &str) -> String {
    messages(&format!(
        r#"{{"id":"u","role":"user","content":[{parts}]}}"#
    ))
}

fn patch(operation: &str) -> String {
    format!(r#"{{"type":"STATE_DELTA","delta":[{operation}]}}"#)
}

/// `sent` gives the bytes of `meant`, and a warning at `path`.
#[track_caller]
fn assert_repaired(sent: &str, meant: &str, path: &str) {
    let (sent, meant) = (encode(sent).unwrap(), encode(meant).unwrap());
    assert_eq!(meant.warnings, []);
    assert_eq!(sent.bytes, meant.bytes, "{:?}", sent.events);
    assert_eq!(
        sent.warnings
            .iter()
            .map(|warning| warning.path())
            .collect::<Vec<_>>(),
        [path]
    );
}

#[track_caller]
fn assert_malformed(names: &[&str]) {
    let cases = decode_cases();
    for name in names {
        let message = unhex(
            &cases
                .iter()
                .find(|case| case.name == *name)
                .expect(name)
                .hex,
        );
        let error =
            Item::decode(&message, &Limits::default(), &mut Diagnostics::new()).expect_err(name);
        assert!(
            matches!(
                error.kind(),
                ErrorKind::InvalidProtobuf { .. } | ErrorKind::InvalidUtf8
            ),
            "{name}: {error}"
        );
    }
}

#[track_caller]
fn assert_crosses_the_wire(value: &str) {
    let json = snapshot_json(value) + "\n";
    assert_eq!(
        convert(Format::Frames, Format::Json, &encode(&json).unwrap().bytes)
            .unwrap()
            .bytes,
        json.as_bytes()
    );
}

#[test]
fn proto_is_an_ordinary_key() {
    assert_crosses_the_wire(r#"{"a":1,"__proto__":{"__proto__":null}}"#);
}

#[test]
fn numbers_that_are_not_finite_are_refused() {
    for number in ["1e400", "-1e400", "NaN", "Infinity", &"9".repeat(400)] {
        assert_eq!(
            encode(&snapshot_json(&format!("[{number}]")))
                .unwrap_err()
                .path(),
            "/snapshot/0"
        );
    }
    for number in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        let message = snapshot_message(&field(
            6,
            &field(1, &[&[0x11][..], &number.to_le_bytes()].concat()),
        ));
        assert_eq!(Event::decode(&message).unwrap_err().path(), "/snapshot/0");
        assert_eq!(Value::from_serde(&[number]).unwrap_err().path(), "/0");
    }
}

#[test]
fn an_applications_own_integer_is_never_rounded() {
    const EDGE: i64 = 1 << 53;
    for number in [
        EDGE + 1,
        -EDGE - 1,
        1 << 60,
        10_i64.pow(18),
        1234567890123456800,
        i64::MIN,
    ] {
        let tree = serde_json::json!({"a/b": [0, number]});
        assert_eq!(Value::from_serde(&tree).unwrap().to_serde(), Ok(tree));
    }
    for number in [EDGE - 1, EDGE, -EDGE] {
        let value = Value::from_serde(&number).unwrap();
        assert_eq!(value.to_serde(), Ok(number));
        assert_eq!(value.to_string(), number.to_string());
    }
    // A key is text, and a double loses nothing.
    let map = std::collections::BTreeMap::from([(u64::MAX, 1.2345678901234567e18)]);
    assert_eq!(Value::from_serde(&map).unwrap().to_serde(), Ok(map));
}

#[test]
fn nothing_is_coerced() {
    let cases = [
        (r#"{"type":"TEXT_MESSAGE_END"}"#.into(), "/messageId"),
        (r#"{"type":"TEXT_MESSAGE_END","messageId":null}"#.into(), "/messageId"),
        (r#"{"type":"TEXT_MESSAGE_END","messageId":{}}"#.into(), "/messageId"),
        (r#"{"type":"TEXT_MESSAGE_END","messageId":7}"#.into(), "/messageId"),
        (r#"{"type":"ACTIVITY_SNAPSHOT","messageId":"m","activityType":"a","content":{},"replace":"false"}"#.into(), "/replace"),
        (r#"{"type":"RAW","event":1,"metadata":[]}"#.into(), "/metadata"),
        (r#"{"type":"RAW","event":1,"timestamp":9007199254740992}"#.into(), "/timestamp"),
        (r#"{"type":"RAW","event":1,"timestamp":1.5}"#.into(), "/timestamp"),
        (r#"{"type":"RUN_FINISHED","threadId":"t","runId":"r","outcome":"success"}"#.into(), "/outcome"),
        (r#"{"type":"RUN_ERROR","message":"m","usage":[{"inputTokens":-1}]}"#.into(), "/usage/0/inputTokens"),
        (messages(r#"{"id":"a","role":"assistant","content":[{"type":"text","text":"t"}]}"#), "/messages/0/content"),
        (patch(r#"{"op":"remove","path":"no-slash"}"#), "/delta/0/path"),
    ];
    for (json, path) in cases {
        assert_eq!(encode(&json).expect_err(&json).path(), path);
    }
}

#[test]
fn an_op_in_capitals_is_not_taken_for_a_known_one() {
    let json = patch(r#"{"op":"ADD","path":"/a","value":1}"#);
    assert_repaired(&json, &patch(""), "/delta/0");
    assert_eq!(Event::from_json(&json).unwrap_err().path(), "/delta/0");
}

#[test]
fn members_of_another_role_are_not_written() {
    let tool = |more| {
        messages(&format!(
            r#"{{"id":"t","role":"tool","content":"c","toolCallId":"c"{more}}}"#
        ))
    };
    assert_repaired(&tool(r#","name":null"#), &tool(""), "/messages/0/name");
    assert_repaired(&tool(r#","name":"search""#), &tool(""), "/messages/0/name");
    let assistant = |more| messages(&format!(r#"{{"id":"a","role":"assistant"{more}}}"#));
    assert_repaired(
        &assistant(r#","toolCallId":null"#),
        &assistant(""),
        "/messages/0/toolCallId",
    );
}

#[test]
fn a_needless_from_that_is_not_a_string_is_not_written() {
    let meant = encode(&patch(r#"{"op":"add","path":"/a","value":1}"#)).unwrap();
    for from in ["null", "7"] {
        let sent = encode(&patch(&format!(
            r#"{{"op":"add","path":"/a","value":1,"from":{from}}}"#
        )))
        .unwrap();
        assert_eq!(sent.bytes, meant.bytes);
        match (from, &sent.warned()[..]) {
            ("null", []) => {}
            ("7", [(WarningKind::NotCarried { member, .. }, "/delta/0/from")]) => {
                assert_eq!(*member, Excerpt::new("from"));
            }
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn members_named_like_wire_fields_do_not_leak_in() {
    assert_repaired(
        r#"{"type":"RAW","event":1,"baseEvent":{"type":3}}"#,
        r#"{"type":"RAW","event":1}"#,
        "/baseEvent",
    );
    assert_repaired(
        &messages(r#"{"id":"u","role":"user","content":[],"activityContent":{}}"#),
        &user(""),
        "/messages/0/activityContent",
    );
}

#[test]
fn an_unknown_event_type_writes_no_frame() {
    assert_repaired(r#"{"type":"FUTURE_EVENT"}"#, "", "");
}

#[test]
fn an_unknown_source_takes_its_part_with_it() {
    assert_repaired(
        &user(r#"{"type":"image","source":{"type":"hologram","value":"v"}}"#),
        &user(""),
        "/messages/0/content/0",
    );
}

#[test]
fn a_list_of_another_outcome_is_stripped_with_a_warning() {
    let finished = |more| {
        format!(
            r#"{{"type":"RUN_FINISHED","threadId":"t","runId":"r","outcome":{{"type":"cancelled"{more}}}}}"#
        )
    };
    assert_repaired(
        &finished(r#","pendingToolCallIds":["c"]"#),
        &finished(""),
        "/outcome/pendingToolCallIds",
    );
}

#[test]
fn leaf_messages_have_their_tags_and_bounds_checked() {
    assert_malformed(&[
        "leaf/usage-string-overruns",
        "leaf/usage-zero-tag-leaks-into-parent",
        "leaf/function-zero-tag",
        "leaf/data-source-zero-tag",
    ]);
}

#[test]
fn lengths_do_not_wrap_and_every_occurrence_is_parsed() {
    assert_malformed(&[
        "varint/length-2-pow-32-plus-1",
        "merge/value-split-inside-a-field",
        "merge/broken-value-overwritten",
    ]);
    let endless_varint = [
        &snapshot_message(&[0x08, 0])[..],
        &[0xa0, 0x06],
        &[0x80; 10],
        &[0],
    ]
    .concat();
    assert!(matches!(
        Event::decode(&endless_varint).unwrap_err().kind(),
        ErrorKind::InvalidProtobuf { .. }
    ));
}

#[test]
fn invalid_utf8_and_values_with_no_kind_are_malformed() {
    assert_malformed(&[
        "utf8/byte-ff",
        "utf8/bad-key",
        "utf8/bad-string-value",
        "no-kind/snapshot",
        "no-kind/in-list",
        "no-kind/in-struct",
    ]);
}

#[test]
fn a_leading_byte_order_mark_is_content() {
    assert_crosses_the_wire("{\"\u{feff}key\":\"\u{feff}value\"}");
}

#[test]
fn keys_that_differ_in_a_lone_surrogate_are_one_key() {
    let sent = encode(&snapshot_json(r#"{"\ud800":1,"b":2,"\ud801":3}"#)).unwrap();
    assert_eq!(
        sent.bytes,
        encode(&snapshot_json(r#"{"\ufffd":3,"b":2}"#))
            .unwrap()
            .bytes
    );
    assert_eq!(sent.warned()[0].0, WarningKind::LoneSurrogate);
}

#[test]
fn a_binary_part_becomes_the_media_that_it_is() {
    for (mime_type, kind) in [
        ("image/png", "image"),
        ("audio/wav", "audio"),
        ("video/mp4", "video"),
        ("application/pdf", "document"),
    ] {
        let sent =
            format!(r#"{{"type":"binary","mimeType":"{mime_type}","data":"AA==","filename":"f"}}"#);
        let meant = format!(
            r#"{{"type":"{kind}","source":{{"type":"data","value":"AA==","mimeType":"{mime_type}"}},"metadata":{{"filename":"f"}}}}"#
        );
        assert_repaired(&user(&sent), &user(&meant), "/messages/0/content/0");
    }
}
