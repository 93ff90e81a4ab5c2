//! What happens to every request, whether the upstream or a store answers it.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use http::{Request, Response};
use tower_service::Service;

use super::headers;
use super::metrics::Metrics;

#[derive(Clone)]
pub struct Front<S> {
    inner: S,
    metrics: Arc<Metrics>,
}

impl<S> Front<S> {
    pub fn new(inner: S, metrics: Arc<Metrics>) -> Self {
        Self { inner, metrics }
    }
}

impl<S, In, Out> Service<Request<In>> for Front<S>
where
    S: Service<Request<In>, Response = Response<Out>, Error = Infallible>,
    S::Future: Send + 'static,
{
    type Response = Response<Out>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Out>, Infallible>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        // This comes first, so that a run is bound to no credential that the upstream never saw.
        headers::remove_hop_by_hop(request.headers_mut());
        let (response, metrics) = (self.inner.call(request), self.metrics.clone());
        Box::pin(async move {
            let response = response.await?;
            metrics.count_response(response.status());
            Ok(response)
        })
    }
}
