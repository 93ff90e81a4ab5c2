//! Each deliberate fault gets its diagnosis.

use agui_wire::{Event, Json};
use serde_json::{Value, json};

use super::adapter::{Act, after, answer, correct, with_adapter};
use super::{assert_blames, assert_says, check, file, report};

const CONTENT: &str = r#"{"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":"hi"}"#;
const CHUNK: &str = r#"{"type":"TEXT_MESSAGE_CHUNK"}"#;

/// The check of one event, for an adapter that encodes it as `hex`.
fn diagnose(event: &str, hex: &str) -> Value {
    let pinned = hex::encode(Event::from_json(event).unwrap().encode_to_vec());
    let (_file, path) = file(&json!({ "name": "a/b", "json": event, "hex": pinned }).to_string());
    let run = with_adapter(&["parity", "--json", "--corpus", &path], |request| {
        match request["op"] == "encode" {
            true => Act::Reply(json!({ "hex": hex.replace(' ', "") })),
            false => correct(request),
        }
    });
    let check = check(&report(run, 1), "a/b:encode").clone();
    assert_eq!(check["outcome"], "different");
    check["difference"].clone()
}

fn encoded(event: &str) -> String {
    hex::encode(Event::from_json(event).unwrap().encode_to_vec())
}

fn sorted(json: &Json) -> Json {
    let Some(object) = json.as_object() else {
        return json.clone();
    };
    let mut members: Vec<_> = object.iter().map(|(k, v)| (k, sorted(v))).collect();
    members.sort_by_key(|(key, _)| *key);
    Json::Object(members.into_iter().collect())
}

#[test]
fn a_correct_adapter_passes_all_that_it_declares() {
    let report = report(with_adapter(&["parity", "--json", "--strict"], correct), 0);
    assert!(report["totals"]["identical"].as_u64() > Some(1000));
    assert_eq!(
        check(&report, "framing/empty:split")["outcome"],
        "unsupported"
    );
}

#[test]
fn sorted_keys_are_equivalent_and_fail_only_when_strict() {
    let sort = |request: &Value| after(request, |text| sorted(&text.parse().unwrap()).to_string());
    let args = [
        "parity",
        "--json",
        "--filter",
        "keys/unicode-unsorted",
        "--strict",
    ];
    for (args, status) in [(&args[..4], 0), (&args, 1)] {
        let report = report(with_adapter(args, sort), status);
        let check = check(&report, "keys/unicode-unsorted:encode");
        assert_eq!(check["outcome"], "equivalent");
        assert_eq!(check["difference"]["path"], "state_snapshot.snapshot");
        assert_says(&check["difference"]["cause"], "sorted keys");
    }
}

