//! HTTP, SSE and frames: the same few events, in every way that their bytes can arrive or fail to.

use std::io::Write;
use std::mem;

use agui_wire::codec::Format;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::{Case, Group, Needs, alone, case};
use crate::conform::client::rules::*;
use crate::conform::client::script::{Script, Verdict, Wait};

pub const TEXT: &str = r#"
    TEXT_MESSAGE_START @m {"role":"assistant"}
    TEXT_MESSAGE_CONTENT @m "Marée haute: 潮 🌊"
    TEXT_MESSAGE_CONTENT @m " at \"noon\".\n"
    TEXT_MESSAGE_END @m
"#;

pub fn plain() -> Vec<Group> {
    let rest = r#"
        STATE_SNAPSHOT {"snapshot":{"height":1.5,"ports":["Brest",null,true]}}
        TOOL_CALL_START @c {"toolCallName":"tides","parentMessageId":"@m"}
        TOOL_CALL_ARGS @c "{\"port\":\"Brest\"}"
        TOOL_CALL_END @c
    "#;
    let about = "a message, a state and a tool call";
    alone([case("plain", READS_SSE, about, [TEXT, rest].concat())
        .in_frames_under(ADMITS_WHAT_IT_READS)
        .basic()
        .finish(|script| script.waits.push((1, Wait::CatchUp(1))))])
}

pub fn groups() -> Vec<Group> {
    let shared = [headers(), pieces(), grammar(), sizes(), vec![pending()]];
    let mut groups = vec![slow(), shared.into_iter().flatten().collect()];
    groups.extend(alone(responses().into_iter().chain(truncations())));
    groups
}

/// These change the whole response, or how it is judged, in ways that do not hinder each other.
fn slow() -> Group {
    vec![
        case(
            "silence",
            SILENCE,
            "a silence of some seconds, as while a tool runs",
            TEXT,
        )
        .advice()
        .finish(|script| script.waits.push((1, Wait::Silence))),
        case(
            "gzip",
            GZIP,
            "`Content-Encoding: gzip`, which the request admitted",
            TEXT,
        )
        .in_both()
        .needs(Needs::Gzip)
        .finish(gzip),
        // Protobuf is where a decoder takes a default for a value.
        case(
            "absent-members",
            ABSENT,
            "events with no optional member",
            r#"
            TEXT_MESSAGE_START @m
            TEXT_MESSAGE_END @m
            TOOL_CALL_START @c {"toolCallName":"tides"}
            TOOL_CALL_END @c
        "#,
        )
        .only_in_frames()
        .advice()
        .finish(|script| script.is_exact = true),
        case(
            "outcome-cancelled",
            OUTCOME,
            "a run that was cancelled",
            r#"
            RUN_FINISHED {"outcome":{"type":"cancelled"}}
        "#,
        )
        .in_both()
        .finish(|script| script.verdict = Verdict::Cancelled),
    ]
}

fn headers() -> Vec<Case> {
    vec![
        case(
            "charset-parameter",
            BY_TYPE,
            "`Content-Type: text/event-stream; charset=utf-8`",
            TEXT,
        )
        .finish(|script| script.content_type = "text/event-stream; charset=utf-8"),
        case(
            "instead-of-protobuf",
            BY_TYPE,
            "SSE, though the request admitted protobuf",
            TEXT,
        )
        .needs(Needs::Protobuf),
    ]
}

fn reads(name: &'static str, about: &'static str, stream: impl Into<String>) -> Case {
    case(name, READS_SSE, about, stream).in_frames_under(READS_FRAMES)
}

fn pieces() -> Vec<Case> {
    vec![
        reads(
            "split-in-prefix",
            "each event split inside its `data:` or its length",
            TEXT,
        )
        .rewrite(|_, writes| split(writes, |_| vec![1, 3])),
        reads(
            "split-after-prefix",
            "each event split after its `data:` or its length",
            TEXT,
        )
        .rewrite(|format, writes| match format {
            Format::Frames => split(writes, |_| vec![4]),
            _ => split(writes, |_| vec!["data:".len(), "data: ".len()]),
        }),
        reads(
            "split-in-character",
            "reads that end inside a character of UTF-8",
            TEXT,
        )
        .rewrite(|_, writes| {
            let is_inside = |byte: u8| byte & 0xc0 == 0x80;
            split(writes, |bytes| {
                (0..bytes.len()).filter(|&i| is_inside(bytes[i])).collect()
            });
        }),
        reads(
            "split-before-last-byte",
            "the last byte of each event in a read of its own",
            TEXT,
        )
        .rewrite(|_, writes| split(writes, |bytes| vec![bytes.len() - 1])),
        reads(
            "split-across-events",
            "reads with the end of one event and the start of the next",
            TEXT,
        )
        .rewrite(|_, writes| rechunk(writes, 61)),
    ]
}

fn grammar() -> Vec<Case> {
    vec![
        case(
            "comments",
            SSE_FIELDS,
            "comments and blank lines between its events",
            TEXT,
        )
        .rewrite(|_, writes| replace_prefix(writes, ": keep-alive\n\n:\n\n\n:data: {}\n\ndata: {")),
        case(
            "comments-and-fields",
            SSE_FIELDS,
            "`event`, `id`, `retry`, a comment and an unknown field in each event",
            TEXT,
        )
        .rewrite(|_, writes| {
            replace_prefix(
                writes,
                "event: other\nid: 7\nretry: 9\n: note\ndataset: x\ndata: {",
            );
            for bytes in writes {
                bytes.splice(bytes.len() - 1.., *b"id: 7\n\n");
            }
        }),
        case(
            "no-space",
            SSE_DATA,
            "no space after `data:`, where that is optional",
            TEXT,
        )
        .rewrite(|_, writes| replace_prefix(writes, "data:{")),
        case(
            "several-data-lines",
            SSE_DATA,
            "each event on two `data` lines",
            TEXT,
        )
        .rewrite(|_, writes| replace_prefix(writes, "data: {\ndata: ")),
    ]
}

