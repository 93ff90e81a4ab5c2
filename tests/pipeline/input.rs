//! A run's input: accepted, prepared, and built from a thread.

use std::time::{Duration, SystemTime};

use agui_wire::event::{Message, ResumeEntry, ResumeEntryStatus, RunAgentInput};
use agui_wire::pipeline::{Downgrade, Thread, accept_input, prepare_input};
use agui_wire::{Diagnostics, Error, ErrorKind, Limits, Violation};
use serde_json::{Value, json};

use crate::script::{consume, run};

/// A request with these members, accepted, and the paths of its warnings.
fn accept(members: Value) -> Result<(RunAgentInput<'static>, Vec<String>), Error> {
    let mut body = json!({"threadId": "t", "runId": "r", "messages": []});
    body.as_object_mut()
        .unwrap()
        .extend(members.as_object().unwrap().clone());
    let mut diagnostics = Diagnostics::new();
    let input = accept_input(
        body.to_string().as_bytes(),
        &Limits::default(),
        &mut diagnostics,
    )?;
    Ok((
        input,
        diagnostics
            .warnings()
            .iter()
            .map(|it| it.path().to_owned())
            .collect(),
    ))
}

fn violation(outcome: Result<RunAgentInput<'_>, Error>) -> Option<Violation> {
    match outcome.err()?.kind() {
        ErrorKind::Violation(violation) => Some(violation.clone()),
        other => panic!("{other}"),
    }
}

fn interrupted(expires_at: &str) -> Thread {
    let outcome = json!({"type": "interrupt", "interrupts": [{"id": "i", "reason": "r", "expiresAt": expires_at}]});
    consume(&format!(
        "START; TOOL_CALL_CHUNK toolCallId=c toolCallName=f; FINISH outcome={outcome}"
    ))
    .thread
}

#[test]
fn a_server_accepts_old_and_new_requests_with_warnings() {
    let binary = json!({"type": "binary", "mimeType": "audio/wav", "data": "AA=="});
    let (input, paths) = accept(json!({
        "messages": [{"id": "u", "role": "user", "content": [binary]}],
        "state": null, "forwardedProps": null, "later": 1, "protocolVersion": "1.1",
    }))
    .unwrap();
    assert_eq!(
        paths,
        [
            "/messages/0/content/0",
            "/state",
            "/forwardedProps",
            "/later",
            "/protocolVersion"
        ]
    );
    assert_eq!(json!(input)["messages"][0]["content"][0]["type"], "audio");
    assert_eq!(
        accept(json!({"protocolVersion": "2.0"})).unwrap().1,
        ["/protocolVersion"]
    );
}

#[test]
fn a_malformed_request_is_refused_by_its_field() {
    assert_eq!(
        accept(json!({"messages": [{"id": 1, "role": "user"}]}))
            .unwrap_err()
            .path(),
        "/messages/0/id"
    );
    let body = br#"{"threadId":"t","runId":"r","messages":[],"state":[[0]]}"#;
    for limits in [
        Limits::default().with_max_depth(1),
        Limits::default().with_max_event_size(20),
    ] {
        let error = accept_input(body, &limits, &mut Diagnostics::new()).unwrap_err();
        assert!(
            matches!(error.kind(), ErrorKind::LimitExceeded { .. }),
            "{error}"
        );
    }
}

#[test]
fn outgoing_input_suits_its_peer() {
    let image = json!({"type": "image", "source": {"type": "url", "value": "u"}});
    let parts = json!([{"type": "text", "text": "a"}, image, {"type": "text", "text": "b"}]);
    let sent = |release: Option<&str>| {
        let activity = json!({"id": "a", "role": "activity", "activityType": "k", "content": {}});
        let user = json!({"id": "u", "role": "user", "content": parts, "subagentRunId": "s"});
        let (mut input, _) =
            accept(json!({"parentRunId": "p", "messages": [activity, user]})).unwrap();
        let mut diagnostics = Diagnostics::new();
        prepare_input(
            &mut input,
            release.map(|it| Downgrade::to(it).unwrap()).as_ref(),
            &mut diagnostics,
        );
        let input = json!(input);
        let [user] = &input["messages"].as_array().unwrap()[..] else {
            panic!("{input}")
        };
        json!([
            input["protocolVersion"],
            input["parentRunId"],
            user["subagentRunId"],
            user["content"],
            diagnostics.warnings().len()
        ])
    };
    assert_eq!(sent(None), json!(["1.0", "p", "s", parts, 0]));
    assert_eq!(sent(Some("1.0")), sent(None));
    assert_eq!(sent(Some("0.0.57")), json!([null, "p", null, parts, 0]));
    assert_eq!(sent(Some("0.0.39")), json!([null, null, null, "ab", 2]));
}

