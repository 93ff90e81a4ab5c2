use bytes::Bytes;

use super::json::Print;
use super::protobuf::Gap;
use super::{
    Document, Format, Item, Loss, NewerFrame, RETAINED_BYTES, UnknownFrame, frames, protobuf,
    transcode, wrapper,
};
use crate::pipeline::Repair;
use crate::value::text::{Scanner, Scratch, print};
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
    loss: Loss,
    limits: Limits,
    out: Vec<u8>,
}

impl Writer {
    /// An empty writer.
    pub fn new(format: Format, limits: Limits) -> Self {
        Self {
            format,
            loss: Loss::Refuse,
            limits,
            out: Vec::new(),
        }
    }

    /// Sets what becomes of data that [`Format::Frames`] cannot carry. By default it is refused.
    #[must_use]
    pub fn with_loss(self, loss: Loss) -> Self {
        Self { loss, ..self }
    }

    /// The format that it writes.
    #[inline]
    pub fn format(&self) -> Format {
        self.format
    }

    /// Appends an event. It fails past the size limit, and on a [`Loss`] that is not allowed.
    #[inline]
    pub fn write(&mut self, event: &Event<'_>, diagnostics: &mut Diagnostics) -> Result<(), Error> {
        if !self.format.is_frames() {
            return self.append(diagnostics, |out| event.print(out));
        }
        if frames::write_short(&mut self.out, &self.limits, event) {
            return Ok(());
        }
        if protobuf::gap(event) != Gap::None || wrapper::resembles(event) {
            return self.write_unfit(event, diagnostics);
        }
        match self.append(diagnostics, |out| protobuf::put(event, out)) {
            // Small numbers take five times the room in protobuf, so the JSON may still fit.
            Err(_) if self.format == Format::ExactFrames => self.write_unfit(event, diagnostics),
            written => written,
        }
    }

