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
//! Both sides check the order of events from the start of a run. A queue's consumer, or a producer
//! that takes a run over, begins elsewhere: see [`EventDecoder::mid_run`].
//!
//! Where both ends are this crate, give them [`Format::ExactFrames`], which also carries integers
//! beyond ±2^53. The standard frames refuse those.
//!
//! A fault of the protocol is an [`io::Error`] that wraps an [`Error`]. Its kind is `UnexpectedEof`
//! for a stream that ends inside an event or a run, and otherwise `InvalidData`.

use std::collections::VecDeque;
use std::io;

use bytes::BytesMut;
use tokio_util::codec::{Decoder, Encoder};

use crate::codec::{Format, Loss, Reader, Writer};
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

    /// Starts anywhere in a run, whose earlier events were written by another encoder. See
    /// [`Verifier::mid_run`] for what is then checked.
    #[must_use]
    pub fn mid_run(mut self) -> Self {
        self.verifier = self.verifier.mid_run();
        self
    }

    /// Says what becomes of an event that [`Format::Frames`] cannot carry. By default it is refused.
    #[must_use]
    pub fn with_loss(mut self, loss: Loss) -> Self {
        self.writer = self.writer.with_loss(loss);
        self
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

    /// After an event that is too large, or that the format cannot carry, `RUN_ERROR` must end its run.
    fn encode(&mut self, event: &Event<'_>, out: &mut BytesMut) -> io::Result<()> {
        match (&self.failure, event) {
            (None, _) => self.verifier.verify(event).map_err(wrap)?,
            // The verifier refuses it if what it counted in vain was a `RUN_ERROR` too.
            (Some(_), Event::RunError(_)) => _ = self.verifier.verify(event),
            (Some(failure), _) => return Err(wrap(failure.clone())),
        }
        let written = self.writer.write_to(out, event, &mut self.diagnostics);
        written.map_err(|error| wrap(self.failure.insert(error).clone()))?;
        self.failure = None;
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
    /// The events after the first that one item gave.
    ready: VecDeque<Event<'static>>,
    /// How the stream ended, which is told after the events before that.
    end: Option<Result<(), Error>>,
    /// Whether the input may be any part of a stream.
    is_mid_run: bool,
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
            is_mid_run: false,
        }
    }

    /// Replaces the strict pipeline, to add middleware or repairs.
    #[must_use]
    pub fn with_pipeline(mut self, pipeline: Pipeline) -> Self {
        self.pipeline = match self.is_mid_run {
            true => pipeline.mid_run(),
            false => pipeline,
        };
        self
    }

    /// Reads any part of a stream that starts and ends between two events, as a queue's consumer
    /// must.
    ///
    /// Until the run that it joined ends, content and ends may come for items whose start was not
    /// seen, and a chunk that needs an earlier one stays a chunk; see [`Verifier::mid_run`]. The
    /// input may also end inside a run, which [`is_run_open`](Self::is_run_open) then tells. An end
    /// inside an event is still an error.
    ///
    /// ```
    /// use agui_wire::Event;
    /// use agui_wire::framed::{EventDecoder, EventEncoder};
    /// use tokio_util::codec::{Decoder, Encoder};
    ///
    /// let (token, mut bytes) = (Event::text_message_content("m", "tide"), Default::default());
    /// EventEncoder::default().mid_run().encode(&token, &mut bytes)?;
    ///
    /// let mut decoder = EventDecoder::default().mid_run();
    /// assert_eq!(decoder.decode(&mut bytes)?, Some(token));
    /// assert_eq!(decoder.decode_eof(&mut bytes)?, None);
    /// assert!(decoder.is_run_open());
    /// # Ok::<(), std::io::Error>(())
    /// ```
    #[must_use]
    pub fn mid_run(mut self) -> Self {
        (self.pipeline, self.is_mid_run) = (self.pipeline.mid_run(), true);
        self
    }

    /// Whether the events that were read leave a run open.
    pub fn is_run_open(&self) -> bool {
        self.pipeline.verifier().is_run_open()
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
        let mut next = self.ready.pop_front();
        if self.end.is_none()
            && let Err(error) = self.fill(&mut next, is_end)
        {
            self.end = Some(Err(error));
        }
        match &self.end {
            Some(Err(error)) if next.is_none() => Err(wrap(error.clone())),
            _ => Ok(next),
        }
    }

    /// Moving an event costs as much as reading it, so each is lent until it is copied to `next`.
    fn fill(&mut self, next: &mut Option<Event<'static>>, is_end: bool) -> Result<(), Error> {
        while next.is_none() {
            let mut keep = |event: &Event<'_>, _: &mut Diagnostics| {
                match next {
                    None => _ = next.insert(event.to_static()),
                    Some(_) => self.ready.push_back(event.to_static()),
                }
                Ok(())
            };
            let diagnostics = &mut self.diagnostics;
            match &mut self.reader.read(diagnostics) {
                Ok(Some(item)) => self.pipeline.push_in_place(item, diagnostics, keep)?,
                Ok(None) if is_end => {
                    let ending = self.pipeline.finish(diagnostics, |it, own| keep(&it, own));
                    self.end = Some(match ending {
                        Err(cut) if self.is_mid_run && cut.is_truncated() => Ok(()),
                        ending => ending.map(drop),
                    });
                    break;
                }
                Ok(None) => break,
                Err(error) => return Err(error.clone()),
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
