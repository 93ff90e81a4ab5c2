//! A stream that breaks a rule fails the check for that rule, which names it and the cause.

use serde_json::{Value, json};

use super::faulty_server::*;
use super::{NONE, skipped, warned};
use crate::parity::{assert_says, check};

/// Each of `ids` must fail, and the first must name only `rule`, and `cause`.
#[track_caller]
fn breaks(ids: &[&str], rule: &str, cause: &str, spoil: impl Fn(&mut Call) + Sync) {
    let report = fails(ids, cause, in_sse(spoil));
    assert_eq!(check(&report, ids[0])["ruleNames"], json!([rule]));
}

#[track_caller]
fn warns(id: &str, cause: &str, spoil: impl Fn(&mut Call) + Sync) {
    let report = passes(in_sse(spoil));
    assert_eq!(warned(&report), [id]);
    assert_says(&check(&report, id)["message"], cause);
}

fn adds(events: Value) -> impl Fn(&mut Call) + Sync {
    move |call| call.add(events.clone())
}

fn ends_with(member: &'static str, value: Value) -> impl Fn(&mut Call) + Sync {
    move |call| call.last()[member] = value.clone()
}

fn text(id: &str, role: &str, delta: &str) -> Value {
    json!([
        {"type": "TEXT_MESSAGE_START", "messageId": id, "role": role},
        {"type": "TEXT_MESSAGE_CONTENT", "messageId": id, "delta": delta},
        {"type": "TEXT_MESSAGE_END", "messageId": id},
    ])
}

fn tool_call(id: &str, name: &str, arguments: &str) -> Value {
    json!([
        {"type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": name},
        {"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": arguments},
        {"type": "TOOL_CALL_END", "toolCallId": id},
    ])
}

fn result(id: &str, call: &str) -> Value {
    json!([{"type": "TOOL_CALL_RESULT", "messageId": id, "toolCallId": call, "content": "ok"}])
}

const VALID: &[&str] = &["sse/valid-events"];

#[test]
fn an_event_out_of_order_names_its_own_rule() {
    breaks(VALID, "RUN-1", "must begin", |call| {
        drop(call.events.remove(0))
    });
    breaks(VALID, "RUN-2", "still open", |call| {
        call.events.insert(1, call.events[0].clone())
    });
    breaks(VALID, "RUN-3", "already ended", |call| {
        call.events.push(call.events[5].clone())
    });
    breaks(VALID, "RUN-4", "TEXT_MESSAGE_END", |call| {
        drop(call.events.remove(3))
    });
    breaks(VALID, "STREAM-1", "not open", |call| {
        drop(call.events.remove(1))
    });
    breaks(
        VALID,
        "PROC-7",
        "timestamp",
        ends_with("timestamp", json!(1.5)),
    );
    breaks(VALID, "EVT-3", "null", |call| {
        call.events[1]["name"] = Value::Null
    });
    breaks(VALID, "TOOL-5", "/content", |call| {
        call.add(result("r#", "c#"));
        call.events[5]["content"] = json!({"ok": true});
    });
    let step = json!([{"type": "STEP_FINISHED", "stepName": "plan"}]);
    breaks(&[VALID[0], "events/steps"], "RUN-12", "plan", adds(step));
}

#[test]
fn what_the_schema_lacks_is_named() {
    let id = &["sse/only-defined"];
    breaks(
        &[id[0], "sse/terminal-event"],
        "PROC-10",
        "`RUN_STARTED`?",
        |call| {
            call.events = vec![json!({"type": "RunStarted"})];
        },
    );
    breaks(id, "EVT-3", "null", ends_with("result", Value::Null));
    breaks(id, "PROC-10", "PING", adds(json!([{"type": "PING"}])));
    let outcome = json!({"type": "success", "interrupts": [{"id": "i", "reason": "r"}]});
    breaks(id, "INT-1", "interrupts", ends_with("outcome", outcome));
}

#[test]
fn chunks_and_subagents_have_their_rules() {
    let ids = &[VALID[0], "events/chunks"];
    let chunk = json!({"type": "TEXT_MESSAGE_CHUNK", "messageId": "c#", "delta": "a"});
    let end = json!({"type": "TEXT_MESSAGE_END", "messageId": "c#"});
    breaks(ids, "CHUNK-9", "mixes", adds(json!([chunk, end])));
    let nameless = json!([{"type": "TOOL_CALL_CHUNK", "toolCallId": "c#"}]);
    breaks(ids, "CHUNK-2", "toolCallName", adds(nameless));

    let ids = &[VALID[0], "events/subagents"];
    let start = json!({"type": "SUBAGENT_STARTED", "subagentRunId": "s", "name": "n"});
    let finish = json!({"type": "SUBAGENT_FINISHED", "subagentRunId": "s"});
    breaks(ids, "SUB-3", "not open", adds(json!([finish])));
    breaks(ids, "SUB-4", "belongs to", |call| {
        call.events[2]["subagentRunId"] = json!("s")
    });
    let call = json!([{"type": "TOOL_CALL_START", "toolCallId": "c#", "toolCallName": "t",
        "parentMessageId": "m#", "subagentRunId": "s"}]);
    breaks(ids, "SUB-5", "belongs to", adds(call));
    let early = json!({"type": "CUSTOM", "name": "a.b", "value": 1, "subagentRunId": "s"});
    breaks(
        &ids[1..],
        "SUB-2",
        "after an event",
        adds(json!([early, start, finish])),
    );
    let activity = |owner| {
        json!({"type": "ACTIVITY_SNAPSHOT", "messageId": "a#",
        "activityType": "t", "content": {}, "replace": false, "subagentRunId": owner})
    };
    breaks(
        &ids[1..],
        "ACT-3",
        "another owner",
        adds(json!([activity("a"), activity("b")])),
    );
}

