//! The adapters in interop/adapters, and the one that the manual shows.

use std::fs;

use serde_json::Value;

use super::{file, report};
use crate::support::{EVENTS, FRAMES, run};

const TYPESCRIPT: [&str; 3] = ["--", "node", "interop/adapters/typescript/adapter.mjs"];
const PYTHON: [&str; 3] = [
    "--",
    "interop/.venv/bin/python",
    "interop/adapters/python/adapter.py",
];

/// Also holds the table in the manual to the results.
fn passes(language: &str, command: [&str; 3]) {
    let known = format!("interop/adapters/{language}/known-failures.txt");
    let args = ["parity", "--json", "--known-failures", &known];
    let report = report(run(&[&args[..], &command].concat(), ""), 0);
    for check in report["checks"].as_array().unwrap() {
        assert_ne!(check["reason"], "", "{check}");
    }
    assert_in_manual(&report);

    let args = [
        "bench",
        "--json",
        "--time",
        "10ms",
        "corpus/traces/langgraph-interrupt.sse",
    ];
    let timed = run(&[&args[..], &command].concat(), "").clean();
    assert!(String::from_utf8(timed).unwrap().contains("\"ratio\""));
}

fn assert_in_manual(report: &Value) {
    let mut totals = report["totals"].clone();
    let same = report["sameMessage"].as_u64().unwrap();
    totals["changed"] = (totals["different"].as_u64().unwrap() - same).into();
    totals["same"] = same.into();
    let columns = "identical equivalent same changed wrongly-accepted wrongly-refused unsupported";
    let counts = columns
        .split(' ')
        .map(|name| format!(" {} |", totals[name]));
    let name = report["implementation"].as_str().unwrap();
    let row = format!("| {name} |{}", counts.collect::<String>());
    assert!(
        fs::read_to_string("docs/parity.md").unwrap().contains(&row),
        "{row}"
    );
}

#[test]
#[ignore = "needs Node and the official packages"]
fn the_official_codec_fails_only_what_is_known() {
    passes("typescript", TYPESCRIPT);
    let args = [
        "parity", "--json", "--strict", "--random", "2000", "--seed", "1",
    ];
    let report = report(run(&[&args[..], &TYPESCRIPT].concat(), ""), 0);
    assert_eq!(report["totals"]["identical"], 6000);
}

#[test]
#[ignore = "needs protoc and Python's protobuf"]
fn python_fails_only_what_is_known() {
    passes("python", PYTHON);
    assert_in_manual(&report(run(&["parity", "--json"], ""), 0));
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
}
