//! The lines that a store keeps, one for each event.
//!
//! A line is a JSON object. A transparent relay also stores SSE blocks that are more or less than
//! that. Such a line has one of the two prefixes below, and then the block's lines without its
//! comments, with carriage returns between them.

use std::borrow::Cow;

use bytes::BytesMut;
use memchr::{memmem, memrchr};
use serde::de::IgnoredAny;

use super::output::Output;
use crate::binding::peek::{event_type, started_run};
use crate::codec::{Format, Item, Reader};
use crate::event::RawEvent;
use crate::server::phase::Phase;
use crate::{Diagnostics, Error, Event, Limits, Value, sse};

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
    let lines = || sse::lines(block).filter(|line| !line.starts_with(b":"));
    let (mut all, fields) = (lines(), [&b"id:"[..], b"event:", b"retry:"]);
    match (content, all.next().and_then(sse::data_value), all.next()) {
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

/// Stores an event of an unknown type, so that it counts the same in every format.
pub(super) fn write_unknown(
    output: &mut Output,
    item: &mut Item<'_>,
    phase: Phase,
) -> Result<(), Error> {
    if phase != Phase::InsideRun {
        // Its placeholder would be fatal here, and without one the counts would differ.
        output
            .log
            .warn("dropped an unknown event from outside a run");
        Ok(())
    } else if let Item::UnknownFrame(_) = item {
        (output.log).warn("stored a placeholder for an unknown protobuf event");
        output.encode(&mut placeholder(event_type(item))?.into())
    } else {
        output.encode(item)
    }
}

/// Stands for an event that a format has no place for, so that all formats count the same.
pub(super) fn placeholder(event_type: &str) -> Result<Event<'static>, Error> {
    let event = Value::from_serde(&serde_json::json!({"type": event_type}))?;
    Ok(RawEvent::new(event)
        .with_source("agui-wire.placeholder")
        .into())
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
    Some(item.map_or(inside, |item| inside.after_item(&item, is_requested)))
}

/// Whether a line is a `RUN_STARTED`, sound or not.
pub(crate) fn starts_a_run(line: &[u8], limits: Limits) -> bool {
    read_alone(line, limits).is_some_and(|item| started_run(&item).is_some())
}

static RUN_EVENT: std::sync::LazyLock<memmem::Finder<'static>> =
    std::sync::LazyLock::new(|| memmem::Finder::new(b"\"RUN_"));

pub(super) fn is_object(line: &[u8]) -> bool {
    line.starts_with(b"{") && line.ends_with(b"}")
}

/// Lends `handle` each item of these lines that can be read.
pub(crate) fn for_each_item(
    lines: &[u8],
    limits: Limits,
    mut handle: impl FnMut(&mut Item<'_>, &mut Diagnostics),
) {
    const BYTES_AT_ONCE: usize = 16 << 10;
    let (mut reader, mut sse) = (Reader::new(Format::Sse, limits), Vec::new());
    let (diagnostics, mut start) = (&mut Diagnostics::new(), 0);
    for end in memchr::memchr_iter(b'\n', lines) {
        let line = &lines[std::mem::replace(&mut start, end + 1)..end];
        let _ = to_sse(line, false, |it| sse.extend_from_slice(it));
        // The relay has read each plain object. Any other line may fail the reader, and so comes last.
        if is_object(line) && sse.len() < BYTES_AT_ONCE && start < lines.len() {
            continue;
        }
        reader.push(&sse[..]);
        sse.clear();
        if start == lines.len() {
            reader.finish_file();
        }
        let read = reader.for_each(diagnostics, |item, diagnostics| {
            handle(item, diagnostics);
            Ok::<_, Error>(())
        });
        if read.is_err() {
            reader = Reader::new(Format::Sse, limits);
        }
    }
}

/// Whether any of these lines may be a `RUN_FINISHED` or a `RUN_ERROR`.
#[inline]
pub(crate) fn may_end_a_run(lines: &[u8]) -> bool {
    (RUN_EVENT.find_iter(lines)).any(|at| !lines[at..].starts_with(b"\"RUN_STARTED"))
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
pub(super) fn to_sse(
    line: &[u8],
    keeps_ids: bool,
    mut write: impl FnMut(&[u8]),
) -> Result<(), Damaged> {
    if is_object(line) {
        [b"data: ", line, b"\n\n"].into_iter().for_each(write);
        return Ok(());
    }
    let lines = line.strip_prefix(BLOCK).or(line.strip_prefix(UNTERMINATED));
    let is_id = |line: &&[u8]| *line == b"id" || line.starts_with(b"id:");
    for line in sse::lines(lines.ok_or(Damaged)?).filter(|line| keeps_ids || !is_id(line)) {
        write(line);
        write(b"\n");
    }
    if line.starts_with(BLOCK) {
        write(b"\n");
    }
    Ok(())
}

/// A line as one JSON object, for a reader that has nothing else. `None` for `[DONE]` and for a
/// heartbeat, which say nothing. Any other event that is no JSON object has a placeholder.
pub(crate) fn to_json(line: &[u8]) -> Option<Cow<'_, [u8]>> {
    let block = line.strip_prefix(BLOCK).or(line.strip_prefix(UNTERMINATED));
    let data = match block {
        Some(block) => sse::data(block)?,
        None => line.into(),
    };
    let is_json =
        || str::from_utf8(&data).is_ok_and(|it| serde_json::from_str::<IgnoredAny>(it).is_ok());
    match data.trim_ascii() {
        b"" | b"[DONE]" => None,
        [b'{', members @ .., b'}'] if members.trim_ascii().is_empty() => None,
        [b'{', .., b'}'] if block.is_none() || is_json() => Some(data),
        _ => Some(placeholder_json("").into()),
    }
}

pub(crate) fn placeholder_json(event_type: &str) -> Vec<u8> {
    let placeholder = placeholder(event_type).map(|event| event.to_json());
    placeholder.unwrap_or_else(|_| "{}".into()).into()
}

/// A line is none that a relay could have stored.
pub(crate) struct Damaged;

impl From<Error> for Damaged {
    fn from(_: Error) -> Self {
        Self
    }
}
