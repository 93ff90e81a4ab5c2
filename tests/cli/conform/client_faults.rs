//! Each flawed client fails the checks that name its flaw, and a sound one of another kind fails none.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::sync::Mutex;

use agui_wire::client::Events;
use agui_wire::codec::Format;
use futures_util::stream;
use serde_json::Value;

use super::clients::conform;
use super::faulty_client::{Flaw, INPUT, conform_with, flawed, post};
use super::{failed, skipped, warned};
use crate::parity::{assert_says, check};
use crate::support::*;

/// The checks of how runs begin, fail and follow each other.
const RUNS: [&str; 6] = [
    "plain",
    "-error",
    "error-first",
    "second-run",
    "after-finish",
    "order-first",
];

/// A hold lasts a third of the timeout.
fn report_on(flaw: Flaw, filters: &[&str], status: i32) -> Value {
    let filters = Vec::from_iter(filters.iter().map(|it| format!("--filter={it}")));
    let mut options = vec!["--timeout=9"];
    options.extend(filters.iter().map(String::as_str));
    conform_with(&options, status, |url, output| flawed(flaw, url, output))
}

#[track_caller]
fn says(report: &Value, id: &str, words: &str) {
    assert_says(&check(report, id)["message"], words);
}

#[test]
fn all_31_events_are_sent_in_both_encodings() {
    #[tokio::main(flavor = "current_thread")]
    async fn fetch(url: &str) -> (Format, Vec<u8>, Vec<String>) {
        let response = post(
            url,
            "text/event-stream, application/vnd.ag-ui.event+proto",
            INPUT,
        )
        .await;
        let format = match response.headers()["content-type"] == "text/event-stream" {
            true => Format::Sse,
            false => Format::Frames,
        };
        let body = response.bytes().await.unwrap();
        let mut events = Events::from_stream(format, stream::iter([io::Result::Ok(body.clone())]));
        let mut delivered = Vec::new();
        while let Some(Ok(event)) = events.next().await {
            delivered.push(event.to_json());
        }
        (format, body.into(), delivered)
    }

    let sent = Mutex::new([BTreeSet::new(), BTreeSet::new()]);
    let filters = [
        "/event-",
        "chunk-text",
        "chunk-tool",
        "chunk-reasoning",
        "/run-error",
    ];
    conform_with(
        &filters.map(|it| ["--filter", it]).concat(),
        0,
        |url, output| {
            let (format, body, delivered) = fetch(url);
            let lines = String::from_utf8(run(&["decode"], body).stdout).unwrap();
            let events = lines
                .lines()
                .map(|it| serde_json::from_str::<Value>(it).unwrap());
            let types = events.map(|event| event["type"].to_string());
            sent.lock().unwrap()[usize::from(format == Format::Frames)].extend(types);
            writeln!(output, "{}", delivered.join("\n")).is_ok()
        },
    );
    let schema: Value = serde_json::from_str(include_str!("../../../proto/schema.json")).unwrap();
    let types = schema["$defs"]["EventType"]["enum"].as_array().unwrap();
    let types: BTreeSet<_> = types.iter().map(Value::to_string).collect();
    assert_eq!(types.len(), 31);
    assert_eq!(sent.into_inner().unwrap(), [types.clone(), types]);
}

#[test]
fn splitting_at_a_line_separator_fails_alone_among_the_cases_of_its_run() {
    let filters = [
        "separators",
        "text-like",
        "exact-text",
        "-deltas",
        "json-escapes",
    ];
    let report = report_on(Flaw::SplitsAtSeparators, &filters, 1);
    assert_eq!(failed(&report), ["sse/line-separators"]);
    says(&report, "sse/line-separators", "U+2028");
}

#[test]
fn reading_the_whole_body_fails_and_a_late_flush_only_warns() {
    let filters = ["plain", "streams", "truncated"];
    let report = report_on(Flaw::ReadsWholeBody, &filters, 1);
    assert_eq!(failed(&report), ["sse/streams"]);
    says(&report, "sse/streams", "reads the whole body first");

    let report = report_on(Flaw::NeverFlushes, &filters, 0);
    assert_eq!(warned(&report), ["sse/streams"]);
    says(&report, "sse/streams", "does not flush");
}

#[test]
fn each_family_that_a_client_lacks_fails_once() {
    let filters = [
        "plain",
        "/event-",
        "chunk-text",
        "chunk-new-id",
        "overlapping-steps",
    ];
    let report = report_on(Flaw::KnowsTenEvents, &filters, 1);
    let lost = [
        ("event-tool-result", "TOOL_CALL_RESULT"),
        ("event-steps", "or any later STEP_FINISHED"),
        ("event-reasoning", "REASONING_START"),
        ("event-encrypted-value", "REASONING_ENCRYPTED_VALUE"),
        ("event-state", "STATE_DELTA"),
        ("event-messages-snapshot", "MESSAGES_SNAPSHOT"),
        ("event-activity", "ACTIVITY_SNAPSHOT"),
        ("event-subagents", "SUBAGENT_STARTED"),
        ("event-raw", "RAW"),
        ("chunk-text", "text chunks"),
    ];
    let lost = lost.map(|(name, words)| (format!("sse/{name}"), words));
    assert_eq!(failed(&report), lost.clone().map(|(id, _)| id));
    for (id, words) in lost {
        says(&report, &id, "it did not deliver");
        says(&report, &id, words);
    }
    assert_eq!(warned(&report), ["sse/event-custom"]);
    says(&report, "sse/overlapping-steps", "as sse/event-steps does");
    says(&report, "sse/chunk-new-id", "as sse/chunk-text does");
}

