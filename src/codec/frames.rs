//! Length-prefixed frames.

use super::arena::Arena;
use super::{End, Item, RETAINED_BYTES, Writer, protobuf, text, transcode, wrapper};
use crate::{Diagnostics, Error, Event, Limit, Limits, Position};

pub(super) const HEADER: usize = size_of::<u32>();

/// Appends a frame whose message `put` writes. The length is filled in afterwards.
#[inline(always)]
pub(super) fn write(
    out: &mut Vec<u8>,
    limits: &Limits,
    put: impl FnOnce(&mut Vec<u8>),
) -> Result<(), Error> {
    let start = out.len();
    out.extend_from_slice(&[0; HEADER]);
    put(out);
    let len = out.len() - start - HEADER;
    if len > limits.max_event_size() {
        out.truncate(start);
        return Err(Error::limit(Limit::EventSize, limits));
    }
    out[start..start + HEADER].copy_from_slice(&(len as u32).to_be_bytes());
    Ok(())
}

/// Appends the frame of a [short](protobuf::put_short) event, and says whether it was one.
#[inline(always)]
pub(super) fn write_short(out: &mut Vec<u8>, limits: &Limits, event: &Event<'_>) -> bool {
    let start = out.len();
    out.extend_from_slice(&[0; HEADER + protobuf::ROOM]);
    let mut end = start;
    if let Some([_, _, _, low_byte, room @ ..]) =
        out.last_chunk_mut::<{ HEADER + protobuf::ROOM }>()
        && let Some(len) = protobuf::put_short(event, room)
        && len <= limits.max_event_size()
    {
        *low_byte = len as u8;
        end += HEADER + len;
    }
    out.truncate(end);
    end > start
}

#[derive(Debug, Default)]
pub(super) struct FrameReader {
    /// Grows as bytes arrive, never from a declared length.
    buffer: Vec<u8>,
    /// Where the next frame starts in the buffer.
    start: usize,
    /// How much of the stream came before the buffer.
    discarded: u64,
    frames: u64,
    unwraps: bool,
    /// For the events that come out of wrappers.
    arena: Arena,
}

impl FrameReader {
    pub(super) fn new(unwraps: bool) -> Self {
        Self {
            unwraps,
            ..Self::default()
        }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.compact(RETAINED_BYTES, bytes.len());
        self.buffer.extend_from_slice(bytes);
    }

    /// Frees a buffer of over `retained` bytes, unless the `coming` bytes would need it.
    #[inline]
    pub(super) fn compact(&mut self, retained: usize, coming: usize) {
        if self.start >= self.buffer.len() / 2 {
            self.buffer.drain(..self.start);
            self.discarded += std::mem::take(&mut self.start) as u64;
            if self.buffer.capacity() > retained.max(4 * (self.buffer.len() + coming)) {
                self.buffer.shrink_to_fit();
                self.arena = Arena::default();
            }
        }
    }

    #[inline(always)]
    pub(super) fn read(
        &mut self,
        end: End,
        limits: &Limits,
        diagnostics: &mut Diagnostics,
        failure: &mut Option<Error>,
    ) -> Result<Option<Item<'_>>, Error> {
        let rest = &self.buffer[self.start..];
        let offset = self.discarded + self.start as u64;
        let position = Position::of_event(self.frames + 1).at_byte(offset);
        let Some(message) = first_message(rest, limits) else {
            return match no_frame(rest, end, limits) {
                Some(error) => Err(failure.insert(error.with_position(position)).clone()),
                None => Ok(None),
            };
        };
        self.start += HEADER + message.len();
        self.frames += 1;
        diagnostics.set_position(position);
        if self.unwraps
            && let Some(json) = wrapper::text_in(message)
        {
            let item = text::read_document(json, Some(self.arena.reset()), limits, diagnostics);
            return item
                .map(Some)
                .map_err(|error| failure.insert(error).clone());
        }
        let offset = offset + HEADER as u64;
        protobuf::BothLanes {
            message,
            offset,
            limits,
            diagnostics,
            failure,
        }
        .decode()
    }

    /// Transcodes frames until one is declined or incomplete, and says how many they were.
    pub(super) fn transcode(
        &mut self,
        writer: &mut Writer,
        limits: &Limits,
        diagnostics: &mut Diagnostics,
    ) -> usize {
        let (buffer, mut count, mut last_start) = (&self.buffer[..], 0, 0);
        while let Some(message) = first_message(&buffer[self.start..], limits)
            && !(self.unwraps && wrapper::text_in(message).is_some())
            && let Some(()) =
                writer.transcode_to_line(|out| transcode::to_json(message, buffer, limits, out))
        {
            (count, last_start) = (count + 1, self.start);
            self.start += HEADER + message.len();
        }
        if count > 0 {
            self.frames += count as u64;
            let offset = self.discarded + last_start as u64;
            diagnostics.set_position(Position::of_event(self.frames).at_byte(offset));
        }
        count
    }
}

/// The message of the frame that `bytes` start with, if it is whole and within the limit.
#[inline(always)]
fn first_message<'b>(bytes: &'b [u8], limits: &Limits) -> Option<&'b [u8]> {
    let (header, body) = bytes.split_first_chunk()?;
    let len = u32::from_be_bytes(*header) as usize;
    body.get(..len).filter(|_| len <= limits.max_event_size())
}

/// Why `rest` will never start with a frame. `None` if it only needs more bytes, or is a clean end.
fn no_frame(rest: &[u8], end: End, limits: &Limits) -> Option<Error> {
    let Some((header, body)) = rest.split_first_chunk::<HEADER>() else {
        return (end != End::NotYet && !rest.is_empty())
            .then(|| Error::truncated("the length of a frame"));
    };
    let len = u32::from_be_bytes(*header);
    if len as usize > limits.max_event_size() {
        let is_text = header
            .iter()
            .all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
        let guess = if is_text {
            ", but its length reads as text, so this may be SSE or JSON"
        } else {
            ""
        };
        return Some(
            Error::limit(Limit::EventSize, limits)
                .with_hint(format!("the frame declares {len} bytes{guess}")),
        );
    }
    (end != End::NotYet)
        .then(|| Error::truncated(format!("a frame, after {} of its {len} bytes", body.len())))
}
