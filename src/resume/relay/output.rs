//! What a relay has written and its reader has not yet taken.

use bytes::{Bytes, BytesMut};

use super::Policy;
use crate::codec::{Format, Item, Reader, Writer};
use crate::server::log::WarningLog;
use crate::{Diagnostics, Error, Event, sse};

/// A buffer that has held more than this is not kept, so that an idle stream holds little.
const RETAINED_BYTES: usize = 2 << 10;

/// The format of the lines that a store keeps, which [`stored`](super::stored) describes.
pub(crate) const STORED: Format = Format::Json;

pub(super) struct Output {
    pub(super) bytes: BytesMut,
    /// These are the warnings of what was changed or lost, which are all logged.
    pub(super) diagnostics: Diagnostics,
    pub(super) log: WarningLog,
    writer: Writer,
}

impl Output {
    pub(super) fn new(format: Format, policy: &Policy, log: WarningLog) -> Self {
        Self {
            bytes: BytesMut::new(),
            diagnostics: Diagnostics::new(),
            log,
            writer: writer(format, policy),
        }
    }

    #[inline]
    pub(super) fn format(&self) -> Format {
        self.writer.format()
    }

    pub(super) fn set_format(&mut self, format: Format, policy: &Policy) {
        self.writer = writer(format, policy);
    }

    /// Whether the bytes of an event in the format `source` can be written as they are.
    #[inline]
    pub(super) fn can_copy(&self, source: Format) -> bool {
        self.format() == source || (self.format(), source) == (STORED, Format::Sse)
    }

    #[inline]
    pub(super) fn copy(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Copies the event of a sound block, without its other SSE fields. It is false, and writes
    /// nothing, unless the event is on one line and begins with its type, as all of ours do.
    #[inline]
    pub(super) fn copy_event(&mut self, block: &[u8]) -> bool {
        let (before, after): (&[u8], &[u8]) = match self.format() {
            Format::Sse => (b"data: ", b"\n\n"),
            STORED => (b"", b"\n"),
            Format::Frames | Format::ExactFrames => {
                self.copy(block);
                return true;
            }
        };
        let mut lines = sse::lines(block);
        let json = lines.next().and_then(sse::data_value);
        let (Some(json), None) = (
            json.filter(|it| it.starts_with(b"{\"type\":")),
            lines.next(),
        ) else {
            return false;
        };
        for part in [before, json.trim_ascii_end(), after] {
            self.copy(part);
        }
        true
    }

    /// Encodes an item anew. The standard binding refuses one that is malformed, or would be rounded.
    #[inline]
    pub(super) fn encode(&mut self, item: &mut Item<'_>) -> Result<(), Error> {
        self.writer.write_as_sent(item, &mut self.diagnostics)?;
        self.empty_writer();
        Ok(())
    }

    /// Passes on an SSE event in which no item could be read, for `error`. Only our own binding can
    /// carry its text, and so lets the client find the same fault as over SSE.
    /// The standard binding leaves out one with no data, which is a heartbeat.
    #[cold]
    pub(super) fn encode_unreadable(&mut self, event: &[u8], error: Error) -> Result<(), Error> {
        let data = sse::data(event);
        match (self.format(), data.as_deref().map(str::from_utf8)) {
            (Format::ExactFrames, Some(Ok(text))) => self.wrap(text),
            (Format::Frames, Some(Ok(text))) if text.trim_ascii().is_empty() => Ok(()),
            _ => Err(error),
        }
    }

    #[cold]
    fn wrap(&mut self, text: &str) -> Result<(), Error> {
        self.writer.write_wrapped(text, &mut self.diagnostics)?;
        self.empty_writer();
        Ok(())
    }

    /// Converts the usual events that `reader` has ready without building them, and says whether
    /// there were any. None of them starts or ends a run.
    #[inline]
    pub(super) fn transcode(&mut self, reader: &mut Reader) -> bool {
        let count = reader.transcode_usual(&mut self.writer, &mut self.diagnostics);
        self.empty_writer();
        count > 0
    }

    #[inline]
    fn empty_writer(&mut self) {
        self.bytes.extend_from_slice(self.writer.as_bytes());
        match self.writer.as_bytes().len() > RETAINED_BYTES {
            true => drop(self.writer.take()),
            false => self.writer.clear(),
        }
    }

    /// Only a size limit that is too small for any run could refuse one of our own events.
    pub(super) fn encode_own(&mut self, event: Event<'_>) {
        if let Err(error) = self.encode(&mut event.into()) {
            tracing::error!("{error}");
        }
    }

    #[inline]
    pub(super) fn take(&mut self) -> Bytes {
        match self.bytes.len() > RETAINED_BYTES {
            true => std::mem::take(&mut self.bytes).freeze(),
            false => self.bytes.split().freeze(),
        }
    }
}

fn writer(format: Format, policy: &Policy) -> Writer {
    Writer::new(format, policy.limits).with_loss(policy.loss)
}
