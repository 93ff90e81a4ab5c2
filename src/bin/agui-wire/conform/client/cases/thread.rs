//! The messages and the state that a client assembles.

use serde_json::Value;

use super::{Case, Group, Needs, case};
use crate::conform::client::rules::*;
use crate::conform::client::script::{Script, Verdict};

pub fn groups() -> Vec<Group> {
    let shared = [messages(), activities(), patches()];
    let mut groups = vec![shared.into_iter().flatten().collect(), failed_patches()];
    groups.extend(snapshots());
    for case in groups.iter_mut().flatten() {
        case.needs = Needs::Thread;
    }
    groups
}

fn messages() -> Vec<Case> {
    vec![
        case(
            "messages-text",
            TEXT_MESSAGE,
            "a message with no role and two deltas, and a user's with a name",
            r#"
            TEXT_MESSAGE_START @a
            TEXT_MESSAGE_CONTENT @a "High "
            TEXT_MESSAGE_CONTENT @a "tide\n"
            TEXT_MESSAGE_END @a
            TEXT_MESSAGE_START @u {"role":"user","name":"Ada"}
            TEXT_MESSAGE_CONTENT @u "Thanks"
            TEXT_MESSAGE_END @u
            message {"id":"@a","role":"assistant","content":"High tide\n"}
            message {"id":"@u","role":"user","name":"Ada","content":"Thanks"}
        "#,
        ),
        case(
            "messages-interleaved",
            INTERLEAVED,
            "two messages whose deltas interleave, the second of a subagent",
            r#"
            TEXT_MESSAGE_START @a {"role":"assistant"}
            TEXT_MESSAGE_START @b {"role":"assistant","subagentRunId":"@s"}
            TEXT_MESSAGE_CONTENT @a "One"
            TEXT_MESSAGE_CONTENT @b "Two"
            TEXT_MESSAGE_END @b
            TEXT_MESSAGE_END @a
            message {"id":"@a","role":"assistant","content":"One"}
            message {"id":"@b","role":"assistant","content":"Two","subagentRunId":"@s"}
        "#,
        ),
        case(
            "messages-reopened",
            REOPENED_MESSAGE,
            "a message that is opened again, for more text",
            r#"
            TEXT_MESSAGE_START @m {"role":"assistant"}
            TEXT_MESSAGE_CONTENT @m "High "
            TEXT_MESSAGE_END @m
            TEXT_MESSAGE_START @m {"role":"assistant"}
            TEXT_MESSAGE_CONTENT @m "tide"
            TEXT_MESSAGE_END @m
            message {"id":"@m","role":"assistant","content":"High tide"}
        "#,
        ),
        case(
            "messages-tool-calls",
            CALL_IN_MESSAGE,
            "two interleaved calls, whose parent is not the latest message",
            r#"
            TEXT_MESSAGE_START @m {"role":"assistant"}
            TEXT_MESSAGE_CONTENT @m "Looking"
            TEXT_MESSAGE_END @m
            TEXT_MESSAGE_START @n {"role":"assistant"}
            TEXT_MESSAGE_CONTENT @n "Wait"
            TEXT_MESSAGE_END @n
            TOOL_CALL_START @c {"toolCallName":"tides","parentMessageId":"@m"}
            TOOL_CALL_START @d {"toolCallName":"winds","parentMessageId":"@m"}
            TOOL_CALL_ARGS @c "{\"a\": "
            TOOL_CALL_ARGS @d "not JSON"
            TOOL_CALL_ARGS @c "1.0}"
            TOOL_CALL_END @c
            TOOL_CALL_END @d
            message {"id":"@m","role":"assistant","content":"Looking","toolCalls":[{"id":"@c","type":"function","function":{"name":"tides","arguments":"{\"a\": 1.0}"}},{"id":"@d","type":"function","function":{"name":"winds","arguments":"not JSON"}}]}
            message {"id":"@n","role":"assistant","content":"Wait"}
        "#,
        ),
        case(
            "messages-tool-result",
            RESULT,
            "a call, and its result in parts",
            with_call(
                r#"
            TOOL_CALL_RESULT @c {"messageId":"@r","content":[{"type":"text","text":"6"}]}
            message {"id":"@m","role":"assistant","content":"Looking","toolCalls":[{"id":"@c","type":"function","function":{"name":"tides","arguments":"{}"}}]}
            message {"id":"@r","role":"tool","toolCallId":"@c","content":[{"type":"text","text":"6"}]}
        "#,
            ),
        ),
        case(
            "messages-reasoning",
            REASONING_MESSAGE,
            "a reasoning message in a span",
            r#"
            REASONING_START @span
            REASONING_MESSAGE_START @r {"role":"reasoning"}
            REASONING_MESSAGE_CONTENT @r "Full "
            REASONING_MESSAGE_CONTENT @r "moon"
            REASONING_MESSAGE_END @r
            REASONING_END @span
            message {"id":"@r","role":"reasoning","content":"Full moon"}
        "#,
        ),
        case(
            "messages-encrypted",
            ENCRYPTED,
            "encrypted values for a message and for its call",
            with_call(
                r#"
            REASONING_ENCRYPTED_VALUE {"subtype":"message","entityId":"@m","encryptedValue":"one"}
            REASONING_ENCRYPTED_VALUE {"subtype":"tool-call","entityId":"@c","encryptedValue":"two"}
            message {"id":"@m","role":"assistant","content":"Looking","encryptedValue":"one","toolCalls":[{"id":"@c","type":"function","function":{"name":"tides","arguments":"{}"},"encryptedValue":"two"}]}
        "#,
            ),
        ),
        case(
            "messages-metadata",
            MERGES,
            "metadata on each event of a message and of its call, with one key set twice",
            r#"
            TEXT_MESSAGE_START @m {"role":"assistant","metadata":{"kept":1,"usage":{"input":1}}}
            TEXT_MESSAGE_CONTENT @m "Looking" {"metadata":{"reason":null}}
            TEXT_MESSAGE_END @m {"metadata":{"usage":{"output":2}}}
            TOOL_CALL_START @c {"toolCallName":"tides","parentMessageId":"@m","metadata":{"start":1}}
            TOOL_CALL_ARGS @c "{}"
            TOOL_CALL_END @c {"metadata":{"end":2}}
            STATE_DELTA {"delta":[],"metadata":{"nowhere":1}}
            message {"id":"@m","role":"assistant","content":"Looking","metadata":{"kept":1,"reason":null,"usage":{"output":2}},"toolCalls":[{"id":"@c","type":"function","function":{"name":"tides","arguments":"{}"},"metadata":{"start":1,"end":2}}]}
        "#,
        ),
        case(
            "messages-chunk-metadata",
            CHUNK_METADATA,
            "a message in chunks, of which the last has only metadata",
            r#"
            > TEXT_MESSAGE_CHUNK @m "Noon" {"metadata":{"model":"m"}}
            > TEXT_MESSAGE_CHUNK {"metadata":{"finish":"stop"}}
            message {"id":"@m","role":"assistant","content":"Noon","metadata":{"model":"m","finish":"stop"}}
        "#,
        ),
    ]
}

