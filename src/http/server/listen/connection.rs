//! Serves one connection, from its first byte to its close.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use http::{Method, Request, Response, Version};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use super::Upgrades;
use super::send_timeout::{Watchdog, Watched};
use super::usage::Usage;
use crate::http::wake::when_woken;
use crate::server::{BoxError, Shutdown};

/// How long a connection may by default go without a request, or take over a request's head.
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// The silence after which an HTTP/2 peer is asked whether it is still there.
const PING_INTERVAL: Duration = Duration::from_secs(30);

/// hyper has these as its defaults, and promises none of them.
const PING_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_STREAMS: u32 = 200;
const MAX_HTTP2_HEAD: u32 = 16 << 10;

/// The requests that a client may send and give up before we get to read them. Past this, h2 ends the
/// connection with all its runs. Its default is 20, which a proxy's timeouts pass in any short stall.
const MAX_UNREAD_RESETS: usize = 5 * MAX_STREAMS as usize;

/// What a client may send ahead of our reading. hyper's default lets one upload, whose upstream is not
/// reading, take the connection's whole window from the other requests.
const STREAM_WINDOW: u32 = 256 << 10;
const CONNECTION_WINDOW: u32 = 8 * STREAM_WINDOW;

/// What hyper may hold for one response, beyond the piece that it was last given.
const BUFFERED_BYTES: usize = 128 << 10;

pub(super) struct Connection<S> {
    pub(super) service: S,
    pub(super) peer: SocketAddr,
    pub(super) send_timeout: Option<Duration>,
    pub(super) idle_timeout: Duration,
    pub(super) draining: CancellationToken,
    pub(super) shutdown: Shutdown,
    pub(super) upgrades: Upgrades,
}

impl<S, B> Connection<S>
where
    S: Service<Request<Incoming>, Response = Response<B>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Into<BoxError>,
    B: http_body::Body + Send + 'static,
    B::Error: Into<BoxError>,
{
    pub(super) async fn serve(self, socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let usage = Usage::new();
        let requests = usage.clone();
        let service = service_fn(move |mut request: Request<Incoming>| {
            self.shutdown.attach_to(request.extensions_mut());
            request.extensions_mut().insert(self.peer);
            if request.headers().contains_key(http::header::UPGRADE) {
                request.extensions_mut().insert(self.upgrades.clone());
            }
            answer(self.service.clone(), request, requests.clone())
        });
        let watchdog = Watchdog::new(self.send_timeout);
        let builder = builder(watchdog, self.idle_timeout);
        let mut connection =
            pin!(builder.serve_connection_with_upgrades(TokioIo::new(socket), service));

        let served = pin!(async {
            // hyper itself would keep an idle HTTP/2 connection for as long as it answers pings.
            let is_over = pin!(
                self.draining
                    .run_until_cancelled(usage.idle_for(self.idle_timeout))
            );
            tokio::select! {
                biased;
                result = &mut connection => return result,
                _ = when_woken(is_over) => {}
            }
            connection.as_mut().graceful_shutdown();
            // A peer could put off the close for ever, by not reading the end of its last response.
            let close_timeout =
                IDLE_TIMEOUT.saturating_add(self.send_timeout.unwrap_or(Duration::MAX));
            tokio::select! {
                biased;
                result = &mut connection => result,
                () = usage.idle_for(close_timeout) => Err("the peer would not let it close".into()),
            }
        });
        if let Some(Err(error)) = watchdog.watch(served).await {
            tracing::debug!("a connection failed: {error}");
        }
    }
}

/// None of hyper's timeouts works without a timer.
fn builder(watchdog: Watchdog, idle_timeout: Duration) -> auto::Builder<Watchdog> {
    let mut builder = auto::Builder::new(watchdog);
    (builder.http1().timer(TokioTimer::new()))
        // hyper counts the wait for the next request as part of reading its head.
        .header_read_timeout(idle_timeout)
        .max_buf_size(BUFFERED_BYTES);
    (builder.http2().timer(TokioTimer::new()))
        .keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .max_concurrent_streams(MAX_STREAMS)
        .max_pending_accept_reset_streams(MAX_UNREAD_RESETS)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_header_list_size(MAX_HTTP2_HEAD)
        .max_send_buf_size(BUFFERED_BYTES);
    builder
}

async fn answer<S, B>(
    mut service: S,
    request: Request<Incoming>,
    usage: Usage,
) -> io::Result<Response<Watched<B>>>
where
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>>,
{
    let exchange = usage.begin();
    // hyper leaves out the body of an answer to HEAD only on HTTP/1.
    let wants_body = request.method() != Method::HEAD || request.version() != Version::HTTP_2;
    (poll_fn(|cx| service.poll_ready(cx)).await).map_err(io::Error::other)?;
    let response = service.call(request).await.map_err(io::Error::other)?;
    Ok(response.map(|body| Watched::new(wants_body.then_some(body), exchange)))
}
