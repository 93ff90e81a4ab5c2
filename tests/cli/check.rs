//! `check`

use std::io::{Read, Write};

use serde_json::{Value, json};

use crate::support::{gzip, jsonl, run, run_on_file, spawn, utf16le};

const START: &str = "{\"type\":\"RUN_STARTED\",\"threadId\":\"t\",\"runId\":\"r\"}\n";
const FINISH: &str = "{\"type\":\"RUN_FINISHED\",\"threadId\":\"t\",\"runId\":\"r\"}\n";

fn whole_run(middle: impl std::fmt::Display) -> String {
    format!("{START}{middle}\n{FINISH}")
}

fn report(options: &[&str], input: impl AsRef<[u8]>, status: i32) -> Value {
    let output = run(&[&["check", "--json"], options].concat(), input).says(status, &[]);
    serde_json::from_slice(&output).unwrap()
}

#[test]
fn an_accepted_stream_gets_a_summary() {
    let call = json!({"type": "TOOL_CALL_CHUNK", "toolCallId": "c\u{1b}[2J", "toolCallName": "f", "parentMessageId": "m"});
    let output = run(&["check"], whole_run(format!("{}{call}", jsonl()))).clean();
    let expected = "accepted: 6 events in 1 run
  outcome        success
  messages       1 assistant; 1 tool call
  pending calls  `c\\u{1b}[2J` (`f`)
";
    assert_eq!(String::from_utf8(output).unwrap(), expected);
}

#[test]
fn a_failed_run_is_an_accepted_stream() {
    let output = run(
        &["check"],
        r#"{"type":"RUN_ERROR","message":"no","code":"c"}"#,
    )
    .clean();
    assert!(
        String::from_utf8(output)
            .unwrap()
            .contains("RUN_ERROR `no` (code `c`)")
    );
}

#[test]
fn the_report_has_the_expanded_events_the_thread_and_counted_warnings() {
    let chunk = json!({"type": "TEXT_MESSAGE_CHUNK", "messageId": "m", "delta": "a", "later": 1});
    let state = json!({"a\"": [1, {"b": null}, []], "c": {}});
    let snapshot = json!({"type": "STATE_SNAPSHOT", "snapshot": state});
    let report = report(&[], whole_run(format!("{chunk}\n{chunk}\n{snapshot}")), 0);
    assert_eq!(
        (&report["verdict"], report.get("error")),
        (&json!("accepted"), None)
    );
    assert_eq!(report["events"].as_array().unwrap().len(), 7);
    assert_eq!(
        report["messages"],
        json!([{"id": "m", "role": "assistant", "content": "aa"}])
    );
    assert_eq!(report["state"], state);
    let warning = &report["warnings"][0];
    assert_eq!(
        json!([warning["event"], warning["path"], warning["count"]]),
        json!([2, "/later", 2])
    );
}

