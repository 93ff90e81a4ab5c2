//! A response as the items that were sent, beneath the pipeline.

use std::fmt;
use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use bytes::Buf;
use futures_util::Stream;
use http::response::Parts;
use http::{HeaderMap, Response};
use http_body_util::BodyDataStream;
use tokio::task::coop;

use super::body::{Coding, Decompressed};
use super::{Error, ErrorKind, refusal};
use crate::binding::is_keep_alive;
use crate::codec::{Format, Item, Reader};
use crate::http::{BoxError, media};
use crate::{Diagnostics, Excerpt, Limits, Position, WarningKind, sse};

/// The binding that a response's `Content-Type` names, whatever its case and parameters.
///
/// ```
/// use agui_wire::{client::format_of, codec::Format};
///
/// let mut headers = http::HeaderMap::new();
/// assert_eq!(format_of(&headers), None);
/// headers.insert("content-type", "Text/Event-Stream; charset=utf-8".parse().unwrap());
/// assert_eq!(format_of(&headers), Some(Format::Sse));
/// ```
pub fn format_of(headers: &HeaderMap) -> Option<Format> {
    media::format(&media::content_type(headers)?)
}

/// The items of a response as they were sent: nothing is translated, stripped or verified. Only
/// keep-alives are left out. Applications want [`Events`](super::Events); this is for proxies.
///
/// ```
/// use agui_wire::Limits;
/// use agui_wire::client::{Error, Items};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Error> {
/// let response = http::Response::new("data: {\"type\":\"FROM_THE_FUTURE\"}\n\n".to_owned());
/// let mut items = Items::from_response(response, Limits::DEFAULT).await?;
/// while items.fill().await? {
///     while let Some(item) = items.read()? {
///         println!("{item:?}");
///     }
/// }
/// assert_eq!(items.count(), 1);
/// # Ok(()) }
/// ```
#[must_use = "dropping the items closes the response"]
pub struct Items {
    head: Box<Parts>,
    pub(super) source: Decompressed,
    reader: Reader,
    label: Label,
    counter: Counter,
    pub(super) diagnostics: Diagnostics,
    pub(super) limits: Limits,
}

/// Whether a response that is labelled as protobuf holds what it says.
#[derive(Clone, Copy, PartialEq)]
enum Label {
    Unchecked,
    Trusted,
    Wrong,
}

impl Items {
    /// Reads a response from any HTTP client. It fails if the status is not a success, or the
    /// response is an HTML page. Any other unknown `Content-Type` is read as SSE, and so is SSE
    /// that is labelled as protobuf, with a warning.
    pub async fn from_response<B>(response: Response<B>, limits: Limits) -> Result<Self, Error>
    where
        B: http_body::Body + Send + 'static,
        B::Error: Into<BoxError>,
    {
        if !response.status().is_success() {
            return Err(refusal::explain(response, &HeaderMap::new()).await);
        }
        let (head, body) = response.into_parts();
        if media::content_type(&head.headers).is_some_and(|it| it == "text/html") {
            return Err(Error::html_page());
        }
        let format = format_of(&head.headers).unwrap_or(Format::Sse);
        let source = Decompressed::new(BodyDataStream::new(body), Coding::of(&head.headers)?);
        let mut items = Self::new(format, source, limits);
        if format.is_frames() {
            items.label = Label::Unchecked;
        }
        *items.head = head;
        Ok(items)
    }

    /// Reads any stream of bytes, however it is split.
    pub fn from_stream<D, E>(
        format: Format,
        bytes: impl Stream<Item = Result<D, E>> + Send + 'static,
        limits: Limits,
    ) -> Self
    where
        D: Buf,
        E: Into<BoxError>,
    {
        Self::new(format, Decompressed::new(bytes, Coding::Identity), limits)
    }

    fn new(format: Format, source: Decompressed, limits: Limits) -> Self {
        Self {
            head: Box::new(Response::new(()).into_parts().0),
            source,
            label: Label::Trusted,
            reader: Reader::new(format, limits),
            counter: Counter::default(),
            diagnostics: Diagnostics::new(),
            limits,
        }
    }

    /// The status and headers of the response. A bare stream has no headers.
    pub fn head(&self) -> &Parts {
        &self.head
    }

    /// How many items have been read, not counting keep-alives.
    pub fn count(&self) -> u64 {
        self.counter.count
    }

    /// The position of the last item, and the warnings so far.
    pub fn diagnostics(&self) -> &Diagnostics {
        &self.diagnostics
    }

    /// Waits until [`read`](Self::read) may have more to give, and is false when the response has
    /// ended. That says nothing of whether its run did. It is cancel safe.
    pub async fn fill(&mut self) -> Result<bool, Error> {
        poll_fn(|cx| self.poll_fill(cx)).await
    }

