//! Events out of order, which a client must reject.

use super::processing::in_message;
use super::{Case, Group, alone, case};
use crate::conform::client::rules::*;

pub fn groups() -> Vec<Group> {
    alone([lifecycle(), items(), owners()].into_iter().flatten())
}

fn lifecycle() -> Vec<Case> {
    let left_open =
        |name, about, start| case(name, ALL_CLOSED, about, format!("{start}\n! RUN_FINISHED"));
    vec![
        case(
            "order-first-event",
            FIRST_EVENT,
            "an event before RUN_STARTED",
            r#"
            ! STATE_SNAPSHOT {"snapshot":{}}
            RUN_STARTED
            RUN_FINISHED
        "#,
        )
        .bare(),
        case(
            "order-nested-run",
            NESTED_RUN,
            "RUN_STARTED while a run is open",
            r#"
            RUN_STARTED {"runId":"earlier"}
            ! RUN_STARTED
        "#,
        ),
        case(
            "order-after-finish",
            AFTER_END,
            "an event after RUN_FINISHED",
            r#"
            RUN_STARTED
            RUN_FINISHED
            ! STATE_SNAPSHOT {"snapshot":{}}
        "#,
        )
        .bare(),
        case(
            "order-after-error",
            AFTER_END,
            "RUN_FINISHED after RUN_ERROR",
            r#"
            RUN_ERROR {"message":"No tide table"}
            ! RUN_FINISHED
        "#,
        ),
        left_open(
            "order-open-message",
            "a text message that is open at RUN_FINISHED",
            "TEXT_MESSAGE_START @m",
        ),
        left_open(
            "order-open-call",
            "a tool call that is open at RUN_FINISHED",
            r#"TOOL_CALL_START @c {"toolCallName":"tides"}"#,
        ),
        left_open(
            "order-open-step",
            "a step that is open at RUN_FINISHED",
            "STEP_STARTED @plan",
        ),
        left_open(
            "order-open-span",
            "a reasoning span that is open at RUN_FINISHED",
            "REASONING_START @r",
        ),
        left_open(
            "order-open-reasoning",
            "a reasoning message that is open at RUN_FINISHED",
            r#"REASONING_MESSAGE_START @r {"role":"reasoning"}"#,
        ),
        left_open(
            "order-open-subagent",
            "a subagent that is active at RUN_FINISHED",
            r#"SUBAGENT_STARTED @a {"name":"pilot"}"#,
        ),
    ]
}

fn items() -> Vec<Case> {
    vec![
        case(
            "malformed-order",
            OPEN_ITEMS,
            "content for a message that never started",
            in_message(
                r#"
            ! TEXT_MESSAGE_CONTENT never-started "?"
        "#,
            ),
        )
        .in_both(),
        case(
            "order-message-twice",
            OPEN_ITEMS,
            "a second start of an open message",
            in_message(
                r#"
            ! TEXT_MESSAGE_START @m {"role":"assistant"}
        "#,
            ),
        ),
        case(
            "order-content-after-end",
            OPEN_ITEMS,
            "content for a message that has ended",
            r#"
            TEXT_MESSAGE_START @m {"role":"assistant"}
            TEXT_MESSAGE_END @m
            ! TEXT_MESSAGE_CONTENT @m "?"
        "#,
        ),
        case(
            "order-end-without-start",
            OPEN_ITEMS,
            "the end of a message that never started",
            "! TEXT_MESSAGE_END @m",
        ),
        case(
            "order-call-twice",
            OPEN_ITEMS,
            "a second start of an open tool call",
            r#"
            TOOL_CALL_START @c {"toolCallName":"tides"}
            ! TOOL_CALL_START @c {"toolCallName":"tides"}
            TOOL_CALL_END @c
        "#,
        ),
        case(
            "order-arguments-after-end",
            OPEN_ITEMS,
            "arguments for a tool call that is not open",
            r#"
            TOOL_CALL_START @c {"toolCallName":"tides"}
            TOOL_CALL_END @c
            ! TOOL_CALL_ARGS @c "{}"
        "#,
        ),
        case(
            "order-reasoning-not-open",
            REASONING_ORDER,
            "reasoning content for the id of a span, with no message open",
            r#"
            REASONING_START @r
            ! REASONING_MESSAGE_CONTENT @r "?"
            REASONING_END @r
        "#,
        ),
        case(
            "order-span-not-open",
            REASONING_ORDER,
            "the end of a reasoning span that never started",
            "! REASONING_END @r",
        ),
        case(
            "order-step-twice",
            STEPS,
            "a second start of an open step",
            "
            STEP_STARTED @plan
            ! STEP_STARTED @plan
            STEP_FINISHED @plan
        ",
        ),
        case(
            "order-step-not-open",
            STEPS,
            "the end of a step that never started",
            "! STEP_FINISHED @plan",
        ),
    ]
}

fn owners() -> Vec<Case> {
    vec![
        case(
            "order-other-owner",
            OWNERS,
            "content of one subagent for the message of another",
            r#"
            TEXT_MESSAGE_START @m {"role":"assistant","subagentRunId":"@a"}
            ! TEXT_MESSAGE_CONTENT @m "?" {"subagentRunId":"@b"}
            TEXT_MESSAGE_END @m
        "#,
        ),
        case(
            "order-snapshot-owner",
            OWNERS,
            "a subagent that reopens a message which a snapshot gave to another",
            r#"
            MESSAGES_SNAPSHOT {"messages":[{"id":"@m","role":"assistant","content":"Aye","subagentRunId":"@a"}]}
            ! TEXT_MESSAGE_START @m {"role":"assistant","subagentRunId":"@b"}
            TEXT_MESSAGE_END @m
        "#,
        ),
        case(
            "order-call-owner",
            CALL_OWNER,
            "a call of one subagent in the message of another",
            r#"
            TEXT_MESSAGE_START @m {"role":"assistant","subagentRunId":"@a"}
            TEXT_MESSAGE_END @m
            ! TOOL_CALL_START @c {"toolCallName":"tides","parentMessageId":"@m","subagentRunId":"@b"}
            TOOL_CALL_END @c
        "#,
        ),
        // The specification binds only the producer here.
        case(
            "order-subagent-not-active",
            INVOCATIONS,
            "the end of a subagent that never started",
            "! SUBAGENT_FINISHED @a",
        )
        .advice(),
    ]
}