#[test]
fn patches_are_applied() {
    let patch = |op: &str, path: &str| json!([{"op": op, "path": path, "value": 2}]);
    let delta = |path| json!([{"type": "STATE_DELTA", "delta": patch("replace", path)}]);
    let id = &["events/state-deltas"];
    breaks(id, "STATE-2", "no value at `/b`", adds(delta("/b")));
    breaks(id, "STATE-2", "no value at `/a`", |call| {
        call.events[4] = delta("/a")[0].take()
    });
    // The second turn's input has the state that the first one left.
    passes(runs(|call| {
        if call.input["state"]["a"] == 1 {
            call.events[4] = delta("/a")[0].take();
        }
    }));

    let id = &["events/activity-deltas"];
    let snapshot =
        json!({"type": "ACTIVITY_SNAPSHOT", "messageId": "a#", "activityType": "t", "content": {}});
    let delta = |path| {
        json!({"type": "ACTIVITY_DELTA", "messageId": "a#", "activityType": "t",
        "patch": patch("add", path)})
    };
    breaks(
        id,
        "ACT-4",
        "no ACTIVITY_SNAPSHOT",
        adds(json!([delta("/n")])),
    );
    breaks(
        id,
        "ACT-4",
        "stay an object",
        adds(json!([snapshot, delta("")])),
    );
}

#[test]
fn interrupts_and_usage_must_make_sense() {
    let interrupt = json!({"id": "i", "reason": "confirmation"});
    let outcome = |all| ends_with("outcome", json!({"type": "interrupt", "interrupts": all}));
    let id = "events/interrupts";
    breaks(
        &[id],
        "INT-1",
        "two interrupts",
        outcome(json!([interrupt, interrupt])),
    );
    breaks(&[VALID[0], id], "INT-1", "at least one", outcome(json!([])));
    let custom = json!([{"type": "CUSTOM", "name": "on_interrupt", "value": "?"}]);
    fails(&[id], "on_interrupt", in_sse(adds(custom)));

    for (cause, usage) in [
        (
            "add up to 15",
            json!([{"inputTokens": 10, "outputTokens": 5, "totalTokens": 12}]),
        ),
        (
            "cached",
            json!([{"inputTokens": 10, "cachedInputTokens": 6, "cacheWriteInputTokens": 6}]),
        ),
        (
            "reasoningTokens",
            json!([{"outputTokens": 5, "reasoningTokens": 6}]),
        ),
        ("two entries", json!([{"model": "m"}, {"model": "m"}])),
    ] {
        breaks(
            &["events/usage"],
            "RUN-13",
            cause,
            ends_with("usage", usage),
        );
    }
    let metadata = ends_with("metadata", json!({"ag-ui": 1}));
    breaks(&["events/metadata"], "META-4", "`ag-ui`", metadata);
}

#[test]
fn history_is_not_streamed_again_and_ids_are_not_used_again() {
    for is_same_id in [true, false] {
        breaks(&["events/no-repeats"], "RUN-7", "input", |call| {
            let message = call.input["messages"][0].clone();
            if let (Some(id), Some(words)) = (message["id"].as_str(), message["content"].as_str()) {
                call.add(text(if is_same_id { id } else { "u#" }, "user", words));
            }
        });
    }
    let id = &["events/unique-ids"];
    breaks(
        id,
        "EVT-4",
        "an earlier turn",
        adds(text("fixed", "assistant", "Turn #")),
    );
    breaks(id, "EVT-4", "a message of its own", |call| {
        call.add(tool_call("c#", "t", "{}"));
        call.add(result("m#", "c#"));
    });
    breaks(id, "EVT-4", "two messages", |call| {
        let message = json!({"id": "x#", "role": "assistant"});
        call.add(json!([{"type": "MESSAGES_SNAPSHOT", "messages": [message, message]}]));
    });
    breaks(&["sse/run-ids"], "EVT-4", "an earlier run", |call| {
        call.events
            .extend([call.events[0].clone(), call.events[5].clone()]);
    });
    let reopens = adds(text("m#", "system", "More"));
    breaks(
        &["events/reopened-messages"],
        "TEXT-2",
        "another `role`",
        reopens,
    );
    breaks(
        &["events/reopened-calls"],
        "TOOL-3",
        "a call of `a`",
        |call| {
            call.add(tool_call("c#", "a", ""));
            call.add(tool_call("c#", "b", ""));
        },
    );
}

