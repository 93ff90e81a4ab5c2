//! Ends a response whose reader has stopped reading.
//!
//! hyper has no such timeout, and while the peer takes nothing it does not poll the body, which
//! therefore cannot fail by itself. So the body notes whom it is waiting for, and a [`Watchdog`]
//! drops the task that polls it. On HTTP/1 that task is the connection. On HTTP/2 it is one stream,
//! which is reset while the others go on.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use http_body::{Body, Frame, SizeHint};

use super::usage::Exchange;
use crate::http::idle::IdleTimer;

/// A larger frame goes out in pieces, so that a slow reader's progress through it shows. The
/// batches of a busy agent are smaller.
const PIECE: usize = 128 << 10;

tokio::task_local! {
    static WAITING_FOR: Cell<Party>;
}

#[derive(Clone, Copy)]
enum Party {
    Service,
    Reader { is_new_wait: bool },
}

fn wait_for(party: Party) {
    // A body can be dropped outside its task, and then nothing is watching.
    let _ = WAITING_FOR.try_with(|current| current.set(party));
}

#[derive(Clone, Copy)]
pub(super) struct Watchdog {
    timeout: Option<Duration>,
}

impl Watchdog {
    pub(super) fn new(timeout: Option<Duration>) -> Self {
        Self { timeout }
    }

    /// Gives up on `task` if a [`Watched`] body in it waits for its reader for the whole timeout.
    pub(super) fn watch<F>(self, mut task: F) -> impl Future<Output = Option<F::Output>>
    where
        F: Future + Unpin,
    {
        let mut idle = IdleTimer::new(self.timeout);
        let watched = poll_fn(move |cx| {
            if let Poll::Ready(output) = Pin::new(&mut task).poll(cx) {
                return Poll::Ready(Some(output));
            }
            let Party::Reader { is_new_wait } = WAITING_FOR.with(Cell::get) else {
                return Poll::Pending;
            };
            if is_new_wait {
                idle.restart();
                wait_for(Party::Reader { is_new_wait: false });
            }
            let period = ready!(idle.poll(cx));
            tracing::warn!("dropped a client that read nothing for {period:?} (send timeout)");
            Poll::Ready(None)
        });
        WAITING_FOR.scope(Cell::new(Party::Service), watched)
    }
}

/// hyper gives each HTTP/2 stream to its executor.
impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Watchdog {
    fn execute(&self, stream: F) {
        tokio::spawn(self.watch(Box::pin(stream)));
    }
}

/// A response's body, which tells the watchdog of its task whom it is waiting for.
pub(super) struct Watched<B> {
    body: Option<Pin<Box<B>>>,
    /// The rest of the latest frame.
    rest: Bytes,
    _exchange: Exchange,
}

impl<B> Watched<B> {
    pub(super) fn new(body: Option<B>, exchange: Exchange) -> Self {
        wait_for(Party::Reader { is_new_wait: true });
        Self {
            body: body.map(Box::pin),
            rest: Bytes::new(),
            _exchange: exchange,
        }
    }
}

impl<B: Body> Watched<B> {
    fn poll_piece(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        if self.rest.is_empty() {
            let next = self.body.as_mut().map(|body| body.as_mut().poll_frame(cx));
            let Some(frame) = ready!(next.unwrap_or(Poll::Ready(None))?) else {
                return Poll::Ready(None);
            };
            let frame = frame.map_data(|mut data| data.copy_to_bytes(data.remaining()));
            match frame.into_data() {
                Ok(data) => self.rest = data,
                Err(trailers) => return Poll::Ready(Some(Ok(trailers))),
            }
        }
        let piece = self.rest.split_to(self.rest.len().min(PIECE));
        Poll::Ready(Some(Ok(Frame::data(piece))))
    }
}

impl<B: Body> Body for Watched<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let piece = self.poll_piece(cx);
        wait_for(match piece {
            Poll::Ready(_) => Party::Reader { is_new_wait: true },
            Poll::Pending => Party::Service,
        });
        piece
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.rest.len() as u64;
        let unread = self
            .body
            .as_ref()
            .map_or(Some(0), |it| it.size_hint().exact());
        unread.map_or_else(SizeHint::new, |unread| SizeHint::with_exact(unread + rest))
    }
}

impl<B> Drop for Watched<B> {
    fn drop(&mut self) {
        wait_for(Party::Service);
    }
}