#[test]
fn the_next_input_carries_the_thread_but_no_activity_and_no_null_state() {
    let thread =
        run("STATE_SNAPSHOT [1]; TEXT_MESSAGE_CHUNK messageId=m delta=a; ACTIVITY_SNAPSHOT a k {}")
            .thread;
    let input = thread.next_input("r2").unwrap();
    let messages = json!([{"id": "m", "role": "assistant", "content": "a"}]);
    let expected = json!({"threadId": "t", "runId": "r2", "protocolVersion": "1.0", "state": [1], "messages": messages});
    assert_eq!(json!(input), expected);
    assert_eq!(
        Thread::from_input(&input, Limits::default())
            .unwrap()
            .next_input("r2"),
        Ok(input)
    );
    assert_eq!(
        run("STATE_SNAPSHOT null")
            .thread
            .next_input("r2")
            .unwrap()
            .state,
        None
    );
}

#[test]
fn a_thread_goes_on_once_its_calls_are_answered() {
    let mut thread =
        run("TOOL_CALL_CHUNK toolCallId=c toolCallName=f; TEXT_MESSAGE_CHUNK messageId=m").thread;
    assert!(matches!(
        violation(thread.next_input("r2")),
        Some(Violation::UnansweredCall { .. })
    ));
    thread
        .push_message(Message::tool("answer", "declined", "c"))
        .unwrap();
    let input = thread.next_input("r2").unwrap();
    assert!(
        input
            .messages
            .iter()
            .map(Message::id)
            .eq(["c", "answer", "m"])
    );

    let cancelled = consume(
        r#"START; TOOL_CALL_CHUNK toolCallId=c toolCallName=f; FINISH outcome={"type":"cancelled"}"#,
    );
    assert_eq!(violation(cancelled.thread.next_input("r2")), None);
}

#[test]
fn every_open_interrupt_gets_exactly_one_entry() {
    let thread = interrupted("never");
    let resume = |ids: &[&'static str]| {
        let entries = ids
            .iter()
            .map(|&id| ResumeEntry::new(id, ResumeEntryStatus::Resolved));
        thread.resume_input("r2", entries, SystemTime::now())
    };
    assert_eq!(resume(&["i"]).unwrap().resume.unwrap().len(), 1);
    assert!(matches!(
        violation(resume(&[])),
        Some(Violation::UnansweredInterrupt { .. })
    ));
    assert!(matches!(
        violation(resume(&["i", "i"])),
        Some(Violation::InterruptAnsweredTwice { .. })
    ));
    assert!(matches!(
        violation(resume(&["i", "j"])),
        Some(Violation::UnknownInterrupt { .. })
    ));
}

#[test]
fn an_expired_interrupt_can_only_be_cancelled() {
    // 2028-02-29T12:00:00.5Z
    let now = SystemTime::UNIX_EPOCH + Duration::from_millis(1_835_438_400_500);
    for (time, expired) in [
        ("2028-02-29T12:00:00.5Z", true),
        ("2028-02-29T12:00:00.501Z", false),
        ("2028-02-29T21:00:00+09:00", true),
        ("2028-02-29T06:31:00-0530", false),
        ("2028-02-29T11:59:59.9999999999", true),
        ("2028-02-29", true),
        ("2028-03-01", false),
        ("2020-13-01", false),
        ("yesterday", false),
    ] {
        let resume = |status| {
            violation(interrupted(time).resume_input("r2", [ResumeEntry::new("i", status)], now))
        };
        assert_eq!(
            matches!(
                resume(ResumeEntryStatus::Resolved),
                Some(Violation::ExpiredInterrupt { .. })
            ),
            expired,
            "{time}"
        );
        assert_eq!(resume(ResumeEntryStatus::Cancelled), None);
    }
}
