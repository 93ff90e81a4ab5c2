//! Each deliberate fault of a server fails its own check, and no other.

use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};

use serde_json::json;

use super::faulty_server::{
    Call, PROTOBUF, SSE, Then, conform_with, fails, passes, protobuf, runs,
};
use super::{NONE, failed, skipped, untested, warned};
use crate::parity::{assert_says, check, file, report};
use crate::serve::{Served, whole_run};
use crate::support::*;

#[test]
fn a_sound_server_passes_all_and_is_told_of_the_runs() {
    let started = AtomicUsize::new(0);
    let count = runs(|_| _ = started.fetch_add(1, Ordering::SeqCst));
    let ran = conform_with(&["--json", "--require-protobuf"], count);
    assert!(ran.stderr.contains("starts up to 12 real runs"));
    // The twelfth answers a frontend tool, which this agent does not call.
    assert_eq!(started.into_inner(), 11);
    let sound = report(ran, 0);
    assert_eq!([untested(&sound), warned(&sound)].concat(), NONE);
    assert_says(&check(&sound, "events/usage")["message"], "no run reported");
    for check in sound["checks"].as_array().unwrap() {
        assert_says(&check["specification"], "https://docs.ag-ui.com/spec/1.0/");
    }
    let ours = Served::new(whole_run(), &["--gzip"]);
    let ours = report(
        run(&["conform", &ours.url, "--json", "--require-protobuf"], ""),
        0,
    );
    assert_eq!(untested(&ours), NONE);
}

#[test]
fn sse_alone_passes_unless_protobuf_is_required() {
    let sse_alone = passes(|call| call.choose(false));
    assert_eq!(untested(&sse_alone).len(), 14);
    let required = conform_with(&["--json", "--require-protobuf"], |call| call.choose(false));
    assert_eq!(failed(&report(required, 1)), ["protobuf/content-type"]);
}

#[test]
fn negotiation_fails_on_a_must_and_warns_on_advice() {
    let ignores_weights = |call: &mut Call| call.choose(call.head.contains("+proto"));
    fails(
        &[
            "negotiation/zero-weight",
            "negotiation/zero-weight-and-wildcard",
        ],
        "got protobuf",
        ignores_weights,
    );
    let ranks = passes(|call| call.choose(call.is_protobuf && !call.head.contains(SSE)));
    assert_eq!(
        warned(&ranks),
        [
            "negotiation/both",
            "negotiation/low-weight",
            "negotiation/application-wildcard"
        ]
    );
    let with_charset =
        protobuf(|call| call.content_type = "application/vnd.ag-ui.event+proto; charset=utf-8");
    fails(&["protobuf/content-type"], "charset", with_charset);
    fails(&["sse/content-type"], "text/plain", |call| {
        if call.number == 0 {
            call.content_type = "text/plain";
        }
    });
}

#[test]
fn each_mistaken_framing_is_named() {
    let names = |cause, spoil: fn(&mut Call)| {
        let ran = conform_with(&["--json", "--filter=protobuf/"], protobuf(spoil));
        let report = report(ran, 1);
        assert_eq!(failed(&report), ["protobuf/framing"]);
        assert_says(&check(&report, "protobuf/framing")["message"], cause);
    };
    names("little-endian", |call| {
        call.frame = |it| join((it.len() as u32).to_le_bytes(), it)
    });
    names("varint", |call| {
        call.frame = |it| join([it.len() as u8], it)
    });
    names("gRPC", |call| {
        call.frame = |it| join([0, 0, 0, 0, it.len() as u8], it)
    });
    names("no length prefix", |call| call.frame = Vec::from);
    names("the body is SSE", |call| {
        call.choose(false);
        call.content_type = PROTOBUF;
    });
    names("before 1.0", |call| {
        call.frame = |_| b"\0\0\0\x05\x8a\x01\x02\x0a\x00".into()
    });
}

#[test]
fn a_frame_with_a_wrong_length_or_company_is_named() {
    let names = |cause, frame: fn(Vec<u8>) -> Vec<u8>| {
        let spoil = protobuf(|call| call.frame = frame);
        let report = report(conform_with(&["--json", "--filter=protobuf/fr"], spoil), 1);
        assert_says(&check(&report, "protobuf/framing")["message"], cause);
    };
    fn framed(event: Vec<u8>) -> Vec<u8> {
        join((event.len() as u32).to_be_bytes(), event)
    }
    names("its own four bytes", |it| {
        join((it.len() as u32 + 4).to_be_bytes(), it)
    });
    names("a line break comes after frame 1", |it| {
        join(framed(it), "\n")
    });
    names("an SSE comment comes after frame 1", |it| {
        join(framed(it), ": ping\n\n")
    });
    names("frame 2 is empty", |it| join(framed(it), [0; 4]));
}

#[test]
fn sse_with_the_wrong_line_breaks_is_named() {
    for (cause, frame) in [
        (
            "it takes two",
            (|it| join(join("data: ", it), "\n")) as fn(_) -> _,
        ),
        ("a backslash", |it| join(join("data: ", it), "\\n\\n")),
        ("spread over lines", |it: Vec<u8>| {
            join(join("data: {\n ", &it[1..]), "\n\n")
        }),
    ] {
        fails(
            &["sse/framing"],
            cause,
            first(move |call| call.frame = frame),
        );
    }
}

