//! What the checks cost a server's owner, and their patience with a model or a limit on requests.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::faulty_server::*;
use super::{NONE, failed, ids, untested, warned};
use crate::parity::{assert_says, check, file, report};

#[test]
fn an_input_runs_in_new_threads_and_approves_nothing() {
    let rest = r#""messages":[],"resume":[{"interruptId":"i","status":"resolved"}],
        "forwardedProps":{"tenant":"a","command":{"resume":"approved"}}"#;
    let (_file, named) = file(&format!(r#"{{"threadId":"real","runId":"r",{rest}}}"#));
    let (_file, unnamed) = file(&format!("{{{rest}}}"));
    for input in [&named, &unnamed] {
        let (open, seen) = (Mutex::new(HashSet::new()), Mutex::new(String::new()));
        let always_asks = runs(|call| {
            *seen.lock().unwrap() += &call.input.to_string();
            if call.input.get("resume").is_some() {
                return;
            }
            let interrupts = json!([{"id": "new", "reason": "confirmation"}]);
            call.last()["outcome"] = json!({"type": "interrupt", "interrupts": interrupts});
            if !open.lock().unwrap().insert(call.input["threadId"].clone()) {
                call.refuse(409);
            }
        });
        let ran = conform_with(&["--json", "--input", input], always_asks);
        assert!(ran.stderr.contains("input's /resume is left out"));
        assert!(ran.stderr.contains("/command/resume is left out"));
        assert_eq!(untested(&report(ran, 0)), NONE);
        let seen = seen.into_inner().unwrap();
        assert!(seen.contains(r#""tenant":"a""#));
        for word in [r#""real""#, "resolved", "approved"] {
            assert!(!seen.contains(word), "{word}");
        }
    }
    conform_with(&["--keep-thread", "--input", &unnamed], |_| {}).says(2, &["`threadId`"]);
}

#[test]
fn an_agent_that_always_fails_passes_no_check_that_takes_a_success() {
    let report = passes(runs(|call| call.fail("no API key")));
    let mut passed = ids(&report, "outcome", "passed");
    passed.retain(|id| {
        ["input/", "thread/", "events/"]
            .iter()
            .any(|it| id.starts_with(it))
    });
    assert_eq!(passed, ["input/no-messages"]);
    for id in ["input/history", "protobuf/same-meaning", "events/usage"] {
        assert_says(&check(&report, id)["message"], "takes a run that succeeds");
    }
    assert_says(
        &check(&report, "sse/terminal-event")["message"],
        "little was checked",
    );
}

#[test]
fn one_error_of_the_model_fails_no_check_whichever_run_has_it() {
    for (unlucky, has_protobuf) in (0..11).flat_map(|run| [(run, true), (run, false)]) {
        let started = AtomicUsize::new(0);
        let report = passes(runs(|call| {
            call.choose(call.is_protobuf && has_protobuf);
            if started.fetch_add(1, SeqCst) == unlucky {
                call.fail("overloaded");
            }
        }));
        assert_eq!(warned(&report), NONE, "run {unlucky}");
        for id in ["thread/next-turn", "input/history"] {
            assert_eq!(check(&report, id)["outcome"], "passed", "run {unlucky}");
        }
    }
}

#[test]
fn an_error_that_repeats_is_blamed_but_not_on_the_content_type() {
    let fails_for = |text: &'static str| {
        in_sse(move |call| {
            if call.has(text) || call.head.contains(text) {
                call.fail("KeyError");
            }
        })
    };
    fails(&["thread/next-turn"], "KeyError", fails_for("goodbye"));
    let ids = [
        "negotiation/zero-weight",
        "negotiation/zero-weight-and-wildcard",
    ];
    fails(&ids, "KeyError", fails_for("+proto"));
}

#[test]
fn retry_after_is_waited_for() {
    for status in [429, 503] {
        let refused = Mutex::new(None);
        let busy_at_first = |call: &mut Call| {
            let since = *refused.lock().unwrap().get_or_insert_with(Instant::now);
            if since.elapsed() < Duration::from_secs(1) {
                call.refuse(status);
                call.headers = "retry-after: 1\r\n";
            }
        };
        assert_eq!(untested(&passes(busy_at_first)), NONE);
    }
}

#[test]
fn the_wait_for_retry_after_is_bounded() {
    for (headers, tries) in [
        ("retry-after: 0\r\n", 4),
        ("retry-after: Sun, 06 Nov 1994 08:49:37 GMT\r\n", 4),
        ("retry-after: 31\r\n", 1),
    ] {
        let refused = AtomicUsize::new(0);
        let ran = conform_with(&["--filter=next-turn", "--filter=refusal/"], |call| {
            if call.number > 0 {
                refused.fetch_add(1, SeqCst);
                call.refuse(429);
                call.headers = headers;
            }
        });
        ran.says(1, &["could not be tried"]);
        // The six later requests are sent once each.
        assert_eq!(refused.into_inner(), tries + 6);
    }
}

/// The report on a server that runs bad input and fails on much else, and how many runs it started.
fn very_faulty(args: &[&str]) -> (Value, usize) {
    let started = AtomicUsize::new(0);
    let ran = conform_with(args, |call| {
        started.fetch_add(1, SeqCst);
        if call.status != 200 {
            call.take(r#"{"threadId":"t","runId":"r","messages":[]}"#);
            call.status = 200;
            call.choose(false);
        }
        let faults = [
            "Padding",
            "developer",
            "show_greeting",
            "image",
            "Future",
            "1.99",
        ];
        if faults.iter().any(|it| call.has(it)) {
            call.fail("KeyError");
        }
    });
    assert!(ran.stderr.contains("up to 12 real runs, and up to 13 more"));
    (report(ran, 1), started.into_inner())
}

#[test]
fn a_very_faulty_server_gets_no_more_runs_than_were_announced() {
    let (report, started) = very_faulty(&["--json"]);
    assert!((20..=25).contains(&started), "{started}");
    let mut messages = failed(&report)
        .into_iter()
        .map(|id| &check(&report, &id)["message"]);
    let undecided = messages.find(|it| it.as_str().unwrap().contains("the cause is one of these"));
    assert_says(undecided.unwrap(), "earlier messages of every role; a tool");
    assert_says(
        undecided.unwrap(),
        "`--filter` with one check tells them apart",
    );

    let id = "input/newer-minor-version";
    assert_says(&check(&report, id)["message"], "extra runs are spent");
    let (alone, started) = very_faulty(&["--json", "--filter", id]);
    assert_says(
        &check(&alone, id)["message"],
        "with the `protocolVersion` 1.99, the run failed",
    );
    assert_eq!(started, 3);
}
