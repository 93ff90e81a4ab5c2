//! `parity`

pub mod adapter;
mod corpus;
mod faults;
mod interop;
mod options;
mod process;
mod roundtrip;
mod streams;
mod upstream;
mod verdicts;

use std::fs;

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::support::Run;

/// The `--json` report of a run that must have exited with `status`.
#[track_caller]
pub fn report(run: Run, status: i32) -> Value {
    let report: Value = serde_json::from_slice(&run.says(status, &[])).unwrap();
    assert_eq!(report["passed"], status == 0);
    report
}

#[track_caller]
pub fn check<'r>(report: &'r Value, id: &str) -> &'r Value {
    let mut checks = report["checks"].as_array().unwrap().iter();
    checks.find(|check| check["id"] == id).expect(id)
}

#[track_caller]
pub fn assert_says(text: &Value, word: &str) {
    assert!(text.as_str().is_some_and(|t| t.contains(word)), "{text}");
}

/// Asserts that the check `id` fails, and for this cause.
#[track_caller]
pub fn assert_blames(report: &Value, id: &str, cause: &str) {
    let check = check(report, id);
    let named = check["cause"].as_str().unwrap_or_default();
    assert!(
        check["status"] == "failed" && named.contains(cause),
        "not `{cause}`: {check}"
    );
}

/// A file, and its path.
pub fn file(content: &str) -> (NamedTempFile, String) {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    let path = file.path().to_str().unwrap().into();
    (file, path)
}