/// Puts a message `@m` with a call `@c` before `rest`.
fn with_call(rest: &str) -> String {
    let first = r#"
        TEXT_MESSAGE_START @m {"role":"assistant"}
        TEXT_MESSAGE_CONTENT @m "Looking"
        TEXT_MESSAGE_END @m
        TOOL_CALL_START @c {"toolCallName":"tides","parentMessageId":"@m"}
        TOOL_CALL_ARGS @c "{}"
        TOOL_CALL_END @c
    "#;
    [first, rest].concat()
}

fn activities() -> Vec<Case> {
    vec![
        case(
            "activity-replaced",
            ACTIVITY_SNAPSHOT,
            "two snapshots of one activity, with no `replace`",
            r#"
            ACTIVITY_SNAPSHOT @a {"activityType":"search","content":{"old":1},"metadata":{"first":1},"subagentRunId":"@s"}
            ACTIVITY_SNAPSHOT @a {"activityType":"plan","content":{"new":2},"metadata":{"second":2}}
            message {"id":"@a","role":"activity","activityType":"plan","content":{"new":2},"metadata":{"first":1,"second":2}}
        "#,
        ),
        case(
            "activity-kept",
            ACTIVITY_SNAPSHOT,
            "two snapshots of one activity, with `replace: false`",
            r#"
            ACTIVITY_SNAPSHOT @a {"activityType":"search","content":{"old":1},"replace":false}
            ACTIVITY_SNAPSHOT @a {"activityType":"plan","content":{"new":2},"replace":false}
            message {"id":"@a","role":"activity","activityType":"search","content":{"old":1}}
        "#,
        ),
        case(
            "activity-patched",
            ACTIVITY_DELTA,
            "a delta that patches an activity, under another type",
            r#"
            ACTIVITY_SNAPSHOT @a {"activityType":"search","content":{"found":1}}
            ACTIVITY_DELTA @a {"activityType":"plan","patch":[{"op":"replace","path":"/found","value":3}]}
            message {"id":"@a","role":"activity","activityType":"plan","content":{"found":3}}
        "#,
        ),
        case(
            "activity-skipped",
            UNKNOWN_ACTIVITY,
            "ACTIVITY_DELTA for a message that does not exist",
            r#"
            ACTIVITY_DELTA @a {"activityType":"search","patch":[{"op":"add","path":"/a","value":1}]}
        "#,
        ),
    ]
}

