//! Servers that mishandle an input which is less plain than a greeting, or hold their answer back.

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::faulty_server::*;
use super::{NONE, failed, skipped, warned};
use crate::parity::{assert_says, check, report};
use crate::support::*;

fn refuses(is_refused: fn(&Call) -> bool, status: u16) -> impl Fn(&mut Call) + Sync {
    runs(move |call| {
        if is_refused(call) {
            call.refuse(status);
        }
    })
}

/// The agent says nothing that is not ASCII, and repeats nothing of the input but its ids.
fn mute(call: &mut Call) {
    if call.status == 200 {
        call.events[2]["delta"] = json!("Hello");
    }
}

#[test]
fn a_request_that_is_read_as_latin_1_shows_in_the_ids() {
    let ids = ["input/non-ascii-ids", "sse/run-ids", "protobuf/run-ids"];
    fails(&ids, "read as Latin-1", |call| {
        call.take(&String::from_iter(
            call.reads.concat().into_iter().map(char::from),
        ));
        mute(call);
    });
}

#[test]
fn text_that_comes_back_garbled_is_found() {
    let garbles = in_sse(|call| {
        let text = call.input["messages"].to_string().into_bytes();
        call.events[2]["delta"] = json!(String::from_iter(text.into_iter().map(char::from)));
    });
    fails(&["input/non-ascii-text"], "read as Latin-1", garbles);
}

#[test]
fn a_frame_whose_length_counts_characters_shows_in_the_ids() {
    let counts_characters = protobuf(|call| {
        mute(call);
        call.frame = |it| join((characters(&it) as u32).to_be_bytes(), it);
    });
    let ids = ["protobuf/non-ascii", "protobuf/framing"];
    fails(&ids, "it counts characters", move |call| {
        mute(call);
        counts_characters(call);
    });
}

#[test]
fn a_content_length_that_counts_characters_is_named() {
    let spoil = in_sse(|call| call.delivery = Delivery::Measured(Measure::Characters));
    fails(&["sse/framing"], "`Content-Length` counts bytes", spoil);
}

#[test]
fn a_body_must_be_read_whole_and_decoded_whole() {
    let first_read = |call: &mut Call| call.take(&String::from_utf8_lossy(&call.reads[0].clone()));
    let report = fails(&["input/large"], "only its first chunk", first_read);
    assert!(skipped(&report).contains(&"input/split-character".into()));

    let ids = ["input/split-character", "sse/run-ids"];
    fails(&ids, "each piece of the body is decoded alone", |call| {
        let pieces = call.reads.iter().map(|it| String::from_utf8_lossy(it));
        call.take(&String::from_iter(pieces));
    });
}

#[test]
fn a_limit_on_the_body_on_parts_or_on_ids_only_warns() {
    let limited = passes(refuses(|call| call.reads.concat().len() > 50_000, 413));
    assert_eq!(warned(&limited), ["input/large"]);
    let is_strict = passes(refuses(|call| call.has("partFromTheFuture"), 422));
    assert_eq!(warned(&is_strict), ["input/unknown-part"]);
    let needs_uuids = |call: &Call| call.input["runId"].as_str().unwrap().len() != 36;
    assert_eq!(
        warned(&passes(refuses(needs_uuids, 422))),
        ["input/non-ascii-ids", "input/escaped-characters"]
    );
}

