//! `bench`. No test here depends on how fast anything is.

use std::thread;
use std::time::Duration;

use agui_wire::workloads::{Digest, Workload};
use serde_json::{Value, json};

use crate::parity::adapter::{Act, correct, with_adapter};
use crate::support::*;

const RECORDING: &str = "corpus/traces/langgraph-interrupt.sse";

/// Its first pass is slow, as a cold runtime's is, and the others take 4 ms.
fn timed(request: &Value) -> Act {
    match request["op"].as_str().unwrap() {
        "hello" => Act::Reply(json!({ "name": "fake", "supports": ["encode", "time"] })),
        "time" => {
            assert_eq!(request["inputs"].as_array().unwrap().len(), 31);
            let passes = request["passes"].as_u64().unwrap() as usize;
            let seconds = if passes == 1 { 0.05 } else { 0.004 };
            thread::sleep(Duration::from_secs_f64(seconds * passes as f64));
            Act::Reply(json!({ "seconds": vec![seconds; passes] }))
        }
        _ => correct(request),
    }
}

#[test]
fn a_workload_can_be_exported() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("new");
    let export = ["--export", folder.to_str().unwrap()];
    run(
        &[&["bench", "--workload", "state"][..], &export].concat(),
        "",
    )
    .clean();
    let lines = std::fs::read(folder.join("state.jsonl")).unwrap();
    assert_eq!(Digest::of(&lines), Workload::State.json_digest());
    assert_eq!(std::fs::read_dir(folder).unwrap().count(), 1);
}

#[test]
fn a_recording_in_any_form_gives_its_sizes_and_rates() {
    for input in [sse().into(), frames(), gzip(jsonl())] {
        let output = run(&["bench", "-", "--json", "--time", "1ms"], input).clean();
        let report: Value = serde_json::from_slice(&output).unwrap();
        let workload = &report["workloads"][0];
        assert_eq!(workload["events"], 3);
        assert_eq!(workload["bytes"]["sse"], sse().len());
        assert_eq!(workload["bytes"]["frames"], frames().len());
        for task in ["encode", "decode"] {
            let figure = |name: &str| workload["tasks"][task]["ours"][name].as_f64().unwrap();
            assert!((figure("eventsPerSecond") * figure("seconds") - 3.0).abs() < 1e-6);
            let bytes = figure("megabytesPerSecond") * figure("seconds") * 1e6;
            assert!((bytes - jsonl().len() as f64).abs() < 1e-6);
        }
    }
}

#[test]
fn without_a_file_it_takes_the_built_in_workloads() {
    let output = run(&["bench", "--workload", "media", "--time", "1ms"], "").clean();
    let output = String::from_utf8(output).unwrap();
    assert!(
        output.contains("media") && output.contains("6.40 MB"),
        "{output}"
    );
}

#[test]
fn an_adapter_is_timed_by_its_own_clock_after_a_warm_up() {
    let output = with_adapter(&["bench", RECORDING, "--json", "--time", "20ms"], timed).clean();
    let report: Value = serde_json::from_slice(&output).unwrap();
    let tasks = &report["workloads"][0]["tasks"];
    assert_eq!(tasks["encode"]["adapter"]["seconds"], 0.004);
    let ours = tasks["encode"]["ours"]["seconds"].as_f64().unwrap();
    assert_eq!(tasks["encode"]["ratio"], 0.004 / ours);
    assert!(tasks["decode"]["adapter"].is_null());
}

#[test]
fn what_cannot_be_timed_is_refused() {
    run(&["bench", "-"], "").says(1, &["no events"]);
    run(&["bench", "-"], r#"{"type":"RUN_ERROR"}"#).says(1, &["`message`"]);
    with_adapter(&["bench", RECORDING], correct).says(1, &["`time`"]);
    let wrong = |request: &Value| match request["op"] == "encode" {
        true => Act::Reply(json!({ "hex": "" })),
        false => timed(request),
    };
    with_adapter(&["bench", RECORDING], wrong).says(1, &["not timed", "event 1"]);
}

#[test]
fn more_seconds_than_have_passed_are_refused() {
    let slow = |request: &Value| match request["op"] == "time" {
        true => Act::Reply(json!({ "seconds": [4000] })),
        false => timed(request),
    };
    with_adapter(&["bench", RECORDING], slow).says(1, &["add up to 4000.000", "in seconds"]);
}

#[test]
fn a_task_can_be_chosen() {
    let timed = run(
        &["bench", "-", "--json", "--time=1ms", "--task=reencode"],
        jsonl(),
    )
    .clean();
    let timed: serde_json::Value = serde_json::from_slice(&timed).unwrap();
    let tasks = timed["workloads"][0]["tasks"].as_object().unwrap();
    assert_eq!(Vec::from_iter(tasks.keys()), ["reencode"]);
}
