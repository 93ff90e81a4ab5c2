use bytes::Bytes;

use super::json::Print;
use super::{Format, Item, RETAINED_BYTES, frames, protobuf};
use crate::value::text::print;
use crate::{Diagnostics, Error, Event, Json, Limit, Limits, WarningKind};

/// The most that the official client reads in one frame or SSE event.
const OFFICIAL_CLIENT_LIMIT: usize = 10 << 20;

/// Gathers events as bytes, to be sent in one write.
///
/// An event is written whole or not at all. Errors and warnings have the position that
/// `diagnostics` holds.
///
/// ```
/// use agui_wire::codec::{Format, Writer};
/// use agui_wire::{Diagnostics, Event, Limits};
///
/// let mut writer = Writer::new(Format::Sse, Limits::default());
/// writer.write(&Event::step_started("plan"), &mut Diagnostics::new())?;
/// assert_eq!(writer.take(), "data: {\"type\":\"STEP_STARTED\",\"stepName\":\"plan\"}\n\n");
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Debug)]
pub struct Writer {
    format: Format,
    limits: Limits,
    out: Vec<u8>,
}

impl Writer {
    /// An empty writer.
    pub fn new(format: Format, limits: Limits) -> Self {
        Self {
            format,
            limits,
            out: Vec::new(),
        }
    }

    /// The format that it writes.
    #[inline]
    pub fn format(&self) -> Format {
        self.format
    }

    /// Appends an event. It fails only past the size limit.
    #[inline]
    pub fn write(&mut self, event: &Event<'_>, diagnostics: &mut Diagnostics) -> Result<(), Error> {
        if self.format != Format::Frames {
            return self.append(diagnostics, |out| event.print(out));
        }
        if let Some(member) = protobuf::lost_member(event) {
            diagnostics.warn(WarningKind::NotCarried { member }, "");
        }
        self.append(diagnostics, |out| event.encode(out))
    }

    /// Appends an item as faithfully as the format allows, and warns of whatever it cannot carry.
    ///
    /// Text takes open JSON as it is, while frames have to enforce the schema on it. Frames take an
    /// unknown frame as it is, while text has to skip it. `[DONE]` is always dropped.
    #[inline]
    pub fn write_item(
        &mut self,
        item: &Item<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Error> {
        match item {
            Item::Event(event) => self.write(event, diagnostics),
            other => self.write_general(other, diagnostics),
        }
    }

    /// What has been written and not yet taken.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.out
    }

    /// Forgets what has been written, and keeps the buffer for what comes next.
    #[inline]
    pub fn clear(&mut self) {
        self.out.clear();
        self.out.shrink_to(RETAINED_BYTES);
    }

    /// Takes what has been written, with the buffer.
    pub fn take(&mut self) -> Bytes {
        std::mem::take(&mut self.out).into()
    }

    /// Appends a frame around the message that `transcode` writes, unless that declines.
    #[inline(always)]
    pub(super) fn transcode_to_frame<T>(
        &mut self,
        transcode: impl FnOnce(&mut Vec<u8>) -> Option<T>,
    ) -> Option<T> {
        let start = self.out.len();
        self.out.extend_from_slice(&[0; frames::HEADER]);
        let result = transcode(&mut self.out);
        let len = self.out.len() - start - frames::HEADER;
        self.out[start..][..frames::HEADER].copy_from_slice(&(len as u32).to_be_bytes());
        self.keep_transcoded(start, len, result)
    }

    /// Appends a line with the JSON that `transcode` writes, unless that declines.
    #[inline(always)]
    pub(super) fn transcode_to_line(
        &mut self,
        transcode: impl FnOnce(&mut Vec<u8>) -> Option<()>,
    ) -> Option<()> {
        let (start, is_sse) = (self.out.len(), self.format == Format::Sse);
        let text_start = begin_line(&mut self.out, is_sse);
        let result = transcode(&mut self.out);
        let len = self.out.len() - text_start;
        end_line(&mut self.out, is_sse);
        self.keep_transcoded(start, len, result)
    }

    /// Takes an event back if it was declined, or is so large that [`write`](Self::write) would
    /// have something to say.
    #[inline(always)]
    fn keep_transcoded<T>(&mut self, start: usize, len: usize, result: Option<T>) -> Option<T> {
        let fits =
            len <= self.limits.max_event_size() && self.out.len() - start <= OFFICIAL_CLIENT_LIMIT;
        if result.is_some() && fits {
            return result;
        }
        self.out.truncate(start);
        None
    }

    fn write_general(
        &mut self,
        item: &Item<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Error> {
        let is_typed = |json: &Json| {
            json.get("type")
                .and_then(Json::as_str)
                .is_some_and(|name| !name.is_empty())
        };
        match (item, self.format) {
            (Item::Open(json), Format::Sse | Format::Json) if is_typed(json) => {
                self.append(diagnostics, |out| print::tree(out, json))
            }
            (Item::UnknownFrame(frame), Format::Frames) => {
                self.append(diagnostics, |out| out.extend_from_slice(frame.as_bytes()))
            }
            (Item::Done, _) => {
                diagnostics.warn(WarningKind::Done, "");
                Ok(())
            }
            _ => match item.clone().enforce(&self.limits, diagnostics)? {
                Some(event) => self.write(&event, diagnostics),
                None => Ok(()),
            },
        }
    }

    /// Puts the format's delimiters around what `put` writes.
    #[inline(always)]
    fn append(
        &mut self,
        diagnostics: &mut Diagnostics,
        put: impl FnOnce(&mut Vec<u8>),
    ) -> Result<(), Error> {
        let (start, out) = (self.out.len(), &mut self.out);
        let written = match self.format {
            Format::Frames => frames::write(out, &self.limits, put),
            Format::Sse | Format::Json => {
                write_line(out, self.format == Format::Sse, &self.limits, put)
            }
        };
        if out.len() - start > OFFICIAL_CLIENT_LIMIT && self.format != Format::Json {
            diagnostics.warn(WarningKind::LargeEvent, "");
        }
        written.map_err(|error| error.with_position(diagnostics.position()))
    }
}

#[inline(always)]
fn write_line(
    out: &mut Vec<u8>,
    is_sse: bool,
    limits: &Limits,
    put: impl FnOnce(&mut Vec<u8>),
) -> Result<(), Error> {
    let start = out.len();
    let text_start = begin_line(out, is_sse);
    put(out);
    if out.len() - text_start > limits.max_event_size() {
        out.truncate(start);
        return Err(Error::limit(Limit::EventSize, limits));
    }
    end_line(out, is_sse);
    Ok(())
}

/// Gives the offset at which the line's JSON will start.
#[inline(always)]
fn begin_line(out: &mut Vec<u8>, is_sse: bool) -> usize {
    if is_sse {
        out.extend_from_slice(b"data: ");
    }
    out.len()
}

#[inline(always)]
fn end_line(out: &mut Vec<u8>, is_sse: bool) {
    out.push(b'\n');
    if is_sse {
        out.push(b'\n');
    }
}
