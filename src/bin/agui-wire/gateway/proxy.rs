//! Passes each request to the upstream, and its answer back.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use agui_wire::Excerpt;
use agui_wire::contract::to_legacy_resume;
use agui_wire::resume::posted::{self, Ids};
use agui_wire::server::{BoxError, Options, Responder, read_body};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::ORIGIN;
use http::{Request, Response};
use http_body_util::Full;
use tower_service::Service;

use super::body::{Body, boxed};
use super::refusal::Refusal;
use super::relay;
use super::upstream::Upstream;
use super::{headers, sniff};

pub struct Proxy {
    pub upstream: Upstream,
    pub options: Options,
    pub relay: relay::Settings,
}

impl Proxy {
    pub fn service(self: Arc<Self>) -> ProxyService {
        ProxyService(self)
    }

    async fn answer(&self, request: Request<Body>) -> Response<Body> {
        // Never the query, which may hold a credential.
        let line = (self.relay.log_requests)
            .then(|| (request.method().clone(), Excerpt::new(request.uri().path())));
        let has_origin = request.headers().contains_key(ORIGIN);
        let response = match posted::may_be_a_run(&request) {
            true => self.post(request).await,
            false => self.upstream.send(request).await,
        };
        let response = response.unwrap_or_else(|refusal| refusal.into_response(has_origin));
        if let Some((method, path)) = line {
            tracing::info!(%method, %path, status = response.status().as_u16(), "answered");
        }
        response
    }

    async fn post(&self, request: Request<Body>) -> Result<Response<Body>, Refusal> {
        let whole = |body: Bytes| boxed(Full::new(body));
        let mut request = read_body(request, &self.options).await?;
        let Some(requested) = posted::scan(request.body(), Ids::read).await else {
            return self.upstream.send(request.map(whole)).await;
        };
        if self.relay.conversion.legacy_interrupts {
            self.translate_resume(&mut request).await;
        }

        let responder = Responder::negotiate(&request, &self.options);
        headers::ask_for_readable_events(request.headers_mut());
        let mut response = self.upstream.send(request.map(whole)).await?;
        let expects_events = response.status().is_success() && requested.run_id.is_some();
        if expects_events && !sniff::is_event_stream(&response) {
            response = sniff::label_sse(response).await;
        }
        if sniff::is_event_stream(&response) {
            let relayed = relay::respond(&self.relay, responder, response, requested.run_id);
            return relayed.await.map_err(Refusal::Sent);
        }
        let status = response.status().as_u16();
        if response.status().is_redirection() && requested.run_id.is_some() {
            tracing::warn!(
                status,
                "the upstream redirected a run, perhaps past the gateway; check the path's last slash"
            );
        } else if expects_events {
            tracing::warn!(
                status,
                "passed on an answer to a run that is not an event stream"
            );
        }
        Ok(response)
    }

    /// This is the one place that changes a request's body.
    async fn translate_resume(&self, request: &mut Request<Bytes>) {
        let limits = self.relay.limits;
        let translate = move |body: &[u8]| to_legacy_resume(body, &limits);
        if let Some(body) = posted::scan(request.body(), translate).await {
            headers::forget_the_bytes(request.headers_mut());
            *request.body_mut() = body.into();
        }
    }
}

#[derive(Clone)]
pub struct ProxyService(Arc<Proxy>);

impl<B> Service<Request<B>> for ProxyService
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (proxy, request) = (self.0.clone(), request.map(boxed));
        Box::pin(async move { Ok(proxy.answer(request).await) })
    }
}
