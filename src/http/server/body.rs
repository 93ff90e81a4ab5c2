//! The body of a response: it drains an outlet, and adds keep-alives and gzip.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use http_body::{Frame, SizeHint};

#[cfg(feature = "gzip")]
use super::gzip::Gzip;
use super::outlet::{Batch, Outlet};
use super::pending::Pending;
use crate::codec::Format;
use crate::http::silence::Silence;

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
    Events(Box<EventStream>),
}

impl Body {
    pub(super) fn whole(bytes: Bytes) -> Self {
        Self(Content::Whole(bytes))
    }

    pub(super) fn events(
        outlet: Arc<Outlet>,
        format: Format,
        keep_alive: Option<Duration>,
    ) -> Self {
        Self(Content::Events(Box::new(EventStream {
            outlet,
            format,
            silence: Silence::new(keep_alive),
            #[cfg(feature = "gzip")]
            gzip: None,
        })))
    }

    #[cfg(feature = "gzip")]
    pub(super) fn compress(&mut self) {
        if let Content::Events(events) = &mut self.0 {
            events.gzip = Some(Gzip::default());
        }
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Batch { bytes, is_last } = match &mut self.0 {
            Content::Ended => return Poll::Ready(None),
            Content::Whole(bytes) => Batch {
                bytes: std::mem::take(bytes),
                is_last: true,
            },
            Content::Events(events) => ready!(events.poll_batch(cx))?,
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

struct EventStream {
    outlet: Arc<Outlet>,
    format: Format,
    silence: Silence,
    #[cfg(feature = "gzip")]
    gzip: Option<Gzip>,
}

impl EventStream {
    /// Only the last batch can be empty.
    fn poll_batch(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Batch>> {
        loop {
            if let Poll::Ready(batch) = self.outlet.poll_take(cx) {
                self.silence.interrupt();
                return Poll::Ready(self.encode(batch));
            }
            ready!(self.silence.poll(cx));
            if self.format == Format::Sse {
                let comment = Bytes::from_static(b": keep-alive\n\n");
                return Poll::Ready(self.encode(Batch::more(comment)));
            }
            #[cfg(feature = "gzip")]
            if let Some(gzip) = &mut self.gzip {
                return Poll::Ready(gzip.padding().map(Batch::more));
            }
            self.outlet.quietly(Pending::write_keep_alive);
        }
    }

    fn encode(&mut self, batch: Batch) -> io::Result<Batch> {
        #[cfg(feature = "gzip")]
        if let Some(gzip) = &mut self.gzip {
            let bytes = match batch.is_last {
                true => std::mem::take(gzip).finish(&batch.bytes)?,
                false => gzip.write(&batch.bytes)?,
            };
            return Ok(Batch { bytes, ..batch });
        }
        Ok(batch)
    }
}

impl Drop for EventStream {
    fn drop(&mut self) {
        self.outlet.disconnect();
    }
}
