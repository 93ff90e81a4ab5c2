//! Encoders must refuse what is invalid, and what the specification leaves open fails nobody.

use std::fs;

use agui_wire::Event;
use serde_json::{Value, json};

use super::adapter::{Act, answer, correct, with_adapter, with_only};
use super::{assert_blames, assert_says, check, file, report};

#[test]
fn an_encoder_that_writes_an_invalid_event_is_told_what_it_did() {
    let encoded = |members: &str| {
        let event = format!(r#"{{"type":"TEXT_MESSAGE_START",{members}}}"#);
        hex::encode(Event::from_json(&event).unwrap().encode_to_vec())
    };
    #[rustfmt::skip]
    let faults = [
        ("invalid/infinity/positive", "3a0f0a020806120911000000000000f07f".into(), "infinite"),
        ("invalid/wrong-value/TextMessageStartEvent.timestamp.fraction", encoded(r#""messageId":"m","timestamp":1"#), "fraction where an integer is required, and truncates"),
        ("newer/value/Event.type", String::new(), "unknown type, and writes an empty frame"),
        ("invalid/snake-case/TextMessageStartEvent.messageId", encoded(r#""messageId":"""#), "camelCase one, and reads the member as an empty string"),
        ("newer/value/TextMessageStartEvent.role", encoded(r#""messageId":"messageId-1","role":"user""#), "unknown value was replaced"),
    ];
    for (case, hex, cause) in faults {
        let id = format!("{case}:encode");
        let run = with_only(
            "encode",
            &["--json", "--filter", &id],
            |_| json!({ "hex": hex }),
        );
        assert_blames(&report(run, 1), &id, cause);
    }
}

#[test]
fn an_encoder_may_refuse_only_what_the_official_one_mends() {
    let refuses = |id: &str, status| {
        let run = with_only(
            "encode",
            &["--json", "--filter", id],
            |_| json!({ "refused": "no" }),
        );
        check(&report(run, status), id)["outcome"].clone()
    };
    for case in [
        "optional-nulls/Usage",
        "number/9007199254740993",
        "lone-surrogate/low",
        "keys/duplicate",
    ] {
        assert_eq!(refuses(&format!("{case}:encode"), 0), "equivalent");
    }
    assert_eq!(
        refuses("number/9007199254740992:encode", 1),
        "wrongly-refused"
    );
}

#[test]
fn an_empty_map_key_may_be_written_out() {
    let event = r#"{"type":"STATE_SNAPSHOT","snapshot":{"":null}}"#;
    let (official, google) = (
        "3a0e0a02080612082a060a0412020800",
        "3a100a020806120a2a080a060a0012020800",
    );
    let (_file, corpus) =
        file(&json!({ "name": "a/b", "json": event, "hex": official }).to_string());
    for (options, status) in [(&["--json"][..], 0), (&["--json", "--strict"], 1)] {
        let options = [options, &["--corpus", &corpus]].concat();
        let run = with_only("reencode", &options, |_| json!({ "hex": google }));
        assert_says(
            &check(&report(run, status), "a/b:reencode")["cause"],
            "empty map key",
        );
    }
}

#[test]
fn an_open_verdict_passes_with_its_reason_and_input_but_only_with_its_own_event() {
    let id = "skip/in-map-entry:verdict";
    let reads = |snapshot: Value, options: &[&str]| {
        let event = json!({ "type": "STATE_SNAPSHOT", "snapshot": snapshot }).to_string();
        with_only(
            "decode",
            &[&["--json", "--filter", id], options].concat(),
            |_| json!({ "json": event }),
        )
    };
    let found = report(reads(json!({}), &[]), 0);
    assert_says(
        &check(&found, id)["cause"],
        "a map entry that has an unknown field",
    );
    assert_says(&check(&found, id)["input"]["hex"], "3a130a020806");
    report(reads(json!({}), &["--strict"]), 1);
    report(reads(json!({ "a": 1 }), &[]), 1);

    let (_file, known) = file(&format!("{id} = different  # It loses the entry."));
    let outdated = report(reads(json!({}), &["--known-failures", &known]), 1);
    assert_says(
        &check(&outdated, id)["message"],
        "the specification allows this answer, so it passes; take",
    );
}

#[test]
fn writing_known_failures_again_takes_new_checks_in_and_keeps_reasons() {
    let (_file, known) =
        file("# Mine.\nvalue/true:encode = different  # My reason.\nvalue/false:encode\n");
    let lax = |options: &[&str]| {
        with_only("encode", options, |request| match answer(request) {
            _ if request["json"]
                .as_str()
                .unwrap()
                .ends_with(r#""snapshot":true}"#) =>
            {
                json!({ "hex": "" })
            }
            reply if reply["hex"].is_null() => json!({ "hex": "" }),
            reply => reply,
        })
    };
    lax(&["--write-known-failures", &known]).says(0, &["wrote"]);
    let written = fs::read_to_string(&known).unwrap();
    assert!(written.starts_with("# Mine.\n") && !written.contains("value/false"));
    assert!(written.contains("value/true:encode = different  # My reason.\n"));
    assert!(
        written
            .contains("invalid/infinity/positive:encode = wrongly-accepted  # it accepts a number")
    );
    lax(&["--known-failures", &known]).clean();
}

#[test]
fn an_empty_answer_is_put_in_words() {
    let id = "newer/value/Event.type:encode";
    let run = with_only(
        "encode",
        &["--json", "--filter", id],
        |_| json!({ "hex": "" }),
    );
    assert_says(
        &check(&report(run, 1), id)["message"],
        "but it wrote no bytes",
    );
}

#[test]
fn an_encoder_that_dies_of_invalid_events_is_still_checked_on_valid_ones() {
    let (_file, known) = file("invalid/*:encode = crashed");
    let filters = ["--filter", "invalid/missing/", "--filter", "all-fields/"];
    let args = [
        &["parity", "--json", "--known-failures", &known],
        &filters[..],
    ]
    .concat();
    let run = with_adapter(&args, |request| {
        match answer(request)["refused"].is_null() {
            true => correct(request),
            false => Act::Crash,
        }
    });
    assert_eq!(
        check(&report(run, 0), "all-fields/RawEvent:encode")["status"],
        "passed"
    );
}

#[test]
fn a_decoders_mistake_is_told_from_the_event_or_else_from_its_bytes() {
    let run = |id, reply: fn(Value) -> Value| {
        report(
            with_only("decode", &["--json", "--filter", id], |it| {
                reply(answer(it))
            }),
            1,
        )
    };
    let id = "depth/objects-33:decode";
    let shallow = |right: Value| match right["json"].as_str().unwrap().matches('{').count() {
        ..30 => right,
        _ => json!({ "refused": "too deep" }),
    };
    assert_blames(&run(id, shallow), id, "limit on nesting");

    let id = "merge/scalar-last-wins:verdict";
    let first_wins = with_only("decode", &["--json", "--filter", id], |request| {
        let message = hex::decode(request["hex"].as_str().unwrap()).unwrap();
        match Event::decode(&message).unwrap().encode_to_vec() == message {
            true => answer(request),
            false => json!({ "json": r#"{"type":"TEXT_MESSAGE_END","messageId":"first"}"# }),
        }
    });
    assert_blames(&report(first_wins, 1), id, "the last scalar wins");
}