/// Calls the frontend tool, if one is offered and has not been called, and then does this.
fn calls_frontend(then: impl Fn(&mut Call) + Sync) -> impl Fn(&mut Call) + Sync {
    move |call| {
        if let Some(name) = call.input["tools"][0]["name"].as_str()
            && !call.has("declined")
        {
            call.add(tool_call("c#", name, "{}"));
            then(call);
        }
    }
}

#[test]
fn a_frontend_tool_is_left_to_the_application() {
    let id = &["events/frontend-calls"];
    breaks(
        id,
        "TOOL-7",
        "it answers",
        calls_frontend(|call| call.add(result("r#", "c#"))),
    );
    breaks(
        id,
        "TOOL-7",
        "interrupted",
        calls_frontend(|call| {
            let interrupt = json!({"id": "i", "reason": "tool_call", "toolCallId": call.id("c")});
            call.last()["outcome"] = json!({"type": "interrupt", "interrupts": [interrupt]});
        }),
    );
    let pending = ends_with(
        "outcome",
        json!({"type": "success", "pendingToolCallIds": ["x"]}),
    );
    breaks(
        &["events/pending-calls"],
        "TOOL-8",
        "`[x]`",
        calls_frontend(pending),
    );
    let cannot_go_on = in_sse(|call| match call.has("declined") {
        true => call.refuse(500),
        false => calls_frontend(|_| {})(call),
    });
    fails(&["thread/tool-result"], "500", cannot_go_on);
}

#[test]
fn what_no_rule_forbids_only_warns() {
    warns("events/deltas", "repeats the text so far", |call| {
        let delta = |text| json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": call.id("m"), "delta": text});
        let deltas = ["He", "Hell", "Hello"].map(delta);
        call.events.splice(2..3, deltas);
    });
    warns(
        "events/deltas",
        "not JSON",
        adds(tool_call("c#", "t", "{'a': 1}")),
    );
    warns("events/call-ids", "does not have", adds(result("r#", "c#")));
    warns(
        "events/timestamps",
        "milliseconds",
        ends_with("timestamp", json!(1_800_000_000)),
    );
    let zeros = json!([{"inputTokens": 0, "outputTokens": 0}]);
    warns("events/usage", "0 tokens", ends_with("usage", zeros));
    let snapshot = json!([{"type": "MESSAGES_SNAPSHOT", "messages": []}]);
    warns(
        "events/messages-snapshots",
        "user's last one",
        adds(snapshot),
    );
}

#[test]
fn an_agent_that_uses_everything_rightly_passes_every_check_of_events() {
    let report = passes(runs(|call| {
        let messages = call.input["messages"].as_array().unwrap().iter();
        let user = messages.filter(|it| it["role"] == "user");
        let user: Vec<_> =
            (user.map(|it| json!({"id": it["id"], "role": "user", "content": "Hi"}))).collect();
        call.add(json!([{"type": "MESSAGES_SNAPSHOT", "messages": user}]));
        call.add(text("m#", "assistant", "More"));
        call.add(tool_call("b#", "t", ""));
        call.add(tool_call("b#", "t", "{}"));
        call.add(result("r#", "b#"));
        call.add(json!([
            {"type": "STEP_STARTED", "stepName": "s", "timestamp": 1_800_000_000_000_u64},
            {"type": "SUBAGENT_STARTED", "subagentRunId": "s", "name": "n", "metadata": {"a.b": 1}},
            {"type": "TEXT_MESSAGE_CHUNK", "messageId": "k#", "delta": "a", "subagentRunId": "s"},
            {"type": "SUBAGENT_FINISHED", "subagentRunId": "s"},
            {"type": "STATE_DELTA", "delta": [{"op": "remove", "path": "/a"}]},
            {"type": "ACTIVITY_SNAPSHOT", "messageId": "a#", "activityType": "t", "content": {"a": 1}},
            {"type": "ACTIVITY_DELTA", "messageId": "a#", "activityType": "t", "patch": []},
            {"type": "STEP_FINISHED", "stepName": "s"},
        ]));
        call.last()["usage"] = json!([{"inputTokens": 9, "cachedInputTokens": 9, "outputTokens": 1, "totalTokens": 10}]);
        calls_frontend(|call| {
            call.last()["outcome"] =
                json!({"type": "success", "pendingToolCallIds": [call.id("c")]});
        })(call);
    }));
    let mut skipped = skipped(&report);
    skipped.retain(|id| !id.ends_with("not-buffered"));
    assert_eq!(skipped, ["events/interrupts"]);
    assert_eq!(warned(&report), NONE);
}