#[test]
fn rejection_and_truncation_are_distinct_and_keep_the_earlier_events() {
    let bad = whole_run(r#"{"type":"TEXT_MESSAGE_CONTENT","messageId":"m","delta":1}"#);
    assert_eq!(
        run(&["check"], &bad).says(1, &["event 2", "line 2", "/delta"]),
        b""
    );
    let rejected = report(&[], &bad, 1);
    assert_eq!(
        json!([
            rejected["verdict"],
            rejected["error"]["event"],
            rejected["error"]["path"]
        ]),
        json!(["rejected", 2, "/delta"])
    );
    assert_eq!(rejected["events"].as_array().unwrap().len(), 1);

    let whole = whole_run(jsonl());
    let (frames, zipped) = (run(&["encode"], &whole).clean(), gzip(&whole));
    assert_eq!(report(&[], &frames, 0), report(&[], &whole, 0));
    for cut in [
        b"",
        START.as_bytes(),
        &whole.as_bytes()[..whole.len() - 5],
        &frames[..frames.len() - 1],
        &zipped[..zipped.len() - 9],
    ] {
        assert_eq!(
            report(&[], cut, 1)["verdict"],
            "truncated",
            "{}",
            cut.escape_ascii()
        );
    }
}

#[test]
fn the_request_gives_the_starting_messages_and_state() {
    let request = json!({"threadId": "t", "runId": "r", "state": [1], "messages": [{"id": "u", "role": "user", "content": "é"}]});
    let stream = whole_run(
        json!({"type": "STATE_DELTA", "delta": [{"op": "add", "path": "/-", "value": 2}]}),
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    let options = ["--input", file.path().to_str().unwrap()];
    for saved in [
        request.to_string().into(),
        utf16le(&format!("\u{feff}{request:#}")),
    ] {
        std::fs::write(&file, saved).unwrap();
        let report = report(&options, &stream, 0);
        assert_eq!(
            (&report["state"], &report["messages"]),
            (&json!([1, 2]), &request["messages"])
        );
    }
    for (saved, words) in [
        (r#"{"thread_id":"t"}"#, "`threadId`"),
        (&stream, "a run's input"),
    ] {
        std::fs::write(&file, saved).unwrap();
        run(&["check", options[0], options[1]], &stream).says(1, &[options[1], words]);
    }
    run(&["check", "--input", "absent.json"], &stream).says(2, &["absent.json"]);
}

#[test]
fn errors_name_the_option_that_gets_past_them() {
    for fault in [
        r#"{"type":"STEP_STARTED","step_name":"p"}{"type":"STEP_FINISHED","stepName":"p"}"#,
        r#"{"type":"RAW","event":1,"source":null}"#,
    ] {
        run(&["check"], whole_run(fault)).says(1, &["--repair"]);
        run(&["check", "--repair"], whole_run(fault)).says(0, &["warning"]);
    }
    let steps = whole_run(
        r#"{"type":"STEP_STARTED","stepName":"p"}{"type":"STEP_STARTED","stepName":"q"}"#,
    );
    run(&["check", "--max-open-items", "1"], steps).says(1, &["--max-open-items"]);
    run_on_file(
        &["check", "--max-retained-bytes", "300"],
        whole_run(jsonl()),
    )
    .says(1, &["--max-retained-bytes"]);
}

#[test]
fn strip_raw_drops_raw_events_and_members() {
    let stream =
        whole_run(r#"{"type":"RAW","event":1}{"type":"CUSTOM","name":"n","value":1,"rawEvent":2}"#);
    assert_eq!(
        report(&["--strip-raw"], stream, 0)["events"][1],
        json!({"type": "CUSTOM", "name": "n", "value": 1})
    );
}

#[test]
fn events_are_reported_before_the_input_ends() {
    let mut child = spawn(&["check", "--json"]);
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(START.as_bytes()).unwrap();
    let mut first = [0; 32];
    child
        .stdout
        .as_mut()
        .unwrap()
        .read_exact(&mut first)
        .unwrap();
    assert_eq!(&first, br#"{"events":[{"type":"RUN_STARTED""#);
    drop(stdin);
    assert_eq!(child.wait_with_output().unwrap().status.code(), Some(1));
}

#[test]
fn a_split_character_is_rejoined_only_within_its_item() {
    let texts = |chunks: &[(&str, &str, &str)]| {
        let lines = chunks.iter().map(|(id, owner, delta)| {
            let named = |key, value: &str| match value {
                "" => String::new(),
                _ => format!(r#","{key}":"{value}""#),
            };
            let (id, owner) = (named("messageId", id), named("subagentRunId", owner));
            format!(r#"{{"type":"TEXT_MESSAGE_CHUNK"{id}{owner},"delta":"{delta}"}}"#)
        });
        let report = report(&[], whole_run(Vec::from_iter(lines).join("\n")), 0);
        let messages = report["messages"].as_array().unwrap().iter();
        Vec::from_iter(messages.map(|message| message["content"].as_str().unwrap().to_owned()))
    };
    let (wave, face) = ([r"\ud83c", r"\udf0a"], [r"\ud83d", r"\ude00"]);
    let past_the_parent = [
        ("a", "", "x"),
        ("b", "s", wave[0]),
        ("", "", "y"),
        ("", "s", wave[1]),
    ];
    assert_eq!(texts(&past_the_parent), ["xy", "🌊"]);
    let both_split = [
        ("a", "", ""),
        ("", "", wave[0]),
        ("b", "s", face[0]),
        ("", "", wave[1]),
        ("", "s", face[1]),
    ];
    assert_eq!(texts(&both_split), ["🌊", "😀"]);
    let only_a_subagent = [("b", "s", wave[0]), ("", "", wave[1])];
    assert_eq!(texts(&only_a_subagent), ["🌊"]);
    let across_items = [("a", "", "x"), ("", "", wave[0]), ("b", "", wave[1])];
    assert_eq!(texts(&across_items), ["x\u{fffd}", "\u{fffd}"]);
}

#[test]
fn a_long_path_that_leads_nowhere_is_only_a_patch_that_does_not_apply() {
    let add = json!({"op": "add", "path": "/a".repeat(200), "value": {}});
    let report = report(
        &[],
        whole_run(json!({"type": "STATE_DELTA", "delta": [add]})),
        0,
    );
    assert_eq!(
        (&report["state"], &report["warnings"][0]["count"]),
        (&json!({}), &json!(1))
    );
}

#[test]
fn the_report_covers_the_request_too() {
    let request = tempfile::NamedTempFile::new().unwrap();
    let options = ["--input", request.path().to_str().unwrap()];
    let with = |key: &str, status| {
        let input = json!({"threadId": "t", "runId": "r", "messages": [], key: 1});
        std::fs::write(&request, input.to_string()).unwrap();
        report(&options, whole_run(""), status)
    };
    assert_eq!(with("novelty", 0)["warnings"][0]["path"], "/novelty");
    assert_eq!(with("tools", 1)["verdict"], "rejected");
}

#[test]
fn every_warning_of_the_request_is_printed_or_counted() {
    let message = |id| json!({"id": "m", "role": "user", "content": "", format!("k{id}"): 1});
    let messages = Vec::from_iter((0..300).map(message));
    let input = json!({"threadId": "t", "runId": "r", "messages": messages});
    let request = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&request, input.to_string()).unwrap();
    let args = ["check", "--input", request.path().to_str().unwrap()];
    run(&args, whole_run("")).says(0, &["further warnings of these kinds: 100"]);
}

#[test]
fn repeats_are_counted_in_every_element_and_past_a_full_list() {
    let message = |id| json!({"id": format!("m{id}"), "role": "user", "content": "", "name": null});
    let snapshot =
        json!({"type": "MESSAGES_SNAPSHOT", "messages": Vec::from_iter((0..50).map(message))});
    let warnings = report(&["--repair"], whole_run(snapshot), 0)["warnings"].take();
    assert_eq!(
        (&warnings[0]["count"], &warnings[1]),
        (&json!(50), &Value::Null)
    );

    let raw = |key| json!({"type": "RAW", "event": 0, format!("k{key}"): 0}).to_string();
    let lines = Vec::from_iter((0..201).chain([0; 5]).map(raw));
    let report = report(&[], whole_run(lines.join("\n")), 0);
    assert_eq!(
        (&report["warnings"][0]["count"], &report["unlistedWarnings"]),
        (&json!(6), &json!(1))
    );
}

#[test]
fn only_the_data_of_an_sse_event_counts_as_its_size() {
    let event = r#"{"type":"RUN_ERROR","message":"no"}"#;
    let stream = format!(": {}\n\ndata:{event}\nid: 1\n\n", "x".repeat(200));
    for (limit, status) in [(event.len(), 0), (event.len() - 1, 1)] {
        report(&["--max-event-size", &limit.to_string()], &stream, status);
    }
}