#[test]
fn the_probe_that_spoils_the_shared_run_is_found() {
    let found = |id, cause, is_refused| fails(&[id], cause, refuses(is_refused, 422));
    let report = found("input/content-parts", "a list of parts", |call| {
        call.has(r#""content":["#)
    });
    assert!(skipped(&report).contains(&"input/image-part".into()));
    found("input/image-part", "an image", |call| call.has("image/png"));
    found("input/file-handle", "a file handle", |call| {
        call.has(r#""file""#)
    });
    found("input/media-parts", "audio", |call| call.has("audio/wav"));
    found("input/media-parts", "video", |call| call.has("video/mp4"));
    found("input/url-source", "URL", |call| call.has(r#""url""#));
    found("input/tool-error", "`error`", |call| call.has(r#""error""#));
    found("input/image-in-tool-message", "in a tool message", |call| {
        let mut messages = call.input["messages"].as_array().unwrap().iter();
        messages.any(|it| it["role"] == "tool" && it.to_string().contains("image/png"))
    });
    found("input/tool-without-parameters", "no `parameters`", |call| {
        let mut tools = call.input["tools"].as_array().into_iter().flatten();
        tools.any(|it| it.get("parameters").is_none())
    });
    found("input/history", "every role", |call| {
        call.has(r#""reasoning""#)
    });
    found("input/no-version", "no `protocolVersion`", |call| {
        !call.has("protocolVersion")
    });
    found("input/unreadable-version", "1.0.0", |call| {
        call.has("1.0.0")
    });
    found("input/unknown-member", "unknown member", |call| {
        call.input.get("memberFromTheFuture").is_some()
    });
    let nested = "input/nested-unknown-members";
    found(nested, "in each message", |call| {
        call.input["messages"].to_string().contains("FromTheFuture")
    });
    found(nested, "and tool", |call| {
        call.input["tools"].to_string().contains("FromTheFuture")
    });
}

#[test]
fn json_that_is_put_together_by_hand_is_found() {
    let no_escapes = in_sse(|call| {
        call.frame = |it| {
            let json = String::from_utf8(it).unwrap().replace("\\\"", "\"");
            format!("data: {json}\n\n").into()
        }
    });
    fails(
        &["input/escaped-characters", "sse/framing"],
        "quotes",
        no_escapes,
    );
}

#[test]
fn unknown_members_must_not_be_sent_back() {
    let echoes = in_sse(|call| call.events[0]["input"] = call.input.clone());
    let report = fails(&["sse/only-defined"], "FromTheFuture", echoes);
    assert_eq!(
        check(&report, "sse/only-defined")["ruleNames"],
        json!(["INPUT-3"])
    );
}

#[test]
fn an_agent_that_fails_must_say_so() {
    let has_nothing = |call: &Call| call.input["messages"] == json!([]);
    let dies = runs(|call| {
        if has_nothing(call) {
            call.events.truncate(1);
        }
    });
    fails(
        &["input/no-messages", "sse/terminal-event"],
        "truncated",
        dies,
    );
    let says_so = passes(runs(|call| {
        if has_nothing(call) {
            *call.last() = json!({"type": "RUN_ERROR", "message": "No message"});
        }
    }));
    assert_eq!(warned(&says_so), NONE);
}

#[test]
fn a_run_that_waits_for_a_frontend_tool_is_found() {
    let waits = in_sse(|call| {
        if call.has("show_greeting") {
            (call.then, _) = (Then::Hang, call.events.pop());
        }
    });
    let args = ["--json", "--timeout=2", "--filter=input/"];
    assert_eq!(
        failed(&report(conform_with(&args, waits), 1)),
        ["input/frontend-tool"]
    );
}

#[test]
fn a_thread_goes_on_with_its_history_and_nothing_is_approved() {
    let has_two_turns = |call: &Call| call.has("goodbye");
    fails(
        &["thread/next-turn"],
        "second run",
        refuses(has_two_turns, 500),
    );

    let asks = passes(runs(|call| match call.input.get("resume") {
        Some(resume) => assert_eq!(
            *resume,
            json!([{"interruptId": "i", "status": "cancelled"}])
        ),
        None => {
            let interrupts = json!([{"id": "i", "reason": "confirmation"}]);
            call.last()["outcome"] = json!({"type": "interrupt", "interrupts": interrupts});
        }
    }));
    assert_eq!(check(&asks, "thread/next-turn")["outcome"], "passed");
    assert_eq!(check(&asks, "events/interrupts")["outcome"], "passed");
}

#[test]
fn runs_that_share_a_variable_are_found() {
    let run_id = Mutex::new(Value::Null);
    let shares = in_sse(|call| {
        *run_id.lock().unwrap() = call.input["runId"].clone();
        thread::sleep(Duration::from_millis(500));
        call.last()["runId"] = run_id.lock().unwrap().clone();
    });
    let report = report(conform_with(&["--json", "--filter=two-at-once"], shares), 1);
    assert_says(&report["checks"][0]["message"], "requests share something");
}

/// The verdict on buffering, of a server whose run takes five times `pause`.
fn pace(pause: u64, filter: &str, deliver: fn(&Call) -> Delivery) -> Value {
    let spoil = in_sse(|call| {
        (call.pause, call.delivery) = (Duration::from_millis(pause), deliver(call));
    });
    let args = ["--json", "--filter=sse/content-type", "--filter", filter];
    check(&report(conform_with(&args, spoil), 0), filter).clone()
}

#[test]
fn a_server_that_buffers_is_warned_and_one_that_streams_is_not() {
    let id = "sse/not-buffered";
    let buffered = pace(150, id, |_| Delivery::Buffered);
    assert_says(&buffered["message"], "warning: it seems to buffer");
    let measured = pace(0, id, |_| Delivery::Measured(Measure::Bytes));
    assert_says(&measured["message"], "warning: it buffers");
    let streamed = pace(100, id, |_| Delivery::Streamed);
    assert_eq!(
        (&streamed["outcome"], &streamed["warning"]),
        (&json!("passed"), &json!(false))
    );
}

#[test]
fn a_compressor_that_buffers_is_warned() {
    let gzipped = pace(100, "input/admits-gzip", |call| {
        match call.head.contains("accept-encoding: gzip") {
            true => Delivery::Gzipped,
            false => Delivery::Streamed,
        }
    });
    assert_says(&gzipped["message"], "flush the compressor");
}

#[test]
fn a_server_that_does_not_compress_is_not_told_to_flush_a_compressor() {
    let slow_once = pace(100, "input/admits-gzip", |call| {
        match call.head.contains("accept-encoding: gzip") {
            true => Delivery::Buffered,
            false => Delivery::Streamed,
        }
    });
    assert_eq!(slow_once["message"], slow_once["rule"]);
}

#[test]
fn the_pace_of_the_text_counts_where_it_has_several_deltas() {
    let judged = |think, pause, deliver: fn() -> Delivery| {
        let spoil = in_sse(|call| {
            call.events.splice(2..2, vec![call.events[2].clone(); 3]);
            (call.pause, call.delivery) = (Duration::from_millis(pause), deliver());
            thread::sleep(Duration::from_millis(think));
        });
        let args = [
            "--json",
            "--filter=sse/content-type",
            "--filter=sse/not-buffered",
        ];
        check(&report(conform_with(&args, spoil), 0), "sse/not-buffered").clone()
    };
    let held_back = judged(0, 60, || Delivery::BufferedAfterStart);
    assert_says(
        &held_back["message"],
        "warning: it seems to buffer: no text came",
    );
    assert_eq!(judged(500, 150, || Delivery::Streamed)["warning"], false);
}
