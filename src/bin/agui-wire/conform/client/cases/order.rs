//! The order of events: what is free, and how runs fail and follow each other.

use super::{Case, Group, alone, case};
use crate::conform::client::rules::*;
use crate::conform::client::script::Verdict;

pub fn groups() -> Vec<Group> {
    let mut groups = vec![freedoms()];
    groups.extend(alone(runs()));
    groups
}

/// Orders that a check which is too strict rejects.
fn freedoms() -> Group {
    vec![
        case(
            "version-unreadable",
            NEWER_VERSION,
            "a `protocolVersion` that is not MAJOR.MINOR",
            r#"
            RUN_STARTED {"protocolVersion":"draft"}
        "#,
        ),
        case(
            "parallel-messages",
            INTERLEAVED,
            "two messages that are open at once",
            r#"
            TEXT_MESSAGE_START @a {"role":"assistant"}
            TEXT_MESSAGE_START @b {"role":"assistant"}
            TEXT_MESSAGE_CONTENT @a "One"
            TEXT_MESSAGE_CONTENT @b "Two"
            TEXT_MESSAGE_END @a
            TEXT_MESSAGE_CONTENT @b "Three"
            TEXT_MESSAGE_END @b
        "#,
        )
        .basic(),
        case(
            "opaque-ids",
            OPAQUE_IDS,
            "open messages whose ids differ only in case, or as numbers",
            "
            TEXT_MESSAGE_START Id/é:1
            TEXT_MESSAGE_START id/é:1
            TEXT_MESSAGE_START 007
            TEXT_MESSAGE_START 7
            TEXT_MESSAGE_END 7
            TEXT_MESSAGE_END 007
            TEXT_MESSAGE_END id/é:1
            TEXT_MESSAGE_END Id/é:1
        ",
        ),
        case(
            "parallel-calls",
            INTERLEAVED,
            "two tool calls that are open at once",
            r#"
            TOOL_CALL_START @a {"toolCallName":"tides"}
            TOOL_CALL_START @b {"toolCallName":"tides"}
            TOOL_CALL_ARGS @a "{}"
            TOOL_CALL_ARGS @b "["
            TOOL_CALL_END @a
            TOOL_CALL_ARGS @b "]"
            TOOL_CALL_END @b
        "#,
        ),
        case(
            "inside-a-message",
            INTERLEAVED,
            "a state and a tool call inside a message, whose id the call shares",
            r#"
            TEXT_MESSAGE_START @x {"role":"assistant"}
            STATE_SNAPSHOT {"snapshot":{"a":1}}
            TOOL_CALL_START @x {"toolCallName":"tides","parentMessageId":"@x"}
            TEXT_MESSAGE_CONTENT @x "Looking"
            TEXT_MESSAGE_END @x
            TOOL_CALL_ARGS @x "{}"
            TOOL_CALL_END @x
        "#,
        ),
        case(
            "span-shares-id",
            REASONING_ORDER,
            "a reasoning span with two messages, one of which has its id",
            r#"
            REASONING_START @r
            REASONING_MESSAGE_START @r {"role":"reasoning"}
            REASONING_MESSAGE_END @r
            REASONING_MESSAGE_START @s {"role":"reasoning"}
            REASONING_MESSAGE_END @s
            REASONING_END @r
        "#,
        ),
        case(
            "reopened-message",
            REOPENED_MESSAGE,
            "a message that is opened again after its end",
            r#"
            TEXT_MESSAGE_START @m {"role":"assistant"}
            TEXT_MESSAGE_END @m
            TEXT_MESSAGE_START @m {"role":"assistant"}
            TEXT_MESSAGE_CONTENT @m "More"
            TEXT_MESSAGE_END @m
        "#,
        ),
        case(
            "reopened-call",
            REOPENED_CALL,
            "a tool call that is opened again after its end",
            r#"
            TOOL_CALL_START @c {"toolCallName":"tides"}
            TOOL_CALL_END @c
            TOOL_CALL_START @c {"toolCallName":"tides"}
            TOOL_CALL_ARGS @c "{}"
            TOOL_CALL_END @c
        "#,
        ),
        // The specification neither forbids nor promises this.
        case(
            "result-of-earlier-call",
            RESULT,
            "the result of a call that is not in this run, as after an approval",
            r#"
            TOOL_CALL_RESULT @c {"messageId":"@r","content":"Done"}
        "#,
        )
        .advice(),
        case(
            "overlapping-steps",
            STEPS,
            "steps that overlap and do not nest, and one that runs twice",
            "
            STEP_STARTED @a
            STEP_STARTED @b
            STEP_FINISHED @a
            STEP_FINISHED @b
            STEP_STARTED @a
            STEP_FINISHED @a
        ",
        ),
        case(
            "subagent-unannounced",
            UNANNOUNCED,
            "a message of a subagent that never started",
            r#"
            TEXT_MESSAGE_START @m {"role":"assistant","subagentRunId":"@a"}
            TEXT_MESSAGE_END @m {"subagentRunId":"@a"}
        "#,
        ),
        case(
            "subagent-untagged",
            OWNERS,
            "a subagent's message of which only the start is tagged",
            r#"
            SUBAGENT_STARTED @a {"name":"pilot"}
            TEXT_MESSAGE_START @m {"role":"assistant","subagentRunId":"@a"}
            TEXT_MESSAGE_CONTENT @m "Aye"
            TEXT_MESSAGE_END @m
            SUBAGENT_FINISHED @a
        "#,
        ),
        case(
            "subagent-steps",
            PARALLEL,
            "steps of one name that the parent and a subagent have open at once",
            r#"
            STEP_STARTED @plan
            SUBAGENT_STARTED @a {"name":"pilot"}
            STEP_STARTED @plan {"subagentRunId":"@a"}
            STEP_FINISHED @plan {"subagentRunId":"@a"}
            SUBAGENT_FINISHED @a
            STEP_FINISHED @plan
        "#,
        ),
        case(
            "subagents-parallel",
            PARALLEL,
            "a subagent that fails while another has a message open",
            r#"
            SUBAGENT_STARTED @a {"name":"pilot"}
            SUBAGENT_STARTED @b {"name":"pilot"}
            TEXT_MESSAGE_START @m {"role":"assistant","subagentRunId":"@b"}
            SUBAGENT_ERROR @a {"message":"Fog"}
            TEXT_MESSAGE_CONTENT @m "Aye" {"subagentRunId":"@b"}
            TEXT_MESSAGE_END @m {"subagentRunId":"@b"}
            SUBAGENT_FINISHED @b
        "#,
        ),
        case(
            "unknown-activity",
            UNKNOWN_ACTIVITY,
            "ACTIVITY_DELTA for a message that does not exist",
            r#"
            ? ACTIVITY_DELTA @a {"activityType":"search","patch":[{"op":"add","path":"/a","value":1}]}
        "#,
        ),
        case(
            "unknown-entity",
            UNKNOWN_ENTITY,
            "an encrypted value for a message that does not exist",
            r#"
            ? REASONING_ENCRYPTED_VALUE {"subtype":"message","entityId":"@m","encryptedValue":"x"}
        "#,
        ),
    ]
}

