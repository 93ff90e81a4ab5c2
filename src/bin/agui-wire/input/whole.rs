//! Inputs that are read whole before their first event: a HAR file, and one bare protobuf event.

use std::io::{Cursor, Read};

use agui_wire::Limits;
use agui_wire::codec::Format;

use super::detect::{Content, Lookahead, Source, Wrappers};
use crate::failure::{Failure, Result};

struct Memory(Cursor<Vec<u8>>);

/// A source of bytes that are at hand.
pub fn memory(bytes: Vec<u8>) -> Lookahead {
    Lookahead::new(Memory(Cursor::new(bytes)))
}

/// The rest of `bytes`. `what` and `option` explain a refusal of more than `max`.
pub fn read_all(bytes: &mut Lookahead, max: usize, what: &str, option: &str) -> Result<Vec<u8>> {
    let mut all = Vec::new();
    while let chunk @ [_, ..] = bytes.fill()? {
        let length = chunk.len();
        if length > max - all.len() {
            return Err(Failure::rejected(format_args!(
                "{what} is larger than the limit of {max} bytes; `{option}` changes it"
            )));
        }
        all.extend_from_slice(chunk);
        bytes.consume(length);
    }
    Ok(all)
}

/// `--from event`: one protobuf event with no length prefix, as the frame that would hold it.
pub fn event_as_frame(mut bytes: Lookahead, limits: &Limits) -> Result<Content> {
    let max = limits.max_event_size().min(u32::MAX as usize);
    let mut frame = read_all(&mut bytes, max, "the event", "--max-event-size")?;
    frame.splice(..0, (frame.len() as u32).to_be_bytes());
    Ok(Content {
        bytes: memory(frame),
        format: Format::Frames,
        wrappers: Wrappers::default(),
    })
}

impl Source for Memory {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        Ok(self.0.read(buffer).expect("reading memory cannot fail"))
    }
}
