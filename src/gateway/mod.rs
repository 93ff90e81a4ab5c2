#![doc = include_str!("../../docs/gateway-library.md")]

mod auth;
mod headers;
mod likeness;
mod metrics;
mod options;
mod proxy;
mod sniff;
mod upload;
mod upstream;

use std::convert::Infallible;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use tower::util::BoxCloneSyncService;
use tower::{ServiceExt, service_fn};

pub use self::options::Options;

use self::auth::Auth;
use self::metrics::Metrics;
use self::proxy::Proxy;
use self::upstream::Upstreams;
use crate::client::Client;
use crate::http::BoxError;
use crate::resume::{Body, Resumable, Store, Webhook, cors};
use crate::server::Problem;

/// The proxy, inside the resumable wrapper if there is one.
type Inner = BoxCloneSyncService<Request<Body>, Response<Body>, Infallible>;

/// A reverse proxy for one agent's server, as a tower service. Clones share everything.
///
/// The [module](self) has an example.
#[derive(Clone)]
pub struct Gateway {
    inner: Inner,
    auth: Option<Arc<Auth>>,
    metrics: Arc<Metrics>,
    store: Option<Store>,
    webhook: Option<Webhook>,
    forwarded_headers: bool,
}

impl Gateway {
    /// Sends each request to the server of `upstream`, with its path added to that client's URL.
    ///
    /// A path that no [route](Options::with_route) takes gets 404 if there is no such client.
    ///
    /// The client's timeouts, certificates and headers apply. It is made to speak HTTP/1.1, since on
    /// HTTP/2 the runs beyond a server's limit on streams would wait for others to end.
    pub fn new(upstream: impl Into<Option<Client>>, mut options: Options) -> Self {
        let (resumable, forwarded_headers) = (options.resumable(), options.forwarded_headers);
        let store = resumable.as_ref().map(|(store, _)| store.clone());
        let webhook = resumable.as_ref().and_then(|(_, it)| it.webhook.clone());
        let metrics = Arc::new(Metrics::new(store.is_some(), webhook.is_some()));
        let auth = options.auth.take().map(|mut auth| {
            auth.preserves_host = options.preserve_host;
            Arc::new(auth)
        });
        let rest = upstream.into().map(|client| (String::new(), client));
        let routes = std::mem::take(&mut options.routes).into_iter().chain(rest);
        let proxy = Arc::new(Proxy {
            upstreams: Upstreams::new(routes, &options),
            metrics: metrics.clone(),
            options,
        });
        let proxy = service_fn(move |request| {
            let proxy = proxy.clone();
            async move { Ok(proxy.answer(request).await) }
        });
        Self {
            inner: match resumable {
                Some((store, options)) => {
                    BoxCloneSyncService::new(Resumable::new(proxy, store, options))
                }
                None => BoxCloneSyncService::new(proxy),
            },
            auth,
            metrics,
            store,
            webhook,
            forwarded_headers,
        }
    }

    /// What it has counted so far and what its store holds, in version 0.0.4 of Prometheus's text format.
    pub async fn metrics(&self) -> String {
        if let Some(store) = &self.store {
            self.metrics.measure(store).await;
        }
        if let Some(webhook) = &self.webhook {
            self.metrics.take_counts(webhook);
        }
        self.metrics.to_string()
    }
}

impl<B> tower_service::Service<Request<B>> for Gateway
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Body>, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (gateway, mut request) = (self.clone(), request.map(Body::new));
        Box::pin(async move {
            let response = if headers::has_other_transfer_coding(request.headers()) {
                let detail = "the gateway knows no transfer coding but chunked";
                cors::refuse(
                    Problem::new(StatusCode::NOT_IMPLEMENTED, detail),
                    request.headers(),
                )
            } else {
                // This comes first, so that a run is bound to no credential that the upstream never saw.
                headers::remove_hop_by_hop(request.headers_mut());
                if gateway.forwarded_headers {
                    headers::replace_forwarded(&mut request);
                }
                headers::append_peer(&mut request);
                match &gateway.auth {
                    Some(auth) => Box::pin(auth.answer(request, gateway.inner)).await,
                    None => gateway.inner.oneshot(request).await?,
                }
            };
            gateway.metrics.count_response(&response);
            Ok(response)
        })
    }
}

impl fmt::Debug for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gateway").finish_non_exhaustive()
    }
}