/// Spoils only the first run, which is in SSE.
fn first(spoil: impl Fn(&mut Call) + Sync) -> impl Fn(&mut Call) + Sync {
    move |call| {
        if call.number == 0 {
            spoil(call);
        }
    }
}

#[test]
fn faults_in_a_stream_fail_their_checks() {
    fails(
        &["sse/framing"],
        "CRLF",
        first(|call| call.frame = |it| join(join("data: ", it), "\r\n\r\n")),
    );
    fails(
        &["sse/framing"],
        "[DONE]",
        first(|call| call.frame = |it| join(join("data: ", it), "\n\ndata: [DONE]\n\n")),
    );
    fails(
        &["sse/framing"],
        "bare JSON",
        first(|call| call.frame = |it| join(it, "\n")),
    );
    fails(
        &["sse/valid-events"],
        "protobuf's own JSON",
        first(|call| call.events[0] = json!({"runStarted": {"baseEvent": {}}})),
    );
    fails(
        &["sse/valid-events"],
        "not open",
        first(|call| drop(call.events.remove(1))),
    );
    fails(
        &["protobuf/valid-events"],
        "TEXT_MESSAGE_END",
        protobuf(|call| drop(call.events.remove(3))),
    );
    fails(
        &["sse/only-defined"],
        "mood",
        first(|call| call.events[2]["mood"] = json!(1)),
    );
    fails(
        &["sse/version"],
        "1.0.0",
        first(|call| call.events[0]["protocolVersion"] = json!("1.0.0")),
    );
    fails(
        &["sse/version"],
        "one run declares `1.1` and another `1.0`",
        first(|call| call.events[0]["protocolVersion"] = json!("1.1")),
    );
    fails(
        &["sse/run-ids"],
        "threadId",
        first(|call| call.events[0]["threadId"] = json!("mine")),
    );
    fails(
        &["sse/run-ids"],
        "runId",
        first(|call| call.events[5]["runId"] = json!("mine")),
    );
    fails(
        &["sse/terminal-event", "protobuf/terminal-event"],
        "truncated",
        runs(|call| drop(call.events.pop())),
    );
}

#[test]
fn a_producer_from_before_1_0_is_only_warned_of_its_rules() {
    let needs_tools = |call: &mut Call| {
        if call.input["tools"].is_null() {
            call.refuse(422);
        }
    };
    fails(&["input/no-optional-members"], "422", needs_tools);
    let older = passes(runs(|call| {
        call.events[0]
            .as_object_mut()
            .unwrap()
            .remove("protocolVersion");
        needs_tools(call);
    }));
    assert_eq!(
        warned(&older),
        [
            "input/no-optional-members",
            "sse/version",
            "protobuf/version",
        ]
    );
}

#[test]
fn a_bad_request_must_get_an_error_status_and_no_stream() {
    let all = [
        "malformed-json",
        "not-an-object",
        "missing-member",
        "missing-ids",
        "wrong-type",
        "malformed-message",
    ]
    .map(|it| format!("refusal/{it}"));
    fails(&all.each_ref().map(String::as_str), "status 200", |call| {
        if call.status == 400 {
            (call.status, call.events) =
                (200, vec![json!({"type": "RUN_ERROR", "message": "bad"})]);
            call.choose(false);
        }
    });
    assert_eq!(
        warned(&passes(
            |call| call.status += 100 * u16::from(call.status == 400)
        )),
        all
    );
}

#[test]
fn the_encodings_must_agree_but_an_agent_may_vary() {
    let id = "protobuf/same-meaning";
    fails(
        &[id],
        "STATE_SNAPSHOT in SSE",
        protobuf(|call| drop(call.events.remove(4))),
    );
    fails(
        &[id],
        "/snapshot/a",
        protobuf(|call| call.events[4]["snapshot"]["a"] = json!("1")),
    );
    assert_eq!(
        warned(&passes(protobuf(
            |call| call.events[2]["delta"] = json!("Ã©")
        ))),
        [id]
    );

    let chatty = passes(runs(|call| {
        call.events[2]["delta"] = json!(call.number.to_string());
        call.events[4]["snapshot"]["a"] = json!(call.number % 2);
        let more = vec![call.events[2].clone(); call.number];
        call.events.splice(2..2, more);
    }));
    assert_eq!([untested(&chatty), warned(&chatty)].concat(), NONE);
    let started = AtomicUsize::new(0);
    let fickle = passes(runs(|call| {
        let number = started.fetch_add(1, Ordering::SeqCst);
        drop(call.events.drain(4..4 + number / 2 % 2))
    }));
    assert_eq!(untested(&fickle), [id]);
}

