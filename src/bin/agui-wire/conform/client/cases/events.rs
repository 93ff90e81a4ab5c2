//! Every event with every member, and the values that parsers and models tend to change.

use super::{Group, case};
use crate::conform::client::rules::*;

pub fn groups() -> Vec<Group> {
    vec![families(), values()]
}

fn families() -> Group {
    let family = |name, about, stream| case(name, EVERY_EVENT, about, stream);
    let cases = [
        family(
            "event-run-started",
            "RUN_STARTED with a parent, and an echo of an input",
            r#"
            RUN_STARTED {"protocolVersion":"1.0","parentRunId":"parent","input":{"threadId":"<thread>","runId":"<run>","messages":[{"id":"@q","role":"user","content":"When?"}],"tools":[{"name":"tides","description":"A table","parameters":{"type":"object"}}],"context":[{"description":"port","value":"Brest"}],"forwardedProps":{"unit":"m"}}}
        "#,
        ),
        family(
            "event-text",
            "text messages with each role, with none, and with a name",
            r#"
            TEXT_MESSAGE_START @a
            TEXT_MESSAGE_CONTENT @a "No role"
            TEXT_MESSAGE_END @a
            TEXT_MESSAGE_START @u {"role":"user","name":"Ada"}
            TEXT_MESSAGE_CONTENT @u "A user"
            TEXT_MESSAGE_END @u
            TEXT_MESSAGE_START @s {"role":"system"}
            TEXT_MESSAGE_CONTENT @s "The system"
            TEXT_MESSAGE_END @s
            TEXT_MESSAGE_START @d {"role":"developer"}
            TEXT_MESSAGE_CONTENT @d "A developer"
            TEXT_MESSAGE_END @d
        "#,
        ),
        family(
            "event-tool-call",
            "a tool call with no parent, whose arguments come in pieces",
            r#"
            TOOL_CALL_START @c {"toolCallName":"tides"}
            TOOL_CALL_ARGS @c "{\"port\": "
            TOOL_CALL_ARGS @c "\"Brest\"}"
            TOOL_CALL_END @c
        "#,
        ),
        family(
            "event-tool-result",
            "tool results as text, and as parts of every kind",
            r#"
            TOOL_CALL_START @c {"toolCallName":"tides"}
            TOOL_CALL_END @c
            TOOL_CALL_RESULT @c {"messageId":"@r","content":"{\"height\": 6}","role":"tool"}
            TOOL_CALL_START @d {"toolCallName":"chart"}
            TOOL_CALL_END @d
            TOOL_CALL_RESULT @d {"messageId":"@s","content":[{"type":"text","text":"A chart"},{"type":"image","source":{"type":"data","value":"AAEC","mimeType":"image/png"}},{"type":"audio","source":{"type":"url","value":"https://example.com/a"}},{"type":"video","id":"v","source":{"type":"file","value":"file-1","provider":"acme"}},{"type":"document","source":{"type":"url","value":"https://example.com/d","mimeType":"application/pdf"},"metadata":{"title":"Tides"}}]}
        "#,
        ),
        family(
            "event-steps",
            "a step",
            "
            STEP_STARTED @plan
            STEP_FINISHED @plan
        ",
        ),
        family(
            "event-reasoning",
            "a reasoning message in a span",
            r#"
            REASONING_START @span
            REASONING_MESSAGE_START @r {"role":"reasoning"}
            REASONING_MESSAGE_CONTENT @r "The moon is full"
            REASONING_MESSAGE_END @r
            REASONING_END @span
        "#,
        ),
        family(
            "event-encrypted-value",
            "encrypted values for a message and for a call",
            r#"
            TEXT_MESSAGE_START @m {"role":"assistant"}
            TEXT_MESSAGE_END @m
            TOOL_CALL_START @c {"toolCallName":"tides","parentMessageId":"@m"}
            TOOL_CALL_END @c
            REASONING_ENCRYPTED_VALUE {"subtype":"message","entityId":"@m","encryptedValue":"not base64!"}
            REASONING_ENCRYPTED_VALUE {"subtype":"tool-call","entityId":"@c","encryptedValue":"gAAA/+=="}
        "#,
        ),
        family(
            "event-state",
            "a state, and a delta with all six operations",
            r#"
            STATE_SNAPSHOT {"snapshot":{"a":1,"b":2}}
            STATE_DELTA {"delta":[{"op":"test","path":"/a","value":1},{"op":"add","path":"/c","value":[3]},{"op":"replace","path":"/a","value":4},{"op":"copy","from":"/a","path":"/d"},{"op":"move","from":"/d","path":"/e"},{"op":"remove","path":"/b"}]}
        "#,
        ),
        family(
            "event-messages-snapshot",
            "MESSAGES_SNAPSHOT with all seven roles",
            r#"
            MESSAGES_SNAPSHOT {"messages":[{"id":"@1","role":"developer","content":"Be brief"},{"id":"@2","role":"system","content":"Tides"},{"id":"@3","role":"user","name":"Ada","content":[{"type":"text","text":"When?"},{"type":"image","source":{"type":"url","value":"https://example.com/i"}}]},{"id":"@4","role":"reasoning","content":"Look it up","encryptedValue":"x"},{"id":"@5","role":"assistant","toolCalls":[{"id":"@c","type":"function","function":{"name":"tides","arguments":"{}"}}]},{"id":"@6","role":"tool","toolCallId":"@c","content":"None","error":"No table"},{"id":"@7","role":"activity","activityType":"search","content":{"found":1}},{"id":"@8","role":"assistant","content":"Noon","metadata":{"model":"m"}}]}
        "#,
        ),
        family(
            "event-activity",
            "activity snapshots, with `replace` absent and false, and a delta",
            r#"
            ACTIVITY_SNAPSHOT @a {"activityType":"search","content":{"found":1}}
            ACTIVITY_DELTA @a {"activityType":"search","patch":[{"op":"replace","path":"/found","value":3}]}
            ACTIVITY_SNAPSHOT @b {"activityType":"plan","content":{"done":2},"replace":false}
        "#,
        ),
        family(
            "event-subagents",
            "subagents that finish, are suspended and fail, and a message of one",
            r#"
            SUBAGENT_STARTED @a {"name":"pilot","description":"Knows the port","parentToolCallId":"@c","parentMessageId":"@p"}
            TEXT_MESSAGE_START @m {"role":"assistant","subagentRunId":"@a"}
            TEXT_MESSAGE_CONTENT @m "Aye" {"subagentRunId":"@a"}
            TEXT_MESSAGE_END @m {"subagentRunId":"@a"}
            SUBAGENT_STARTED @b {"name":"lookout","parentSubagentRunId":"@a"}
            SUBAGENT_FINISHED @b {"outcome":{"type":"suspended","interruptIds":["@i"]}}
            SUBAGENT_FINISHED @a {"result":{"depth":6},"outcome":{"type":"success"}}
            SUBAGENT_STARTED @e {"name":"diver"}
            SUBAGENT_ERROR @e {"message":"Too deep","code":"depth"}
        "#,
        ),
        family(
            "event-raw",
            "RAW",
            r#"
            RAW {"event":{"kind":"ping"},"source":"acme"}
        "#,
        ),
        case(
            "event-custom",
            CUSTOM,
            "CUSTOM",
            r#"
            CUSTOM {"name":"com.example.tide","value":{"height":6}}
        "#,
        ),
        family(
            "event-base-members",
            "`timestamp` in milliseconds, `rawEvent` and `metadata`",
            r#"
            TEXT_MESSAGE_START @m {"role":"assistant","timestamp":1767225600123,"rawEvent":{"id":7},"metadata":{"model":"m"}}
            TEXT_MESSAGE_CONTENT @m "Noon" {"timestamp":1767225600124,"rawEvent":"raw","metadata":{"ag-ui":{"a":1}}}
            TEXT_MESSAGE_END @m {"timestamp":1767225600125,"rawEvent":[1],"metadata":{"tokens":2}}
        "#,
        ),
        case(
            "event-run-finished",
            USAGE,
            "RUN_FINISHED with a result, and counts that are zero or absent",
            r#"
            RUN_FINISHED {"result":{"height":6},"usage":[{"provider":"acme","model":"m","inputTokens":30,"outputTokens":12,"totalTokens":42,"reasoningTokens":0,"cachedInputTokens":10,"cacheWriteInputTokens":5},{"model":"n","outputTokens":3}]}
        "#,
        ),
    ];
    cases.map(|case| case.in_both().basic()).into()
}

