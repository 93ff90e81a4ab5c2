//! A response as the items that were sent, beneath the pipeline.

use std::fmt;
use std::future::poll_fn;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};
use http::response::Parts;
use http::{HeaderMap, Response};
use http_body_util::BodyDataStream;
use tokio::task::coop;

#[cfg(feature = "gzip")]
use super::gzip::Gunzip;
use super::{Error, ErrorKind, refusal};
use crate::codec::{Format, Item, Reader};
use crate::http::keep_alive::is_keep_alive;
use crate::http::{BoxError, media};
use crate::{Diagnostics, Excerpt, Limits, Position};

/// The binding that a response's `Content-Type` names, whatever its case and parameters.
pub fn format_of(headers: &HeaderMap) -> Option<Format> {
    match &*media::content_type(headers)?.name() {
        media::PROTOBUF => Some(Format::Frames),
        media::SSE => Some(Format::Sse),
        _ => None,
    }
}

/// The items of a response as they were sent: nothing is translated, stripped or verified. Only
/// keep-alives are left out. Applications want [`Events`](super::Events); this is for proxies.
///
/// ```
/// # async fn count(mut items: agui_wire::client::Items) -> Result<(), agui_wire::client::Error> {
/// while items.fill().await? {
///     while let Some(item) = items.read()? {
///         println!("{item:?}");
///     }
/// }
/// # Ok(()) }
/// ```
pub struct Items {
    head: Box<Parts>,
    /// Absent once the response has ended or failed.
    source: Option<BoxStream<'static, Result<Bytes, BoxError>>>,
    #[cfg(feature = "gzip")]
    gunzip: Option<Gunzip>,
    /// A failure of the source, which waits for the items before it.
    fault: Option<Error>,
    pub(super) has_bytes: bool,
    has_content: bool,
    reader: Reader,
    tally: Tally,
    pub(super) diagnostics: Diagnostics,
    pub(super) limits: Limits,
}

