//! What a newer or older producer sends, which must survive, and what is malformed, which must not.

use agui_wire::codec::Format;

use super::transport::{TEXT, replace_prefix};
use super::{Case, Group, alone, case};
use crate::conform::client::rules::*;
use crate::conform::client::script::{NEWER_MEMBER, frame};

pub fn groups() -> Vec<Group> {
    let mut groups = vec![newer()];
    groups.extend(alone([newer_keywords()].into_iter().chain(malformed())));
    groups
}

/// Puts `lines` into a message that is whole without them, so that to skip them shows.
pub fn in_message(lines: &str) -> String {
    let end = "TEXT_MESSAGE_END";
    TEXT.replace(end, &format!("{lines}\n{end}"))
}

fn newer() -> Group {
    vec![
        case("version-newer", NEWER_VERSION, "the `protocolVersion` 1.10", r#"
            RUN_STARTED {"protocolVersion":"1.10"}
        "#)
        .in_both(),
        // The frame has the envelope's field 1000, which holds a message with a `base_event`.
        case("newer-event", NEWER_EVENT, "an event of an unknown type", in_message(r#"
            > json {"type":"EVENT_FROM_THE_FUTURE","detail":1}
            > hex c23e050a0308e707
        "#))
        .in_both(),
        case("unknown-fields", NEWER_FIELD, "unknown members in each event", TEXT)
            .in_both()
            .rewrite(|format, writes| match format {
                Format::Frames => writes.iter_mut().for_each(add_unknown_fields),
                _ => replace_prefix(writes, &format!(r#"data: {{"{NEWER_MEMBER}":{{"a":[1]}},"#)),
            }),
        case("newer-nested-member", NEWER_FIELD, "unknown members inside a message and its tool call", r#"
            > MESSAGES_SNAPSHOT {"messages":[{"id":"@m","role":"assistant","memberFromTheFuture":1,"toolCalls":[{"id":"@c","type":"function","function":{"name":"tides","arguments":"{}","memberFromTheFuture":2}}]}]}
            < MESSAGES_SNAPSHOT {"messages":[{"id":"@m","role":"assistant","toolCalls":[{"id":"@c","type":"function","function":{"name":"tides","arguments":"{}"}}]}]}
        "#),
        case("newer-list-element", NEWER_VARIANT, "a content part of an unknown type, and a message with an unknown role", r#"
            > MESSAGES_SNAPSHOT {"messages":[{"id":"@m","role":"user","content":[{"type":"text","text":"See"},{"type":"hologram","depth":3}]},{"id":"@n","role":"oracle","content":"Soon"}]}
            < MESSAGES_SNAPSHOT {"messages":[{"id":"@m","role":"user","content":[{"type":"text","text":"See"}]}]}
        "#),
        // The page on the input says that such a source fails validation, so the two disagree.
        case("newer-source", NEWER_VARIANT, "an image whose source is of an unknown type", r#"
            > MESSAGES_SNAPSHOT {"messages":[{"id":"@m","role":"user","content":[{"type":"text","text":"See"},{"type":"image","source":{"type":"beam","value":"b"}}]}]}
            < MESSAGES_SNAPSHOT {"messages":[{"id":"@m","role":"user","content":[{"type":"text","text":"See"}]}]}
        "#)
        .advice(),
        case("newer-operation", NEWER_OPERATION, "a patch with an unknown `op` beside a known one", r#"
            STATE_SNAPSHOT {"snapshot":{"a":1}}
            > STATE_DELTA {"delta":[{"op":"increment","path":"/a"},{"op":"add","path":"/b","value":2}]}
            < STATE_DELTA {"delta":[{"op":"add","path":"/b","value":2}]}
        "#),
        case("operation-with-more", OPEN_DATA, "patch operations with members that RFC 6902 does not define", r#"
            STATE_SNAPSHOT {"snapshot":{"a":1}}
            STATE_DELTA {"delta":[{"op":"remove","path":"/a","value":1},{"op":"add","path":"/b","value":2,"why":"asked"}]}
        "#),
        case("retired-null", RETIRED, "`parentMessageId: null`, as producers before 1.0 send", r#"
            > TOOL_CALL_START @c {"toolCallName":"tides","parentMessageId":null}
            < TOOL_CALL_START @c {"toolCallName":"tides"}
            TOOL_CALL_END @c
        "#)
        .advice(),
        // An outcome's type is a string in protobuf too, so one of the same length can take its place.
        case("newer-outcome", NEWER_OUTCOME, "a run that ends with the unknown outcome `postponed`", r#"
            > RUN_FINISHED {"outcome":{"type":"cancelled"}}
            < RUN_FINISHED
        "#)
        .in_both()
        .rewrite(|_, writes| {
            let (known, newer) = (b"cancelled", b"postponed");
            let at = memchr::memmem::rfind(&writes[0], known).expect("the case has it");
            writes[0][at..at + known.len()].copy_from_slice(newer);
        }),
    ]
}

/// The specification notes that its own SDKs fail this, so it would seldom spare a run to share one.
fn newer_keywords() -> Case {
    case(
        "newer-keyword",
        NEWER_VARIANT,
        "a text message with an unknown `role`, and an encrypted value with an unknown `subtype`",
        r#"
        > TEXT_MESSAGE_START @m {"role":"oracle"}
        < TEXT_MESSAGE_START @m
        TEXT_MESSAGE_END @m
        > REASONING_ENCRYPTED_VALUE {"subtype":"thought","entityId":"@m","encryptedValue":"x"}
    "#,
    )
}

fn malformed() -> Vec<Case> {
    let fatal = |name, rule, about, line| case(name, rule, about, in_message(&format!("! {line}")));
    vec![
        fatal(
            "malformed-json",
            MALFORMED,
            "data that is not JSON",
            r#"json {"type":"TEXT_MESSAGE_CONTENT","#,
        ),
        fatal(
            "malformed-missing-member",
            MALFORMED,
            "content with no `delta`",
            "TEXT_MESSAGE_CONTENT @m",
        ),
        fatal(
            "malformed-wrong-type",
            MALFORMED,
            "a `delta` that is a number",
            r#"TEXT_MESSAGE_CONTENT @m {"delta":7}"#,
        ),
        fatal(
            "malformed-bytes",
            UNDECODABLE,
            "a field that claims more bytes than its frame has",
            "hex 127f0a020801",
        )
        .only_in_frames(),
        fatal(
            "malformed-type",
            UNDECODABLE,
            "a text delta whose `base_event` says RUN_FINISHED",
            "hex 120a0a02080c12016d1a013f",
        )
        .only_in_frames(),
        fatal(
            "invalid-optional",
            MALFORMED,
            "a `timestamp` that is a string",
            r#"TEXT_MESSAGE_CONTENT @m "?" {"timestamp":"1767225600123"}"#,
        ),
        fatal(
            "invalid-null-metadata",
            NULL_METADATA,
            "`metadata: null`",
            r#"TEXT_MESSAGE_CONTENT @m "?" {"metadata":null}"#,
        ),
        fatal(
            "invalid-nested",
            MALFORMED,
            "a snapshot with a message that has no `id`",
            r#"MESSAGES_SNAPSHOT {"messages":[{"role":"user","content":"Who?"}]}"#,
        ),
        fatal(
            "invalid-patch",
            MALFORMED_PATCH,
            "an `add` with no `value`",
            r#"STATE_DELTA {"delta":[{"op":"add","path":"/a"}]}"#,
        ),
        case(
            "invalid-chunk",
            MALFORMED,
            "a chunk whose `role` is a number",
            r#"! TEXT_MESSAGE_CHUNK @m "?" {"role":7}"#,
        ),
    ]
}

/// Adds fields of each wire type, numbered from 500, to the message in a frame's envelope.
fn add_unknown_fields(bytes: &mut Vec<u8>) {
    const FIELDS: &[u8] = b"\xa0\x1f\x96\x01\xa9\x1f12345678\xb2\x1f\x03new\xbd\x1f1234";
    // Text events have envelope fields below 16, whose key is the one byte after the frame's length.
    let (mut longer, mut message) = (vec![bytes[4]], &bytes[5..]);
    let length = prost::decode_length_delimiter(&mut message).expect("we encoded it");
    prost::encode_length_delimiter(length + FIELDS.len(), &mut longer).expect("a vector grows");
    *bytes = frame(Format::Frames, &[&longer, message, FIELDS].concat());
}
