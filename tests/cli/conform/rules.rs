//! `conform --list`, and the rules that the checks name.

use serde_json::Value;

use crate::support::*;

fn listed(args: &[&str]) -> Vec<Value> {
    let list = run(&[&["conform", "--list", "--json"], args].concat(), "").says(0, &[]);
    let mut list: Value = serde_json::from_slice(&list).unwrap();
    serde_json::from_value(list["checks"].take()).unwrap()
}

#[test]
fn the_list_has_both_sides_and_says_what_a_server_pays() {
    let text = run(&["conform", "--list", "--filter=sse/*in"], "").says(0, &[]);
    let text = String::from_utf8(text).unwrap();
    let line = text.lines().find(|line| line.contains("sse/framing"));
    assert!(line.unwrap().contains("SSE-1: The data of each"), "{text}");
    assert!(
        text.contains("up to 11 real runs") && text.contains("sse/plain"),
        "{text}"
    );
    assert!(!text.contains("refusal/"), "{text}");
    assert!(
        listed(&["--client"])
            .iter()
            .all(|it| it["side"] == "client")
    );
    run(&["conform", "--list", "--filter=nothing"], "").says(1, &["no check matches"]);
}

/// Users have these in their known failures.
#[test]
fn the_released_ids_of_the_servers_checks_stay() {
    let of_runs =
        "content-type framing valid-events only-defined version run-ids terminal-event body-ends";
    let all = listed(&[]);
    for (area, names) in [
        ("sse", of_runs),
        ("protobuf", of_runs),
        ("protobuf", "same-meaning"),
        (
            "negotiation",
            "both low-weight wildcard application-wildcard zero-weight",
        ),
        (
            "negotiation",
            "zero-weight-and-wildcard other-types no-accept",
        ),
        (
            "refusal",
            "malformed-json not-an-object missing-member wrong-type",
        ),
        (
            "input",
            "unknown-member no-optional-members newer-minor-version",
        ),
    ] {
        for id in names.split(' ').map(|name| format!("{area}/{name}")) {
            assert!(
                all.iter()
                    .any(|it| it["side"] == "server" && it["id"] == id),
                "{id}"
            );
        }
    }
}

/// The specification states these as facts, or not at all.
#[test]
fn a_rule_has_no_keyword_that_its_page_lacks() {
    for filter in ["content-type", "body-ends", "no-accept", "refusal/"] {
        for check in listed(&["http://127.0.0.1/", "--filter", filter]) {
            let rule = check["rule"].as_str().unwrap();
            assert!(!rule.contains("MUST") && !rule.contains("SHOULD"), "{rule}");
        }
    }
}
