//! Chunks, and the events that they stand for.

use super::{Case, Group, alone, case};
use crate::conform::client::rules::*;

pub fn groups() -> Vec<Group> {
    let mut groups = vec![expansions(), vec![only_metadata()]];
    groups.extend(alone(violations()));
    groups
}

/// Each case begins with a chunk of the parent's, which ends the last item of the case before it.
fn expansions() -> Group {
    vec![
        case(
            "chunk-text",
            EXPANDS,
            "text chunks, of which only the first has an id",
            r#"
            > TEXT_MESSAGE_CHUNK @m "High " {"name":"Ada"}
            < TEXT_MESSAGE_START @m {"name":"Ada"}
            < TEXT_MESSAGE_CONTENT @m "High "
            > TEXT_MESSAGE_CHUNK "tide"
            < TEXT_MESSAGE_CONTENT @m "tide"
            < TEXT_MESSAGE_END @m
        "#,
        )
        .in_both()
        .basic(),
        case(
            "chunk-tool-call",
            EXPANDS,
            "tool call chunks, of which only the first has an id",
            r#"
            > TOOL_CALL_CHUNK @c "{" {"toolCallName":"tides","parentMessageId":"@p"}
            < TOOL_CALL_START @c {"toolCallName":"tides","parentMessageId":"@p"}
            < TOOL_CALL_ARGS @c "{"
            > TOOL_CALL_CHUNK "}"
            < TOOL_CALL_ARGS @c "}"
            < TOOL_CALL_END @c
        "#,
        )
        .in_both()
        .basic(),
        case(
            "chunk-reasoning",
            EXPANDS,
            "reasoning chunks, of which only the first has an id",
            r#"
            > REASONING_MESSAGE_CHUNK @r "Full "
            < REASONING_MESSAGE_START @r {"role":"reasoning"}
            < REASONING_MESSAGE_CONTENT @r "Full "
            > REASONING_MESSAGE_CHUNK "moon"
            < REASONING_MESSAGE_CONTENT @r "moon"
            < REASONING_MESSAGE_END @r
        "#,
        )
        .in_both()
        .basic(),
        case(
            "chunk-repeats",
            REPEATS,
            "chunks that repeat the id, role and tool of the first",
            r#"
            > TEXT_MESSAGE_CHUNK @m "High " {"role":"user"}
            < TEXT_MESSAGE_START @m {"role":"user"}
            < TEXT_MESSAGE_CONTENT @m "High "
            > TEXT_MESSAGE_CHUNK @m "tide" {"role":"user"}
            < TEXT_MESSAGE_CONTENT @m "tide"
            > TOOL_CALL_CHUNK @c "{" {"toolCallName":"tides"}
            < TEXT_MESSAGE_END @m
            < TOOL_CALL_START @c {"toolCallName":"tides"}
            < TOOL_CALL_ARGS @c "{"
            > TOOL_CALL_CHUNK @c "}" {"toolCallName":"tides"}
            < TOOL_CALL_ARGS @c "}"
            < TOOL_CALL_END @c
        "#,
        ),
        case(
            "chunk-without-delta",
            EXPANDS,
            "a first chunk with no delta",
            r#"
            > TOOL_CALL_CHUNK @c {"toolCallName":"tides"}
            < TOOL_CALL_START @c {"toolCallName":"tides"}
            ~ TOOL_CALL_ARGS @c ""
            > TOOL_CALL_CHUNK "{}"
            < TOOL_CALL_ARGS @c "{}"
            < TOOL_CALL_END @c
        "#,
        )
        .in_both(),
        case(
            "chunk-new-id",
            CHUNK_ENDS,
            "chunks with a new id, which end the item before them",
            r#"
            > TEXT_MESSAGE_CHUNK @a "One"
            < TEXT_MESSAGE_START @a
            < TEXT_MESSAGE_CONTENT @a "One"
            > TEXT_MESSAGE_CHUNK @b "Two"
            < TEXT_MESSAGE_END @a
            < TEXT_MESSAGE_START @b
            < TEXT_MESSAGE_CONTENT @b "Two"
            > TOOL_CALL_CHUNK @c "{}" {"toolCallName":"tides"}
            < TEXT_MESSAGE_END @b
            < TOOL_CALL_START @c {"toolCallName":"tides"}
            < TOOL_CALL_ARGS @c "{}"
            > TOOL_CALL_CHUNK @d "[]" {"toolCallName":"winds"}
            < TOOL_CALL_END @c
            < TOOL_CALL_START @d {"toolCallName":"winds"}
            < TOOL_CALL_ARGS @d "[]"
            < TOOL_CALL_END @d
        "#,
        )
        .basic(),
        case(
            "chunk-ended-by-event",
            CHUNK_ENDS,
            "chunks before a state, a step, CUSTOM, a result and a snapshot, each of which ends them",
            r#"
            > TEXT_MESSAGE_CHUNK @a "One"
            < TEXT_MESSAGE_START @a
            < TEXT_MESSAGE_CONTENT @a "One"
            < TEXT_MESSAGE_END @a
            STATE_SNAPSHOT {"snapshot":{"a":1}}
            > TEXT_MESSAGE_CHUNK @b "Two"
            < TEXT_MESSAGE_START @b
            < TEXT_MESSAGE_CONTENT @b "Two"
            < TEXT_MESSAGE_END @b
            STEP_STARTED @step
            STEP_FINISHED @step
            > TEXT_MESSAGE_CHUNK @c "Three"
            < TEXT_MESSAGE_START @c
            < TEXT_MESSAGE_CONTENT @c "Three"
            < TEXT_MESSAGE_END @c
            ? CUSTOM {"name":"com.example.tide","value":1}
            > TOOL_CALL_CHUNK @call "{}" {"toolCallName":"tides"}
            < TOOL_CALL_START @call {"toolCallName":"tides"}
            < TOOL_CALL_ARGS @call "{}"
            < TOOL_CALL_END @call
            TOOL_CALL_RESULT @call {"messageId":"@r","content":"6"}
            > TEXT_MESSAGE_CHUNK @d "Four"
            < TEXT_MESSAGE_START @d
            < TEXT_MESSAGE_CONTENT @d "Four"
            < TEXT_MESSAGE_END @d
            MESSAGES_SNAPSHOT {"messages":[{"id":"@d","role":"assistant","content":"Four"}]}
        "#,
        ),
        case(
            "chunk-not-ended",
            CHUNK_GOES_ON,
            "RAW, activity, an encrypted value and a subagent between two chunks of one message",
            r#"
            > TEXT_MESSAGE_CHUNK @m "High "
            < TEXT_MESSAGE_START @m
            < TEXT_MESSAGE_CONTENT @m "High "
            RAW {"event":1}
            ACTIVITY_SNAPSHOT @a {"activityType":"search","content":{}}
            ACTIVITY_DELTA @a {"activityType":"search","patch":[{"op":"add","path":"/a","value":1}]}
            REASONING_ENCRYPTED_VALUE {"subtype":"message","entityId":"@m","encryptedValue":"x"}
            SUBAGENT_STARTED @s {"name":"pilot"}
            SUBAGENT_FINISHED @s
            > TEXT_MESSAGE_CHUNK "tide"
            < TEXT_MESSAGE_CONTENT @m "tide"
            < TEXT_MESSAGE_END @m
        "#,
        ),
        case(
            "chunk-lanes",
            LANES,
            "chunks of the parent and of two subagents, interleaved",
            r#"
            > TEXT_MESSAGE_CHUNK @p "Parent"
            < TEXT_MESSAGE_START @p
            < TEXT_MESSAGE_CONTENT @p "Parent"
            SUBAGENT_STARTED @a {"name":"pilot"}
            SUBAGENT_STARTED @b {"name":"lookout"}
            > TEXT_MESSAGE_CHUNK @m "Pilot" {"subagentRunId":"@a"}
            < TEXT_MESSAGE_START @m {"subagentRunId":"@a"}
            < TEXT_MESSAGE_CONTENT @m "Pilot"
            > TOOL_CALL_CHUNK @c "{" {"toolCallName":"tides","subagentRunId":"@b"}
            < TOOL_CALL_START @c {"toolCallName":"tides","subagentRunId":"@b"}
            < TOOL_CALL_ARGS @c "{"
            > TEXT_MESSAGE_CHUNK " by tag" {"subagentRunId":"@a"}
            < TEXT_MESSAGE_CONTENT @m " by tag"
            > TEXT_MESSAGE_CHUNK " with neither"
            < TEXT_MESSAGE_CONTENT @p " with neither"
            > TEXT_MESSAGE_CHUNK @m " by id"
            < TEXT_MESSAGE_CONTENT @m " by id"
            > TOOL_CALL_CHUNK "}"
            < TOOL_CALL_ARGS @c "}"
            < TOOL_CALL_END @c
            SUBAGENT_ERROR @b {"message":"Fog"}
            < TEXT_MESSAGE_END @m
            SUBAGENT_FINISHED @a
            < TEXT_MESSAGE_END @p
        "#,
        ),
        case(
            "chunk-metadata",
            CHUNK_METADATA,
            "a later chunk with metadata and `rawEvent`",
            r#"
            > TEXT_MESSAGE_CHUNK @m "High "
            < TEXT_MESSAGE_START @m
            < TEXT_MESSAGE_CONTENT @m "High "
            > TEXT_MESSAGE_CHUNK "tide" {"metadata":{"tokens":2},"rawEvent":{"id":7}}
            < TEXT_MESSAGE_CONTENT @m "tide" {"metadata":{"tokens":2},"rawEvent":{"id":7}}
            < TEXT_MESSAGE_END @m
        "#,
        ),
    ]
}

