//! The corpus and the `.proto` files, built into the program.

use super::case::{Body, Case};
use super::documents::documents;
use super::load::read_lines;
use super::streams;

macro_rules! repository_file {
    ($include:ident: $($piece:expr),*) => {
        $include!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $($piece),*))
    };
}

macro_rules! traces {
    ($($name:literal),*) => {[$((
        concat!("traces/", $name),
        repository_file!(include_str: "corpus/traces/", $name, ".sse"),
        repository_file!(include_bytes: "corpus/traces/", $name, ".bin"),
    )),*]};
}

pub static PROTO_FILES: [(&str, &str); 3] = [
    (
        "events.proto",
        repository_file!(include_str: "proto/events.proto"),
    ),
    (
        "patch.proto",
        repository_file!(include_str: "proto/patch.proto"),
    ),
    (
        "types.proto",
        repository_file!(include_str: "proto/types.proto"),
    ),
];

static LINES: [&str; 3] = [
    repository_file!(include_str: "corpus/encode.jsonl"),
    repository_file!(include_str: "corpus/decode.jsonl"),
    repository_file!(include_str: "corpus/roundtrip.jsonl"),
];

static TRACES: [(&str, &str, &[u8]); 6] = traces!(
    "langgraph-interrupt",
    "langgraph-raw",
    "langgraph-tools",
    "pydanticai-text",
    "pydanticai-tools",
    "pydanticai0110-nulls"
);

pub fn embedded() -> Vec<Case> {
    let lines = LINES.map(read_lines).into_iter();
    let lines = lines.flat_map(|cases| cases.expect("the corpus is well formed"));
    let traces = TRACES.map(|(name, sse, frames)| {
        Case::trace(name.into(), sse.into(), frames.into()).expect("the corpus is well formed")
    });
    // The plainest events come first, so that a mistake is first explained on one of them.
    (documents().into_iter())
        .chain(lines)
        .chain(canonical())
        .chain(streams::framing())
        .chain(streams::writing())
        .chain(streams::sse())
        .chain(traces)
        .collect()
}

/// Other spellings of one `TEXT_MESSAGE_START`. An adapter that echoes its input fails these.
fn canonical() -> [Case; 3] {
    let spellings: [(&str, &[u8]); 3] = [
        ("fields-reversed", b"\x0a\x05\x12\x01m\x0a\x00"),
        ("default-written", b"\x0a\x07\x0a\x02\x08\x00\x12\x01m"),
        ("length-padded", b"\x0a\x85\x00\x0a\x00\x12\x01m"),
    ];
    spellings.map(|(name, message)| Case {
        name: format!("canonical/{name}"),
        body: Body::Reencode {
            message: message.into(),
            reencoded: b"\x0a\x05\x0a\x00\x12\x01m".into(),
        },
    })
}
