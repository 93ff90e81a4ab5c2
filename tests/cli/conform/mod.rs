//! `conform`

#[cfg(unix)]
mod clients;
mod faulty_server;
mod interop;
mod servers;

use serde_json::Value;

/// The ids of the checks whose `member` has this value.
fn ids(report: &Value, member: &str, value: impl Into<Value>) -> Vec<String> {
    let (checks, value) = (report["checks"].as_array().unwrap().iter(), value.into());
    let checks = checks.filter(|check| check[member] == value);
    checks.map(|it| it["id"].as_str().unwrap().into()).collect()
}

fn failed(report: &Value) -> Vec<String> {
    ids(report, "outcome", "failed")
}

fn skipped(report: &Value) -> Vec<String> {
    ids(report, "outcome", "skipped")
}

fn warned(report: &Value) -> Vec<String> {
    ids(report, "warning", true)
}

const NONE: [&str; 0] = [];
