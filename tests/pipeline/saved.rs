//! A thread's stored form.

use std::time::SystemTime;

use agui_wire::event::{Message, ResumeEntry, ResumeEntryStatus};
use agui_wire::pipeline::Thread;
use agui_wire::{Diagnostics, Event, Limits};
use serde_json::{Value, json};

/// Version 1, which every later release must load.
const SAVED: &str = concat!(
    r#"{"version":1,"threadId":"t","messages":[{"role":"assistant","id":"m","toolCalls":["#,
    r#"{"type":"function","id":"c1","function":{"name":"f","arguments":"{}"}}]},"#,
    r#"{"role":"activity","id":"a","activityType":"k","content":{"n":1}}],"state":{"z":1,"a":null},"#,
    r#""interrupts":[{"id":"i","reason":"confirmation","toolCallId":"c1"}],"#,
    r#""openCalls":[{"id":"c1","complete":true}],"succeeded":false}"#
);

const EVENTS: [&str; 7] = [
    r#"{"type":"RUN_STARTED","threadId":"t","runId":"r"}"#,
    r#"{"type":"TOOL_CALL_START","toolCallId":"c1","toolCallName":"f","parentMessageId":"m"}"#,
    r#"{"type":"TOOL_CALL_ARGS","toolCallId":"c1","delta":"{}"}"#,
    r#"{"type":"TOOL_CALL_END","toolCallId":"c1"}"#,
    r#"{"type":"ACTIVITY_SNAPSHOT","messageId":"a","activityType":"k","content":{"n":1}}"#,
    r#"{"type":"STATE_SNAPSHOT","snapshot":{"z":1,"a":null}}"#,
    r#"{"type":"RUN_FINISHED","threadId":"t","runId":"r","outcome":{"type":"interrupt","interrupts":[{"id":"i","reason":"confirmation","toolCallId":"c1"}]}}"#,
];

fn reloaded(thread: &Thread) -> Thread {
    serde_json::from_str(&serde_json::to_string(thread).unwrap()).unwrap()
}

/// The thread after these events, saved and loaded again after each.
fn after(events: &[&str]) -> Thread {
    events
        .iter()
        .fold(Thread::new("t", Limits::DEFAULT), |mut thread, event| {
            thread
                .apply(&Event::from_json(event).unwrap(), &mut Diagnostics::new())
                .unwrap();
            reloaded(&thread)
        })
}

#[test]
fn version_1_is_written_and_read_with_its_interrupts() {
    assert_eq!(serde_json::to_string(&after(&EVENTS)).unwrap(), SAVED);
    let thread: Thread = serde_json::from_str(SAVED).unwrap();
    assert_eq!(thread.pending_tool_calls()[0].id, "c1");
    assert!(thread.next_input("r2").is_err());
    let answer = ResumeEntry::new("i", ResumeEntryStatus::Resolved);
    assert!(
        thread
            .resume_input("r2", [answer], SystemTime::now())
            .is_ok()
    );
}

#[test]
fn a_call_that_awaits_its_answer_still_does() {
    let finished = r#"{"type":"RUN_FINISHED","threadId":"t","runId":"r"}"#;
    let mut thread = after(&[&EVENTS[..6], &[finished]].concat());
    assert!(thread.next_input("r2").is_err());
    thread
        .push_message(Message::tool("t1", "done", "c1"))
        .unwrap();
    assert!(reloaded(&thread).next_input("r2").is_ok());
    assert!(after(&EVENTS[..3]).pending_tool_calls().is_empty());
}

#[test]
fn a_newer_version_is_named_though_its_messages_come_first() {
    let error = serde_json::from_str::<Thread>(r#"{"messages":[{"new":1}],"version":2}"#);
    assert!(error.unwrap_err().to_string().contains("newer"));
}

#[test]
fn a_state_as_deep_as_the_limit_is_loaded_again() {
    let (limits, mut thread) = (Limits::DEFAULT, Thread::new("t", Limits::DEFAULT));
    let state = "[".repeat(limits.max_depth()) + &"]".repeat(limits.max_depth());
    thread
        .set_state(state.parse::<agui_wire::Json>().unwrap())
        .unwrap();
    assert_eq!(reloaded(&thread).state().to_string(), state);
}

#[test]
fn a_patch_tests_every_digit_and_the_next_input_has_them() {
    let delta = |tested: &str| {
        format!(
            r#"{{"type":"STATE_DELTA","delta":[{{"op":"test","path":"/id","value":{tested}}},{{"op":"copy","from":"/id","path":"/copy"}}]}}"#
        )
    };
    for (id, near) in [
        ("9007199254740993", "9007199254740992"),
        ("9007199254740993", "9007199254740993.0"),
        (
            "-170141183460469231731687303715884105727",
            "-170141183460469231731687303715884105728",
        ),
    ] {
        let snapshot = format!(r#"{{"type":"STATE_SNAPSHOT","snapshot":{{"id":{id}}}}}"#);
        let state_after = |tested| {
            let input = after(&[&snapshot, &delta(tested)]).next_input("r");
            input.unwrap().state.unwrap().to_string()
        };
        assert_eq!(state_after(id), format!(r#"{{"id":{id},"copy":{id}}}"#));
        assert_eq!(state_after(near), format!(r#"{{"id":{id}}}"#));
    }
}

#[test]
fn another_version_a_fault_or_a_limit_is_named() {
    for (member, value, cause) in [
        ("version", json!(2), "newer"),
        (
            "messages",
            json!([{"id": "m", "role": "robot"}]),
            "/messages/0",
        ),
        ("openCalls", json!([{"id": 1}]), "/openCalls"),
    ] {
        let mut saved: Value = serde_json::from_str(SAVED).unwrap();
        saved[member] = value;
        let error = serde_json::from_value::<Thread>(saved)
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(
        serde_json::from_str::<Thread>("[]")
            .unwrap_err()
            .to_string()
            .contains("`version`")
    );
    let (saved, small) = (
        &mut serde_json::Deserializer::from_str(SAVED),
        Limits::DEFAULT.with_max_retained_bytes(100),
    );
    assert!(
        Thread::deserialize_with_limits(saved, small)
            .unwrap_err()
            .to_string()
            .contains("limit")
    );
}