/// Sets the case's member of the state to `before`, and patches it. A path there begins with `#`.
fn patch(before: &str, operations: &str, after: &str) -> String {
    let operations = operations.replace('#', "/@state");
    format!(
        r#"STATE_DELTA {{"delta":[{{"op":"add","path":"/@state","value":{before}}}]}}
        STATE_DELTA {{"delta":[{operations}]}}
        member {after}"#
    )
}

fn patches() -> Vec<Case> {
    vec![
        case(
            "state-add",
            PATCHES,
            "`add` in the middle of an array, at its `-`, and of a null",
            patch(
                r#"{"list":[1,3]}"#,
                r##"{"op":"add","path":"#/list/1","value":2},{"op":"add","path":"#/list/-","value":4},{"op":"add","path":"#/none","value":null}"##,
                r#"{"list":[1,2,3,4],"none":null}"#,
            ),
        ),
        case(
            "state-remove-replace",
            PATCHES,
            "`remove` and `replace`, in an object and in an array",
            patch(
                r#"{"a":1,"b":{"c":2},"list":[1,2,3]}"#,
                r##"{"op":"remove","path":"#/a"},{"op":"replace","path":"#/b","value":{"d":0}},{"op":"remove","path":"#/list/0"},{"op":"replace","path":"#/list/0","value":5}"##,
                r#"{"b":{"d":0},"list":[5,3]}"#,
            ),
        ),
        case(
            "state-move-copy",
            PATCHES,
            "`test`, `move`, and `copy` of an object that then changes",
            patch(
                r#"{"a":{"n":1}}"#,
                r##"{"op":"test","path":"#/a","value":{"n":1}},{"op":"move","from":"#/a","path":"#/b"},{"op":"copy","from":"#/b","path":"#/c"},{"op":"replace","path":"#/c/n","value":2}"##,
                r#"{"b":{"n":1},"c":{"n":2}}"#,
            ),
        ),
        case(
            "state-pointers",
            PATCHES,
            "paths with the escapes `~0` and `~1`, an empty key and a key of digits",
            patch(
                "{}",
                r##"{"op":"add","path":"#/a~1b","value":1},{"op":"add","path":"#/~01","value":2},{"op":"add","path":"#/","value":3},{"op":"add","path":"#/7","value":4}"##,
                r#"{"a/b":1,"~1":2,"":3,"7":4}"#,
            ),
        ),
        case(
            "state-of-subagent",
            SHARED_STATE,
            "a delta that a subagent sends",
            r#"
            STATE_DELTA {"delta":[{"op":"add","path":"/@state","value":1}],"subagentRunId":"@s"}
            member 1
        "#,
        ),
    ]
}

