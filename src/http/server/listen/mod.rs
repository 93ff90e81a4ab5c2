//! Accepts connections, and shuts them down in order.

mod connection;
mod send_timeout;
#[cfg(all(test, feature = "client"))]
mod tests;
mod upgrades;
mod usage;

use std::future::pending;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;
use tower_service::Service;

pub(crate) use self::upgrades::Upgrades;

use self::connection::Connection;
use super::{BoxError, Shutdown};
use crate::http::unless_zero;

/// The time for the last `RUN_ERROR` to reach a reader, once an agent has stopped.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// As nginx allows by default.
const SEND_TIMEOUT: Duration = Duration::from_secs(60);

/// Lets a shortage of file descriptors or memory pass.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// Serves a tower service over HTTP/1.1 and HTTP/2, without TLS.
///
/// Unlike a general server, it can end the runs that outlast a shutdown with `RUN_ERROR`, and it
/// drops readers that stall.
///
/// The peer's address is in each request's extensions as a `SocketAddr`, and not as axum's
/// `ConnectInfo`.
///
/// # Connections
///
/// This server bounds what one connection can hold, though not the number of connections. Under
/// another server only that server's limits apply, so a client that never reads keeps its agent
/// waiting until it disconnects.
///
/// - A request's head may have 100 headers and about 128 KiB, or 16 KiB on HTTP/2. A larger one gets
///   431.
/// - An HTTP/2 connection may have 200 streams. After 30 seconds of silence it gets a ping, and 20
///   seconds to answer. It is closed if its client has given up over 1,000 requests that the server
///   has yet to read.
/// - Closing only the sending half of a connection counts as a disconnect. If an HTTP/1.1 client has
///   sent bytes beyond its request, its disconnect is noticed only when a write fails.
///
/// # Example
///
/// ```no_run
/// use agui_wire::server::{AgentService, Run, Server};
/// use std::time::Duration;
///
/// # async fn example() -> std::io::Result<()> {
/// let agent = AgentService::new(|_, run: Run| async move { run.fail("closed", "Try later.").await });
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:8000").await?;
/// let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
/// let server = Server::new(agent).with_drain_timeout(Duration::from_secs(5));
/// server.serve_until(listener, stopped).await;
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "a server does nothing until it serves"]
pub struct Server<S> {
    service: S,
    drain_timeout: Duration,
    idle_timeout: Duration,
    send_timeout: Option<Duration>,
}

impl<S, B> Server<S>
where
    S: Service<Request<Incoming>, Response = Response<B>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Into<BoxError>,
    B: http_body::Body + Send + 'static,
    B::Error: Into<BoxError>,
{
    /// A server for an [`AgentService`](super::AgentService), an axum `Router` or any other service.
    pub fn new(service: S) -> Self {
        Self {
            service,
            // With the time to close, this fits the 30 seconds that orchestrators allow.
            drain_timeout: Duration::from_secs(25),
            idle_timeout: connection::IDLE_TIMEOUT,
            send_timeout: Some(SEND_TIMEOUT),
        }
    }

    /// Sets how long runs may go on after a shutdown begins: 25 seconds by default.
    pub fn with_drain_timeout(mut self, timeout: Duration) -> Self {
        self.drain_timeout = timeout;
        self
    }

    /// Sets how long a response may wait for a client that is not reading: 60 seconds by default.
    /// The client then counts as disconnected. `None` or zero waits for ever.
    ///
    /// A reader's progress shows only as the socket's buffer drains, which on a fast link can take a
    /// megabyte or two. An agent that is silent never counts as a stall.
    pub fn with_send_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.send_timeout = unless_zero(timeout);
        self
    }

    /// Sets how long a connection may go without a request: 30 seconds by default. Behind a load
    /// balancer that reuses connections, it must be longer than the balancer's own time.
    pub fn with_idle_timeout(mut self, timeout: Duration) -> Self {
        // A longer time would overflow hyper's deadline.
        self.idle_timeout = timeout.min(Duration::from_secs(u32::MAX.into()));
        self
    }

    /// Serves for ever. Dropping the future closes every connection.
    pub async fn serve(self, listener: TcpListener) {
        self.serve_until(listener, pending::<()>()).await;
    }

    /// Serves until `signal` completes, then stops listening and lets runs finish. Those that
    /// outlast the drain timeout are cancelled, and end with the `RUN_ERROR` code `shutdown`.
    pub async fn serve_until(self, listener: TcpListener, signal: impl Future) {
        let runs = TaskTracker::new();
        let shutdown = Shutdown::waiting_for(runs.clone());
        let upgrades = Upgrades::new(self.send_timeout);
        let (draining, stop) = (&upgrades.draining, upgrades.stopped.clone().drop_guard());
        let mut connections = JoinSet::new();
        let mut signal = pin!(async { drop(signal.await) });
        loop {
            let (socket, peer) = tokio::select! {
                () = &mut signal => break,
                Some(_) = connections.join_next() => continue,
                accepted = accept(&listener) => accepted,
            };
            // Nagle's algorithm would hold a token back until the one before is acknowledged.
            let _ = socket.set_nodelay(true);
            let connection = Connection {
                service: self.service.clone(),
                peer,
                send_timeout: upgrades.send_timeout,
                idle_timeout: self.idle_timeout,
                draining: draining.child_token(),
                shutdown: shutdown.clone(),
                upgrades: upgrades.clone(),
            };
            connections.spawn(connection.serve(socket));
        }
        drop(listener);
        draining.cancel();

        runs.close();
        upgrades.tasks.close();
        let drained = async {
            closed(&mut connections, &upgrades).await;
            runs.wait().await;
        };
        if timeout(self.drain_timeout, drained).await.is_err() {
            shutdown.end_runs();
            runs.wait().await;
            drop(stop);
            let _ = timeout(CLOSE_TIMEOUT, closed(&mut connections, &upgrades)).await;
        }
    }
}

async fn closed(connections: &mut JoinSet<()>, upgrades: &Upgrades) {
    while connections.join_next().await.is_some() {}
    upgrades.tasks.wait().await;
}

async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::error!("cannot accept a connection: {error}");
                sleep(ACCEPT_BACKOFF).await;
            }
        }
    }
}