/// The metadata must reach its item, but the specification does not say which event carries it.
fn only_metadata() -> Case {
    case(
        "chunk-only-metadata",
        CHUNK_METADATA,
        "a last chunk with only metadata",
        r#"
            > TEXT_MESSAGE_CHUNK @m "Noon"
            < TEXT_MESSAGE_START @m
            < TEXT_MESSAGE_CONTENT @m "Noon"
            > TEXT_MESSAGE_CHUNK {"metadata":{"finish":"stop"}}
            < TEXT_MESSAGE_CONTENT @m "" {"metadata":{"finish":"stop"}}
            < TEXT_MESSAGE_END @m
        "#,
    )
    .finish(|script| script.may_be_on_any_event = Some("finish"))
}

fn violations() -> Vec<Case> {
    let opened = |rest: &str| {
        let first = r#"
            > TEXT_MESSAGE_CHUNK @m "High " {"subagentRunId":"@a"}
            < TEXT_MESSAGE_START @m
            < TEXT_MESSAGE_CONTENT @m "High "
        "#;
        [first, rest].concat()
    };
    vec![
        case(
            "chunk-without-id",
            FIRST_CHUNK,
            "a first text chunk with no `messageId`",
            r#"
            ! TEXT_MESSAGE_CHUNK "Whose?"
        "#,
        ),
        case(
            "chunk-without-name",
            FIRST_CHUNK,
            "a first tool call chunk with no `toolCallName`",
            r#"
            ! TOOL_CALL_CHUNK @c "{}"
        "#,
        ),
        case(
            "chunk-other-role",
            REPEATS,
            "a chunk that gives another role to an assistant's message",
            opened(
                r#"
            ! TEXT_MESSAGE_CHUNK @m "tide" {"role":"user"}
        "#,
            ),
        ),
        case(
            "chunk-other-owner",
            OWNERS,
            "a chunk that continues the message of another subagent",
            opened(
                r#"
            ! TEXT_MESSAGE_CHUNK @m "tide" {"subagentRunId":"@b"}
        "#,
            ),
        ),
        case(
            "chunk-ambiguous",
            LANES,
            "a chunk with no id and no tag, while two subagents have messages open",
            opened(
                r#"
            > TEXT_MESSAGE_CHUNK @n "Low " {"subagentRunId":"@b"}
            < TEXT_MESSAGE_START @n
            < TEXT_MESSAGE_CONTENT @n "Low "
            ! TEXT_MESSAGE_CHUNK "tide"
        "#,
            ),
        ),
        case(
            "chunk-mixed",
            UNMIXED,
            "explicit content for a message that a chunk opened",
            opened(
                r#"
            ! TEXT_MESSAGE_CONTENT @m "tide" {"subagentRunId":"@a"}
        "#,
            ),
        ),
    ]
}
