//! The lines that a store keeps, one for each event, and their way back out to a reader.
//!
//! A line is a JSON object. A transparent relay stores each SSE event's data as it came, so it has
//! two more rules. A line break inside the data is stored as a carriage return, which data cannot
//! contain. And data that is not plainly an object follows one of the two prefixes below.

use std::mem::take;

use bytes::{Bytes, BytesMut};
use memchr::{memchr_iter, memmem, memrchr};

use super::markers::{self, SSE_KEEP_ALIVE};
use super::output::Output;
use super::{Encoding, Phase, WarningLog, split};
use crate::codec::{Format, Item, Reader, Writer};
use crate::pipeline::Compatibility;
use crate::{Diagnostics, Error, Limits};

const OTHER_DATA: &[u8] = b"data:";

/// The stream ended without the blank line after this data. Some clients take such an event and
/// others do not, so it goes out the same way.
const UNTERMINATED_DATA: &[u8] = b"unterminated:";

/// What a relay has made of an SSE block.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Block {
    Json,
    Other,
    Unterminated,
}

/// Stores the data of an SSE block as it came, if it has any.
pub(super) fn write_data(out: &mut BytesMut, block: &[u8], kind: Block) {
    let Some(text) = split::data(block, b'\r') else {
        return;
    };
    match kind {
        Block::Json if is_object(&text) => {}
        Block::Json | Block::Other => out.extend_from_slice(OTHER_DATA),
        Block::Unterminated => out.extend_from_slice(UNTERMINATED_DATA),
    }
    out.extend_from_slice(&text);
    out.extend_from_slice(b"\n");
}

/// Stores an event of an unknown type, so that it counts the same in both encodings.
pub(crate) fn write_unknown(
    writer: &mut Writer,
    item: &Item<'_>,
    phase: Phase,
    diagnostics: &mut Diagnostics,
    log: &mut WarningLog,
) -> Result<(), Error> {
    if phase != Phase::InsideRun {
        // Its placeholder would be fatal here, and without one the counts would differ.
        log.warn("dropped an unknown event from outside a run");
        Ok(())
    } else if let Item::UnknownFrame(_) = item {
        log.warn("stored a placeholder for an unknown protobuf event");
        writer.write(&markers::placeholder(item)?, diagnostics)
    } else {
        writer.write_item(item, diagnostics)
    }
}

/// The phase after the last of `lines`, or `None` if there are none. One line is enough, since an
/// event that does not end a run is inside one.
#[inline]
pub(crate) fn phase_after(
    lines: &[u8],
    limits: Limits,
    is_requested: impl FnOnce(&str) -> bool,
) -> Option<Phase> {
    let lines = lines.strip_suffix(b"\n")?;
    let last = &lines[memrchr(b'\n', lines).map_or(0, |newline| newline + 1)..];
    let may_end_a_run = !is_object(last) || RUN_EVENT.find(last).is_some();
    let item = may_end_a_run.then(|| read_alone(last, limits)).flatten();
    let inside = Phase::InsideRun;
    Some(item.map_or(inside, |item| inside.after_item(&item, true, is_requested)))
}

static RUN_EVENT: std::sync::LazyLock<memmem::Finder<'static>> =
    std::sync::LazyLock::new(|| memmem::Finder::new(b"\"RUN_"));

fn is_object(line: &[u8]) -> bool {
    line.starts_with(b"{") && line.ends_with(b"}")
}

/// The data in a line, and the bytes that end its SSE event. `None` if the line is damaged.
fn data_of(line: &[u8]) -> Option<(&[u8], &'static [u8])> {
    if is_object(line) {
        return Some((line, b"\n\n"));
    }
    let unterminated = || Some((line.strip_prefix(UNTERMINATED_DATA)?, &b"\n"[..]));
    (line.strip_prefix(OTHER_DATA)).map_or_else(unterminated, |text| Some((text, b"\n\n")))
}

fn read_alone(line: &[u8], limits: Limits) -> Option<Item<'static>> {
    let mut reader = Reader::new(Format::Sse, limits);
    let mut sse = BytesMut::new();
    write_sse(&mut sse, data_of(line)?.0, b"\n\n");
    reader.push(sse);
    reader.finish();
    let item = reader.read(&mut Diagnostics::new()).ok()??;
    Some(item.into_owned())
}

#[inline]
fn write_sse(out: &mut BytesMut, text: &[u8], end: &[u8]) {
    let mut start = 0;
    out.extend_from_slice(b"data: ");
    for line_break in memchr_iter(b'\r', text) {
        out.extend_from_slice(&text[start..line_break]);
        out.extend_from_slice(b"\ndata: ");
        start = line_break + 1;
    }
    out.extend_from_slice(&text[start..]);
    out.extend_from_slice(end);
}

/// A line is none that a relay could have stored.
pub(crate) struct Damaged;

impl From<Error> for Damaged {
    fn from(_: Error) -> Self {
        Self
    }
}

