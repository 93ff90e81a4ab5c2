//! The corpus and the `.proto` files, built into the program.

use agui_wire::Event;

use super::case::{Body, Case};
use super::load::read_lines;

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

static LINES: [&str; 2] = [
    repository_file!(include_str: "corpus/encode.jsonl"),
    repository_file!(include_str: "corpus/decode.jsonl"),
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
    lines
        .chain(canonical())
        .chain(framing())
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

/// One case for each way that a stream can be divided or cut.
fn framing() -> Vec<Case> {
    let message = |length| Event::text_message_content("m", "x".repeat(length)).encode_to_vec();
    let frame = |message: &Vec<u8>| [&(message.len() as u32).to_be_bytes(), &message[..]].concat();
    let case = |name: &str, messages: &[Vec<u8>], chunk_size: usize, cut: usize| {
        let stream: Vec<u8> = messages.iter().flat_map(frame).collect();
        let chunks = stream[..stream.len() - cut].chunks(chunk_size);
        Case {
            name: format!("framing/{name}"),
            body: Body::Split {
                chunks: chunks.map(Vec::from).collect(),
                frames: (cut == 0).then(|| messages.into()),
            },
        }
    };
    let small = [1, 2, 3].map(message);
    let (whole, first, last) = (usize::MAX, frame(&small[0]).len(), small[2].len());
    vec![
        case("empty", &[], whole, 0),
        case("one-frame", &small[..1], whole, 0),
        case("many-in-one-chunk", &small, whole, 0),
        case("byte-by-byte", &small, 1, 0),
        case("divided-in-a-length", &small, first + 2, 0),
        case("divided-after-a-length", &small, first + 4, 0),
        case("length-with-high-bit", &[message(180)], whole, 0),
        case("length-over-one-byte", &[message(300), message(1)], 64, 0),
        case("length-over-two-bytes", &[message(70_000)], 16_384, 0),
        case("ends-in-a-length", &small, whole, last + 2),
        case("ends-after-a-length", &small, whole, last),
        case("ends-in-a-message", &small, whole, 1),
    ]
}
