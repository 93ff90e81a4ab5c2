//! The bytes of a response: as they were sent, and then decompressed a piece at a time.

use std::pin::Pin;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};
use http::HeaderMap;
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::Incoming;
use tokio::task::coop;

use super::{Error, ErrorKind};
use crate::http::idle::IdleTimer;
use crate::http::{BoxError, headers};

/// A task has 128 units of budget before tokio makes it yield, so it yields every 256 KiB.
const BYTES_PER_UNIT: usize = 2 << 10;

/// The bytes of a response as they were sent, under the idle timeout. It is also the body of the
/// requests that a [transport](super::Client::with_transport) gets.
///
/// ```no_run
/// use agui_wire::client::{Body, BoxError, Client};
/// use http_body_util::{BodyExt, Empty};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let request = http::Request::get("/health").body(Empty::new())?;
/// let body: Body = Client::new("http://127.0.0.1:8000/")?.send(request).await?.into_body();
/// assert_eq!(body.collect().await?.to_bytes(), "ok");
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Body {
    inner: Inner,
    idle: IdleTimer,
}

#[derive(Debug)]
enum Inner {
    Incoming(Incoming),
    /// The mutex is never contended. It only lets a body be `Sync`.
    Boxed(Mutex<UnsyncBoxBody<Bytes, BoxError>>),
}

impl Body {
    pub(super) fn new(incoming: Incoming, idle_timeout: Option<Duration>) -> Self {
        Self {
            inner: Inner::Incoming(incoming),
            idle: IdleTimer::new(idle_timeout),
        }
    }

    pub(super) fn boxed<B>(body: B) -> Self
    where
        B: http_body::Body<Data = Bytes> + Send + 'static,
        B::Error: Into<BoxError>,
    {
        Self {
            inner: Inner::Boxed(Mutex::new(body.map_err(Into::into).boxed_unsync())),
            idle: IdleTimer::new(None),
        }
    }

    pub(super) fn with_idle_timeout(self, timeout: Option<Duration>) -> Self {
        let idle = IdleTimer::new(timeout);
        Self { idle, ..self }
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let polled = match &mut self.inner {
            Inner::Incoming(body) => Pin::new(body).poll_frame(cx).map_err(Into::into),
            Inner::Boxed(body) => {
                Pin::new(body.get_mut().unwrap_or_else(PoisonError::into_inner)).poll_frame(cx)
            }
        };
        if polled.is_ready() {
            self.idle.restart();
            return polled.map_err(Error::broken);
        }
        let period = ready!(self.idle.poll(cx));
        Poll::Ready(Some(Err(Error::timed_out(period))))
    }

    fn is_end_stream(&self) -> bool {
        match &self.inner {
            Inner::Incoming(body) => body.is_end_stream(),
            Inner::Boxed(body) => body.lock().is_ok_and(|body| body.is_end_stream()),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.inner {
            Inner::Incoming(body) => body.size_hint(),
            Inner::Boxed(body) => body.lock().map(|body| body.size_hint()).unwrap_or_default(),
        }
    }
}

/// A `Content-Encoding` that we can undo.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Coding {
    Identity,
    #[cfg(feature = "gzip")]
    Gzip,
}

impl Coding {
    pub(crate) fn of(headers: &HeaderMap) -> Result<Self, Error> {
        match &headers::content_codings(headers)[..] {
            [] => Ok(Self::Identity),
            #[cfg(feature = "gzip")]
            [only] if only == "gzip" || only == "x-gzip" => Ok(Self::Gzip),
            codings => {
                let codings = crate::Excerpt::new(&codings.join(", "));
                let message = format!("cannot read a response with the Content-Encoding {codings}");
                Err(Error::new(ErrorKind::NotAnEventStream, message))
            }
        }
    }
}

/// Gives the decompressed bytes of any body to whatever reads them.
pub(crate) struct Decompressed {
    /// It is absent once the response has ended or failed.
    bytes: Option<BoxStream<'static, Result<Bytes, BoxError>>>,
    #[cfg(feature = "gzip")]
    gzip: Option<Box<Gzipped>>,
    /// This failure waits until the bytes before it have been read.
    fault: Option<Error>,
    has_bytes: bool,
    /// An error page may come under any `Content-Type`, and no stream starts as one does. This is
    /// true until the first byte that is not blank.
    pub(crate) may_be_html: bool,
    /// These bytes were given out, and the task's budget has not yet been charged for them.
    uncharged: usize,
}