/// Turns stored lines into the encoding of one reader. They were verified on the way in, and are
/// not verified again. For SSE they are not even parsed.
pub(crate) struct Playback {
    reader: Reader,
    diagnostics: Diagnostics,
    frames: Frames,
}

/// All that changes while an item borrows the reader.
struct Frames {
    output: Output,
    compatibility: Compatibility,
    limits: Limits,
    phase: Phase,
    /// How many more frames the reader has already.
    to_skip: u64,
}

impl Playback {
    /// `phase` is that of the stream before the first line, and the first `to_skip` frames are
    /// left out.
    pub(crate) fn new(
        format: Format,
        limits: Limits,
        run_id: &str,
        phase: Phase,
        to_skip: u64,
    ) -> Self {
        let log = WarningLog::new("reader", Some(run_id));
        Self {
            reader: Reader::new(Format::Json, limits),
            diagnostics: Diagnostics::new(),
            frames: Frames {
                output: Output::new(Encoding::of(format), limits, log),
                compatibility: Compatibility::new(),
                limits,
                phase,
                to_skip,
            },
        }
    }

    pub(crate) fn phase(&self) -> Phase {
        self.frames.phase
    }

    /// Writes whole lines, and says how many there were.
    pub(crate) fn push(
        &mut self,
        lines: &[u8],
        is_requested: impl Fn(&str) -> bool,
    ) -> Result<u64, Damaged> {
        let (mut start, mut count) = (0, 0);
        let is_sse = self.frames.output.encoding == Encoding::Sse;
        for end in memchr_iter(b'\n', lines) {
            let line = &lines[start..end];
            let (text, event_end) = data_of(line).ok_or(Damaged)?;
            if is_sse {
                write_sse(&mut self.frames.output.bytes, text, event_end);
            } else if is_object(line) {
                self.reader.push(&lines[start..=end]);
                match self.frames.to_skip == 0 && self.frames.output.transcode(&mut self.reader) {
                    true => self.frames.phase = Phase::InsideRun,
                    false => self.convert(&is_requested)?,
                }
            } else {
                let nothing = Item::Open(crate::Json::Null);
                let mut item = read_alone(line, self.frames.limits).unwrap_or(nothing);
                self.frames.write(&mut item, &is_requested)?;
            }
            (start, count) = (end + 1, count + 1);
        }
        let Frames { phase, limits, .. } = &mut self.frames;
        if is_sse && let Some(after) = phase_after(lines, *limits, is_requested) {
            *phase = after;
        }
        Ok(count)
    }

    /// Writes what the reader holds back, which is an event that ends in half of a character.
    pub(crate) fn finish(&mut self, is_requested: impl Fn(&str) -> bool) -> Result<(), Damaged> {
        self.reader.finish();
        self.convert(&is_requested)
    }

    pub(crate) fn fail(&mut self, code: &str, message: &str) {
        // A reader that skips past the last frame has had this error before.
        if let Some(event) = self.frames.phase.failure(code, message)
            && take(&mut self.frames.to_skip) == 0
        {
            self.frames.output.encode_own(event);
        }
    }

    pub(crate) fn keep_alive(&mut self) -> Bytes {
        let output = &mut self.frames.output;
        match (output.encoding, self.frames.phase) {
            (Encoding::Sse, _) => output.copy(SSE_KEEP_ALIVE),
            (_, Phase::InsideRun) => output.encode_own(markers::keep_alive()),
            _ => {}
        }
        output.take()
    }

    pub(crate) fn take(&mut self) -> Bytes {
        let output = &mut self.frames.output;
        output.log.drain(&mut self.diagnostics);
        output.log.drain(&mut output.diagnostics);
        output.take()
    }

    fn convert(&mut self, is_requested: &impl Fn(&str) -> bool) -> Result<(), Damaged> {
        (self.reader).for_each(&mut self.diagnostics, |item, _| {
            self.frames.write(item, is_requested)
        })
    }
}

impl Frames {
    #[inline]
    fn write(
        &mut self,
        item: &mut Item<'_>,
        is_requested: &impl Fn(&str) -> bool,
    ) -> Result<(), Damaged> {
        let (start, output) = (self.output.bytes.len(), &mut self.output);
        self.compatibility.translate(item, &mut output.diagnostics);
        let is_carried = *item != Item::Done
            && output.encode(item, true, self.phase).is_ok()
            && output.bytes.len() > start;
        let phase = self.phase.after_item(item, is_carried, is_requested);
        if is_carried {
            // It is written.
        } else if self.phase == Phase::InsideRun && *item != Item::Done {
            (output.log).warn("sent a placeholder for an event that protobuf cannot carry");
            output.encode_own(markers::placeholder(item)?);
        } else {
            (output.log).warn("left out an event that protobuf cannot carry");
        }
        self.phase = phase;
        if self.to_skip > 0 && output.bytes.len() > start {
            output.bytes.truncate(start);
            self.to_skip -= 1;
        }
        Ok(())
    }
}