#[test]
fn another_order_does_not_hide_another_value() {
    let event = |state| format!(r#"{{"type":"STATE_SNAPSHOT","snapshot":{state}}}"#);
    let wrong = encoded(&event(r#"{"a":[true,0.10000000149011612],"b":1}"#));
    let found = diagnose(&event(r#"{"b":1,"a":[true,0.1]}"#), &wrong);
    assert_eq!(
        found["path"],
        r#"state_snapshot.snapshot["a"][1].number_value"#
    );
    assert_eq!(found["expected"], "0.1");
    assert_says(&found["cause"], "32-bit float");
}

#[test]
fn a_struct_is_told_from_a_value() {
    let state = r#"{"type":"STATE_SNAPSHOT","snapshot":{"a":true}}"#;
    let start = r#"{"type":"TEXT_MESSAGE_START","messageId":"m","metadata":{}}"#;
    for (event, hex, cause) in [
        (
            state,
            "3a0f 0a020806 1209 0a070a016112022001",
            "a Struct was written where the wire has a Value",
        ),
        (
            start,
            "0a09 0a04 22022a00 12016d",
            "a Value was written where the wire has a Struct",
        ),
        (
            state,
            "3a08 0a020806 1202 2001",
            "from `struct_value` to `bool_value`",
        ),
    ] {
        assert_says(&diagnose(event, hex)["cause"], cause);
    }
}

#[test]
fn an_encoder_that_trims_or_cuts_is_caught() {
    let args = [
        "parity",
        "--json",
        "--filter=spaced-text/",
        "--filter=lists/300",
    ];
    let spoil = |text: &str| {
        text.replace("é \"", "é\"")
            .replace(r#",{"id":"299","role":"assistant"}"#, "")
    };
    let report = report(with_adapter(&args, |request| after(request, spoil)), 1);
    for event in ["ToolCallChunkEvent", "MessagesSnapshotEvent"] {
        assert_blames(&report, &format!("spaced-text/{event}:encode"), "trimmed");
    }
    assert_blames(&report, "lists/300-messages:encode", "a list was cut short");
}

#[test]
fn a_dropped_field_is_named() {
    let expected = json!({
        "path": "text_message_content.delta",
        "messageType": "TextMessageContentEvent",
        "field": 3,
        "offset": 9,
        "expected": "\"hi\"",
        "actual": "nothing",
        "cause": "the field was dropped",
    });
    assert_eq!(diagnose(CONTENT, "1207 0a020801 12016d"), expected);
}

#[test]
fn a_wrong_enum_number_shows_both_names() {
    let found = diagnose(CHUNK, "8a0104 0a020810");
    assert_eq!(found["path"], "text_message_chunk.base_event.type");
    assert_eq!(found["expected"], "TEXT_MESSAGE_CHUNK (19)");
    assert_eq!(found["actual"], "SUBAGENT_STARTED (16)");
    assert_eq!(found["offset"], 5);
    assert_says(&found["cause"], "wrong enum number");
}

#[test]
fn known_slips_in_the_bytes_get_their_causes() {
    let start = r#"{"type":"TEXT_MESSAGE_START","messageId":"m"}"#;
    let stamped = r#"{"type":"TEXT_MESSAGE_START","messageId":"","timestamp":1}"#;
    let empty = r#"{"type":"TEXT_MESSAGE_CHUNK","delta":""}"#;
    let named = |id| format!(r#"{{"type":"TEXT_MESSAGE_START","messageId":"{id}"}}"#);
    for (event, hex, cause) in [
        (&*named("é"), "0a05 0a00 1201e9", "Latin-1"),
        (&named("\u{fffd}"), "0a07 0a00 1203eda0bc", "becomes U+FFFD"),
        (&named("🌊"), "0a0a 0a00 1206eda0bcedbc8a", "four bytes"),
        (start, "0a07 0a020800 12016d", "a default was written"),
        (empty, "8a0104 0a020813", "a default was left out"),
        (start, "0a05 12016d 0a00", "out of order"),
        (start, "0a8500 0a00 12016d", "padded"),
        (start, "0a05 0a00 22016d", "wrong field number"),
        (start, "0a04 0a00 1001", "wire type"),
        (start, "00000007 0a05 0a00 12016d", "a length is in front"),
        (start, "0a00 12016d", "envelope is missing"),
        (start, "0a05 0a00 12096d", "not protobuf"),
        (start, "", "nothing was written"),
        (stamped, "0a04 0a021002", "zigzag"),
    ] {
        assert_says(&diagnose(event, hex)["cause"], cause);
    }
}

#[test]
fn a_misspelled_member_in_decoded_json_is_named() {
    let args = ["parity", "--json", "--filter", "envelope/plain"];
    let run = with_adapter(&args, |request| {
        let reply = answer(request)
            .to_string()
            .replace("messageId", "message_id");
        Act::Reply(serde_json::from_str(&reply).unwrap())
    });
    let report = report(run, 1);
    let found = &check(&report, "envelope/plain:verdict")["difference"];
    assert_eq!(found["path"], "/messageId");
    assert_says(&found["actual"], "`message_id`");
    assert_says(&found["cause"], "snake_case");
}

/// The report on the envelope cases, when the first, which has to be refused, goes wrong.
fn on_malformed(options: &[&str], fault: impl Fn() -> Act + Sync) -> Value {
    let args = [&["parity", "--json", "--filter", "envelope/"], options].concat();
    let run = with_adapter(&args, |request| match request["hex"] == "" {
        true => fault(),
        false => correct(request),
    });
    let report = report(run, 1);
    let all = report["checks"].as_array().unwrap().len();
    assert!(
        all > 5 && report["totals"]["identical"] == all - 1,
        "{report}"
    );
    check(&report, "envelope/empty:verdict").clone()
}

#[test]
fn a_crash_is_no_refusal_and_the_run_goes_on() {
    let check = on_malformed(&[], || Act::Crash);
    assert_eq!(check["outcome"], "crashed");
    assert_says(&check["message"], "the relay lost its socket");
    let reported = on_malformed(&[], || Act::Reply(json!({ "crashed": "null pointer" })));
    assert_eq!(reported["outcome"], "crashed");
}

#[test]
fn a_hang_is_no_refusal_and_the_run_goes_on() {
    let check = on_malformed(&["--timeout", "3"], || Act::Hang);
    assert_eq!(check["outcome"], "timed-out");
}

#[test]
fn garbage_is_no_refusal_and_is_quoted_safely() {
    for garbage in ["\x1b[2Jloading", r#"{"refused":"no id"}"#, "[]"] {
        let check = on_malformed(&[], || Act::Print(garbage));
        assert_eq!(check["outcome"], "crashed");
        assert_says(&check["message"], &garbage.replace('\x1b', "\\u{1b}"));
    }
    assert_eq!(
        on_malformed(&[], || Act::Reply(json!({})))["outcome"],
        "crashed"
    );
}

#[test]
fn wrong_verdicts_are_told_apart() {
    for reply in [json!({ "json": "{}" }), json!({ "unknown": true })] {
        let check = on_malformed(&[], || Act::Reply(reply.clone()));
        assert_eq!(check["outcome"], "wrongly-accepted");
    }
    let report = report(always(&["decode"], json!({ "refused": "no" })), 1);
    for id in ["envelope/plain:verdict", "unknown/arm-32:verdict"] {
        assert_eq!(check(&report, id)["outcome"], "wrongly-refused");
    }
}

#[test]
fn a_wrong_verdict_shows_the_input_and_what_would_pass() {
    let accepts = |request: &Value| match request["op"] == "decode" {
        true => Act::Reply(json!({ "json": "{}" })),
        false => correct(request),
    };
    let args = ["parity", "--filter", "group/unclosed", "--json"];
    let input = &report(with_adapter(&args, accepts), 1)["checks"][0]["input"];
    assert_eq!(input["hex"], "1a090a02080212016da301");
    assert_eq!(input["allowed"], json!(["malformed"]));
    assert_says(&input["refusal"], "never closed");
    let shown = String::from_utf8(with_adapter(&args[..3], accepts).says(1, &[])).unwrap();
    for words in [
        "1a090a02080212016da301",
        "never closed",
        "reply with `refused`",
    ] {
        assert!(shown.contains(words), "{shown}");
    }
}

fn always(supports: &[&str], reply: Value) -> crate::support::Run {
    with_adapter(&["parity", "--json"], |request| {
        match request["op"] == "hello" {
            true => Act::Reply(json!({ "supports": supports })),
            false => Act::Reply(reply.clone()),
        }
    })
}

#[test]
fn an_adapter_that_does_nothing_fails() {
    with_adapter(&["parity"], |_| Act::Crash).says(1, &["`hello`"]);
    with_adapter(&["parity", "--timeout", "0.2"], |_| Act::Hang).says(1, &["flush"]);
    always(&[], json!({})).says(1, &["`supports`"]);
    always(&["time"], json!({})).says(1, &["no check was run"]);
    always(&["encode"], json!({ "unsupported": "later" })).says(1, &["no check was run"]);
    let echo =
        |request: &Value| Act::Reply(json!({ "supports": ["reencode"], "hex": request["hex"] }));
    with_adapter(&["parity"], echo).says(1, &["3 checks failed"]);
}

#[test]
fn an_operation_that_always_crashes_is_given_up() {
    let args = ["parity", "--json", "--filter", "all-fields/"];
    let run = with_adapter(&args, |request| match request["op"] == "decode" {
        true => Act::Crash,
        false => correct(request),
    });
    let report = report(run, 1);
    let checks = report["checks"].as_array().unwrap();
    let [encode, decode, _, _] = checks.last_chunk().unwrap();
    assert_eq!(encode["status"], "passed");
    assert_eq!(decode["status"], "failed");
    assert_says(&decode["message"], "not tried");
}
