//! What happens to every request, whether the upstream or a store answers it.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use agui_wire::server::Problem;
use futures_util::future::BoxFuture;
use http::header::ORIGIN;
use http::{Request, Response, StatusCode};
use http_body_util::Either;
use tower_service::Service;

use super::body::Body;
use super::headers;
use super::metrics::Metrics;
use super::refusal::Refusal;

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
    type Response = Response<Either<Out, Body>>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        let has_origin = request.headers().contains_key(ORIGIN);
        let passed = (!headers::has_other_transfer_coding(request.headers())).then(|| {
            // This comes first, so that a run is bound to no credential that the upstream never saw.
            headers::remove_hop_by_hop(request.headers_mut());
            self.inner.call(request)
        });
        let metrics = self.metrics.clone();
        Box::pin(async move {
            let response = match passed {
                Some(response) => response.await?.map(Either::Left),
                None => unknown_coding()
                    .into_response(has_origin)
                    .map(Either::Right),
            };
            metrics.count_response(response.status());
            Ok(response)
        })
    }
}

fn unknown_coding() -> Refusal {
    let detail = "the gateway knows no transfer coding but chunked";
    Problem::new(StatusCode::NOT_IMPLEMENTED, detail).into()
}
