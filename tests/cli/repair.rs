use serde_json::{Value, json};

use crate::serve::{FINISHED, STARTED, Served};
use crate::support::*;

/// A run as the Python SDK writes it without its aliases, and the same run mended.
fn faulty_and_mended() -> (String, String) {
    let snapshot = |part: Value| {
        let message = json!({"id": "u", "role": "user", "content": [part]});
        json!({"type": "MESSAGES_SNAPSHOT", "messages": [message]})
    };
    let retired =
        snapshot(json!({"type": "binary", "mime_type": "image/png", "data": "AA==", "url": null}));
    let source = json!({"type": "data", "value": "AA==", "mimeType": "image/png"});
    let modern = snapshot(json!({"type": "image", "source": source}));
    let started = r#"{"type":"RUN_STARTED","thread_id":"t","run_id":"r","timestamp":null}"#;
    let faulty =
        format!("data: {started}\n\ndata: {retired}\n\ndata: {FINISHED}\n\ndata: [DONE]\n\n");
    (faulty, format!("{STARTED}\n{modern}\n{FINISHED}\n"))
}

fn values(lines: Vec<u8>) -> Vec<Value> {
    let values = serde_json::Deserializer::from_slice(&lines).into_iter();
    values.map(Result::unwrap).collect()
}

#[test]
fn every_command_mends_the_same_faults() {
    let (faulty, mended) = faulty_and_mended();
    let repaired = |command: &[&str]| {
        let warnings = ["thread_id", "/timestamp", "mime_type", "[DONE]"];
        run(&[command, &["--repair"]].concat(), &faulty).says(0, &warnings)
    };
    assert_eq!(repaired(&["encode"]), run(&["encode"], &mended).clean());
    assert_eq!(values(repaired(&["decode"])), values(mended.clone().into()));
    let timeline = String::from_utf8(repaired(&["inspect"])).unwrap();
    assert!(
        timeline.ends_with("3 events: the run succeeded\n"),
        "{timeline}"
    );
    let report = values(repaired(&["check", "--json"])).remove(0);
    assert_eq!(report["events"], Value::from(values(mended.clone().into())));

    let served = Served::new(&faulty, &["--repair"]);
    assert_eq!(
        values(run(&["run", &served.url], "").clean())[1],
        values(mended.into())[1]
    );
}

#[test]
fn an_error_that_it_would_mend_names_the_option() {
    let (faulty, _) = faulty_and_mended();
    for command in [&["encode"][..], &["serve", "--listen=0"]] {
        run(command, &faulty).says(1, &["threadId", "`--repair`"]);
    }
    let timeline = String::from_utf8(run(&["inspect"], faulty).stdout).unwrap();
    assert!(timeline.contains("`--repair`"), "{timeline}");
}