fn runs() -> Vec<Case> {
    let cases = [
        case(
            "run-error",
            RUN_ERROR,
            "RUN_ERROR in the middle of a message",
            r#"
            RUN_STARTED {"protocolVersion":"1.0"}
            TEXT_MESSAGE_START @m {"role":"assistant"}
            TEXT_MESSAGE_CONTENT @m "High"
            RUN_ERROR {"message":"No tide table","code":"none"}
        "#,
        )
        .in_both()
        .basic(),
        case(
            "error-first",
            RUN_ERROR,
            "RUN_ERROR as its only event, which is legal",
            r#"
            RUN_ERROR {"message":"No tide table"}
        "#,
        ),
        case(
            "error-after-finish",
            RUN_ERROR,
            "a late RUN_ERROR, after RUN_FINISHED",
            r#"
            RUN_STARTED
            RUN_FINISHED
            RUN_ERROR {"message":"No tide table","usage":[{"outputTokens":3}]}
        "#,
        ),
        case(
            "chunk-ended-by-error",
            CHUNK_ENDS,
            "a chunk, and then RUN_ERROR",
            r#"
            RUN_STARTED
            > TEXT_MESSAGE_CHUNK @m "High"
            < TEXT_MESSAGE_START @m
            < TEXT_MESSAGE_CONTENT @m "High"
            < TEXT_MESSAGE_END @m
            RUN_ERROR {"message":"No tide table"}
        "#,
        ),
        case(
            "second-run",
            SEVERAL_RUNS,
            "a replayed run, and then a second run that resumes its subagent",
            r#"
            RUN_STARTED {"runId":"earlier"}
            SUBAGENT_STARTED @a {"name":"pilot"}
            SUBAGENT_FINISHED @a {"outcome":{"type":"suspended"}}
            RUN_FINISHED {"runId":"earlier"}
            RUN_STARTED {"protocolVersion":"1.0"}
            SUBAGENT_STARTED @a {"name":"pilot"}
            SUBAGENT_FINISHED @a
            RUN_FINISHED
        "#,
        ),
        case(
            "second-run-truncated",
            TRUNCATED,
            "a whole run, and then a second with no RUN_FINISHED",
            r#"
            RUN_STARTED {"runId":"earlier"}
            RUN_FINISHED {"runId":"earlier"}
            RUN_STARTED
        "#,
        )
        .finish(|script| script.verdict = Verdict::Truncated),
        case(
            "run-after-error",
            SEVERAL_RUNS,
            "a run that fails with items open, and then a second run with the same ids",
            r#"
            RUN_STARTED {"runId":"earlier"}
            STEP_STARTED @plan
            TEXT_MESSAGE_START @m {"role":"assistant"}
            TOOL_CALL_START @c {"toolCallName":"tides"}
            RUN_ERROR {"message":"No tide table"}
            RUN_STARTED
            STEP_STARTED @plan
            TEXT_MESSAGE_START @m {"role":"assistant"}
            TEXT_MESSAGE_END @m
            STEP_FINISHED @plan
            RUN_FINISHED
        "#,
        ),
    ];
    cases.map(Case::bare).into()
}