fn failed_patches() -> Group {
    let failing = |name, about, second: &str| {
        let operations = format!(r##"{{"op":"replace","path":"#/a","value":2}},{second}"##);
        let unchanged = r#"{"a":1}"#;
        case(
            name,
            ATOMIC,
            about,
            patch(unchanged, &operations, unchanged),
        )
        .finish(|script| script.verdict = Verdict::Open)
    };
    vec![
        failing(
            "state-missing-path",
            "a patch whose second operation replaces what does not exist",
            r##"{"op":"replace","path":"#/b/c","value":3}"##,
        ),
        failing(
            "state-failed-test",
            "a patch whose second operation is a `test` that fails",
            r##"{"op":"test","path":"#/a","value":9}"##,
        ),
    ]
}

/// A snapshot undoes the cases before it, so a run has one case for each of state and messages.
fn snapshots() -> Vec<Group> {
    let held = |rest: &str| {
        let first = r#"
            ACTIVITY_SNAPSHOT @a {"activityType":"search","content":{"found":1}}
            REASONING_MESSAGE_START @r {"role":"reasoning"}
            REASONING_MESSAGE_CONTENT @r "Full moon"
            REASONING_MESSAGE_END @r
            message {"id":"@r","role":"reasoning","content":"Full moon"}
        "#;
        [first, rest].concat()
    };
    vec![
        vec![
            case(
                "state-replaced",
                REPLACES_STATE,
                "a second snapshot, which lacks members of the first",
                r#"
                STATE_SNAPSHOT {"snapshot":{"old":1,"both":{"a":1}}}
                STATE_SNAPSHOT {"snapshot":{"both":{"b":2}}}
                state {"both":{"b":2}}
            "#,
            ),
            case(
                "messages-snapshot",
                RECONCILES,
                "a second snapshot that drops a message, adds one and lists two in another order",
                r#"
                MESSAGES_SNAPSHOT {"messages":[{"id":"@1","role":"user","content":"One","name":"Ada"},{"id":"@2","role":"user","content":"Two"},{"id":"@3","role":"user","content":"Three"}]}
                MESSAGES_SNAPSHOT {"messages":[{"id":"@4","role":"user","content":"Four"},{"id":"@3","role":"user","content":"Three"},{"id":"@1","role":"user","content":"First"}]}
                message {"id":"@1","role":"user","content":"First"}
                message {"id":"@3","role":"user","content":"Three"}
                message {"id":"@4","role":"user","content":"Four"}
            "#,
            ),
        ],
        vec![
            case(
                "state-null",
                REPLACES_STATE,
                "a snapshot that is null, after an object",
                r#"
                STATE_SNAPSHOT {"snapshot":{"old":1}}
                STATE_SNAPSHOT {"snapshot":null}
                state null
            "#,
            ),
            case(
                "messages-spared",
                SPARES,
                "activity and reasoning, and then a snapshot with neither",
                [
                    r#"
                message {"id":"@a","role":"activity","activityType":"search","content":{"found":1}}
                "#,
                    &held(
                        r#"
                MESSAGES_SNAPSHOT {"messages":[{"id":"@u","role":"user","content":"When?"}]}
                message {"id":"@u","role":"user","content":"When?"}
            "#,
                    ),
                ]
                .concat(),
            ),
        ],
        vec![
            case(
                "state-from-input",
                BASELINE,
                "a delta with no snapshot before it",
                r#"
                STATE_DELTA {"delta":[{"op":"add","path":"/@tide","value":6}]}
                state {"@tide":6}
            "#,
            )
            .finish(start_from_input),
            case(
                "messages-not-spared",
                SPARES,
                "activity and reasoning, and then a snapshot with another activity",
                held(
                    r#"
                MESSAGES_SNAPSHOT {"messages":[{"id":"@b","role":"activity","activityType":"plan","content":{"done":2}}]}
                message {"id":"@b","role":"activity","activityType":"plan","content":{"done":2}}
            "#,
                ),
            ),
        ],
        vec![case(
            "messages-reopened-call",
            REOPENED_CALL,
            "a call that is opened again, for more arguments",
            with_call(
                r#"
            TOOL_CALL_START @c {"toolCallName":"tides","parentMessageId":"@m"}
            TOOL_CALL_ARGS @c " more"
            TOOL_CALL_END @c
            message {"id":"@m","role":"assistant","content":"Looking","toolCalls":[{"id":"@c","type":"function","function":{"name":"tides","arguments":"{} more"}}]}
        "#,
            ),
        )],
        vec![case(
            "state-across-runs",
            SEVERAL_RUNS,
            "a state and a message in one run, and a delta of the whole state in the next",
            r#"
            RUN_STARTED {"runId":"earlier"}
            STATE_SNAPSHOT {"snapshot":{"kept":{"a":1}}}
            MESSAGES_SNAPSHOT {"messages":[{"id":"@u","role":"user","content":"When?"}]}
            RUN_FINISHED {"runId":"earlier"}
            RUN_STARTED
            STATE_DELTA {"delta":[{"op":"test","path":"/kept/a","value":1},{"op":"replace","path":"","value":{"b":2}}]}
            message {"id":"@u","role":"user","content":"When?"}
            state {"b":2}
        "#,
        )],
    ]
}

fn start_from_input(script: &mut Script) {
    match (&script.input["state"], &mut script.state) {
        (Value::Null, _) => {}
        (Value::Object(own), Some(Value::Object(state))) => state.extend(own.clone()),
        // The patch does not apply to a state of another kind.
        _ => (script.state, script.verdict) = (None, Verdict::Open),
    }
}
