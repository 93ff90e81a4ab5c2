use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use hyper::body::Incoming;

use super::{Error, ErrorKind};
use crate::http::silence::Silence;

/// The bytes of a response as they were sent, under the idle timeout.
#[derive(Debug)]
pub struct Body {
    incoming: Incoming,
    silence: Silence,
}

impl Body {
    pub(super) fn new(incoming: Incoming, idle_timeout: Option<Duration>) -> Self {
        let silence = Silence::new(idle_timeout);
        Self { incoming, silence }
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.incoming).poll_frame(cx) {
            self.silence.interrupt();
            return Poll::Ready(frame).map_err(|error| Error::broken(error.into()));
        }
        let period = ready!(self.silence.poll(cx));
        Poll::Ready(Some(Err(timed_out(period))))
    }

    fn is_end_stream(&self) -> bool {
        self.incoming.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.size_hint()
    }
}

pub(super) fn timed_out(period: Duration) -> Error {
    let message = format!("the server sent nothing for {period:?} (idle timeout)");
    Error::new(ErrorKind::Timeout, message)
}
