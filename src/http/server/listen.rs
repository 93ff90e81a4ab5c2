//! Accepts connections, and shuts them down in order.

use std::future::{pending, poll_fn};
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use super::BoxError;

/// The time for a request's head to arrive, and so the life of an unused connection.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);

/// What hyper may hold for one connection, beyond the batch that it was last given.
const BUFFERED_BYTES: usize = 128 << 10;

/// The time for the last `RUN_ERROR` to reach a reader, once an agent has stopped.
const FAREWELL: Duration = Duration::from_secs(2);

/// Lets a shortage of file descriptors or memory pass.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// Serves a tower service over HTTP/1.1 and HTTP/2, without TLS.
///
/// Unlike a general server, it can end the runs that outlast a shutdown with `RUN_ERROR`.
#[derive(Debug)]
pub struct Server<S> {
    service: S,
    drain_timeout: Duration,
}

impl<S, B> Server<S>
where
    S: Service<Request<Incoming>, Response = Response<B>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Into<BoxError>,
    B: http_body::Body + Send + 'static,
    B::Data: Send,
    B::Error: Into<BoxError>,
{
    /// A server for an [`AgentService`](super::AgentService), an axum `Router` or any other service.
    pub fn new(service: S) -> Self {
        Self {
            service,
            // With the farewell, inside the 30 seconds that orchestrators allow.
            drain_timeout: Duration::from_secs(25),
        }
    }

    /// Sets how long runs may go on after a shutdown begins: 25 seconds by default.
    #[must_use]
    pub fn with_drain_timeout(mut self, timeout: Duration) -> Self {
        self.drain_timeout = timeout;
        self
    }

    /// Serves for ever. Dropping the future closes every connection.
    pub async fn serve(self, listener: TcpListener) {
        self.serve_until(listener, pending::<()>()).await;
    }

    /// Serves until `signal` completes, then stops listening and lets runs finish. Those that
    /// outlast the drain timeout are cancelled, and end with `RUN_ERROR`.
    pub async fn serve_until(self, listener: TcpListener, signal: impl Future) {
        let (agents, mut agents_gone) = mpsc::channel(1);
        let shutdown = Shutdown {
            token: CancellationToken::new(),
            agents: Some(agents.downgrade()),
        };
        let draining = CancellationToken::new();
        let mut connections = JoinSet::new();
        let mut signal = pin!(async { drop(signal.await) });
        loop {
            tokio::select! {
                () = &mut signal => break,
                Some(_) = connections.join_next() => {}
                socket = accept(&listener) => {
                    let (service, draining) = (self.service.clone(), draining.child_token());
                    connections.spawn(converse(socket, service, draining, shutdown.clone()));
                }
            }
        }
        drop(listener);
        draining.cancel();

        let mut agents = Some(agents);
        let drained = async {
            while connections.join_next().await.is_some() {}
            agents = None;
            agents_gone.recv().await;
        };
        if timeout(self.drain_timeout, drained).await.is_err() {
            shutdown.end_runs();
            drop(agents);
            agents_gone.recv().await;
            let closed = async { while connections.join_next().await.is_some() {} };
            let _ = timeout(FAREWELL, closed).await;
        }
    }
}

/// Ends runs because the server is going away.
///
/// [`Server`] takes care of this. With another server, put one in the extensions of each request,
/// as axum's `Extension` layer does, and call [`end_runs`](Self::end_runs) when time is up.
#[derive(Clone, Debug, Default)]
pub struct Shutdown {
    pub(crate) token: CancellationToken,
    /// A channel that closes when the last agent has let go of it.
    agents: Option<mpsc::WeakSender<()>>,
}

impl Shutdown {
    /// One that has not begun.
    pub fn new() -> Self {
        Self::default()
    }

    /// Cancels every run that watches this, now and later. Each ends with `RUN_ERROR`.
    pub fn end_runs(&self) {
        self.token.cancel();
    }

    /// The server waits until this is dropped, so let go of it soon after `token` is cancelled.
    pub(crate) fn hold(&self) -> Option<mpsc::Sender<()>> {
        self.agents.as_ref()?.upgrade()
    }
}

async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => return socket,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::error!("cannot accept a connection: {error}");
                sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
}

async fn converse<S, B>(socket: TcpStream, service: S, draining: CancellationToken, end: Shutdown)
where
    S: Service<Request<Incoming>, Response = Response<B>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Into<BoxError>,
    B: http_body::Body + Send + 'static,
    B::Data: Send,
    B::Error: Into<BoxError>,
{
    // Nagle's algorithm would hold a token back until the one before is acknowledged.
    let _ = socket.set_nodelay(true);
    let peer = socket.peer_addr().ok();
    let was_used = Arc::new(AtomicBool::new(false));
    let used = was_used.clone();
    let service = service_fn(move |mut request: Request<Incoming>| {
        used.store(true, Ordering::Relaxed);
        request.extensions_mut().insert(end.clone());
        if let Some(peer) = peer {
            request.extensions_mut().insert(peer);
        }
        let mut service = service.clone();
        async move {
            (poll_fn(|cx| service.poll_ready(cx)).await).map_err(io::Error::other)?;
            service.call(request).await.map_err(io::Error::other)
        }
    });

    let mut builder = auto::Builder::new(TokioExecutor::new());
    (builder.http1().timer(TokioTimer::new()))
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(BUFFERED_BYTES);
    (builder.http2().timer(TokioTimer::new()))
        .keep_alive_interval(HEAD_TIMEOUT)
        .max_send_buf_size(BUFFERED_BYTES);
    let mut connection =
        pin!(builder.serve_connection_with_upgrades(TokioIo::new(socket), service));
    // hyper's own timeout starts only once the first bytes have told it the version.
    let unused = async {
        sleep(HEAD_TIMEOUT).await;
        if was_used.load(Ordering::Relaxed) {
            pending().await
        }
    };
    let result = tokio::select! {
        biased;
        result = &mut connection => result,
        () = unused => return,
        () = draining.cancelled() => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = result {
        tracing::debug!("a connection failed: {error}");
    }
}
