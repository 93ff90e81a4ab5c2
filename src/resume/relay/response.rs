//! Makes a relay of an HTTP response, and drives it with that response's body.
//!
//! It has no task and no queue. Whoever wants the next batch polls it, and that polls the body.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::response::Parts;
use http_body_util::BodyDataStream;
use tokio::time::{Sleep, sleep};

use super::{Failure, Mode, Outcome, Relay, SourceError};
use crate::client::body::{Coding, Decompressed};
use crate::client::{self, BoxError, ErrorKind};
use crate::server::body::{Batch, EventSource};
use crate::server::{Run, SHUTDOWN};

/// Events that are ready together go on together, up to about this size.
const BATCH_BYTES: usize = 64 << 10;

/// How long an event waits for its blank line. Agents that write each line by itself may put an `id`
/// before that, and some never write one.
const BLANK_LINE_TIMEOUT: Duration = Duration::from_millis(20);

/// Hears what a relay does, for metrics and logs.
pub(crate) trait Observer: Send {
    /// `outcome` is present once the stream is closed. One that is dropped first has none.
    fn observe(&mut self, events: u64, violations: &[crate::Error], outcome: Option<Outcome>);
}

/// An extension of a request whose run is to be stored. A gateway relays the answer itself, under its
/// own policy, and leaves that relay here in place of a body.
#[derive(Clone, Default)]
pub(crate) struct RelaySlot(pub(crate) Arc<Mutex<Option<Relayed>>>);

/// A response on its way through a [`Relay`].
pub(crate) struct Relayed {
    input: Input,
    relay: Relay,
    cancellation: Cancellation,
    /// The wait for a blank line, and the number of events before the one that lacks it.
    blank_line: Option<(u64, Pin<Box<Sleep>>)>,
    has_sent: bool,
    /// Completes when the server ends its runs.
    pub(crate) shutdown: Option<BoxFuture<'static, ()>>,
    pub(crate) observer: Option<Box<dyn Observer>>,
}

enum Input {
    Body(Decompressed),
    /// The source inside a body of our own server.
    Events(Box<dyn EventSource>),
    Closed,
}

/// How the agent behind a response is cancelled.
enum Cancellation {
    ByHangingUp,
    /// The agent runs on our server, and closes its run itself within its grace.
    ByRun(Run),
    Begun,
}

impl Relayed {
    /// Relays any response. It fails if that has a content coding which we cannot undo.
    pub(crate) fn of_body<B>(head: &Parts, body: B, relay: Relay) -> Result<Self, client::Error>
    where
        B: http_body::Body<Error: Into<BoxError>> + Send + 'static,
    {
        let mut bytes = Decompressed::new(BodyDataStream::new(body), Coding::of(&head.headers)?);
        // A transparent relay passes on even what looks like an error page.
        bytes.may_be_html = relay.mode() == Mode::Strict;
        Ok(Self::new(Input::Body(bytes), head.extensions.get(), relay))
    }

    /// Relays a response of our own server, whose body has been taken apart.
    pub(crate) fn of_source(head: &Parts, source: Box<dyn EventSource>, mut relay: Relay) -> Self {
        relay.trust(source.verified_within());
        Self::new(Input::Events(source), head.extensions.get(), relay)
    }

    /// The events of a run that was cancelled before its agent had answered.
    pub(crate) fn cancelled(mut relay: Relay) -> Self {
        relay.cancel();
        Self::new(Input::Closed, None, relay)
    }

    fn new(input: Input, run: Option<&Run>, relay: Relay) -> Self {
        Self {
            input,
            relay,
            cancellation: (run.cloned()).map_or(Cancellation::ByHangingUp, Cancellation::ByRun),
            blank_line: None,
            has_sent: false,
            shutdown: None,
            observer: None,
        }
    }

    /// Asks for the run to finish as cancelled. The batches that close it follow.
    pub(crate) fn cancel_run(&mut self) {
        match std::mem::replace(&mut self.cancellation, Cancellation::Begun) {
            Cancellation::ByRun(run) => run.cancel(),
            _ => self.relay.cancel(),
        }
    }

    /// How many bytes at the end of the last batch are events that the relay added to close the run.
    pub(crate) fn closing_len(&self) -> usize {
        self.relay.closing_len()
    }

    /// Whether the source has sent anything since the last call, if only a keep-alive.
    pub(crate) fn has_sent(&mut self) -> bool {
        std::mem::take(&mut self.has_sent)
    }

    #[cold]
    fn poll_blank_line(&mut self, event: u64, cx: &mut Context<'_>) {
        self.blank_line.take_if(|(earlier, _)| *earlier != event);
        let wait = || (event, Box::pin(sleep(BLANK_LINE_TIMEOUT)));
        let (_, timeout) = self.blank_line.get_or_insert_with(wait);
        if timeout.as_mut().poll(cx).is_ready() {
            self.relay.end_open_event();
        }
    }

    /// Gives the relay the next piece of the input, or its end.
    #[inline]
    fn poll_feed(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let (relay, mut has_ended, mut error) = (&mut self.relay, false, None);
        match &mut self.input {
            Input::Body(body) => {
                let fed = ready!(body.poll_feed(cx, |bytes| match bytes {
                    Some(bytes) => relay.push(bytes),
                    None => has_ended = true,
                }));
                has_ended |= !matches!(fed, Ok(true));
                error = fed.err();
            }
            Input::Events(source) => {
                let batch = ready!(source.poll_batch(cx));
                relay.push_batch(&batch);
                has_ended = batch.is_last;
            }
            Input::Closed => has_ended = true,
        }
        self.has_sent = true;
        match (has_ended, &self.cancellation) {
            (false, _) => {}
            (true, Cancellation::Begun) => relay.cancel(),
            (true, _) => relay.end(error.as_ref().map(SourceError::from)),
        }
        Poll::Ready(())
    }
}

impl EventSource for Relayed {
    fn poll_batch(&mut self, cx: &mut Context<'_>) -> Poll<Batch> {
        while self.relay.outcome().is_none()
            && self.relay.len() < BATCH_BYTES
            && self.poll_feed(cx).is_ready()
        {}
        if let Some(event) = self.relay.open_event() {
            self.poll_blank_line(event, cx);
        }
        if let Some(shutdown) = &mut self.shutdown
            && shutdown.as_mut().poll(cx).is_ready()
        {
            self.shutdown = None;
            self.relay.stop(SHUTDOWN.0, SHUTDOWN.1);
        }
        let (outcome, (events, violations)) = (self.relay.outcome(), self.relay.report());
        if let Some(observer) = &mut self.observer
            && (events > 0 || !violations.is_empty() || outcome.is_some())
        {
            observer.observe(events, &violations, outcome);
        }
        match outcome {
            // This lets go of the connection.
            Some(_) => self.input = Input::Closed,
            None if self.relay.len() == 0 => return Poll::Pending,
            None => {}
        }
        Poll::Ready(self.relay.take())
    }

    fn keep_alive(&mut self) -> Bytes {
        self.relay.keep_alive()
    }

    #[cfg(feature = "websocket")]
    fn cancel(&mut self) {
        self.cancel_run();
    }
}

impl From<&client::Error> for SourceError {
    fn from(error: &client::Error) -> Self {
        Self {
            failure: match error.kind() {
                ErrorKind::Timeout => Failure::Timeout,
                ErrorKind::Truncated => Failure::Truncated,
                _ => Failure::Malformed,
            },
            detail: error.to_string(),
            summary: format!("{error:#}"),
        }
    }
}