    /// The next item, or `None` when it is time to call [`fill`](Self::fill).
    #[inline]
    pub fn read(&mut self) -> Result<Option<Item<'_>>, Error> {
        let read = self.reader.read(&mut self.diagnostics);
        let is_wanted = self.counter.note(&read, &mut self.diagnostics)?;
        Ok(read?.filter(|_| is_wanted))
    }

    /// Like [`read`](Self::read), but the item is not moved. Says whether there was one.
    #[inline(always)]
    pub(super) fn lend(
        &mut self,
        handle: impl FnOnce(&mut Item<'_>, &mut Diagnostics) -> Result<(), crate::Error>,
    ) -> Result<bool, Error> {
        let read = &mut self.reader.read(&mut self.diagnostics);
        let is_wanted = self.counter.note(read, &mut self.diagnostics)?;
        if let (true, Ok(Some(item))) = (is_wanted, read) {
            handle(item, &mut self.diagnostics)?;
        }
        Ok(is_wanted)
    }

    pub(super) fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<Result<bool, Error>> {
        if self.counter.may_have_more {
            ready!(coop::poll_proceed(cx)).made_progress();
        } else {
            self.counter.may_have_more = ready!(self.source.poll_feed(cx, |bytes| {
                let Some(bytes) = bytes else {
                    return self.reader.finish();
                };
                if let (Label::Unchecked, Some(&first)) = (self.label, bytes.first()) {
                    self.label = Label::Trusted;
                    if sse::is_mislabelled(first) {
                        self.label = Label::Wrong;
                        self.reader = Reader::new(Format::Sse, self.limits);
                        self.diagnostics.warn(WarningKind::MislabelledSse, "");
                    }
                }
                self.reader.push(bytes);
            }))?;
        }
        Poll::Ready(Ok(self.counter.may_have_more))
    }

    /// Goes on with a response that starts after the items read so far. Part of an item is forgotten.
    pub(super) fn continue_with(&mut self, mut rest: Self) {
        rest.counter = Counter::after(self.count());
        std::mem::swap(&mut rest.head, &mut self.head);
        std::mem::swap(&mut rest.diagnostics, &mut self.diagnostics);
        *self = rest;
    }

    /// If the very first item of a mislabelled response is refused, our guess at its format may be
    /// the cause, so the error says that there was one.
    pub(super) fn explain(&self, error: Error) -> Error {
        match self.label == Label::Wrong && self.count() <= 1 && error.kind() == ErrorKind::Rejected
        {
            true => error.noting(
                "the response is labelled as protobuf but may be SSE, and was read as that",
            ),
            false => error,
        }
    }

    /// Why a response that has ended had no event.
    pub(super) fn emptiness(&self) -> Error {
        let media_type = media::content_type(&self.head.headers);
        match media_type {
            Some(name) if self.source.has_bytes() && format_of(&self.head.headers).is_none() => {
                let name = Excerpt::new(&name);
                let message = format!("the response is {name}, not an event stream");
                Error::new(ErrorKind::NotAnEventStream, message)
            }
            _ if self.source.has_bytes() => {
                Error::new(ErrorKind::Empty, "the response has no event")
            }
            _ => Error::new(ErrorKind::Empty, "the response is empty"),
        }
    }
}

impl fmt::Debug for Items {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Items").field("count", &self.count())).finish_non_exhaustive()
    }
}

/// Counts items, and hides keep-alives from that count and from the numbering of events.
#[derive(Default)]
struct Counter {
    /// Whether the reader may hold another item.
    may_have_more: bool,
    count: u64,
    hidden: u64,
    /// The items of earlier responses, if the run was rejoined.
    earlier: u64,
}

impl Counter {
    /// For a response that starts after `count` items.
    fn after(count: u64) -> Self {
        Self {
            count,
            earlier: count,
            ..Self::default()
        }
    }

    /// Says whether what was read is an item to pass on.
    #[inline(always)]
    fn note(
        &mut self,
        read: &Result<Option<Item<'_>>, crate::Error>,
        diagnostics: &mut Diagnostics,
    ) -> Result<bool, Error> {
        match read {
            Ok(Some(item)) if is_keep_alive(item) => {
                self.hidden += 1;
                Ok(false)
            }
            Ok(Some(_)) => {
                self.count += 1;
                if self.hidden > 0 || self.earlier > 0 {
                    diagnostics.set_position(renumbered(
                        diagnostics.position(),
                        self.hidden,
                        self.earlier,
                    ));
                }
                Ok(true)
            }
            Ok(None) => {
                self.may_have_more = false;
                Ok(false)
            }
            Err(error) => {
                let position = renumbered(error.position(), self.hidden, self.earlier);
                Err(error.clone().with_position(position).into())
            }
        }
    }
}

fn renumbered(position: Position, hidden: u64, earlier: u64) -> Position {
    let event = Position::of_event(position.event().unwrap_or(0).saturating_sub(hidden) + earlier);
    match (position.byte(), position.line()) {
        // An offset in one of several responses would mislead.
        _ if earlier > 0 => event,
        (Some(byte), _) => event.at_byte(byte),
        (_, Some(line)) => event.at_line(line),
        _ => event,
    }
}