#[test]
fn each_ignored_rule_of_runs_fails_its_own_check() {
    for (flaw, ids, words) in [
        (
            Flaw::TakesAnyFirstEvent,
            &["sse/order-first-event"][..],
            "before RUN_STARTED",
        ),
        (
            Flaw::IgnoresEventsAfterEnd,
            &["sse/order-after-finish"],
            "after RUN_FINISHED",
        ),
        (
            Flaw::IgnoresLateError,
            &["sse/error-after-finish"],
            "took a failed run for a success",
        ),
        (
            Flaw::IgnoresSecondRun,
            &[
                "sse/second-run",
                "sse/second-run-truncated",
                "sse/order-after-finish",
            ],
            "did not deliver RUN_STARTED",
        ),
        (
            Flaw::SwallowsError,
            &["sse/run-error"],
            "took a failed run for a success",
        ),
        (
            Flaw::RejectsErrorOutsideRun,
            &["sse/error-first", "sse/error-after-finish"],
            "did not surface this RUN_ERROR",
        ),
    ] {
        let report = report_on(flaw, &RUNS, 1);
        assert_eq!(failed(&report), ids, "{flaw:?}");
        says(&report, ids[0], words);
    }
}

#[test]
fn a_client_may_raise_run_error() {
    let report = report_on(Flaw::RaisesError, &RUNS, 0);
    assert_eq!(warned(&report), ["sse/run-after-error"]);
}

#[test]
fn asking_again_for_a_run_fails() {
    let report = report_on(Flaw::AsksTwice, &["sse/truncated-by-break"], 1);
    says(&report, "sse/truncated-by-break", "asked again");
}

#[test]
fn a_fault_of_the_plain_run_is_reported_once() {
    let filters = ["--filter=sse/plain", "--filter=sse/split-"];
    for (script, reason) in [
        (r#""$0" run "$1" | sed 's/潮/?/'"#, "as sse/plain does"),
        (r#""$0" run "$1"; exit 3"#, "builds on sse/plain"),
    ] {
        let report = conform(&filters, script, 1);
        assert_eq!(
            (failed(&report), skipped(&report).len()),
            (vec!["sse/plain".into()], 5)
        );
        says(&report, "sse/split-in-prefix", reason);
    }
}

#[test]
fn a_client_with_one_parser_is_told_which_encoding_it_misreads() {
    #[tokio::main(flavor = "current_thread")]
    async fn read_as(format: Format, url: &str, output: &mut File) -> bool {
        let body = post(url, "*/*", INPUT).await.bytes().await.unwrap();
        let mut events = Events::from_stream(format, stream::iter([io::Result::Ok(body)]));
        while let Some(Ok(event)) = events.next().await {
            writeln!(output, "{}", event.to_json()).unwrap();
        }
        events.ending().is_some()
    }

    for (format, id, words) in [
        (
            Format::Sse,
            "protobuf/plain",
            "`Accept: */*` admits protobuf",
        ),
        (Format::Frames, "sse/plain", "not by `Content-Type`"),
    ] {
        let report = conform_with(&["--filter=plain"], 1, |url, output| {
            read_as(format, url, output)
        });
        assert_eq!(failed(&report), [id]);
        says(&report, id, words);
    }
}

#[test]
fn an_error_status_after_a_cancelled_run_only_warns() {
    let report = conform(
        &["--filter=sse/outcome-cancelled"],
        r#""$0" run "$1"; exit 1"#,
        0,
    );
    says(&report, "sse/outcome-cancelled", "which is no error");
}

#[test]
fn a_fault_that_needs_two_cases_is_not_lost() {
    let script = r#""$0" run "$1" | awk '!/TEXT_MESSAGE_END/ || !seen++'"#;
    let report = conform(
        &["--filter=sse/no-space", "--filter=sse/several-"],
        script,
        1,
    );
    assert_eq!(failed(&report), ["sse/several-data-lines"]);
    says(&report, "sse/several-data-lines", "each pass alone");
}

#[test]
fn what_a_client_assembles_is_compared() {
    for (id, edit, words) in [
        ("sse/messages-text", "$s/High tide/tide/", "/content"),
        (
            "sse/messages-snapshot",
            r#"$s/"id":"4"/"id":"2"/"#,
            "wrong messages",
        ),
        ("sse/state-replaced", r#"$s/"state":{/&"old":1,/"#, "/old"),
        ("sse/state-failed-test", r#"$s/"a":1/"a":2/"#, "wrong state"),
    ] {
        let script = format!(r#""$0" run --thread "$1" | sed '{edit}'"#);
        says(&conform(&["--filter", id], &script, 1), id, words);
    }
    let filters = ["--filter=sse/plain", "--filter=sse/state-add"];
    let report = conform(&filters, r#""$0" run "$1""#, 0);
    says(&report, "sse/state-add", "print a last line of");
}

#[test]
fn a_sloppy_input_fails_only_the_checks_of_the_request() {
    #[tokio::main(flavor = "current_thread")]
    async fn send(url: &str) -> String {
        let input =
            r#"{"threadId":"t","runId":"r","messages":[],"parentRunId":null,"forwarded_props":{}}"#;
        let response = post(url, "text/event-stream", input).await;
        response.text().await.unwrap().replace("data: ", "")
    }

    let filters = ["--filter=request/", "--filter=sse/plain"];
    let report = conform_with(&filters, 1, |url, output| {
        write!(output, "{}", send(url)).is_ok()
    });
    assert_eq!(
        failed(&report),
        ["request/version", "request/nulls", "request/members"]
    );
    says(&report, "request/nulls", "/parentRunId");
    says(&report, "request/members", "/forwarded_props");
}