impl Items {
    /// Reads a response from any HTTP client. It fails if the status is not a success, or the
    /// response is an HTML page. Any other unknown `Content-Type` is read as SSE.
    pub async fn from_response<B>(response: Response<B>, limits: Limits) -> Result<Self, Error>
    where
        B: http_body::Body + Send + 'static,
        B::Error: Into<BoxError>,
    {
        if !response.status().is_success() {
            return Err(refusal::explain(response, &HeaderMap::new()).await);
        }
        let (head, body) = response.into_parts();
        if media::content_type(&head.headers).is_some_and(|it| it.name() == "text/html") {
            return Err(html_page());
        }
        let format = format_of(&head.headers).unwrap_or(Format::Sse);
        let mut items = Self::from_stream(format, BodyDataStream::new(body), limits);
        match &media::content_codings(&head.headers)[..] {
            [] => {}
            #[cfg(feature = "gzip")]
            [only] if only == "gzip" || only == "x-gzip" => items.gunzip = Some(Gunzip::default()),
            codings => {
                let codings = Excerpt::new(&codings.join(", "));
                let message = format!("cannot read a response with the Content-Encoding {codings}");
                return Err(Error::new(ErrorKind::NotAnEventStream, message));
            }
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
        let whole = |mut data: D| data.copy_to_bytes(data.remaining());
        let source = bytes.map(move |data| data.map(whole).map_err(Into::into));
        Self {
            head: Box::new(Response::new(()).into_parts().0),
            source: Some(Box::pin(source)),
            #[cfg(feature = "gzip")]
            gunzip: None,
            fault: None,
            has_bytes: false,
            has_content: false,
            reader: Reader::new(format, limits),
            tally: Tally::default(),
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
        self.tally.count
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
        let is_wanted = self.tally.note(&read, &mut self.diagnostics)?;
        Ok(read?.filter(|_| is_wanted))
    }

    /// Like [`read`](Self::read), but the item is not moved. Says whether there was one.
    #[inline(always)]
    pub(super) fn lend(
        &mut self,
        handle: impl FnOnce(&mut Item<'_>, &mut Diagnostics) -> Result<(), crate::Error>,
    ) -> Result<bool, Error> {
        let read = &mut self.reader.read(&mut self.diagnostics);
        let is_wanted = self.tally.note(read, &mut self.diagnostics)?;
        if let (true, Ok(Some(item))) = (is_wanted, read) {
            handle(item, &mut self.diagnostics)?;
        }
        Ok(is_wanted)
    }

    pub(super) fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<Result<bool, Error>> {
        // Neither a source that is always ready nor a gzip bomb may keep the runtime to itself.
        let turn = ready!(coop::poll_proceed(cx));
        if !self.tally.may_have_more {
            if self.source.is_none() {
                return Poll::Ready(self.fault.take().map_or(Ok(false), Err));
            }
            self.fault = ready!(self.poll_source(cx)).err();
            if self.fault.is_some() {
                self.close();
            }
            self.tally.may_have_more = true;
        }
        turn.made_progress();
        Poll::Ready(Ok(true))
    }

    /// Goes on with a response that starts after the items read so far. Part of an item is forgotten.
    pub(super) fn continue_with(&mut self, mut rest: Self) {
        (rest.tally.count, rest.tally.earlier) = (self.count(), self.count());
        std::mem::swap(&mut rest.head, &mut self.head);
        std::mem::swap(&mut rest.diagnostics, &mut self.diagnostics);
        *self = rest;
    }

    /// Lets go of the connection.
    pub(super) fn close(&mut self) {
        self.source = None;
    }

    /// Why a response that has ended had no event.
    pub(super) fn emptiness(&self) -> Error {
        let media_type = media::content_type(&self.head.headers).map(|it| it.name());
        match media_type {
            Some(name) if self.has_bytes && format_of(&self.head.headers).is_none() => {
                let name = Excerpt::new(&name);
                let message = format!("the response is {name}, not an event stream");
                Error::new(ErrorKind::NotAnEventStream, message)
            }
            _ if self.has_bytes => Error::new(ErrorKind::Empty, "the response has no event"),
            _ => Error::new(ErrorKind::Empty, "the response is empty"),
        }
    }

    /// Gives the reader one more piece, or the end.
    fn poll_source(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        #[cfg(feature = "gzip")]
        if let Some(gunzip) = self.gunzip.as_mut().filter(|gunzip| gunzip.has_more()) {
            let (piece, fault) = gunzip.inflate();
            let pushed = push(&mut self.reader, &mut self.has_content, piece);
            return Poll::Ready(pushed.and(fault.map_or(Ok(()), Err)));
        }
        let next = (self.source.as_mut()).map(|source| source.as_mut().poll_next(cx));
        let Some(bytes) = ready!(next.unwrap_or(Poll::Ready(None))) else {
            return Poll::Ready(self.finish());
        };
        let bytes = bytes.map_err(Error::broken)?;
        self.has_bytes |= !bytes.is_empty();
        #[cfg(feature = "gzip")]
        if let Some(gunzip) = &mut self.gunzip {
            gunzip.push(bytes);
            return Poll::Ready(Ok(()));
        }
        Poll::Ready(push(&mut self.reader, &mut self.has_content, &bytes))
    }

    fn finish(&mut self) -> Result<(), Error> {
        self.close();
        #[cfg(feature = "gzip")]
        if self.gunzip.as_ref().is_some_and(Gunzip::is_inside_member) {
            let message = "truncated: the response ends inside its gzip data";
            return Err(Error::new(ErrorKind::Truncated, message));
        }
        self.reader.finish();
        Ok(())
    }
}

impl fmt::Debug for Items {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Items").field("count", &self.count())).finish_non_exhaustive()
    }
}

/// An error page may come under any `Content-Type`, and no stream starts as one does.
fn push(reader: &mut Reader, has_content: &mut bool, bytes: &[u8]) -> Result<(), Error> {
    if !*has_content && let Some(first) = bytes.trim_ascii_start().first() {
        *has_content = true;
        if *first == b'<' {
            return Err(html_page());
        }
    }
    reader.push(bytes);
    Ok(())
}

fn html_page() -> Error {
    let message = "the response is an HTML page, not an event stream; check the URL";
    Error::new(ErrorKind::NotAnEventStream, message)
}

/// Counts items, and hides keep-alives from that count and from the numbering of events.
#[derive(Default)]
struct Tally {
    may_have_more: bool,
    count: u64,
    hidden: u64,
    /// The items of earlier responses, if the run was rejoined.
    earlier: u64,
}

impl Tally {
    /// Says whether what was read is an item to pass on.
    #[inline(always)]
    fn note(
        &mut self,
        read: &Result<Option<Item<'_>>, crate::Error>,
        diagnostics: &mut Diagnostics,
    ) -> Result<bool, Error> {
        match read {
            Ok(Some(Item::Event(event))) if is_keep_alive(event) => {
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
                Err(error.clone().at(position).into())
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
