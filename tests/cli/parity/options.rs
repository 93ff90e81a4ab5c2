//! Known failures, random events and the reports.

use std::fs;

use serde_json::{Value, json};

use super::adapter::{Act, after, answer, correct, with_adapter, with_only};
use super::{assert_says, check, file, report};
use crate::support::run;

fn refuses_plain(request: &Value) -> Act {
    match request["hex"] == "1a070a02080212016d" {
        true => Act::Reply(json!({ "refused": "<no> & \"never\"\u{0}\u{1b}[2J\u{ffff}" })),
        false => correct(request),
    }
}

#[test]
fn known_failures_have_to_be_exact() {
    for (list, status, expected) in [
        ("envelope/pl*n:* # too plain", 0, "known-failure"),
        (
            "envelope/plain:verdict = wrongly-refused",
            0,
            "known-failure",
        ),
        ("envelope/plain:verdict = crashed", 1, "failed"),
        ("# nothing\n\nenvelope/plain", 1, "failed"),
        ("envelope/plain:verdict\nno/such:check", 1, "known-failure"),
        ("envelope/*", 1, "known-failure"),
        ("some envelope/*", 0, "known-failure"),
        ("some envelope/* = crashed", 1, "failed"),
        (
            "some *:verdict = crashed\nsome\tenvelope/* = wrongly-refused",
            0,
            "known-failure",
        ),
        ("some no/such*\nsome envelope/*", 1, "known-failure"),
    ] {
        let (_file, path) = file(list);
        let args = [
            "parity",
            "--json",
            "--filter",
            "envelope/",
            "--known-failures",
            &path,
        ];
        let report = report(with_adapter(&args, refuses_plain), status);
        assert_eq!(check(&report, "envelope/plain:verdict")["status"], expected);
        let other = &check(&report, "envelope/empty:verdict")["status"];
        assert_eq!(other == "unexpected-pass", list == "envelope/*");
    }
}

#[test]
fn an_entry_with_some_is_kept_until_it_matches_no_failure() {
    let (used, unused) = (
        "some envelope/* = wrongly-refused  # Mine.\n",
        "some utf8/*  # Old.\n",
    );
    let (_file, path) = file(&format!("# Known.\n{used}{unused}"));
    let with = |options: &[&str]| {
        with_only("decode", options, |request| {
            match request["hex"] == "1a070a02080212016d" {
                true => json!({ "refused": "no" }),
                false => answer(request),
            }
        })
    };
    let stale = report(with(&["--json", "--known-failures", &path]), 1);
    assert_eq!(stale["staleKnownFailures"], json!(["some utf8/*"]));

    // A part of the run cannot tell that an entry is stale.
    with(&["--known-failures", &path, "--filter=utf8/byte"]).clean();
    with(&["--write-known-failures", &path, "--filter=utf8/byte"]).says(0, &["wrote 2"]);

    with(&["--write-known-failures", &path]).says(0, &["wrote"]);
    let written = fs::read_to_string(&path).unwrap();
    assert!(
        written.ends_with(used) && !written.contains("envelope/plain"),
        "{written}"
    );
}

#[test]
fn lost_coverage_fails() {
    let skips_plain = |request: &Value| match request["hex"] == "1a070a02080212016d" {
        true => Act::Reply(json!({ "unsupported": "later" })),
        false => correct(request),
    };
    let with = |options: &[&str]| {
        let args = ["parity", "--json", "--filter", "envelope/"];
        with_adapter(&[&args, options].concat(), skips_plain)
    };
    let passed = report(with(&[]), 0)["totals"]["identical"]
        .as_u64()
        .unwrap();
    report(with(&["--min-passed", &passed.to_string()]), 0);
    let short = report(with(&["--min-passed", &(passed + 1).to_string()]), 1);
    assert_says(&short["error"], "`--min-passed`");

    for (list, cure) in [
        ("envelope/plain:verdict", "take `"),
        ("envelope/plain:*", "narrow `"),
    ] {
        let (_file, path) = file(list);
        let report = report(with(&["--known-failures", &path]), 1);
        let check = check(&report, "envelope/plain:verdict");
        assert_eq!(check["status"], "unexpected-skip");
        assert_says(&check["message"], cure);
    }
}

