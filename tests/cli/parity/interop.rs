//! The adapters in interop/adapters, and the one that the manual shows.

use std::fs;
use std::process::Command;

use serde_json::Value;

use super::{file, report};
use crate::support::{EVENTS, FRAMES, run};

/// Holds an adapter to its known failures, and to its row in docs/results.md.
#[track_caller]
fn assert_as_in_manual(folder: &str) {
    let checked = Command::new("python3")
        .args(["-m", "interop.adapters.compare", "check", "--only", folder])
        .args(["--program", env!("CARGO_BIN_EXE_agui-wire")])
        .output()
        .unwrap();
    let said = [checked.stdout, checked.stderr].concat();
    assert!(
        checked.status.success(),
        "{}",
        String::from_utf8_lossy(&said)
    );
}

/// Checks the adapter in `folder`, and that `bench` finds and times just these tasks of it.
#[track_caller]
fn passes(folder: &str, command: [&str; 2], tasks: &[&str]) {
    assert_as_in_manual(folder);
    let recording = "corpus/traces/langgraph-interrupt.sse";
    let args = ["bench", "--json", "--time=10ms", recording, "--"];
    let timed = run(&[&args[..], &command].concat(), "").clean();
    let timed: Value = serde_json::from_slice(&timed).unwrap();
    let timed = timed["workloads"][0]["tasks"].as_object().unwrap();
    assert_eq!(timed.len(), tasks.len(), "{timed:?}");
    for &task in tasks {
        assert!(timed[task]["ratio"].is_f64(), "{timed:?}");
    }
}

const PYTHON: &str = "interop/.venv/bin/python";
const JSON_TASKS: [&str; 3] = ["write-json", "read-json", "roundtrip"];

#[test]
#[ignore = "needs Node, the official packages and Python"]
fn the_official_codec_fails_only_what_is_known() {
    let command = ["node", "interop/adapters/typescript/adapter.mjs"];
    let tasks = ["write-protobuf", "read-protobuf", "encode", "decode"];
    passes("typescript", command, &tasks);
    let args = [
        "parity",
        "--json",
        "--strict",
        "--random=2000",
        "--seed=1",
        "--",
    ];
    let report = report(run(&[&args[..], &command].concat(), ""), 0);
    assert_eq!(report["totals"]["identical"], 6000);
}

#[test]
#[ignore = "needs Node, the official packages and Python"]
fn the_official_typescript_schemas_fail_only_what_is_known() {
    let command = ["node", "interop/adapters/ag-ui-core/adapter.mjs"];
    passes("ag-ui-core", command, &JSON_TASKS);
}

#[test]
#[ignore = "needs the official Python SDK"]
fn the_official_python_sdk_fails_only_what_is_known() {
    let command = [PYTHON, "interop/adapters/ag_ui_protocol/adapter.py"];
    passes("ag_ui_protocol", command, &JSON_TASKS);
}

#[test]
#[ignore = "needs protoc and Python's protobuf"]
fn python_fails_only_what_is_known() {
    let command = [PYTHON, "interop/adapters/python/adapter.py"];
    passes("python", command, &["reencode"]);
}

#[test]
#[ignore = "needs Python"]
fn this_build_has_its_row_in_the_manual() {
    assert_as_in_manual("agui-wire");
}

#[test]
#[ignore = "needs Python"]
fn the_adapter_in_the_manual_works() {
    let manual = fs::read_to_string("docs/parity.md").unwrap();
    let code = manual
        .split("```python\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let sdk = "import sys, types
sdk = sys.modules['my_sdk'] = types.ModuleType('my_sdk')
sdk.encode = lambda text: b'\\x0a\\x00'
sdk.UnknownEvent, sdk.DecodeError = KeyError, ValueError
def decode(message): raise ValueError('no')
sdk.decode = decode
";
    let (_file, path) = file(&format!("{sdk}{code}"));
    let report = report(run(&["parity", "--json", "--", "python3", &path], ""), 1);
    let totals = &report["totals"];
    assert_eq!(totals["crashed"], 0);
    for outcome in ["identical", "different", "wrongly-refused"] {
        assert!(totals[outcome].as_u64() > Some(0), "{totals}");
    }

    let fixed = format!(
        "sdk.encode = lambda text: bytes.fromhex('{}')\nsdk.decode = lambda message: '{}'\n",
        hex::encode(&FRAMES[0][4..]),
        EVENTS[0]
    );
    let (_file, path) = file(&format!("{sdk}{fixed}{code}"));
    let args = [
        "bench", "-", "--json", "--time", "1ms", "--", "python3", &path,
    ];
    let timed = String::from_utf8(run(&args, EVENTS[0]).clean()).unwrap();
    assert_eq!(timed.matches("\"ratio\"").count(), 2);

    let json_only = "del sdk.encode, sdk.decode\nsdk.roundtrip = lambda text: text\n";
    fs::write(&path, format!("{sdk}{json_only}{code}")).unwrap();
    let timed: Value = serde_json::from_slice(&run(&args, EVENTS[0]).clean()).unwrap();
    assert!(timed["workloads"][0]["tasks"]["roundtrip"]["ratio"].is_f64());
}
