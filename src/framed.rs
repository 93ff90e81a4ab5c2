//! A [`tokio_util::codec`] pair, so that events run over any socket or pipe. The traits are
//! those of tokio-util 0.7.
//!
//! ```
//! use agui_wire::framed::{EventDecoder, EventEncoder};
//! use agui_wire::Event;
//! use futures_util::{SinkExt, TryStreamExt};
//! use tokio_util::codec::{FramedRead, FramedWrite};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
//! let (agent, application) = tokio::io::duplex(4096);
//! let mut sink = FramedWrite::new(agent, EventEncoder::default());
//! sink.send(Event::run_started("t", "r")).await?;
//! sink.send(Event::run_finished("t", "r")).await?;
//! drop(sink);
//!
//! let events: Vec<_> = FramedRead::new(application, EventDecoder::default()).try_collect().await?;
//! assert_eq!(events.len(), 2);
//! # Ok(()) }
//! ```
//!
//! A fault of the protocol is an [`io::Error`] that wraps an [`Error`]. Its kind is `UnexpectedEof`
//! for a stream that ends inside an event or a run, and otherwise `InvalidData`.

use std::collections::VecDeque;
use std::io;

use bytes::BytesMut;
use tokio_util::codec::{Decoder, Encoder};

use crate::codec::{Format, Reader, Writer};
use crate::pipeline::{Pipeline, Verifier};
use crate::{Diagnostics, Error, Event, Limits};

/// Writes events, and refuses one that is out of order. By default it writes frames.
///
/// ```
/// use agui_wire::{Event, Limits, codec::Format, framed::EventEncoder};
/// use tokio_util::codec::Encoder;
///
/// let (mut encoder, mut out) = (EventEncoder::new(Format::Sse, Limits::DEFAULT), Default::default());
/// assert!(encoder.encode(Event::text_message_end("m"), &mut out).is_err());
/// encoder.encode(Event::run_started("t", "r"), &mut out)?;
/// assert!(out.starts_with(br#"data: {"type":"RUN_STARTED""#));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct EventEncoder {
    writer: Writer,
    verifier: Verifier,
    diagnostics: Diagnostics,
    /// An event that was verified and then not written, after which the order is unknown.
    failure: Option<Error>,
}

impl EventEncoder {
    /// An encoder at the start of a stream.
    pub fn new(format: Format, limits: Limits) -> Self {
        Self {
            writer: Writer::new(format, limits),
            verifier: Verifier::new(limits),
            diagnostics: Diagnostics::new(),
            failure: None,
        }
    }

    /// The warnings so far.
    pub fn diagnostics(&self) -> &Diagnostics {
        &self.diagnostics
    }
}

impl Default for EventEncoder {
    fn default() -> Self {
        Self::new(Format::Frames, Limits::DEFAULT)
    }
}

impl Encoder<&Event<'_>> for EventEncoder {
    type Error = io::Error;

    /// After an event that is too large, `RUN_ERROR` must end its run.
    fn encode(&mut self, event: &Event<'_>, out: &mut BytesMut) -> io::Result<()> {
        match (&self.failure, event) {
            (None, _) => self.verifier.verify(event).map_err(wrap)?,
            // The verifier refuses it if what it counted in vain was a `RUN_ERROR` too.
            (Some(_), Event::RunError(_)) => _ = self.verifier.verify(event),
            (Some(failure), _) => return Err(wrap(failure.clone())),
        }
        let written = self.writer.write(event, &mut self.diagnostics);
        written.map_err(|error| wrap(self.failure.insert(error).clone()))?;
        self.failure = None;
        out.extend_from_slice(self.writer.as_bytes());
        self.writer.clear();
        Ok(())
    }
}

impl Encoder<Event<'_>> for EventEncoder {
    type Error = io::Error;

    fn encode(&mut self, event: Event<'_>, out: &mut BytesMut) -> io::Result<()> {
        self.encode(&event, out)
    }
}

/// Reads events through the whole [`Pipeline`]. By default it reads frames.
///
/// `RUN_ERROR` is an event like any other, since more runs may follow on one connection.
///
/// ```
/// use agui_wire::{Event, Limits, codec::Format, framed::EventDecoder};
/// use tokio_util::codec::Decoder;
///
/// let mut decoder = EventDecoder::new(Format::Sse, Limits::DEFAULT);
/// let mut bytes = "data: {\"type\":\"RUN_STARTED\",\"threadId\":\"t\",\"runId\":\"r\"}\n\n".into();
/// assert_eq!(decoder.decode(&mut bytes)?, Some(Event::run_started("t", "r")));
/// let cut = decoder.decode_eof(&mut bytes).unwrap_err();
/// assert_eq!(cut.kind(), std::io::ErrorKind::UnexpectedEof);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct EventDecoder {
    reader: Reader,
    pipeline: Pipeline,
    diagnostics: Diagnostics,
    ready: VecDeque<Event<'static>>,
    /// How the stream ended, which is told after the events before that.
    end: Option<Result<(), Error>>,
}

impl EventDecoder {
    /// A decoder at the start of a stream.
    pub fn new(format: Format, limits: Limits) -> Self {
        Self {
            reader: Reader::new(format, limits),
            pipeline: Pipeline::new(limits),
            diagnostics: Diagnostics::new(),
            ready: VecDeque::new(),
            end: None,
        }
    }

    /// Replaces the strict pipeline, to add middleware or repairs.
    #[must_use]
    pub fn with_pipeline(mut self, pipeline: Pipeline) -> Self {
        self.pipeline = pipeline;
        self
    }

    /// The warnings so far.
    pub fn diagnostics(&self) -> &Diagnostics {
        &self.diagnostics
    }

    fn next(&mut self, bytes: &mut BytesMut, is_end: bool) -> io::Result<Option<Event<'static>>> {
        self.reader.push(bytes);
        if is_end {
            self.reader.finish();
        }
        if self.end.is_none()
            && let Err(error) = self.fill(is_end)
        {
            self.end = Some(Err(error));
        }
        match (self.ready.pop_front(), &self.end) {
            (None, Some(Err(error))) => Err(wrap(error.clone())),
            (event, _) => Ok(event),
        }
    }

    fn fill(&mut self, is_end: bool) -> Result<(), Error> {
        while self.ready.is_empty() {
            let keep = |event: Event<'_>, _: &mut Diagnostics| {
                self.ready.push_back(event.into_owned());
                Ok(())
            };
            match self.reader.read(&mut self.diagnostics)? {
                Some(item) => self.pipeline.push(item, &mut self.diagnostics, keep)?,
                None if is_end => {
                    self.end = Some(self.pipeline.finish(&mut self.diagnostics, keep).map(drop));
                    break;
                }
                None => break,
            }
        }
        Ok(())
    }
}

impl Default for EventDecoder {
    fn default() -> Self {
        Self::new(Format::Frames, Limits::DEFAULT)
    }
}

impl Decoder for EventDecoder {
    type Item = Event<'static>;
    type Error = io::Error;

    fn decode(&mut self, bytes: &mut BytesMut) -> io::Result<Option<Self::Item>> {
        self.next(bytes, false)
    }

    fn decode_eof(&mut self, bytes: &mut BytesMut) -> io::Result<Option<Self::Item>> {
        self.next(bytes, true)
    }
}

fn wrap(error: Error) -> io::Error {
    match error.is_truncated() {
        true => io::Error::new(io::ErrorKind::UnexpectedEof, error),
        false => io::Error::new(io::ErrorKind::InvalidData, error),
    }
}
