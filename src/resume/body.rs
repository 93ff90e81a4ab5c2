//! One type for every body that passes through, which still knows our own event streams.

use std::any::Any;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Request, Response};
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use tower_service::Service;

use crate::http::BoxError;
use crate::server::{self, body::EventSource};

/// The body of a request to the wrapped service, and of a response from the wrapper.
///
/// The default is empty.
#[derive(Debug)]
pub struct Body(Kind);

#[derive(Debug)]
enum Kind {
    Ours(server::Body),
    Foreign(UnsyncBoxBody<Bytes, io::Error>),
}

impl Body {
    /// Only its type shows that a body is ours. So one that a layer has wrapped, perhaps to change
    /// its events, is read like any other.
    pub(crate) fn new<B>(body: B) -> Self
    where
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let mut body = Some(body);
        let any: &mut dyn Any = &mut body;
        if let Some(same) = any.downcast_mut().and_then(Option::<Self>::take) {
            return same;
        }
        let ours = any.downcast_mut().and_then(Option::take).map(Kind::Ours);
        let foreign = body.map(|body| Kind::Foreign(body.map_err(io::Error::other).boxed_unsync()));
        ours.or(foreign).map_or_else(Self::default, Self)
    }

    /// The source of the events, if this is our own stream.
    pub(crate) fn into_source(self) -> Result<Box<dyn EventSource>, Self> {
        match self.0 {
            Kind::Ours(body) => body.into_source().map_err(Self::new),
            Kind::Foreign(_) => Err(self),
        }
    }
}

impl Default for Body {
    fn default() -> Body {
        Self(Kind::Ours(server::Body::default()))
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        match &mut self.0 {
            Kind::Ours(body) => Pin::new(body).poll_frame(cx),
            Kind::Foreign(body) => Pin::new(body).poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Kind::Ours(body) => body.is_end_stream(),
            Kind::Foreign(body) => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Kind::Ours(body) => body.size_hint(),
            Kind::Foreign(body) => body.size_hint(),
        }
    }
}

/// The response that a wrapped service will give.
pub(crate) type Answer<E> = Pin<Box<dyn Future<Output = Result<Response<Body>, E>> + Send>>;

/// Calls a wrapped service once it is ready.
pub(crate) fn call<S, Out>(mut inner: S, request: Request<Body>) -> Answer<S::Error>
where
    S: Service<Request<Body>, Response = Response<Out>, Future: Send> + Send + 'static,
    Out: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    Box::pin(async move {
        poll_fn(|cx| inner.poll_ready(cx)).await?;
        Ok(inner.call(request).await?.map(Body::new))
    })
}
