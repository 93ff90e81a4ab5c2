use bytes::Buf;

use super::frames::FrameReader;
use super::text::TextReader;
use super::{End, Format, Item, Writer};
use crate::{Diagnostics, Error, Limits};

/// Reads a stream of events from bytes that arrive in pieces. How they are split makes no difference.
///
/// Call [`push`](Self::push) with each piece, then [`read`](Self::read) until it gives `None`. When
/// the input ends, call [`finish`](Self::finish) and read again, which delivers what was held back
/// and reports an end inside an event. After an error, every read gives that error.
///
/// Items borrow from the reader, so a token event costs no allocation. Keep one past the next call
/// with [`Item::into_owned`].
///
/// ```
/// use agui_wire::codec::{Format, Reader};
/// use agui_wire::{Diagnostics, Event, Limits};
///
/// let (event, mut frame) = (Event::step_started("plan"), Vec::new());
/// event.encode_frame(&mut frame)?;
///
/// let (mut reader, diagnostics) = (Reader::new(Format::Frames, Limits::default()), &mut Diagnostics::new());
/// reader.push(&frame[..]);
/// reader.push(&frame[..6]);
/// assert_eq!(reader.read(diagnostics)?, Some(event.into()));
/// assert_eq!(reader.read(diagnostics)?, None);
/// reader.finish();
/// assert!(reader.read(diagnostics).unwrap_err().is_truncated());
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Debug)]
pub struct Reader {
    source: Source,
    limits: Limits,
    end: End,
    failure: Option<Error>,
}

#[derive(Debug)]
enum Source {
    Frames(FrameReader),
    Text(Box<TextReader>),
}

impl Reader {
    /// A reader at the start of a stream.
    pub fn new(format: Format, limits: Limits) -> Self {
        let source = match format {
            Format::Frames => Source::Frames(FrameReader::new(false)),
            Format::ExactFrames => Source::Frames(FrameReader::new(true)),
            Format::Sse => Source::Text(Box::new(TextReader::sse())),
            Format::Json => Source::Text(Box::new(TextReader::json())),
        };
        Self {
            source,
            limits,
            end: End::NotYet,
            failure: None,
        }
    }

    /// Adds the next piece of the input.
    pub fn push(&mut self, mut bytes: impl Buf) {
        while bytes.has_remaining() && self.failure.is_none() {
            let chunk = bytes.chunk();
            match &mut self.source {
                Source::Frames(frames) => frames.push(chunk),
                Source::Text(text) => text.push(chunk),
            }
            bytes.advance(chunk.len());
        }
    }

    /// Frees what large events have needed. Otherwise that waits for the next piece, and some
    /// megabytes are kept, which is too much for a server with many quiet streams.
    #[cfg(feature = "resume")]
    pub(crate) fn shrink(&mut self) {
        match &mut self.source {
            Source::Frames(frames) => frames.compact(0, 0),
            Source::Text(text) => text.compact(0, 0),
        }
    }

    /// Marks the end of a stream.
    pub fn finish(&mut self) {
        self.end = End::Stream;
    }

    /// Marks the end of a file, in which a complete last SSE event needs no blank line after it.
    pub fn finish_file(&mut self) {
        self.end = End::File;
    }

    /// Reads every item that is ready, and lends each to `handle`. Since no item is moved, this is
    /// the fastest way to read.
    #[inline]
    pub fn for_each<E: From<Error>>(
        &mut self,
        diagnostics: &mut Diagnostics,
        mut handle: impl FnMut(&mut Item<'_>, &mut Diagnostics) -> Result<(), E>,
    ) -> Result<(), E> {
        loop {
            match &mut self.read(diagnostics) {
                Ok(Some(item)) => handle(item, diagnostics)?,
                Ok(None) => return Ok(()),
                Err(error) => return Err(error.clone().into()),
            }
        }
    }

    /// Writes every item that is ready to `writer`, and says how many events that wrote.
    ///
    /// The bytes, warnings and errors are those of [`Writer::write_item`] for each item. But between
    /// frames and text, the usual event is converted in one pass and never built, so this is the
    /// fastest way to change a stream's format. From text to text, each number stays as it was
    /// written. As with `write_item`, order is not verified.
    ///
    /// ```
    /// use agui_wire::codec::{Format, Reader, Writer};
    /// use agui_wire::{Diagnostics, Limits};
    ///
    /// let mut reader = Reader::new(Format::Frames, Limits::default());
    /// let mut writer = Writer::new(Format::Json, Limits::default());
    /// reader.push(&b"\0\0\0\x09\x1a\x07\x0a\x02\x08\x02\x12\x01m"[..]);
    /// assert_eq!(reader.transcode(&mut writer, &mut Diagnostics::new())?, 1);
    /// assert_eq!(writer.take(), "{\"type\":\"TEXT_MESSAGE_END\",\"messageId\":\"m\"}\n");
    /// # Ok::<(), agui_wire::Error>(())
    /// ```
    pub fn transcode(
        &mut self,
        writer: &mut Writer,
        diagnostics: &mut Diagnostics,
    ) -> Result<usize, Error> {
        let mut events = 0;
        loop {
            events += self.transcode_usual(writer, diagnostics);
            let before = writer.as_bytes().len();
            match &self.read(diagnostics) {
                Ok(Some(item)) => writer.write_item(item, diagnostics)?,
                Ok(None) => return Ok(events),
                Err(error) => return Err(error.clone()),
            }
            events += usize::from(writer.as_bytes().len() > before);
        }
    }

    /// The one-pass part of [`transcode`](Self::transcode), for the program. It stops before any
    /// item that must be [`read`](Self::read), which includes every start and end of a run.
    #[doc(hidden)]
    pub fn transcode_usual(&mut self, writer: &mut Writer, diagnostics: &mut Diagnostics) -> usize {
        match (&mut self.source, writer.format()) {
            _ if self.failure.is_some() => 0,
            (Source::Frames(frames), Format::Sse | Format::Json) => {
                frames.transcode(writer, &self.limits, diagnostics)
            }
            (Source::Text(text), Format::Frames | Format::ExactFrames) => {
                text.transcode(writer, &self.limits, diagnostics)
            }
            (Source::Text(text), Format::Sse | Format::Json) => {
                text.keep_numbers();
                0
            }
            _ => 0,
        }
    }

    /// The next item, or `None` if it takes more input or there is no more. Its position is set in
    /// `diagnostics`.
    pub fn read(&mut self, diagnostics: &mut Diagnostics) -> Result<Option<Item<'_>>, Error> {
        if let Some(error) = &self.failure {
            return Err(error.clone());
        }
        match &mut self.source {
            Source::Frames(frames) => {
                frames.read(self.end, &self.limits, diagnostics, &mut self.failure)
            }
            Source::Text(text) => text.read(self.end, &self.limits, diagnostics, &mut self.failure),
        }
    }
}