impl Decompressed {
    pub(crate) fn new<D: Buf, E: Into<BoxError>>(
        bytes: impl Stream<Item = Result<D, E>> + Send + 'static,
        #[cfg_attr(not(feature = "gzip"), expect(unused_variables))] coding: Coding,
    ) -> Self {
        let whole = |mut data: D| data.copy_to_bytes(data.remaining());
        Self {
            bytes: Some(Box::pin(
                bytes.map(move |data| data.map(whole).map_err(Into::into)),
            )),
            #[cfg(feature = "gzip")]
            gzip: (coding == Coding::Gzip).then(Box::default),
            fault: None,
            has_bytes: false,
            may_be_html: true,
            uncharged: 0,
        }
    }

    pub(super) fn has_bytes(&self) -> bool {
        self.has_bytes
    }

    /// Lets go of the connection.
    pub(crate) fn close(&mut self) {
        self.bytes = None;
    }

    /// Calls `read` with one more piece, or with `None` at a clean end. It is false when there
    /// was nothing more to give.
    #[inline]
    pub(crate) fn poll_feed(
        &mut self,
        cx: &mut Context<'_>,
        read: impl FnOnce(Option<&[u8]>),
    ) -> Poll<Result<bool, Error>> {
        if self.bytes.is_none() {
            return Poll::Ready(self.fault.take().map_or(Ok(false), Err));
        }
        // Neither a source that is always ready nor a gzip bomb may keep the runtime to itself.
        while self.uncharged >= BYTES_PER_UNIT {
            ready!(coop::poll_proceed(cx)).made_progress();
            self.uncharged -= BYTES_PER_UNIT;
        }
        match ready!(self.poll_piece(cx, read)) {
            Ok(len) => self.uncharged += len.max(BYTES_PER_UNIT),
            Err(fault) => (self.bytes, self.fault) = (None, Some(fault)),
        }
        Poll::Ready(Ok(true))
    }

    /// Says how many bytes `read` was given.
    #[inline]
    fn poll_piece(
        &mut self,
        cx: &mut Context<'_>,
        read: impl FnOnce(Option<&[u8]>),
    ) -> Poll<Result<usize, Error>> {
        #[cfg(feature = "gzip")]
        if let Some(gzip) = self.gzip.as_mut().filter(|gzip| gzip.has_more()) {
            let (piece, fault) = gzip.inflate();
            refuse_html(&mut self.may_be_html, piece)?;
            read(Some(piece));
            return Poll::Ready(fault.map_or(Ok(piece.len()), Err));
        }
        let next = (self.bytes.as_mut()).map(|bytes| bytes.as_mut().poll_next(cx));
        let Some(bytes) = ready!(next.unwrap_or(Poll::Ready(None))) else {
            self.close();
            #[cfg(feature = "gzip")]
            if (self.gzip.as_ref()).is_some_and(|gzip| gzip.gunzip.is_inside_member()) {
                let message = "truncated: the response ends inside its gzip data";
                return Poll::Ready(Err(Error::new(ErrorKind::Truncated, message)));
            }
            read(None);
            return Poll::Ready(Ok(0));
        };
        let bytes = bytes.map_err(Error::broken)?;
        self.has_bytes |= !bytes.is_empty();
        #[cfg(feature = "gzip")]
        if let Some(gzip) = &mut self.gzip {
            gzip.input = bytes;
            return Poll::Ready(Ok(0));
        }
        refuse_html(&mut self.may_be_html, &bytes)?;
        read(Some(&bytes));
        Poll::Ready(Ok(bytes.len()))
    }
}

#[inline]
fn refuse_html(may_be_html: &mut bool, bytes: &[u8]) -> Result<(), Error> {
    if *may_be_html && let Some(first) = bytes.trim_ascii_start().first() {
        *may_be_html = false;
        if *first == b'<' {
            return Err(Error::html_page());
        }
    }
    Ok(())
}

/// Compressed bytes come out in pieces, so that a small body cannot fill memory.
#[cfg(feature = "gzip")]
#[derive(Default)]
struct Gzipped {
    gunzip: crate::gunzip::Gunzip,
    input: Bytes,
    piece: Vec<u8>,
    /// How much of `piece` was filled last time.
    filled: usize,
}

#[cfg(feature = "gzip")]
impl Gzipped {
    const PIECE_BYTES: usize = 32 << 10;

    fn has_more(&self) -> bool {
        !self.input.is_empty()
            || (self.gunzip.is_inside_member() && self.filled == Self::PIECE_BYTES)
    }

    /// The next piece, and the fault that follows it, if any.
    fn inflate(&mut self) -> (&[u8], Option<Error>) {
        self.piece.resize(Self::PIECE_BYTES, 0);
        let inflated = self.gunzip.inflate(&self.input, &mut self.piece);
        self.input.advance(inflated.read);
        self.filled = inflated.written;
        let fault = inflated.error.map(|cause| {
            Error::new(ErrorKind::Rejected, "the response is not valid gzip").caused_by(cause)
        });
        (&self.piece[..self.filled], fault)
    }
}
