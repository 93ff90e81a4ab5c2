//! `--from event`: one protobuf event with no length prefix, read as the frame that would hold it.

use std::collections::VecDeque;
use std::io::Read;

use agui_wire::Limits;
use agui_wire::codec::Format;

use super::detect::{Content, Lookahead, Source, Wrappers};
use crate::failure::{Failure, Result};

struct Frame(VecDeque<u8>);

pub fn as_frame(mut bytes: Lookahead, limits: &Limits) -> Result<Content> {
    let max = limits.max_event_size().min(u32::MAX as usize);
    let mut frame = VecDeque::new();
    while let chunk @ [_, ..] = bytes.fill()? {
        let length = chunk.len();
        if length > max - frame.len() {
            return Err(Failure::rejected(format_args!(
                "the event is larger than the limit of {max} bytes; `--max-event-size` changes it"
            )));
        }
        frame.extend(chunk);
        bytes.consume(length);
    }
    for byte in (frame.len() as u32).to_be_bytes().into_iter().rev() {
        frame.push_front(byte);
    }
    Ok(Content {
        bytes: Lookahead::new(Frame(frame)),
        format: Format::Frames,
        wrappers: Wrappers::default(),
    })
}

impl Source for Frame {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        Ok(self.0.read(buffer).expect("reading memory cannot fail"))
    }
}