fn sizes() -> Vec<Case> {
    let message = |deltas: String| {
        format!("TEXT_MESSAGE_START @m {{\"role\":\"assistant\"}}\n{deltas}TEXT_MESSAGE_END @m")
    };
    let delta = |text: String| format!("TEXT_MESSAGE_CONTENT @m \"{text}\"\n");
    let many = (0..1000).map(|number| delta(format!("{number} ")));
    vec![
        reads(
            "many-in-one-read",
            "1,000 events in one write",
            message(many.collect()),
        )
        .rewrite(|_, writes| rechunk(writes, usize::MAX)),
        reads(
            "large-event",
            "one event of 2 MB",
            message(delta("tide 潮 🌊 ".repeat(150_000))),
        )
        .rewrite(|_, writes| rechunk(writes, 500_001)),
    ]
}

/// It must name every unanswered call of its run, and the cases here make none.
fn pending() -> Case {
    case(
        "outcome-success",
        OUTCOME,
        "a run that succeeds, with a call left to the application",
        r#"
        TOOL_CALL_START @c {"toolCallName":"confirm"}
        TOOL_CALL_END @c
        RUN_FINISHED {"outcome":{"type":"success","pendingToolCallIds":["@c"]}}
    "#,
    )
    .in_both()
}

fn responses() -> Vec<Case> {
    vec![
        reads("byte-by-byte", "one byte in each write", TEXT)
            .finish(|script| rechunk(&mut script.writes, 1)),
        // The message is whole, since a consumer may keep one back until it is.
        case(
            "streams",
            STREAMS,
            "its end held back until the events before it are printed",
            TEXT,
        )
        .in_both()
        .finish(|script| {
            let sent = script.events.len() - 1;
            script.waits.push((sent, Wait::Hold(sent)));
        }),
        case("error-status", STATUS, "the status 400, and no events", "")
            .bare()
            .finish(|script| {
                script
                    .writes
                    .push(br#"{"detail":"Refused on purpose"}"#.into());
                script.content_type = "application/json";
                refuse_with(script, 400);
            }),
        case(
            "status-with-events",
            STATUS,
            "the status 500, and a body that reads as a run",
            TEXT,
        )
        .advice()
        .finish(|script| refuse_with(script, 500)),
    ]
}

fn truncations() -> Vec<Case> {
    let truncated = |name, about| case(name, TRUNCATED, about, TEXT);
    vec![
        case(
            "truncated-empty",
            TRUNCATED,
            "the status 200, and an empty body",
            "",
        )
        .in_both()
        .bare()
        .finish(|script| script.verdict = Verdict::Truncated),
        truncated(
            "truncated-between-events",
            "a clean end, with no RUN_FINISHED",
        )
        .in_both()
        .finish(|script| cut_last_event(script, |_| 0)),
        truncated("truncated-in-prefix", "an end two bytes into RUN_FINISHED")
            .in_frames_under(CUT_FRAME)
            .finish(|script| cut_last_event(script, |_| 2)),
        truncated(
            "truncated-in-event",
            "an end five bytes before that of RUN_FINISHED",
        )
        .in_frames_under(CUT_FRAME)
        .finish(|script| cut_last_event(script, |length| length - 5)),
        truncated(
            "truncated-by-break",
            "a connection that breaks before RUN_FINISHED",
        )
        .in_both()
        .finish(|script| {
            cut_last_event(script, |_| 0);
            script.breaks = true;
        }),
    ]
}

/// Cuts each write at the offsets that `cuts` gives for its bytes.
fn split(writes: &mut Vec<Vec<u8>>, cuts: impl Fn(&[u8]) -> Vec<usize>) {
    for bytes in mem::take(writes) {
        let offsets = [vec![0], cuts(&bytes), vec![bytes.len()]].concat();
        let pieces = offsets.windows(2).map(|ends| &bytes[ends[0]..ends[1]]);
        writes.extend(pieces.filter(|piece| !piece.is_empty()).map(Vec::from));
    }
}

fn rechunk(writes: &mut Vec<Vec<u8>>, size: usize) {
    *writes = writes.concat().chunks(size).map(Vec::from).collect();
}

/// Replaces the `data: {` that each SSE event begins with.
pub fn replace_prefix(writes: &mut [Vec<u8>], prefix: &str) {
    for bytes in writes {
        bytes.splice(.."data: {".len(), prefix.bytes());
    }
}

/// Compresses the body as a live stream is, with a flush after each event.
fn gzip(script: &mut Script) {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    for bytes in &mut script.writes {
        (gzip.write_all(bytes).and_then(|()| gzip.flush())).expect("a vector grows");
        *bytes = mem::take(gzip.get_mut());
    }
    script.writes.push(gzip.finish().expect("a vector grows"));
    script.is_gzipped = true;
}

fn refuse_with(script: &mut Script, status: u16) {
    script.status = status;
    script.verdict = Verdict::Refuse(format!("the status {status}"));
    let types = script.events.drain(..).map(|it| it.event["type"].clone());
    script.late_types.extend(types);
}

fn cut_last_event(script: &mut Script, kept: fn(usize) -> usize) {
    let last = script.writes.last_mut().expect("the run has an end");
    last.truncate(kept(last.len()));
    script.writes.retain(|bytes| !bytes.is_empty());
    script.events.pop();
    script.verdict = Verdict::Truncated;
}
