//! A response as the events that an application should see.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use bytes::Buf;
use futures_util::Stream;
use futures_util::stream::FusedStream;
use http::Response;
use http::response::Parts;

use super::rejoin::Rejoin;
use super::{Client, Error, ErrorKind, Items};
use crate::codec::Format;
use crate::event::RunErrorEvent;
use crate::http::BoxError;
use crate::pipeline::{Ending, Pipeline};
use crate::{Diagnostics, Event, Limits};

/// The events of a response, through the whole [`Pipeline`].
///
/// [`next`](Self::next) lends each event, and as a `Stream` it gives owned ones. Either way it ends
/// without an error only after `RUN_FINISHED`. `RUN_ERROR` is delivered as an event, and if no other
/// run follows, the error [`RunFailed`](super::ErrorKind::RunFailed) comes last.
///
/// Dropping it closes the response, which is how a caller abandons a run. A resumable run goes on
/// until it is [cancelled](Client::cancel).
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
        Some(advanced.map(|()| &self.delivery.current))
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
            delivery: Delivery {
                current: blank(),
                is_fresh: false,
                queue: VecDeque::new(),
            },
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
        (self.poll_advance(cx)).map_ok(|()| mem::replace(&mut self.delivery.current, blank()))
    }
}

impl FusedStream for Events {
    fn is_terminated(&self) -> bool {
        self.is_over && self.failure.is_none() && self.delivery.queue.is_empty()
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Events").field("items", &self.items)).finish_non_exhaustive()
    }
}

/// Holds what the pipeline made of one item, which is nearly always one event.
struct Delivery {
    current: Event<'static>,
    is_fresh: bool,
    queue: VecDeque<Event<'static>>,
}

impl Delivery {
    #[inline]
    fn accept(&mut self, event: &Event<'_>) -> Result<(), crate::Error> {
        match mem::replace(&mut self.is_fresh, true) {
            false => overwrite(&mut self.current, event),
            true => self.queue.push_back(event.clone().into_owned()),
        }
        Ok(())
    }

    #[inline]
    fn advance(&mut self) -> bool {
        if mem::take(&mut self.is_fresh) {
            return true;
        }
        let next = self.queue.pop_front();
        next.map(|event| self.current = event).is_some()
    }
}

fn blank() -> Event<'static> {
    Event::step_started("")
}

/// A delta that follows one of its kind is copied into that one's strings.
#[inline]
fn overwrite(old: &mut Event<'static>, new: &Event<'_>) {
    macro_rules! refill {
        ($old:ident, $new:ident, $id:ident) => {{
            copy(&mut $old.$id, &$new.$id);
            copy(&mut $old.delta, &$new.delta);
            match (&mut $old.subagent_run_id, &$new.subagent_run_id) {
                (Some(old), Some(new)) => copy(old, new),
                (old, new) => *old = new.as_deref().map(|tag| tag.to_owned().into()),
            }
            $old.base = $new.base.clone().into_owned();
        }};
    }
    match (old, new) {
        (Event::TextMessageContent(old), Event::TextMessageContent(new)) => {
            refill!(old, new, message_id);
        }
        (Event::ReasoningMessageContent(old), Event::ReasoningMessageContent(new)) => {
            refill!(old, new, message_id);
        }
        (Event::ToolCallArgs(old), Event::ToolCallArgs(new)) => refill!(old, new, tool_call_id),
        (old, new) => *old = new.clone().into_owned(),
    }
}

#[inline]
fn copy(old: &mut Cow<'static, str>, new: &str) {
    new.clone_into(old.to_mut());
}
