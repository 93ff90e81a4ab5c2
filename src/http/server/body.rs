//! The body of a response: it takes batches from a source of events, and adds keep-alives and gzip.

use std::pin::Pin;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use bytes::Bytes;
use http_body::{Frame, SizeHint};

#[cfg(feature = "gzip")]
use super::gzip::Gzip;
use crate::http::idle::IdleTimer;
use crate::http::wake::WakeFilter;

/// Encoded events that are ready together.
#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) bytes: Bytes,
    /// Only the last batch of a stream can be empty.
    pub(crate) is_last: bool,
    /// Whether all its events are known to have been written from an `Event`, and so fit the schema.
    #[cfg_attr(not(feature = "resume"), expect(dead_code))]
    pub(crate) is_typed: bool,
}

/// Where the events of a response come from. A service that wraps ours can take this out of the body,
/// and so get whole events without keep-alives or gzip.
pub(crate) trait EventSource: Send {
    /// It is not polled again after the last batch.
    fn poll_batch(&mut self, cx: &mut Context<'_>) -> Poll<Batch>;

    /// The bytes of a keep-alive, which are empty if the stream has no place for one now.
    fn keep_alive(&mut self) -> Bytes;

    /// Whether the response must break off in place of its last batch, since it has no ending.
    fn is_cut(&self) -> bool {
        false
    }

    /// The limits within which every event has been verified already, if it has been.
    #[cfg(feature = "resume")]
    fn verified_within(&self) -> Option<crate::Limits> {
        None
    }

    /// Asks for the run to finish as cancelled. The batches that close it follow.
    #[cfg(feature = "websocket")]
    fn cancel(&mut self) {}
}

/// The body of a response. Dropping it before its end cancels the agent. The default is empty.
///
/// [`Responder`](super::Responder) has an example.
#[derive(Default)]
pub struct Body(Content);

#[derive(Default)]
enum Content {
    #[default]
    Ended,
    Whole(Bytes),
    /// The mutex is never locked. It only lets a body be `Sync`.
    Events(Mutex<Box<EventStream>>),
}

impl Body {
    pub(super) fn whole(bytes: Bytes) -> Self {
        Self(Content::Whole(bytes))
    }

    pub(super) fn events(stream: EventStream) -> Self {
        Self(Content::Events(Mutex::new(Box::new(stream))))
    }

    /// The source of this body's events, with no keep-alives and no gzip, if it is a stream.
    #[cfg(feature = "resume")]
    pub(crate) fn into_source(self) -> Result<Box<dyn EventSource>, Self> {
        let Content::Events(stream) = self.0 else {
            return Err(self);
        };
        let stream = stream.into_inner().unwrap_or_else(PoisonError::into_inner);
        Ok(stream.source)
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let (bytes, is_last) = match &mut self.0 {
            Content::Ended => return Poll::Ready(None),
            Content::Whole(bytes) => (std::mem::take(bytes), true),
            Content::Events(stream) => {
                let stream = stream.get_mut().unwrap_or_else(PoisonError::into_inner);
                ready!(stream.poll_bytes(cx))?
            }
        };
        if is_last {
            self.0 = Content::Ended;
        }
        Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        matches!(self.0, Content::Ended)
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Content::Ended => SizeHint::with_exact(0),
            Content::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Content::Events(_) => SizeHint::default(),
        }
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}

pub(super) struct EventStream {
    pub(super) source: Box<dyn EventSource>,
    pub(super) filter: WakeFilter,
    pub(super) idle: IdleTimer,
    #[cfg(feature = "gzip")]
    pub(super) gzip: Option<Gzip>,
    /// Under gzip, protobuf has a keep-alive that no client sees, which is padding.
    #[cfg(feature = "gzip")]
    pub(super) is_sse: bool,
}

impl EventStream {
    /// The next bytes, and whether they are the last. Only the last can be empty.
    fn poll_bytes(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<(Bytes, bool)>> {
        loop {
            if let Poll::Ready(batch) = self.filter.poll(cx, |cx| self.source.poll_batch(cx)) {
                if batch.is_last && self.source.is_cut() {
                    return Poll::Ready(Err(io::Error::other("the run cannot be followed here")));
                }
                self.idle.restart();
                return Poll::Ready(self.compress(batch.bytes, batch.is_last));
            }
            ready!(self.idle.poll(cx));
            #[cfg(feature = "gzip")]
            if let Some(gzip) = self.gzip.as_mut().filter(|_| !self.is_sse) {
                return Poll::Ready(gzip.padding().map(|bytes| (bytes, false)));
            }
            let keep_alive = self.source.keep_alive();
            if !keep_alive.is_empty() {
                return Poll::Ready(self.compress(keep_alive, false));
            }
        }
    }

    fn compress(&mut self, bytes: Bytes, is_last: bool) -> io::Result<(Bytes, bool)> {
        #[cfg(feature = "gzip")]
        let bytes = match &mut self.gzip {
            Some(gzip) if is_last => std::mem::take(gzip).finish(&bytes)?,
            Some(gzip) => gzip.write(&bytes)?,
            None => bytes,
        };
        Ok((bytes, is_last))
    }
}
