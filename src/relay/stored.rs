//! The lines that a store keeps, one for each event, and their way back out to a reader.
//!
//! A line is a JSON object. A transparent relay also stores SSE blocks that are more or less than
//! that. Such a line has one of the two prefixes below, and then the block's lines without its
//! comments, with carriage returns between them.

use std::borrow::Cow;
use std::fmt::Write;
use std::mem::take;

use bytes::{Bytes, BytesMut};
use memchr::{memchr_iter, memmem, memrchr};
use serde::de::IgnoredAny;

use super::markers::{self, SSE_KEEP_ALIVE};
use super::output::Output;
use super::{Encoding, LARGE_EVENT_BYTES, Phase, WarningLog, split};
use crate::codec::{Format, Item, Reader, Writer};
use crate::pipeline::Compatibility;
use crate::{Diagnostics, Error, Event, Limits};

const BLOCK: &[u8] = b"block:";

/// The stream ended without this block's blank line. Some clients take such an event and others do
/// not, so it goes out the same way.
const UNTERMINATED: &[u8] = b"unterminated:";

/// What a relay has found in an SSE block.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    Item,
    Unreadable,
    Unterminated,
}

/// Stores an SSE block as it came. One that is no event to any client must not count, and is dropped.
pub(super) fn write_block(out: &mut BytesMut, block: &[u8], content: Content) {
    let lines = || split::lines(block).filter(|line| !line.starts_with(b":"));
    let (mut all, fields) = (lines(), [&b"id:"[..], b"event:", b"retry:"]);
    match (content, all.next().and_then(split::data_value), all.next()) {
        (Content::Item, Some(json), None) if is_object(json) => out.extend_from_slice(json),
        _ if lines().all(|line| fields.iter().any(|field| line.starts_with(field))) => return,
        _ => {
            let mut before = if content == Content::Unterminated {
                UNTERMINATED
            } else {
                BLOCK
            };
            for line in lines() {
                out.extend_from_slice(std::mem::replace(&mut before, b"\r"));
                out.extend_from_slice(line);
            }
        }
    }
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

/// Whether a line is a `RUN_STARTED`, sound or not.
pub(crate) fn starts_a_run(line: &[u8], limits: Limits) -> bool {
    read_alone(line, limits).is_some_and(|item| match &item {
        Item::Event(event) => matches!(event, Event::RunStarted(_)),
        _ => markers::member(&item, "type") == "RUN_STARTED",
    })
}

static RUN_EVENT: std::sync::LazyLock<memmem::Finder<'static>> =
    std::sync::LazyLock::new(|| memmem::Finder::new(b"\"RUN_"));

fn is_object(line: &[u8]) -> bool {
    line.starts_with(b"{") && line.ends_with(b"}")
}

fn read_alone(line: &[u8], limits: Limits) -> Option<Item<'static>> {
    let mut reader = Reader::new(Format::Sse, limits);
    to_sse(line, true, |piece| reader.push(piece)).ok()?;
    reader.finish_file();
    let item = reader.read(&mut Diagnostics::new()).ok()??;
    Some(item.into_owned())
}

/// Calls `write` with each piece of the SSE that a line stands for.
#[inline]
fn to_sse(line: &[u8], keeps_ids: bool, mut write: impl FnMut(&[u8])) -> Result<(), Damaged> {
    if is_object(line) {
        [b"data: ", line, b"\n\n"].into_iter().for_each(write);
        return Ok(());
    }
    let lines = line.strip_prefix(BLOCK).or(line.strip_prefix(UNTERMINATED));
    let is_id = |line: &&[u8]| *line == b"id" || line.starts_with(b"id:");
    for line in split::lines(lines.ok_or(Damaged)?).filter(|line| keeps_ids || !is_id(line)) {
        write(line);
        write(b"\n");
    }
    if line.starts_with(BLOCK) {
        write(b"\n");
    }
    Ok(())
}

/// A line as one JSON value, for a reader that has nothing else. An event that is no JSON object
/// has a placeholder.
pub(crate) fn to_json(line: &[u8]) -> Cow<'_, [u8]> {
    if is_object(line) {
        return line.into();
    }
    let block = line.strip_prefix(BLOCK).or(line.strip_prefix(UNTERMINATED));
    let data = split::lines(block.unwrap_or_default()).filter_map(split::data_value);
    let data = data.collect::<Vec<_>>().join(&b'\n');
    let is_json =
        str::from_utf8(&data).is_ok_and(|it| serde_json::from_str::<IgnoredAny>(it).is_ok());
    if is_json && is_object(data.trim_ascii()) {
        return data.into();
    }
    let placeholder = markers::placeholder(&Item::Open(crate::Json::Null));
    (placeholder.map(|event| event.to_json().into_bytes().into())).unwrap_or(b"{}".into())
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
    /// The SSE of one line, on its way to `reader`.
    sse: Vec<u8>,
    /// The `id` of the last SSE event, if they have ours in place of the agent's.
    last_id: Option<u64>,
    to: Destination,
}

