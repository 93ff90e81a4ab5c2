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
/// The [module](self) has an example. Give it every path under its own, since runs are rejoined there.
/// Your server can put three things in each request's extensions, the last two as our
/// [`Server`](crate::server::Server) does:
///
/// - A [`User`](crate::resume::User), which a store needs.
/// - A [`Shutdown`](crate::server::Shutdown), so that runs end with `RUN_ERROR` when the server stops.
/// - The peer's `SocketAddr`. Without it, the agent gets no `X-Forwarded-For`.
///
/// # What counts as a run
///
/// A POST is a run if the upstream answers it with AG-UI's events, even under a wrong `Content-Type`.
/// Unless the request is plainly a `RunAgentInput`, the response's head waits up to a second for the
/// first event to show that. After that second, the request's ids decide. A form or an array is taken
/// for a run only if its client names protobuf in `Accept`. In a strict gateway the same holds for an
/// object that has no id and has members that an input does not.
///
/// Every other response passes through byte for byte, including other event streams and the agent's
/// refusals. An HTML page or a 204 in answer to a run is logged, because the official client takes it
/// for an empty success. The upstream's own WebSockets are not carried.
///
/// # What is forwarded
///
/// | Part | What the gateway does |
/// |---|---|
/// | Path and query | Adds them to the upstream's. With `http://agent/v1`, `/chat?a=1` goes to `/v1/chat?a=1`, and `/` to `/v1`. A path whose `..` would leave `/v1` gets 400. |
/// | Body | Gathers a POST of JSON, text or a form, and with threads any JSON object. It streams the others. |
/// | Request headers | Passes all but `Host` and the hop-by-hop ones. It appends the peer's address to `X-Forwarded-For`, and to any `Forwarded`. |
/// | A run's `Accept` | Adds SSE where it may need that, and never adds protobuf. It asks for SSE in place of protobuf if the run is stored, or if it is to round integers. |
/// | A run's `Accept-Encoding` | Leaves only gzip, or no coding if the run is stored |
/// | A run's response headers | Passes all but those that describe the bytes. It adds our server's, and keeps the agent's `Cache-Control` directives. |
/// | A redirect | Passes it on. A `Location` under the upstream's URL is rewritten to lead through the gateway. |
///
/// Chunk events are not expanded. [`Options::with_transparent`] and [`Options::with_strict`] say what
/// else becomes of events.
///
/// # Protobuf
///
/// A client of our own binding gets the same items as over SSE. For a client of the standard binding,
/// each event is converted:
///
/// | The agent sends | That client gets |
/// |---|---|
/// | A retired shape | Its translation |
/// | A null in an optional member, `[DONE]`, or a heartbeat with `{}` or no data | The stream without it, unless the gateway is strict |
/// | An unknown event or member | The stream without it, or in a stored run a placeholder for the event. It is logged. |
/// | An integer that a double cannot hold | `RUN_ERROR` `unrepresentable`, with its path and the cure, unless it is [rounded](crate::server::Options::with_lossy) |
/// | A malformed event | `RUN_ERROR` `upstream_malformed`, in either mode |
///
/// In a stored run, those errors end only that client's response. So does an event that is oversized or
/// not UTF-8, in either binding. Half a surrogate pair that the next event does not complete is
/// replaced with U+FFFD, and logged.
///
/// # Refusals
///
/// | Status | Cause |
/// |---|---|
/// | 408 | A gathered body takes over 30 seconds, or a streamed one pauses for that long. |
/// | 413 | A gathered body is over the limit on an event's size, or an id is over 64 KiB. |
/// | 501 | The request has a transfer coding other than `chunked`. Such an answer becomes 502. |
/// | 502, 504 | The upstream gave no answer, or none in time. |
///
/// Any origin may read these without credentials. While the agent is down, the gateway also answers
/// CORS preflights itself, uncached, so that a page sees the 502.
///
/// # Memory
///
/// A stream keeps up to 0.3 MB of buffers once it has carried something large, and more with gzip. A slow
/// reader holds the upstream back, or reads a stored run at its own pace. If the client of a run that is
/// not stored disconnects, the request to the upstream is dropped.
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
    /// The client's timeouts, certificates and headers apply. Its default idle timeout is five minutes,
    /// where the program's is an hour. It is made to speak HTTP/1.1, since on HTTP/2 the runs beyond a
    /// server's limit on streams would wait for others to end.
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
    ///
    /// Each series starts with `agui_gateway_` and has a help text. The usual values of these labels
    /// start at zero, so that an alert on their rate works:
    ///
    /// | Series | Values of the label |
    /// |---|---|
    /// | `runs_total{outcome}` | `success`, `interrupt`, `cancelled` or `error` as the agent said; `upstream_truncated`, `upstream_malformed`, `upstream_timeout`, `unrepresentable` or `abandoned` |
    /// | `runs_abandoned_total{cause}` | `disconnect`, `cancel`, `limit` or `shutdown` |
    /// | `refusals_total{cause}` | `upstream_failed`, `store_unavailable`, the name of a limit, and others |
    /// | `responses_total{status}` | HTTP statuses |
    /// | `webhook_attempts_total{outcome}` | `delivered` or `failed` |
    ///
    /// For load, watch `runs_active`, `events_total`, `readers`, `rejoins_total` and `replays_total`, and
    /// the histograms `first_event_seconds` and `run_duration_seconds`. Webhook deliveries count as
    /// readers. `store_up`, `store_runs` and `store_bytes` describe the store that all gateways share.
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
