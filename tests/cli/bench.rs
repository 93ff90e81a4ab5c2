//! `bench`. No test here depends on how fast anything is.

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use agui_wire::Event;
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
            let events = if request["task"] == "encode" { 31 } else { 1 };
            assert_eq!(request["inputs"].as_array().unwrap().len(), events);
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
fn a_probe_that_times_out_ends_the_run() {
    let probes = Mutex::new(Vec::new());
    let hangs = |request: &Value| {
        if request["op"] == "time" && request["task"] != "no-such-task" {
            probes
                .lock()
                .unwrap()
                .push(request["inputs"].as_array().unwrap().len());
            return Act::Hang;
        }
        with_tasks(&JSON_ONLY, &[], request)
    };
    with_adapter(&["bench", RECORDING, "--timeout=2"], hangs)
        .says(1, &["`write-json`", "one event"]);
    assert_eq!(probes.into_inner().unwrap(), [1]);
}

#[test]
fn both_helps_say_what_is_timed_without_a_file() {
    for flag in ["-h", "--help"] {
        let help = String::from_utf8(run(&["bench", flag], "").clean()).unwrap();
        let help = Vec::from_iter(help.split_whitespace()).join(" ");
        assert!(help.contains("[default: the built-in workloads]"), "{help}");
    }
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

/// An adapter with these operations. It times only `tasks`, and holds their inputs to the protocol.
fn with_tasks(operations: &[&str], tasks: &[&str], request: &Value) -> Act {
    let task = request["task"].as_str().unwrap_or_default();
    Act::Reply(match request["op"].as_str().unwrap() {
        "hello" => json!({ "name": "fake", "supports": operations }),
        "roundtrip" => json!({ "json": request["json"] }),
        "time" if tasks.contains(&task) => {
            let input = request["inputs"][0].as_str().unwrap();
            match task {
                "read-protobuf" | "decode" | "reencode" => {
                    Event::decode(&hex::decode(input).unwrap()).unwrap();
                }
                _ => drop(Event::from_json(input).unwrap()),
            }
            json!({ "seconds": vec![1e-7; request["passes"].as_u64().unwrap() as usize] })
        }
        "time" => json!({ "unsupported": "an unknown task" }),
        _ => return correct(request),
    })
}

/// The tasks in the report, each of which must have been timed on both sides.
#[track_caller]
fn compared(options: &[&str], act: impl Fn(&Value) -> Act + Sync) -> Vec<String> {
    let args = [&["bench", RECORDING, "--json", "--time=1ms"], options].concat();
    let report: Value = serde_json::from_slice(&with_adapter(&args, act).clean()).unwrap();
    let tasks = report["workloads"][0]["tasks"].as_object().unwrap();
    for task in tasks.values() {
        assert!(task["ratio"].as_f64() > Some(0.0), "{task}");
    }
    let mut names = Vec::from_iter(tasks.keys().cloned());
    names.sort();
    names
}

const JSON_ONLY: [&str; 2] = ["roundtrip", "time"];
const PROTOBUF: [&str; 3] = ["encode", "decode", "time"];

#[test]
fn an_sdk_with_only_json_is_timed_on_the_tasks_that_it_has() {
    for tasks in [
        &["roundtrip"][..],
        &["write-json"],
        &["read-json", "roundtrip", "write-json"],
    ] {
        assert_eq!(compared(&[], |it| with_tasks(&JSON_ONLY, tasks, it)), tasks);
    }
    with_adapter(&["bench", RECORDING], |it| with_tasks(&JSON_ONLY, &[], it))
        .says(1, &["times a task"]);
}

#[test]
fn generated_code_alone_can_be_timed_from_bytes_to_objects() {
    let tasks = ["read-protobuf", "reencode"];
    let act = |request: &Value| with_tasks(&["reencode", "time"], &tasks, request);
    assert_eq!(compared(&[], act), tasks);
}

#[test]
fn the_report_leads_with_objects_and_says_what_parses_json() {
    let tasks = ["write-protobuf", "read-protobuf", "encode", "decode"];
    let print = |tasks: &[&str]| {
        let act = |request: &Value| with_tasks(&PROTOBUF, tasks, request);
        String::from_utf8(with_adapter(&["bench", RECORDING, "--time=1ms"], act).clean()).unwrap()
    };
    let report = print(&tasks);
    let places = tasks.map(|task| report.find(task).expect(task));
    assert!(places.is_sorted(), "{report}");
    assert!(report.contains("includes parsing the text"), "{report}");
    assert!(!report.contains("the fair ones"), "{report}");

    let report = print(&tasks[2..]);
    assert!(!report.contains("write-protobuf"), "{report}");
    assert!(report.contains("No task on objects was timed"), "{report}");
}

#[test]
fn an_adapter_that_ignores_the_name_of_a_task_is_not_asked_for_objects() {
    // It takes any task but `encode` for `decode`, and dies if the inputs are not hex.
    let asked = Mutex::new(Vec::new());
    let careless = |request: &Value| {
        let mut request = request.clone();
        if request["op"] == "time" && request["task"] != "encode" {
            asked.lock().unwrap().push(request["task"].take());
            if hex::decode(request["inputs"][0].as_str().unwrap()).is_err() {
                return Act::Crash;
            }
            request["task"] = "decode".into();
        }
        with_tasks(&PROTOBUF, &["encode", "decode"], &request)
    };
    assert_eq!(compared(&[], careless), ["decode", "encode"]);
    assert!(!asked.lock().unwrap().contains(&"read-protobuf".into()));
}

#[test]
fn a_task_on_objects_is_timed_only_after_a_right_answer() {
    for (task, operation, wrong) in [
        ("read-json", "roundtrip", json!({ "json": EVENTS[2] })),
        ("write-json", "roundtrip", json!({ "refused": "no" })),
        ("read-protobuf", "decode", json!({ "json": EVENTS[2] })),
        ("write-protobuf", "encode", json!({ "hex": "" })),
    ] {
        let sound = |request: &Value| with_tasks(&[operation, "time"], &[task], request);
        assert_eq!(compared(&["--task", task], sound), [task]);
        let faulty = |request: &Value| match request["op"] == operation {
            true => Act::Reply(wrong.clone()),
            false => sound(request),
        };
        with_adapter(&["bench", RECORDING], faulty).says(1, &["not timed", operation, "event 1"]);
    }
}

#[test]
fn a_named_task_that_the_adapter_lacks_is_an_error() {
    let act = |request: &Value| with_tasks(&JSON_ONLY, &["roundtrip"], request);
    with_adapter(&["bench", RECORDING, "--task=read-json"], act)
        .says(1, &["`read-json`", "an unknown task"]);
    with_adapter(&["bench", RECORDING, "--task=read-protobuf"], act).says(1, &["`--task`"]);
}

#[test]
fn this_build_times_every_task_on_untidy_input() {
    let lines = r#"{"type":"CUSTOM","name":"\ud83d","value":[9007199254740993,-0],"new":1,"rawEvent":null}"#;
    let tasks =
        "write-protobuf read-protobuf write-json read-json encode decode roundtrip reencode";
    let mut args = vec!["bench", "-", "--json", "--time=1ms"];
    args.extend(tasks.split(' ').flat_map(|task| ["--task", task]));
    let report: Value = serde_json::from_slice(&run(&args, lines).says(0, &[])).unwrap();
    for task in tasks.split(' ') {
        let seconds = &report["workloads"][0]["tasks"][task]["ours"]["seconds"];
        assert!(seconds.as_f64() > Some(0.0), "{task}");
    }
}