/// The output and its state, which change while an item borrows the reader.
struct Destination {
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
            reader: Reader::new(Format::Sse, limits),
            sse: Vec::new(),
            last_id: None,
            diagnostics: Diagnostics::new(),
            to: Destination {
                output: Output::new(Encoding::of(format), limits, log),
                compatibility: Compatibility::new(),
                limits,
                phase,
                to_skip,
            },
        }
    }

    /// Gives each SSE event the number of events so far as its `id`, where `count` came before.
    pub(crate) fn with_ids_after(mut self, count: Option<u64>) -> Self {
        self.last_id = count.filter(|_| self.to.output.encoding == Encoding::Sse);
        self
    }

    pub(crate) fn phase(&self) -> Phase {
        self.to.phase
    }

    /// Writes whole lines, and says how many there were.
    pub(crate) fn push(
        &mut self,
        lines: &[u8],
        is_requested: impl Fn(&str) -> bool,
    ) -> Result<u64, Damaged> {
        let (mut start, mut count) = (0, 0);
        let is_sse = self.to.output.encoding == Encoding::Sse;
        for end in memchr_iter(b'\n', lines) {
            let line = &lines[start..end];
            if is_sse {
                let mut id = self.last_id.as_mut();
                let (keeps_ids, output) = (id.is_none(), &mut self.to.output);
                // The id waits for the first piece, since a damaged line has none.
                to_sse(line, keeps_ids, |piece| {
                    write_id(output, id.take());
                    output.copy(piece);
                })?;
            } else {
                to_sse(line, true, |piece| self.sse.extend_from_slice(piece))?;
                self.reader.push(&self.sse[..]);
                self.sse.clear();
                self.convert(is_object(line), &is_requested)?;
                if line.len() > LARGE_EVENT_BYTES {
                    self.reader.shrink();
                    self.sse = Vec::new();
                }
            }
            (start, count) = (end + 1, count + 1);
        }
        let Destination { phase, limits, .. } = &mut self.to;
        if is_sse && let Some(after) = phase_after(lines, *limits, is_requested) {
            *phase = after;
        }
        Ok(count)
    }

    /// Writes what the reader holds back, such as an event that ends in half of a character.
    pub(crate) fn finish(&mut self, is_requested: impl Fn(&str) -> bool) -> Result<(), Damaged> {
        self.reader.finish_file();
        self.convert(false, &is_requested)
    }

    /// Only an error that `counts` as an event of the run has an `id`.
    pub(crate) fn fail(&mut self, code: &str, message: &str, counts: bool) {
        // A reader that skips past the last frame has had this error before.
        if let Some(event) = self.to.phase.failure(code, message)
            && take(&mut self.to.to_skip) == 0
        {
            write_id(
                &mut self.to.output,
                self.last_id.as_mut().filter(|_| counts),
            );
            self.to.output.encode_own(event);
        }
    }

    pub(crate) fn keep_alive(&mut self) -> Bytes {
        let output = &mut self.to.output;
        match (output.encoding, self.to.phase) {
            (Encoding::Sse, _) => output.copy(SSE_KEEP_ALIVE),
            (_, Phase::InsideRun) => output.encode_own(markers::keep_alive()),
            _ => {}
        }
        output.take()
    }

    pub(crate) fn take(&mut self) -> Bytes {
        let output = &mut self.to.output;
        output.log.drain(&mut self.diagnostics);
        output.log.drain(&mut output.diagnostics);
        output.take()
    }

    /// Writes what the reader has ready as frames. Unless `is_json`, it may well be unreadable.
    #[inline]
    fn convert(
        &mut self,
        is_json: bool,
        is_requested: &impl Fn(&str) -> bool,
    ) -> Result<(), Damaged> {
        let to = &mut self.to;
        if to.to_skip == 0 && to.output.transcode(&mut self.reader) {
            to.phase = Phase::InsideRun;
            return Ok(());
        }
        let read = (self.reader).for_each(&mut self.diagnostics, |item, _| {
            to.write(item, is_requested)
        });
        if read.is_err() && !is_json {
            self.reader = Reader::new(Format::Sse, to.limits);
            return to.write(&mut Item::Open(crate::Json::Null), is_requested);
        }
        read
    }
}

/// Writes the id that follows `last`, if there is one.
#[inline]
fn write_id(output: &mut Output, last: Option<&mut u64>) {
    if let Some(id) = last {
        *id += 1;
        // Writing to memory cannot fail.
        let _ = writeln!(output.bytes, "id: {id}");
    }
}

impl Destination {
    #[inline]
    fn write(
        &mut self,
        item: &mut Item<'_>,
        is_requested: &impl Fn(&str) -> bool,
    ) -> Result<(), Damaged> {
        let (start, output) = (self.output.bytes.len(), &mut self.output);
        self.compatibility.translate(item, &mut output.diagnostics);
        let is_carried = *item != Item::Done
            && (output.encode(item, true, self.phase).is_ok()
                || output.encode_sound_members(item, &self.limits))
            && output.bytes.len() > start;
        let before = self.phase;
        self.phase = before.after_item(item, is_carried, is_requested);
        if !is_carried && !output.encode_stand_in(item) {
            if before == Phase::InsideRun && *item != Item::Done {
                (output.log).warn("sent a placeholder for an event that protobuf cannot carry");
                output.encode_own(markers::placeholder(item)?);
            } else {
                (output.log).warn("left out an event that protobuf cannot carry");
            }
        }
        if self.to_skip > 0 && output.bytes.len() > start {
            output.bytes.truncate(start);
            self.to_skip -= 1;
        }
        Ok(())
    }
}
