//! Our client passes, and each deliberate fault around it fails the right checks.

use serde_json::Value;

use super::{NONE, failed, skipped, warned};
use crate::parity::{assert_says, check, report};
use crate::support::*;

/// Checks a shell script in which `$0` is our program and `$1` is the URL.
pub fn conform(options: &[&str], script: &str, status: i32) -> Value {
    let command = ["--", "sh", "-c", script, PROGRAM];
    report(
        run(
            &[&["conform", "--client", "--json"], options, &command].concat(),
            "",
        ),
        status,
    )
}

#[test]
fn our_client_passes_every_case() {
    let report = conform(&["--require-protobuf"], r#"exec "$0" run --thread "$1""#, 0);
    assert_eq!([skipped(&report), warned(&report)], [NONE, NONE]);
    assert_eq!(report["checks"].as_array().unwrap().len(), 229);
    // Users list these ids in their known failures.
    for id in include_str!("released_client_checks.txt").lines() {
        check(&report, id);
    }
}

#[test]
fn what_a_client_does_not_ask_for_is_skipped() {
    let script = r#"exec "$0" run --sse -H 'Accept-Encoding: identity' "$1""#;
    let filters = ["--filter=plain", "--filter=sse/gzip", "--filter=instead"];
    let report = conform(&filters, script, 0);
    assert_eq!(
        skipped(&report),
        ["sse/gzip", "sse/instead-of-protobuf", "protobuf/plain"]
    );
    let report = conform(&["--filter=plain", "--require-protobuf"], script, 1);
    assert_eq!(failed(&report), ["protobuf/plain"]);
}

#[test]
fn a_client_that_accepts_everything_fails_what_it_must_refuse() {
    let faulty = [
        "truncated",
        "malformed",
        "invalid-",
        "/order-",
        "error-status",
    ];
    let filters = faulty.iter().chain(&["plain", "parallel-"]);
    let options: Vec<_> = filters.flat_map(|it| ["--filter", it]).collect();
    let report = conform(&options, r#""$0" run --sse "$1"; true"#, 1);
    let failed = failed(&report);
    assert_eq!(failed.len(), 38);
    let is_faulty = |id: &String| faulty.iter().any(|it| id.contains(it));
    assert!(failed.iter().all(is_faulty), "{failed:?}");
    assert_says(
        &check(&report, "sse/order-open-step")["message"],
        "always exit with 0",
    );
}

#[test]
fn each_fault_is_named() {
    for (id, script, cause) in [
        (
            "request/input",
            r#""$0" run -H 'Content-Type: text/plain' "$1""#,
            "application/json",
        ),
        (
            "request/accept",
            r#""$0" run -H 'Accept: */*' "$1""#,
            "Accept: */*",
        ),
        ("sse/plain", "echo oops >&2; exit 1", "made no request"),
        (
            "sse/plain",
            r#""$0" run "$1"; echo oops >&2; exit 3"#,
            "stderr    oops",
        ),
        (
            "sse/plain",
            r#""$0" run "$1" | sed '$d'"#,
            "did not deliver RUN_FINISHED",
        ),
        ("sse/plain", r#""$0" run "$1" | sed 's/潮/?/'"#, "/delta"),
        ("sse/plain", r#""$0" run "$1" | sed '$p'"#, "twice"),
        (
            "sse/plain",
            r#"echo Starting; "$0" run "$1""#,
            "is not JSON",
        ),
        (
            "sse/plain",
            r#""$0" run "$1" | sed '3{h;d;};4G'"#,
            "changed the order",
        ),
        (
            "sse/chunk-text",
            r#""$0" run "$1" | sed 's/MESSAGE_START/MESSAGE_CHUNK/'"#,
            "did not expand it",
        ),
        (
            "sse/event-activity",
            r#""$0" run "$1" | sed 's/"content":{"found":1}/&,"replace":false/'"#,
            "/replace",
        ),
        (
            "sse/order-step-not-open",
            r#""$0" run "$1"; echo '{"type":"STEP_FINISHED"}'; exit 1"#,
            "only after it had delivered STEP_FINISHED",
        ),
        (
            "sse/unknown-fields",
            r#""$0" run "$1" | sed 's/^{/{"memberFromTheFuture":1,/'"#,
            "memberFromTheFuture",
        ),
        (
            "sse/truncated-between-events",
            r#""$0" run "$1"; echo '{"type":"RUN_FINISHED"}'; exit 1"#,
            "RUN_FINISHED",
        ),
        (
            "protobuf/malformed-bytes",
            r#""$0" run "$1"; kill -KILL $$"#,
            "crashed",
        ),
    ] {
        let report = conform(&["--filter", id], script, 1);
        assert_says(&check(&report, id)["message"], cause);
    }
}

#[test]
fn the_metadata_of_a_last_chunk_may_be_on_any_event_but_must_arrive() {
    let (id, dropped) = (
        "sse/chunk-only-metadata",
        r#""$0" run "$1" | sed '/"finish"/d'"#,
    );
    let report = conform(&["--filter", id], dropped, 1);
    assert_says(&check(&report, id)["message"], r#""finish":"stop""#);
    let on_the_end = r#" | sed '/MESSAGE_END/s/^{/{"metadata":{"finish":"stop"},/'"#;
    let report = conform(&["--filter", id], &[dropped, on_the_end].concat(), 0);
    assert_eq!(warned(&report), NONE);
}

#[test]
fn with_one_job_no_two_copies_of_a_command_run_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let lock = folder.path().join("lock");
    let script = format!(r#"mkdir {lock:?} || exit 9; trap 'rmdir {lock:?}' EXIT; "$0" run "$1""#);
    let report = conform(&["--jobs=1", "--filter=sse/truncated"], &script, 0);
    assert!(report["checks"].as_array().unwrap().len() > 2);
}

#[test]
fn a_client_that_hangs_times_out_once() {
    let report = conform(&["--timeout=0.2"], "exec sleep 60", 1);
    assert_eq!(failed(&report), ["request/input"]);
    assert_says(&check(&report, "request/input")["message"], "timed out");
}

#[test]
fn wrong_usage_is_explained() {
    run(&["conform"], "").says(2, &["<URL>"]);
    run(&["conform", "--client"], "").says(2, &["<COMMAND>"]);
    run(&["conform", "--client", "--", "/no/such/client"], "").says(2, &["cannot run"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_timeout_ends_what_the_command_started_too() {
    let report = conform(
        &["--timeout=1", "--filter=sse/plain"],
        "sleep 60 & echo $! >&2; wait",
        1,
    );
    let message = check(&report, "sse/plain")["message"].as_str().unwrap();
    let stat = format!("/proc/{}/stat", message.rsplit(' ').next().unwrap());
    let is_asleep = || std::fs::read_to_string(&stat).is_ok_and(|stat| stat.contains("(sleep) S"));
    assert!(!is_asleep(), "{message}");
}

#[test]
fn a_weight_of_zero_admits_nothing() {
    let script = r#"exec "$0" run -H 'Accept-Encoding: gzip;q=0' -H 'Accept: text/event-stream; q=0.0' "$1""#;
    let report = conform(&["--filter=sse/gzip", "--filter=request/accept"], script, 1);
    assert_eq!(
        [failed(&report), skipped(&report)],
        [["request/accept"], ["sse/gzip"]]
    );
}

#[test]
fn rules_whose_page_has_no_keyword_claim_none() {
    let filters = [
        "--filter=request/accept",
        "--filter=gzip",
        "--filter=streams",
    ];
    let list = run(
        &[&["conform", "--list", "--client", "--json"], &filters[..]].concat(),
        "",
    );
    let list: Value = serde_json::from_slice(&list.clean()).unwrap();
    for id in ["request/accept", "sse/gzip", "protobuf/gzip", "sse/streams"] {
        let rule = check(&list, id)["rule"].as_str().unwrap();
        assert!(!rule.contains("MUST") && !rule.contains("SHOULD"), "{rule}");
    }
}
