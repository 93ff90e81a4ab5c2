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
        text.contains("up to 12 real runs") && text.contains("sse/plain"),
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

/// The rules of codecs alone, which `parity` checks.
const IN_PARITY: &str = "FRAME-6 PROC-2 PROC-9";

/// What docs/conform.md says cannot be checked, and the rules of version 1.1.
const UNSEEN: [(&str, &str); 8] = [
    ("inside an SDK", "PROC-1 PROC-11 INPUT-7 SEC-1 SEC-2"),
    (
        "what an agent knows or means",
        "VER-10 RUN-15 REASON-4 INT-6",
    ),
    ("stopping a run", "TRANS-4 RUN-10"),
    (
        "proxies and downgrades",
        "VER-5 VER-7 VER-8 VER-9 INPUT-5 TOOL-6",
    ),
    ("capabilities", "CAP-1 CAP-2 CAP-3 CAP-4"),
    ("other transports", "TRANS-6"),
    ("a client's next turn", "TOOL-9 TOOL-10 INT-2 INT-3 INT-4"),
    ("version 1.1", "V11-1 V11-2"),
];

#[test]
#[ignore = "needs ../shared"]
fn every_must_is_checked_or_known_to_be_out_of_reach() {
    let text = std::fs::read_to_string("../shared/spec/rules.md").unwrap();
    let rules = text
        .lines()
        .filter_map(|it| it.strip_prefix("- **")?.split_once("**"));
    let rules: Vec<_> = rules.collect();
    assert!(rules.len() > 100);

    let checks = listed(&[]);
    let checked = checks
        .iter()
        .flat_map(|it| it["ruleNames"].as_array().unwrap());
    let checked: Vec<_> = checked.map(|name| name.as_str().unwrap()).collect();
    let excused = UNSEEN.iter().map(|(_, names)| *names).chain([IN_PARITY]);
    let excused: Vec<_> = excused.flat_map(|names| names.split(' ')).collect();
    for name in checked.iter().chain(&excused) {
        assert!(
            rules.iter().any(|rule| rule.0 == *name),
            "{name} is no rule"
        );
    }
    for (name, _) in rules.iter().filter(|(_, text)| text.contains("MUST")) {
        assert_ne!(checked.contains(name), excused.contains(name), "{name}");
    }
}
