//! A response as the events that an application should see.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Buf;
use futures_util::Stream;
use futures_util::stream::FusedStream;
use http::Response;
use http::response::Parts;

use super::delivery::Delivery;
use super::rejoin::Rejoin;
use super::{Client, Error, ErrorKind, Items};
use crate::codec::Format;
use crate::event::RunErrorEvent;
use crate::http::BoxError;
use crate::pipeline::{Ending, Pipeline, Thread};
use crate::{Diagnostics, Event, Limits};

/// The events of a response, through the whole [`Pipeline`].
///
/// [`next`](Self::next) lends each event, and as a `Stream` it gives owned ones. Either way it ends
/// without an error only after `RUN_FINISHED`. `RUN_ERROR` is delivered as an event, and if no other
/// run follows, the error [`RunFailed`](super::ErrorKind::RunFailed) comes last.
///
/// Dropping it closes the response, which is how a caller abandons a run. A resumable run goes on
/// until it is [cancelled](Client::cancel).
///
/// An event over the size limit is rejected as soon as that shows. Gzip is inflated in pieces, and
/// only as you ask for events.
///
/// ```
/// use agui_wire::client::{Error, Events};
/// use agui_wire::{codec::Format, pipeline::Ending};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Error> {
/// let lines = br#"{"type":"RUN_STARTED","threadId":"t","runId":"r"}
/// {"type":"TEXT_MESSAGE_CHUNK","messageId":"m","delta":"Hello"}
/// {"type":"RUN_FINISHED","threadId":"t","runId":"r"}"#;
/// let bytes = futures_util::stream::iter([std::io::Result::Ok(&lines[..])]);
/// let (mut events, mut tags) = (Events::from_stream(Format::Json, bytes), Vec::new());
/// while let Some(event) = events.next().await {
///     tags.push(event?.tag());
/// }
/// assert_eq!(tags[1..4], ["TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_END"]);
/// assert!(matches!(events.ending(), Some(Ending::Success { .. })));
/// # Ok(()) }
/// ```
#[must_use = "dropping the events abandons the run"]
pub struct Events {
    items: Items,
    pipeline: Pipeline,
    delivery: Delivery,
    /// Comes after the events that are queued.
    failure: Option<Error>,
    is_over: bool,
    ending: Option<Ending>,
    rejoin: Option<Box<Rejoin>>,
}

impl Events {
    /// Reads a response from any HTTP client, within the default limits. See [`Items::from_response`].
    pub async fn from_response<B>(response: Response<B>) -> Result<Self, Error>
    where
        B: http_body::Body + Send + 'static,
        B::Error: Into<BoxError>,
    {
        let items = Items::from_response(response, Limits::DEFAULT).await?;
        Ok(items.into())
    }

    /// Reads any stream of bytes, within the default limits.
    pub fn from_stream<D, E>(
        format: Format,
        bytes: impl Stream<Item = Result<D, E>> + Send + 'static,
    ) -> Self
    where
        D: Buf,
        E: Into<BoxError>,
    {
        Items::from_stream(format, bytes, Limits::DEFAULT).into()
    }

    /// Replaces the strict pipeline, to add middleware or repairs. Do it before the first event.
    pub fn with_pipeline(mut self, pipeline: Pipeline) -> Self {
        self.pipeline = pipeline;
        self
    }