    /// Like [`write`](Self::write), but to the caller's buffer. The usual frame is written there
    /// directly, which saves a copy of it.
    #[cfg(feature = "framed")]
    pub(crate) fn write_to(
        &mut self,
        out: &mut bytes::BytesMut,
        event: &Event<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Error> {
        let start = out.len();
        if self.format.is_frames() {
            out.extend_from_slice(&[0; frames::HEADER]);
            if protobuf::put_if_whole(event, out)
                && let len = out.len() - start - frames::HEADER
                && self.is_usual_size(len, frames::HEADER + len)
            {
                out[start..][..frames::HEADER].copy_from_slice(&(len as u32).to_be_bytes());
                return Ok(());
            }
            out.truncate(start);
        }
        self.write(event, diagnostics)?;
        out.extend_from_slice(&self.out);
        self.clear();
        Ok(())
    }

    /// Appends an item as faithfully as the format allows.
    ///
    /// Text and [`Format::ExactFrames`] take open JSON as it is, while the standard binding has to
    /// enforce the schema on it, within the [`Loss`] that is allowed. Frames take unknown fields and
    /// frames as they are, while text skips them with a warning. `[DONE]` is always dropped.
    #[inline]
    pub fn write_item(
        &mut self,
        item: &Item<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Error> {
        match item {
            Item::Event(event) => self.write(event, diagnostics),
            Item::Loose(loose) if self.format.is_frames() && loose.is_settled() => {
                self.write(&loose.event, diagnostics)
            }
            other => self.write_general(other, diagnostics),
        }
    }

    /// Appends an item for a client that is to get what it would over SSE. The standard binding
    /// refuses one that is malformed.
    #[doc(hidden)]
    #[inline]
    pub fn write_as_sent(
        &mut self,
        item: &mut Item<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Error> {
        match (self.format, &*item) {
            (_, Item::Event(_)) => {}
            (Format::ExactFrames, Item::Done) => return self.write_wrapped("[DONE]", diagnostics),
            (Format::Frames, item) if item.is_heartbeat() => return Ok(()),
            // Protobuf has no null, and leaving one out loses nothing.
            (Format::Frames, _) => drop(Repair::NullOptionals.keeps(item, diagnostics)),
            _ => {}
        }
        self.write_item(item, diagnostics)
    }

    /// Appends the frame for the JSON text of a usual event in one pass, and says whether it was one.
    /// No start or end of a run is. The format must be binary.
    #[doc(hidden)]
    pub fn transcode_usual(&mut self, json: &str) -> bool {
        let (limits, arena) = (&self.limits.clone(), &bumpalo::Bump::new());
        json.len() <= limits.max_event_size()
            && Scratch::shared(|scratch| {
                let scanner = Scanner::new(json, limits, Some(arena), scratch);
                self.transcode_to_frame(|out| {
                    transcode::to_frame(scanner, out).filter(|len| *len == json.len())
                })
            })
            .is_some()
    }

    /// Appends the compact JSON of an event. The format must be text.
    #[cfg(feature = "server")]
    pub(crate) fn write_json(
        &mut self,
        json: &[u8],
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Error> {
        self.append(diagnostics, |out| {
            // With room for the line's end, a long text is not moved again.
            out.reserve(json.len() + 2);
            out.extend_from_slice(json);
        })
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
        let is_plain = wrapper::text_in(&self.out[start + frames::HEADER..]).is_none();
        self.keep_transcoded(start, len, result.filter(|_| is_plain))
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
        if result.is_some() && self.is_usual_size(len, self.out.len() - start) {
            return result;
        }
        self.out.truncate(start);
        None
    }

    /// Whether an event of `len` bytes, or `delimited` with what surrounds it, needs no error or warning.
    #[inline(always)]
    fn is_usual_size(&self, len: usize, delimited: usize) -> bool {
        len <= self.limits.max_event_size() && delimited <= OFFICIAL_CLIENT_LIMIT
    }

    /// Appends a frame for an event whose protobuf would not give it back as it is.
    #[inline(never)]
    fn write_unfit(
        &mut self,
        event: &Event<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Error> {
        match (self.format, protobuf::gap(event)) {
            (Format::ExactFrames, _) => self.write_wrapped(&event.to_json(), diagnostics),
            (_, Gap::Data) => self.write_frame(&self.loss.fit(event, diagnostics)?, diagnostics),
            _ => self.write_frame(event, diagnostics),
        }
    }

    /// Appends the frame of a wrapper around `text`, which need not be sound JSON.
    pub(crate) fn write_wrapped(
        &mut self,
        text: &str,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Error> {
        self.write_frame(&wrapper::wrap(text), diagnostics)
    }

    #[inline(never)]
    fn write_frame(
        &mut self,
        event: &Event<'_>,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Error> {
        self.append(diagnostics, |out| protobuf::put(event, out))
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
        let limits = &self.limits.clone();
        let enforced = match (item, self.format) {
            (Item::Done, _) => {
                diagnostics.warn(WarningKind::Done, "");
                return Ok(());
            }
            (Item::Open(json), Format::Sse | Format::Json) if is_typed(json) => {
                return self.append(diagnostics, |out| print::tree(out, json));
            }
            (Item::Loose(loose), Format::Sse | Format::Json) => {
                return self.append(diagnostics, |out| loose.print(out));
            }
            (Item::Loose(loose), Format::ExactFrames) => {
                return self.write_wrapped(&print::to_string(|out| loose.print(out)), diagnostics);
            }
            (Item::NewerFrame(frame), Format::Sse | Format::Json) => {
                frame.warn(diagnostics);
                return self.append(diagnostics, |out| print::tree(out, frame.json()));
            }
            (_, Format::Sse | Format::Json) => item.clone().enforce(limits, diagnostics)?,
            (
                Item::NewerFrame(NewerFrame { message, .. })
                | Item::UnknownFrame(UnknownFrame { message, .. }),
                format,
            ) => {
                if format == Format::Frames {
                    item.clone()
                        .enforce(limits, &mut diagnostics.for_this_event())?;
                }
                return self.append(diagnostics, |out| out.extend_from_slice(message));
            }
            (Item::Open(json), Format::ExactFrames) => {
                match Diagnostics::strictly(|own| Event::from_open(json.clone(), limits, own)) {
                    Ok(event) => Some(event),
                    Err(_) => return self.write_wrapped(&json.to_string(), diagnostics),
                }
            }
            _ => self.loss.enforce(item, limits, diagnostics)?,
        };
        enforced.map_or(Ok(()), |event| self.write(&event, diagnostics))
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
            Format::Frames | Format::ExactFrames => frames::write(out, &self.limits, put),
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