#[test]
fn a_hang_or_an_endless_stream_times_out() {
    let times_out = |id: &str, spoil: fn(&mut Call)| {
        let report = report(conform_with(&["--json", "--timeout=2"], first(spoil)), 1);
        assert_eq!(failed(&report), [id]);
        assert_says(&check(&report, id)["message"], "timed out");
    };
    thread::scope(|scope| {
        scope.spawn(|| times_out("sse/content-type", |call| call.then = Then::NeverAnswer));
        scope.spawn(|| times_out("sse/body-ends", |call| call.then = Then::Hang));
        scope.spawn(|| {
            times_out("sse/terminal-event", |call| {
                (call.then, _) = (Then::Hang, call.events.pop())
            })
        });
        times_out("sse/terminal-event", |call| {
            (call.then, _) = (Then::Repeat, call.events.split_off(3))
        });
    });
}

#[test]
fn the_input_and_headers_are_sent_and_a_credential_is_not_shown() {
    let (_file, input) = file(r#"{"threadId":"mine","runId":"r","messages":[],"tools":[]}"#);
    let guard = |call: &mut Call| {
        if call.status == 200
            && !(call.head.contains("x-key: secret") && call.input["threadId"] == "mine")
        {
            call.refuse(401);
        }
    };
    conform_with(
        &["-H", "X-Key: secret", "--input", &input, "--keep-thread"],
        guard,
    )
    .says(0, &[]);
    let refused = conform_with(&["-H", "X-Key: secret"], guard).says(1, &["1 check failed"]);
    let refused = String::from_utf8(refused).unwrap();
    assert!(
        refused.contains("x-key: [hidden]") && refused.contains("`-H` sends"),
        "{refused}"
    );
    assert!(refused.ends_with("1 failed, 78 skipped\n"), "{refused}");
    conform_with(&["-H", "Accept: */*"], |_| {}).says(2, &["leave it out"]);

    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr();
    run(&["conform", &format!("http://{}", closed.unwrap())], "").says(2, &["cannot connect"]);
}

#[test]
fn known_failures_filters_and_junit_work_as_in_parity() {
    let ((_known, known), (_junit, junit)) = (file("sse/run-ids # Ours.\nold/check\n"), file(""));
    let spoil = || runs(|call| call.events[5]["runId"] = json!("<mine>"));
    conform_with(&["--known-failures", &known, "--filter=sse/"], spoil())
        .says(1, &["match no check: old/check"]);
    conform_with(&["--write-known-failures", &known], spoil()).says(0, &["wrote 2 known failures"]);
    let written = fs::read_to_string(&known).unwrap();
    assert!(
        written.contains("sse/run-ids = failed  # Ours.\nprotobuf/run-ids = failed  # event 6"),
        "{written}"
    );

    let args = [
        "--known-failures",
        &known,
        "--junit",
        &junit,
        "--filter=run-ids",
    ];
    conform_with(&args, spoil()).says(0, &[]);
    assert!(
        fs::read_to_string(&junit)
            .unwrap()
            .contains("known failure: Ours.")
    );
    conform_with(&args, |_| {}).says(1, &["2 checks failed"]);
    assert_eq!(
        fs::read_to_string(&junit)
            .unwrap()
            .matches("unexpected-pass")
            .count(),
        2
    );
    conform_with(&["--filter=nothing"], |_| {}).says(1, &["no check matches"]);
}

#[test]
fn every_run_must_end_as_well_as_the_plain_one() {
    fails(
        &["protobuf/content-type", "sse/framing"],
        "protobuf frames",
        runs(|call| {
            call.choose(call.head.contains("+proto, "));
            call.content_type = SSE;
        }),
    );
    fails(
        &["negotiation/wildcard", "protobuf/terminal-event"],
        "truncated",
        |call| {
            if call.head.contains("accept: */*") {
                call.events.clear();
            }
        },
    );
    fails(
        &["input/no-optional-members"],
        "KeyError",
        runs(|call| {
            if call.input["tools"].is_null() {
                call.events[5] = json!({"type": "RUN_ERROR", "message": "KeyError"});
            }
        }),
    );
    let echoes = runs(|call| {
        if let Some(version) = call.input.get("protocolVersion") {
            call.events[0]["protocolVersion"] = version.clone();
        }
    });
    fails(
        &["input/newer-minor-version", "sse/version"],
        "its own",
        echoes,
    );
    let loses_ids = protobuf(|call| {
        call.events[1..4]
            .iter_mut()
            .for_each(|it| it["messageId"] = json!(""))
    });
    fails(&["protobuf/same-meaning"], "/messageId", loses_ids);
    fails(
        &["protobuf/same-meaning"],
        "TEXT_MESSAGE_CONTENT",
        protobuf(|call| call.events[2]["delta"] = json!("")),
    );
}

#[test]
fn checks_that_could_not_be_tried_fail_the_run_and_write_nothing() {
    let (_file, known) = file("sse/run-ids # Ours.\n");
    conform_with(&["--write-known-failures", &known], |call| call.refuse(500))
        .says(1, &["could not be tried"]);
    assert_eq!(fs::read_to_string(&known).unwrap(), "sse/run-ids # Ours.\n");
    let limited = conform_with(&["--json", "--filter=refusal"], |call| {
        if call.number > 0 {
            call.refuse(429);
        }
    });
    assert_eq!(skipped(&report(limited, 1)).len(), 6);
}