/// A message with these deltas, each a JSON string.
fn text(deltas: &[&str]) -> String {
    let deltas = deltas
        .iter()
        .map(|it| format!("TEXT_MESSAGE_CONTENT @m {it}\n"));
    let deltas: String = deltas.collect();
    format!("TEXT_MESSAGE_START @m {{\"role\":\"assistant\"}}\n{deltas}TEXT_MESSAGE_END @m")
}

fn values() -> Group {
    vec![
        case("version-absent", NEWER_VERSION, "no `protocolVersion`, as from before 1.0", "RUN_STARTED").in_both(),
        case(
            "line-separators",
            SSE_DATA,
            "U+2028, U+2029 and U+0085 in a delta, which end no line of SSE, though `splitlines` and its kin split there",
            text(&[r#""one\u2028two""#, r#""three\u2029four""#, r#""five\u0085six""#]),
        ),
        case(
            "text-like-sse",
            SSE_DATA,
            "deltas that hold `data: `, `[DONE]`, braces and the name of an event",
            text(&[r#""the data: here""#, r#""\n\ndata: {}\n\n""#, r#""[DONE]""#, r#"": event: }{""#, r#""RUN_FINISHED RUN_ERROR""#]),
        ),
        case("json-escapes", SSE_DATA, "JSON with spaces, `\\u` escapes and a surrogate pair, as Python writes it", r#"
            TEXT_MESSAGE_START @m {"role":"assistant"}
            > json { "type": "TEXT_MESSAGE_CONTENT", "messageId": "@m", "delta": "\u00e9 \ud83c\udf0a \/" }
            < TEXT_MESSAGE_CONTENT @m "é 🌊 /"
            TEXT_MESSAGE_END @m
        "#),
        case(
            "exact-text",
            DELTAS,
            "deltas of white space, control characters, backslashes, U+FEFF and a combining accent",
            text(&[r#"" ""#, r#""\n""#, r#""  both ends\t""#, r#""a\r\nb\u0000c""#, r#""C:\\new""#, r#""\ufeffe\u0301""#, r#""42""#]),
        )
        .in_both(),
        case("equal-deltas", DELTAS, "the same delta three times in a row", text(&[r#""ha""#; 3])).in_both(),
        case("empty-deltas", DELTAS, "empty deltas, which are legal", r#"
            TEXT_MESSAGE_START @m {"role":"assistant"}
            ? TEXT_MESSAGE_CONTENT @m ""
            TEXT_MESSAGE_END @m
            TOOL_CALL_START @c {"toolCallName":"tides"}
            ? TOOL_CALL_ARGS @c ""
            TOOL_CALL_END @c
            TOOL_CALL_RESULT @c {"messageId":"@r","content":""}
        "#)
        .in_both(),
        case("arguments-not-json", ARGUMENTS, "a tool call whose arguments are not JSON", r#"
            TOOL_CALL_START @c {"toolCallName":"tides"}
            TOOL_CALL_ARGS @c "{'port': Bre"
            TOOL_CALL_END @c
        "#),
        case("timestamps-backwards", BY_ARRIVAL, "timestamps that run backwards, and repeat", r#"
            TEXT_MESSAGE_START @m {"role":"assistant","timestamp":1000}
            TEXT_MESSAGE_CONTENT @m "first" {"timestamp":4000}
            TEXT_MESSAGE_CONTENT @m "second" {"timestamp":3000}
            TEXT_MESSAGE_CONTENT @m "third" {"timestamp":3000}
            TEXT_MESSAGE_END @m {"timestamp":5000}
        "#),
        case("raw-event-decoy", BY_ARRIVAL, "a `rawEvent` that reads as RUN_ERROR", r#"
            TEXT_MESSAGE_START @m {"role":"assistant","rawEvent":{"type":"RUN_ERROR","message":"Not the run's"}}
            TEXT_MESSAGE_END @m
        "#),
        case("raw-decoy", RAW, "RAW that holds what reads as the end of a message, and RUN_ERROR", r#"
            TEXT_MESSAGE_START @m {"role":"assistant"}
            RAW {"event":{"type":"TEXT_MESSAGE_END","messageId":"@m"}}
            RAW {"event":{"type":"RUN_ERROR","message":"Not the run's"}}
            TEXT_MESSAGE_END @m
        "#),
        case("null-data", NULL_DATA, "nulls as whole payloads, and inside state, a patch and metadata", r#"
            STATE_SNAPSHOT {"snapshot":null}
            STATE_SNAPSHOT {"snapshot":{"a":null,"b":[null],"c":1},"metadata":{"reason":null}}
            STATE_DELTA {"delta":[{"op":"replace","path":"/c","value":null}]}
            ? CUSTOM {"name":"com.example.null","value":null}
        "#)
        .in_both(),
        case("falsy-data", OPEN_DATA, "states that are false, 0, empty or no object, and an empty patch", r#"
            STATE_SNAPSHOT {"snapshot":false}
            STATE_SNAPSHOT {"snapshot":0}
            STATE_SNAPSHOT {"snapshot":""}
            STATE_SNAPSHOT {"snapshot":[]}
            STATE_SNAPSHOT {"snapshot":{}}
            STATE_DELTA {"delta":[{"op":"add","path":"/a","value":false},{"op":"add","path":"/b","value":0},{"op":"add","path":"/c","value":""},{"op":"add","path":"/d","value":{"e":[],"f":{}}}]}
            ? STATE_DELTA {"delta":[]}
        "#)
        .in_both(),
        case("open-data", OPEN_DATA, "state and metadata with keys of every style, JSON as text, and numbers of every size", r#"
            STATE_SNAPSHOT {"snapshot":{"snake_case":1,"camelCase":2,"":3,"a.b":4,"type":"other","_own":5,"json":"{\"a\":1}","date":"2026-01-01T00:00:00Z","numbers":[0.1,-7,4294967296,9007199254740991,1e-7,1.5e300],"deep":[[[{"a":[{"b":[[{"c_d":true}]]}]}]]]},"metadata":{"trace_id":"a","spanId":"b"}}
        "#)
        .in_both(),
        case("empty-id", OPAQUE_IDS, "a message whose id is empty, which is legal", r#"
            TEXT_MESSAGE_START {"messageId":""}
            TEXT_MESSAGE_CONTENT "Empty" {"messageId":""}
            TEXT_MESSAGE_END {"messageId":""}
        "#)
        .in_both(),
        case("outcome-interrupt", OUTCOME, "a run that ends with two interrupts", r#"
            RUN_FINISHED {"outcome":{"type":"interrupt","interrupts":[{"id":"@i","reason":"tool_call","message":"Sail?","toolCallId":"@c","responseSchema":{"type":"boolean"},"expiresAt":"2999-01-01T00:00:00Z","metadata":{"a":1}},{"id":"@j","reason":"com.example.other"}]}}
        "#)
        .in_both(),
    ]
}
