//! The messages that events build.

use agui_wire::{Diagnostics, WarningKind as Kind};
use serde_json::json;

use crate::script::{Consumed, events, new_thread, run};

fn pending(consumed: &Consumed) -> Vec<&str> {
    let calls = consumed.thread.pending_tool_calls().into_iter();
    calls.map(|call| &*call.id).collect()
}

fn call(id: &str, parent: &str) -> String {
    format!("TOOL_CALL_START {id} f parentMessageId={parent}; TOOL_CALL_END {id}")
}

fn text(id: &str) -> String {
    format!("TEXT_MESSAGE_START {id}; TEXT_MESSAGE_END {id}")
}

#[test]
fn a_reopened_item_appends_and_keeps_its_first_values() {
    let consumed = run(
        "TEXT_MESSAGE_START u role=user name=n @s; TEXT_MESSAGE_CONTENT u a; TEXT_MESSAGE_END u;
         TOOL_CALL_START c f; TOOL_CALL_ARGS c {no; TOOL_CALL_END c; FINISH; START;
         TEXT_MESSAGE_START u role=system; TEXT_MESSAGE_CONTENT u b; TEXT_MESSAGE_END u;
         TOOL_CALL_START c g; TOOL_CALL_ARGS c json; TOOL_CALL_END c",
    );
    let call =
        json!({"id": "c", "type": "function", "function": {"name": "f", "arguments": "{nojson"}});
    let expected = json!([
        {"id": "u", "role": "user", "name": "n", "subagentRunId": "s", "content": "ab"},
        {"id": "c", "role": "assistant", "toolCalls": [call]},
    ]);
    assert_eq!(consumed.messages(), expected);
    assert!(matches!(
        consumed.warned()[..],
        [(Kind::OtherTool { .. }, "/toolCallName")]
    ));
    let same_tool = "TOOL_CALL_START c f; TOOL_CALL_END c; TOOL_CALL_START c f; TOOL_CALL_END c";
    assert_eq!(run(same_tool).warnings, []);
}

#[test]
fn a_call_joins_its_parent_or_gets_one() {
    let script = [
        text("m"),
        call("c1", "m"),
        call("c2", "new"),
        "TEXT_MESSAGE_CHUNK messageId=u role=user".into(),
        call("c3", "u"),
    ];
    let consumed = run(&script.join(";"));
    assert_eq!(consumed.ids(), "m new u c3");
    assert_eq!(consumed.messages()[0]["toolCalls"][0]["id"], "c1");
    assert!(matches!(
        consumed.warned()[..],
        [(Kind::OtherRole { .. }, "/parentMessageId")]
    ));
}

#[test]
fn a_result_goes_behind_its_call_and_the_results_before_it() {
    let calls = [
        call("c1", "m"),
        call("c2", "m"),
        "ACTIVITY_SNAPSHOT a k {}".into(),
        text("later"),
    ]
    .join(";");
    let consumed = run(&format!(
        "{calls}; TOOL_CALL_RESULT t2 c2 x; TOOL_CALL_RESULT t0 unknown x; TOOL_CALL_RESULT t1 c1 x;
         TOOL_CALL_RESULT t2 c2 again @s; TOOL_CALL_RESULT t1 c2 other"
    ));
    assert_eq!(consumed.ids(), "m a t2 t1 t1 later t0");
    let updated = json!({"id": "t2", "role": "tool", "toolCallId": "c2", "content": "again", "subagentRunId": "s"});
    assert_eq!(consumed.messages()[2], updated);
}

#[test]
fn pending_calls_are_declared_or_derived() {
    let calls = [
        call("c2", "m"),
        call("c1", "m"),
        call("c3", "m"),
        "TOOL_CALL_RESULT t c3 x".into(),
    ]
    .join(";");
    let ended = |end: &str| crate::script::consume(&format!("START; {calls}; {end}"));
    assert_eq!(pending(&ended("FINISH")), ["c2", "c1"]);
    assert_eq!(
        pending(&ended(
            r#"FINISH outcome={"type":"success","pendingToolCallIds":[]}"#
        )),
        ["c2", "c1"]
    );
    assert_eq!(
        pending(&ended(
            r#"FINISH outcome={"type":"success","pendingToolCallIds":["c1"]}"#
        )),
        ["c1"]
    );
    assert_eq!(
        pending(&ended("TOOL_CALL_START unfinished f; RUN_ERROR no")),
        ["c2", "c1"]
    );
    assert_eq!(pending(&ended("FINISH; START; FINISH")), [""; 0]);
}

#[test]
fn metadata_merges_by_key_into_what_the_event_builds() {
    let consumed = run(
        r#"TEXT_MESSAGE_START m metadata={"a":{"x":1},"b":1}; TEXT_MESSAGE_CONTENT m x metadata={"a":{"y":2}};
           TOOL_CALL_START c f parentMessageId=m metadata={"c":1}; TOOL_CALL_ARGS c x metadata={"d":1};
           TOOL_CALL_END c metadata={"c":2}; TEXT_MESSAGE_END m metadata={"b":null};
           TOOL_CALL_RESULT t c x metadata={"e":1}; REASONING_START r metadata={"span":1};
           REASONING_MESSAGE_START r; REASONING_MESSAGE_END r metadata={"f":1}; REASONING_END r;
           REASONING_ENCRYPTED_VALUE message r v metadata={"g":1}"#,
    );
    let messages = consumed.messages();
    assert_eq!(messages[0]["metadata"], json!({"a": {"y": 2}, "b": null}));
    assert_eq!(
        messages[0]["toolCalls"][0]["metadata"],
        json!({"c": 2, "d": 1})
    );
    assert_eq!(messages[1]["metadata"], json!({"e": 1}));
    assert_eq!(messages[2]["metadata"], json!({"f": 1}));
}

#[test]
fn a_message_that_was_looked_at_still_follows_its_events() {
    let mut thread = new_thread();
    let script = r#"TEXT_MESSAGE_START m metadata={"a":1}; TEXT_MESSAGE_CONTENT m x metadata={"a":2}; TEXT_MESSAGE_CONTENT m y"#;
    for (event, expected) in events(script).iter().zip(["", "x", "xy"]) {
        thread.apply(event, &mut Diagnostics::new()).unwrap();
        assert_eq!(json!(thread.message("m"))["content"], expected);
    }
    assert!(
        thread
            .apply(
                &events("TEXT_MESSAGE_CHUNK delta=z")[0],
                &mut Diagnostics::new()
            )
            .is_err()
    );
}

#[test]
fn encrypted_values_are_kept_until_a_snapshot_restates_the_message() {
    let script = format!(
        "{}; ACTIVITY_SNAPSHOT a k {{}}; REASONING_ENCRYPTED_VALUE message m v1; REASONING_ENCRYPTED_VALUE tool-call c v2;
         REASONING_ENCRYPTED_VALUE message a v; REASONING_ENCRYPTED_VALUE tool-call m v",
        call("c", "m")
    );
    let consumed = run(&script);
    assert_eq!(consumed.messages()[0]["encryptedValue"], "v1");
    assert_eq!(
        consumed
            .thread
            .tool_call("c")
            .unwrap()
            .encrypted_value
            .as_deref(),
        Some("v2")
    );
    assert!(matches!(
        consumed.warned()[..],
        [
            (Kind::MissingTarget { .. }, _),
            (Kind::MissingTarget { .. }, _)
        ]
    ));

    let restated = run(&format!(
        r#"{script}; MESSAGES_SNAPSHOT [{{"id":"m","role":"assistant"}}]"#
    ));
    assert_eq!(
        restated.messages()[0],
        json!({"id": "m", "role": "assistant"})
    );
    assert_eq!(restated.thread.tool_call("c"), None);
}

#[test]
fn a_snapshot_replaces_appends_and_removes_but_spares_what_it_is_silent_on() {
    let before = format!(
        "{}; ACTIVITY_SNAPSHOT a k {{}}; REASONING_MESSAGE_CHUNK messageId=r; {}; {}",
        text("m1"),
        text("gone"),
        text("m2")
    );
    let after =
        |messages: serde_json::Value| run(&format!("{before}; MESSAGES_SNAPSHOT {messages}")).ids();
    let user = |id| json!({"id": id, "role": "user", "content": "x"});
    assert_eq!(
        after(json!([user("new"), user("m2"), user("m1")])),
        "m1 a r m2 new"
    );
    assert_eq!(after(json!([])), "a r");
    assert_eq!(
        after(json!([{"id": "q", "role": "reasoning", "content": ""}])),
        "a q"
    );
    assert_eq!(
        after(json!([{"id": "b", "role": "activity", "activityType": "k", "content": {}}])),
        "r b"
    );
    assert_eq!(after(json!([user("m1"), user("m1")])), "m1 a r m1");
}

#[test]
fn content_for_a_message_that_a_snapshot_removed_gets_a_warning() {
    let consumed = run(
        "TEXT_MESSAGE_START m; MESSAGES_SNAPSHOT []; TEXT_MESSAGE_CONTENT m a; TEXT_MESSAGE_END m",
    );
    assert!(matches!(
        consumed.warned()[..],
        [(Kind::MissingTarget { .. }, "/messageId")]
    ));
}

#[test]
fn an_echoed_input_adds_only_new_messages() {
    let input = r#"{"threadId":"t","runId":"r","messages":[{"id":"m","role":"user","content":"x"},{"id":"u","role":"user","content":"x"}]}"#;
    let consumed = run(&format!("{}; FINISH; START input={input}", text("m")));
    assert_eq!(
        (consumed.ids(), &consumed.messages()[0]["role"]),
        ("m u".into(), &json!("assistant"))
    );
}

#[test]
fn activities_are_replaced_kept_or_patched() {
    let after = |script: &str| {
        let consumed = run(&format!(
            r#"ACTIVITY_SNAPSHOT a old {{"n":1}} metadata={{"a":1}} @s; {script} metadata={{"b":2}}"#
        ));
        let message = &consumed.messages()[0];
        assert_eq!(message["metadata"], json!({"a": 1, "b": 2}), "{script}");
        assert_eq!(json!(consumed.thread.activity("a")), message["content"]);
        json!([
            message["activityType"],
            message["content"],
            message["subagentRunId"],
            consumed.warnings.len()
        ])
    };
    assert_eq!(
        after("ACTIVITY_SNAPSHOT a new {}"),
        json!(["new", {}, null, 0])
    );
    assert_eq!(
        after("ACTIVITY_SNAPSHOT a new {} replace=false"),
        json!(["old", {"n": 1}, "s", 0])
    );
    assert_eq!(
        after(r#"ACTIVITY_DELTA a new [{"op":"remove","path":"/n"}]"#),
        json!(["new", {}, "s", 0])
    );
    for unfit in [
        r#"{"op":"remove","path":"/z"}"#,
        r#"{"op":"replace","path":"","value":1}"#,
    ] {
        assert_eq!(
            after(&format!("ACTIVITY_DELTA a new [{unfit}]")),
            json!(["old", {"n": 1}, "s", 1])
        );
    }
}

#[test]
fn events_for_the_wrong_kind_of_message_are_skipped_with_a_warning() {
    let before = format!("ACTIVITY_SNAPSHOT a k {{}}; {}", text("m"));
    for script in [
        "ACTIVITY_DELTA none k []",
        "ACTIVITY_DELTA m k []",
        "TEXT_MESSAGE_CHUNK messageId=a delta=x",
        "REASONING_MESSAGE_CHUNK messageId=a delta=x",
    ] {
        let consumed = run(&format!("{before}; {script}"));
        assert_eq!(consumed.messages(), run(&before).messages());
        assert!(!consumed.warnings.is_empty(), "{script}");
    }
}

#[test]
fn passthrough_and_spans_change_nothing() {
    let consumed = run("RAW 1; CUSTOM unknown 1; REASONING_START r; REASONING_END r");
    assert_eq!(
        (consumed.messages(), consumed.state(), consumed.warnings),
        (json!([]), json!({}), vec![])
    );
}

#[test]
fn state_is_any_json_and_shared_by_subagents_and_runs() {
    for snapshot in ["null", "0", "[]"] {
        assert_eq!(
            run(&format!("STATE_SNAPSHOT {snapshot}"))
                .state()
                .to_string(),
            snapshot
        );
    }
    let script = r#"STATE_SNAPSHOT [1] @s; FINISH; START; STATE_DELTA [{"op":"add","path":"/-","value":2}] @z"#;
    assert_eq!(run(script).state(), json!([1, 2]));
}

#[test]
fn a_snapshot_that_restates_the_history_changes_nothing_even_if_ids_repeat() {
    let script = [call("c1", "m1"), call("c2", "m2"), text("m3")].join(";")
        + "; TOOL_CALL_RESULT t c2 second; TOOL_CALL_RESULT t c1 first";
    let messages = run(&script).messages();
    let restated = run(&format!("{script}; MESSAGES_SNAPSHOT {messages}"));
    assert_eq!(restated.ids(), "m1 t m2 t m3");
    assert_eq!(restated.messages(), messages);
}

#[test]
fn a_spared_message_takes_over_an_id_that_it_shared() {
    let both = json!([
        {"id": "x", "role": "user", "content": "gone"},
        {"id": "x", "role": "reasoning", "content": "spared"},
    ]);
    let consumed = run(&format!("MESSAGES_SNAPSHOT {both}; MESSAGES_SNAPSHOT []"));
    assert_eq!(json!(consumed.thread.message("x")), both[1]);
}

#[test]
fn a_call_that_a_removed_message_shared_is_found_in_the_one_that_stays() {
    let call = json!({"id": "c", "type": "function", "function": {"name": "f", "arguments": ""}});
    let [first, second] =
        ["a", "b"].map(|id| json!({"id": id, "role": "assistant", "toolCalls": [call]}));
    let user = json!({"id": "u", "role": "user", "content": ""});
    let consumed = run(&format!(
        "MESSAGES_SNAPSHOT [{first},{second},{user}]; MESSAGES_SNAPSHOT [{second},{user}];
         TOOL_CALL_RESULT t c done"
    ));
    let ids = consumed.thread.messages().rev().map(|it| it.id());
    assert_eq!(Vec::from_iter(ids), ["u", "t", "b"]);
}
