use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use hyper::body::Incoming;

use super::Error;
use crate::http::silence::Silence;

/// The bytes of a response as they were sent, under the idle timeout.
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
        Poll::Ready(Some(Err(Error::timed_out(period))))
    }

    fn is_end_stream(&self) -> bool {
        self.incoming.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.size_hint()
    }
}