#[test]
fn a_failed_run_leaves_the_output_file_alone() {
    let (_file, path) = file("old");
    let args = ["parity", "--json", "--filter", "envelope/", "-o", &path];
    with_adapter(&args, refuses_plain).says(1, &["1 check failed"]);
    assert_eq!(fs::read_to_string(&path).unwrap(), "old");
}

#[test]
fn a_random_failure_gives_the_command_that_reruns_it() {
    let renames = |request: &Value| after(request, |text| text.replace(r#"{"z":"#, r#"{"_":"#));
    let shown =
        |args: &[&str]| String::from_utf8(with_adapter(args, renames).says(1, &[])).unwrap();
    let first = shown(&["parity", "--random", "100", "--seed", "1", "--strict"]);
    let mut lines = first.lines();
    let command = lines.find_map(|line| line.strip_prefix("    rerun     agui-wire "));
    let (options, adapter) = command.unwrap().split_once(" -- ").unwrap();
    assert!(
        options.ends_with("--strict") && adapter.contains("relay"),
        "{first}"
    );
    let again = shown(&options.split(' ').collect::<Vec<_>>());
    assert!(again.ends_with("fake: 1 failed (--seed 1)\n"), "{again}");
    assert_eq!(again.lines().next(), first.lines().next());
}

#[test]
fn users_text_is_escaped_in_both_reports() {
    let (_file, junit) = file("");
    let args = ["parity", "--filter", "envelope/plain", "--junit", &junit];
    let shown = with_adapter(&args, refuses_plain).says(1, &["1 check failed"]);
    let shown = String::from_utf8(shown).unwrap();
    assert!(shown.contains("wrongly-refused  envelope/plain:verdict") && !shown.contains('\x1b'));
    let xml = fs::read_to_string(&junit).unwrap();
    assert!(
        xml.contains(r#"<testsuite name="envelope" tests="1" skipped="0" errors="0" failures="1""#),
        "{xml}"
    );
    assert!(
        xml.contains("&lt;no&gt; &amp; &quot;never&quot;\\u{0}\\u{1b}[2J\\u{ffff}\n"),
        "{xml}"
    );
}

#[test]
fn a_random_failure_is_shrunk_and_saved_as_a_case() {
    let loses_emoji = |request: &Value| after(request, |text| text.replace('🌊', "?"));
    let (_file, saved) = file("");
    let args = ["parity", "--json", "--random", "30", "--seed", "7"];
    let first = report(
        with_adapter(&[&args[..], &["--save", &saved]].concat(), loses_emoji),
        1,
    );
    assert_eq!(first, report(with_adapter(&args, loses_emoji), 1));

    let checks = first["checks"].as_array().unwrap().iter();
    let shrunk: Vec<_> = checks
        .filter_map(|c| c["shrunk"]["json"].as_str())
        .collect();
    assert!(shrunk.iter().all(|event| event.matches('🌊').count() == 1));
    assert!(shrunk.iter().any(|event| event.len() < 70), "{shrunk:?}");

    let again = ["parity", "--json", "--corpus", &saved];
    report(with_adapter(&again, correct), 0);
    let failed = report(with_adapter(&again, loses_emoji), 1);
    assert_eq!(failed["totals"]["different"], shrunk.len());
    assert_says(&failed["checks"][0]["difference"]["expected"], "🌊");
}

#[test]
fn this_build_agrees_with_itself_on_random_events() {
    let report = report(
        run(&["parity", "--json", "--random", "500", "--seed", "1"], ""),
        0,
    );
    assert_eq!(report["totals"]["identical"], 2000);
}