    /// Lends the next event. A token costs no allocation. It is cancel safe.
    #[inline]
    pub async fn next(&mut self) -> Option<Result<&Event<'static>, Error>> {
        let advanced = poll_fn(|cx| self.poll_advance(cx)).await?;
        Some(advanced.map(|()| self.delivery.current()))
    }

    /// Like [`next`](Self::next), after the event has been applied to `thread`. What could not be
    /// applied, such as a patch that does not fit, is among the [`diagnostics`](Self::diagnostics).
    /// An event that passes the thread's limits is an error, and ends the stream as any error does.
    pub async fn next_into(
        &mut self,
        thread: &mut Thread,
    ) -> Option<Result<&Event<'static>, Error>> {
        if let Err(error) = poll_fn(|cx| self.poll_advance(cx)).await? {
            return Some(Err(error));
        }
        if let Err(error) = thread.apply(self.delivery.current(), &mut self.items.diagnostics) {
            // Later events would land on a thread that lacks this one.
            self.items.source.close();
            self.delivery = Delivery::new();
            (self.is_over, self.failure, self.ending) = (true, None, None);
            return Some(Err(error.into()));
        }
        Some(Ok(self.delivery.current()))
    }

    /// The status and headers of the response. A bare stream has no headers.
    pub fn head(&self) -> &Parts {
        self.items.head()
    }

    /// The warnings so far: what was dropped, stripped or translated.
    pub fn diagnostics(&self) -> &Diagnostics {
        self.items.diagnostics()
    }

    /// How the last run ended, once the stream is over, even if the connection broke after that.
    pub fn ending(&self) -> Option<&Ending> {
        self.ending.as_ref()
    }

    /// The path at which a [`Client`] can rejoin or cancel the run, if it is resumable. Keep it as
    /// secret as the run.
    pub fn location(&self) -> Option<&str> {
        self.rejoin.as_ref().map(|rejoin| &*rejoin.location)
    }

    /// How many times the run has been rejoined after a break.
    pub fn rejoins(&self) -> u64 {
        self.rejoin.as_ref().map_or(0, |rejoin| rejoin.successes)
    }

    /// Dropping the events stops any run but a resumable one, which this cancels in the background.
    #[cfg(feature = "server")]
    pub(crate) fn cancel_if_unfinished(&mut self) {
        if let Some(rejoin) = self.rejoin.take().filter(|_| self.ending.is_none())
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let Rejoin {
                client, location, ..
            } = *rejoin;
            runtime.spawn(async move {
                if let Err(error) = client.cancel(&location).await {
                    tracing::warn!("cannot cancel a piped run: {error:#}");
                }
            });
        }
    }

    pub(super) fn rejoining(mut self, client: &Client, location: Option<String>) -> Self {
        self.rejoin = location.map(|location| Box::new(Rejoin::new(client.clone(), location)));
        self
    }

    /// Makes the next event the current one.
    #[inline]
    fn poll_advance(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<(), Error>>> {
        loop {
            if self.delivery.advance() {
                return Poll::Ready(Some(Ok(())));
            }
            if self.is_over {
                return Poll::Ready(self.failure.take().map(Err));
            }
            if let Some(rejoin) = &mut self.rejoin
                && let Err(error) = ready!(rejoin.poll(&mut self.items, cx))
            {
                (self.failure, self.is_over) = (Some(error), true);
            } else if let Err(error) = ready!(self.poll_step(cx)) {
                self.recover(error);
            }
        }
    }

    #[cold]
    fn recover(&mut self, error: Error) {
        self.items.source.close();
        let error = self.items.explain(error);
        self.failure = match &mut self.rejoin {
            Some(rejoin) if !self.is_over => rejoin.begin(error, &self.items).err(),
            _ => Some(error),
        };
        self.is_over = self.failure.is_some();
        // A server often breaks off just after RUN_ERROR, and that event says more than the break.
        let is_break =
            |error: &Error| matches!(error.kind(), ErrorKind::Truncated | ErrorKind::Timeout);
        if self.failure.as_ref().is_some_and(is_break) {
            self.ending = self.pipeline.verifier().finish().ok();
            self.failure = self
                .ending
                .as_ref()
                .and_then(failure_of)
                .or(self.failure.take());
        }
    }

    /// Passes one item through the pipeline, or fetches more.
    #[inline]
    fn poll_step(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        let (pipeline, delivery) = (&mut self.pipeline, &mut self.delivery);
        if self.items.lend(|item, diagnostics| {
            pipeline.push_in_place(item, diagnostics, |event, _| delivery.accept(event))
        })? {
            return Poll::Ready(Ok(()));
        }
        if !ready!(self.items.poll_fill(cx))? {
            self.finish()?;
        }
        Poll::Ready(Ok(()))
    }

    fn finish(&mut self) -> Result<(), Error> {
        if self.items.count() == 0 {
            return Err(self.items.emptiness());
        }
        // A proxy may end a response cleanly. Middleware must not be told of an end that is none.
        let verifier = self.pipeline.verifier();
        if self.rejoin.is_some() && verifier.is_run_open() {
            let position = self.items.diagnostics.position();
            verifier
                .finish()
                .map_err(|error| error.with_position(position))?;
        }
        self.is_over = true;
        let (delivery, diagnostics) = (&mut self.delivery, &mut self.items.diagnostics);
        let ending = (self.pipeline).finish(diagnostics, |event, _| delivery.accept(&event))?;
        failure_of(self.ending.insert(ending)).map_or(Ok(()), Err)
    }
}

fn failure_of(ending: &Ending) -> Option<Error> {
    let Ending::Failed { message, code } = ending else {
        return None;
    };
    let mut event = RunErrorEvent::new(message.clone());
    event.code = code.clone().map(Into::into);
    Some(Error::run_failed(event))
}

impl From<Items> for Events {
    fn from(items: Items) -> Self {
        Self {
            pipeline: Pipeline::new(items.limits),
            items,
            delivery: Delivery::new(),
            failure: None,
            is_over: false,
            ending: None,
            rejoin: None,
        }
    }
}

impl Stream for Events {
    type Item = Result<Event<'static>, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        (self.poll_advance(cx)).map_ok(|()| self.delivery.take_current())
    }
}

impl FusedStream for Events {
    fn is_terminated(&self) -> bool {
        self.is_over && self.failure.is_none() && self.delivery.is_empty()
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Events").field("items", &self.items)).finish_non_exhaustive()
    }
}
