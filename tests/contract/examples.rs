//! The two examples, alone, under our program and under the official client.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::support::node;

const PROGRAM: &str = env!("CARGO_BIN_EXE_agui-wire");

/// `cargo test` builds the examples, unless it is told which targets to test.
fn example(name: &str) -> Command {
    let file = format!("examples/{name}{}", std::env::consts::EXE_SUFFIX);
    let path = Path::new(PROGRAM).with_file_name(file);
    if path.exists() {
        return Command::new(path);
    }
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--message-format=json", "--example", name]);
    // Build scripts watch what Cargo has set for this test, and would all run again.
    let ours = ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"];
    for (key, _) in std::env::vars_os() {
        if ours.iter().any(|it| key.to_string_lossy().starts_with(it)) {
            build.env_remove(key);
        }
    }
    let log = String::from_utf8(build.output().unwrap().stdout).unwrap();
    let mut messages = log.lines().rev().map(|line| line.parse::<Value>().unwrap());
    let built = messages.find(|message| message["executable"].is_string());
    Command::new(built.expect("it builds")["executable"].as_str().unwrap())
}

fn printed(mut command: Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    String::from_utf8(output.stdout).unwrap()
}

fn events_of(name: &str) -> Value {
    let lines = printed(example(name));
    (lines.lines().map(|line| line.parse::<Value>().unwrap())).collect()
}

struct Served(Child, String);

impl Served {
    fn new(name: &str) -> Self {
        let mut command = example(name);
        command.arg("127.0.0.1:0").stderr(Stdio::piped());
        let mut served = Self(command.spawn().unwrap(), String::new());
        let mut log = BufReader::new(served.0.stderr.as_mut().unwrap());
        log.read_line(&mut served.1).unwrap();
        served.1 = served.1.trim().replace("listening on ", "");
        served
    }

    fn under_official_client(&self, runs: usize) -> Value {
        let arguments = ["interop/contract/client.mjs", &self.1, &runs.to_string()];
        let seen: Value = node::run(&arguments, &[])[0].parse().unwrap();
        assert_eq!(
            seen["types"],
            json!(vec!["application/vnd.ag-ui.event+proto"; runs])
        );
        assert_eq!(seen["warnings"], json!([]));
        seen
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// What is at `pointer` in each item whose type or role is `kind`.
fn pick(items: &Value, kind: &str, pointer: &str) -> Vec<Value> {
    let items = items.as_array().unwrap().iter();
    (items.filter(|it| it["type"] == kind || it["role"] == kind))
        .map(|it| it.pointer(pointer).cloned().unwrap_or_default())
        .collect()
}

fn assert_resumed_from_the_checkpoint(events: &Value) {
    let outcomes = pick(events, "RUN_FINISHED", "/outcome/type");
    assert_eq!(outcomes, [json!("cancelled"), Value::Null]);
    assert_eq!(
        pick(events, "TOOL_CALL_ARGS", "/delta"),
        [r#"{"from":1}"#, r#"{"from":6}"#]
    );
    assert_eq!(
        pick(events, "TOOL_CALL_RESULT", "/content"),
        ["Indexed 5 of 8 chapters.", "Indexed all 8 chapters."]
    );
}

#[test]
fn approval_interrupts_and_then_executes_once() {
    let events = events_of("approval");
    let asked = pick(&events, "RUN_FINISHED", "/outcome/interrupts/0/id");
    let audited = pick(
        &events,
        "TOOL_CALL_RESULT",
        "/metadata/agui-wire.audit/auditId",
    );
    assert!(asked[0].is_string() && asked[1].is_null());
    assert_eq!(audited, asked[..1]);
}

#[test]
fn long_running_tool_is_cancelled_and_goes_on() {
    assert_resumed_from_the_checkpoint(&events_of("long_running_tool"));
}

#[test]
#[ignore = "needs Node"]
fn the_official_client_approves_and_a_repeat_executes_nothing() {
    let seen = Served::new("approval").under_official_client(3);
    // Each execution makes up a new reference, so equal results are one execution.
    let results = pick(&seen["events"], "TOOL_CALL_RESULT", "");
    assert_eq!((results.len(), &results[0]), (2, &results[1]));
    let audits = pick(&seen["messages"], "tool", "/metadata/agui-wire.audit");
    let id = &pick(&seen["events"], "RUN_FINISHED", "/outcome/interrupts/0/id")[0];
    let audit = json!({"auditId": id, "verdict": "approved", "decisionId": "decision", "operationId": "operation-1"});
    assert_eq!(audits, [audit]);
}

#[test]
#[ignore = "needs Node"]
fn the_official_client_shows_progress_and_returns_the_checkpoint() {
    let seen = Served::new("long_running_tool").under_official_client(2);
    assert_resumed_from_the_checkpoint(&seen["events"]);
    let activities = |pointer| pick(&seen["messages"], "activity", pointer);
    assert_eq!(activities("/content/status"), ["cancelled", "completed"]);
    assert_eq!(activities("/content/progress/current"), [5, 8]);
    assert_eq!(
        activities("/content/output/2"),
        ["Chapter 3 indexed.\n", "Chapter 8 indexed.\n"]
    );
}

#[test]
fn inspect_spells_out_the_progress() {
    let recording = tempfile::NamedTempFile::new().unwrap();
    let events = printed(example("long_running_tool")).replace("Reading", r"\u001b[2J");
    std::fs::write(&recording, events).unwrap();
    let mut inspect = Command::new(PROGRAM);
    inspect.arg("inspect").arg(recording.path());
    let shown = printed(inspect);
    let gauge = r#"━━━━━━━━────────  50%  4/8  "\u{1b}[2J chapter 5"  1 s left"#;
    for expected in [gauge, r#"checkpoint {"done":5}"#, r#"output "Chapter 1"#] {
        assert!(shown.contains(expected), "{shown}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn run_redraws_the_progress_in_place_on_a_terminal() {
    use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
    use std::io::Read;

    let served = Served::new("long_running_tool");
    let screen = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    unlockpt(&screen).unwrap();
    let terminal = ptsname(&screen, Vec::new()).unwrap();
    let mut run = Command::new(PROGRAM);
    run.args(["run", &served.1, "-o", terminal.to_str().unwrap()]);
    run.env("NO_COLOR", "1").status().unwrap();
    let mut shown = Vec::new();
    // A terminal reports its end as an error.
    let _ = std::fs::File::from(screen).read_to_end(&mut shown);
    let shown = String::from_utf8(shown).unwrap();
    assert!(
        shown.contains("  index_book  running  ") && shown.contains("/8  \"Reading"),
        "{shown}"
    );

    let mut left = Vec::new();
    for line in shown.lines() {
        left.truncate(left.len() - line.matches("\x1b[A\x1b[2K").count());
        left.push(line.trim_start_matches("\x1b[A\x1b[2K"));
    }
    let result = "← index_book Indexed 5 of 8 chapters.";
    assert_eq!(
        left,
        ["→ index_book {\"from\":1}", result, "the run was cancelled"]
    );
}
