//! The baseline: prost as it comes, with `prost_types::Value` for open values and
//! `serde_json::Value` between the messages and JSON text. It validates less than we do.

mod fields;
mod mapping;

use prost::Message;

use super::input::{self, Input};
use super::{Case, Operation, check, frame, json_line, reading, writing, written};
use fields::Field;

/// The generated messages, which look for their open values in `crate::pb`.
#[allow(dead_code, missing_docs, clippy::all)]
pub mod pb {
    pub use prost_types::{Struct, Value};
    include!(concat!(env!("OUT_DIR"), "/ag_ui.rs"));
}

pub const NAME: &str = "stock prost";

pub const CASES: [Case; 4] = [
    Operation::Encode.by(NAME, |input| {
        let events = input.messages().into_iter().map(decode).collect();
        writing(events, encode, |out| check_frames(input, out))
    }),
    Operation::Decode.by(NAME, |input| {
        reading(input.messages(), decode, |events| {
            check_frames(input, &written(&events, encode))
        })
    }),
    Operation::JsonToFrame.by(NAME, |input| {
        let convert = |line: &&[u8], out: &mut Vec<u8>| {
            let json = serde_json::from_slice(line).unwrap();
            encode(&pb::Event::from_json(json).expect("a mapped event"), out);
        };
        writing(input.lines(), convert, |out| check_frames(input, out))
    }),
    Operation::FrameToJson.by(NAME, |input| {
        let convert = |message: &&[u8], out: &mut Vec<u8>| {
            json_line(&decode(message).into_json().expect("a mapped event"), out);
        };
        writing(input.messages(), convert, |out| check::json(input, out))
    }),
];

/// Panics unless `frames` are the input's, but for the order of map keys, which other codecs lose.
pub fn check_frames(input: &Input, frames: &[u8]) {
    check::same_events(input, input::messages(frames), input.messages(), |a, b| {
        a.len() == b.len() && decode(a) == decode(b)
    });
}

fn encode(event: &pb::Event, out: &mut Vec<u8>) {
    frame(out, |out| event.encode(out).unwrap());
}

fn decode(message: &[u8]) -> pb::Event {
    pb::Event::decode(message).unwrap()
}
