//! `conform`

#[cfg(unix)]
mod client_faults;
#[cfg(unix)]
mod clients;
#[cfg(unix)]
mod faulty_client;
mod faulty_server;
mod interop;
mod rules;
mod server_costs;
mod server_events;
mod server_inputs;
mod server_secrets;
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

/// The skipped checks of a server, but for those that depend on what its agent sends, and when.
fn untested(report: &Value) -> Vec<String> {
    let depends = |id: &String| {
        id.starts_with("events/") || id.ends_with("/not-buffered") || id == "thread/tool-result"
    };
    skipped(report)
        .into_iter()
        .filter(|id| !depends(id))
        .collect()
}

/// A busy machine can make a quick server look like one that buffers, so that warning is left out.
fn warned(report: &Value) -> Vec<String> {
    let mut warned = ids(report, "warning", true);
    warned.retain(|id| !id.ends_with("/not-buffered"));
    warned
}

const NONE: [&str; 0] = [];
