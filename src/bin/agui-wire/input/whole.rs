//! Inputs that are in memory: the body from a HAR file, a small text, or one bare protobuf event.

use std::fs;
use std::io::Read;
use std::path::Path;

use agui_wire::Limits;
use agui_wire::codec::Format;
use bytes::{Buf, Bytes};
use encoding_rs::UTF_8;

use super::detect::{Content, Lookahead, Source, Wrappers};
use crate::failure::{Failure, Result};

/// A source of bytes that are at hand.
pub fn memory(bytes: impl Into<Bytes>) -> Lookahead {
    Lookahead::new(bytes.into())
}

/// A text file that a person may have edited, such as a list of cases.
pub fn read_text(file: &Path) -> Result<String> {
    let name = file.display();
    let bytes = fs::read(file).map_err(|error| Failure::io(format_args!("read {name}"), &error))?;
    match UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into()),
        _ => Err(Failure::rejected(format_args!(
            "{name}: it is not UTF-8 text"
        ))),
    }
}

/// `--from event`: one protobuf event with no length prefix, as the frame that would hold it.
pub fn event_as_frame(mut bytes: Lookahead, limits: &Limits) -> Result<Content> {
    let max = limits.max_event_size().min(u32::MAX as usize);
    let mut frame = Vec::new();
    while let chunk @ [_, ..] = bytes.fill()? {
        let length = chunk.len();
        if length > max - frame.len() {
            return Err(Failure::rejected(format_args!(
                "the event is larger than the limit of {max} bytes; `--max-event-size` changes it"
            )));
        }
        frame.extend_from_slice(chunk);
        bytes.consume(length);
    }
    frame.splice(..0, (frame.len() as u32).to_be_bytes());
    Ok(Content {
        bytes: memory(frame),
        format: Format::Frames,
        wrappers: Wrappers::default(),
    })
}

impl Source for Bytes {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        Ok((self.reader().read(buffer)).expect("reading memory cannot fail"))
    }
}
