//! Makes connections, and keeps them for the next run.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::{Uri, Version};
use http_body_util::combinators::UnsyncBoxBody;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tower_service::Service;

use super::Error;
use crate::http::BoxError;

/// A POST on a connection that the server is just closing fails, and cannot be retried. So we give
/// ours up first: gunicorn closes its own after two seconds, and uvicorn and Node after five.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(1);

/// Keeps NAT tables warm while an agent without keep-alives is silent.
const TCP_KEEP_ALIVE: Duration = Duration::from_secs(30);

/// An HTTP/2 connection that has been silent this long is pinged, and closed if no answer comes in the
/// second time. Otherwise a busy client would keep putting new runs on a path that has died.
const PING_INTERVAL: Duration = Duration::from_secs(15);
const PING_TIMEOUT: Duration = Duration::from_secs(10);

/// What one HTTP/2 run may have received and not read.
const STREAM_WINDOW: u32 = 1 << 20;

/// With hyper's 5 MiB, three unread runs would stop all the others on their connection. h2 also
/// closes a connection once its unread frames, at about 256 bytes a token, pass half of this.
const CONNECTION_WINDOW: u32 = 256 << 20;

pub(super) type Pool = Client<Connector, UnsyncBoxBody<Bytes, BoxError>>;

#[cfg(feature = "tls")]
type Transport = hyper_rustls::HttpsConnector<HttpConnector>;
#[cfg(not(feature = "tls"))]
type Transport = HttpConnector;

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) timeout: Option<Duration>,
    pub(super) pool_idle_timeout: Duration,
    /// The most that hyper reads at once on HTTP/1.1, and so keeps while a response is quiet.
    pub(super) read_buffer: Option<usize>,
    /// `None` lets TLS negotiate.
    version: Option<Version>,
    #[cfg(feature = "tls")]
    pub(super) tls: super::tls::Tls,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            timeout: Some(Duration::from_secs(10)),
            pool_idle_timeout: POOL_IDLE_TIMEOUT,
            read_buffer: None,
            version: None,
            #[cfg(feature = "tls")]
            tls: Default::default(),
        }
    }
}

impl Settings {
    pub(super) fn insist_on(&mut self, version: Version, only: bool) {
        let other = self.version.filter(|chosen| *chosen != version);
        self.version = only.then_some(version).or(other);
    }

    /// hyper repeats a request only if none of it was written, so an agent is never called twice.
    pub(super) fn pool(&self, url: &Uri) -> Result<Pool, Error> {
        let tcp = self.tune(HttpConnector::new());
        let max_idle = if self.pool_idle_timeout.is_zero() {
            0
        } else {
            usize::MAX
        };
        let connector = Connector {
            transport: self.secure(tcp, url)?,
            timeout: self.timeout.unwrap_or(Duration::MAX),
        };
        let mut builder = Client::builder(TokioExecutor::new());
        if let Some(bytes) = self.read_buffer {
            builder.http1_max_buf_size(bytes);
        }
        Ok(builder
            .timer(TokioTimer::new())
            .http2_keep_alive_interval(PING_INTERVAL)
            .http2_keep_alive_timeout(PING_TIMEOUT)
            // hyper takes a connection for idle once it has left the pool, though one run goes on.
            .http2_keep_alive_while_idle(true)
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(self.pool_idle_timeout)
            .pool_max_idle_per_host(max_idle)
            .http2_only(self.version == Some(Version::HTTP_2))
            .http2_initial_stream_window_size(STREAM_WINDOW)
            .http2_initial_connection_window_size(CONNECTION_WINDOW)
            .build(connector))
    }

    fn tune<R>(&self, mut tcp: HttpConnector<R>) -> HttpConnector<R> {
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(TCP_KEEP_ALIVE));
        // hyper shares this among the addresses of a name, so a dead one cannot use all of it.
        tcp.set_connect_timeout(self.timeout);
        tcp
    }

    #[cfg(feature = "tls")]
    fn secure(&self, mut tcp: HttpConnector, url: &Uri) -> Result<Transport, Error> {
        let mut config = self.tls.config(url.scheme_str() == Some("https"))?;
        let (http2, http1) = (b"h2".to_vec(), b"http/1.1".to_vec());
        config.alpn_protocols = match self.version {
            Some(Version::HTTP_2) => vec![http2],
            Some(_) => vec![http1],
            None => vec![http2, http1],
        };
        tcp.enforce_http(false);
        Ok((tcp, config).into())
    }

    #[cfg(not(feature = "tls"))]
    fn secure(&self, tcp: HttpConnector, _: &Uri) -> Result<Transport, Error> {
        Ok(tcp)
    }
}

/// Puts the name lookup, TCP and the TLS handshake under one timeout.
#[derive(Clone)]
pub(super) struct Connector {
    transport: Transport,
    timeout: Duration,
}

impl Service<Uri> for Connector {
    type Response = <Transport as Service<Uri>>::Response;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, BoxError>> + Send>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.transport.poll_ready(cx).map_err(boxed)
    }

    fn call(&mut self, url: Uri) -> Self::Future {
        let (connecting, timeout) = (self.transport.call(url), self.timeout);
        Box::pin(async move {
            // The timer comes first, since the last address runs out of time at the same moment.
            tokio::select! {
                biased;
                () = tokio::time::sleep(timeout) => {
                    let message = format!("no connection within {timeout:?} (connect timeout)");
                    Err(io::Error::new(io::ErrorKind::TimedOut, message).into())
                }
                connected = connecting => connected.map_err(boxed),
            }
        })
    }
}

/// Only the TLS transport boxes its own errors.
fn boxed(error: impl Into<BoxError>) -> BoxError {
    error.into()
}

#[cfg(all(test, target_os = "linux", feature = "gateway"))]
mod tests {
    use tokio::net::{TcpListener, TcpSocket, TcpStream};

    use super::*;

    #[tokio::test]
    async fn a_dead_address_leaves_time_for_the_others() {
        // Linux ignores a connection to a listener whose backlog is full.
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let full = socket.listen(0).unwrap();
        let dead = full.local_addr().unwrap();
        let _waiting = TcpStream::connect(dead).await.unwrap();
        let healthy = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let addresses = [dead, healthy.local_addr().unwrap()];

        let resolver =
            tower::service_fn(move |_| std::future::ready(io::Result::Ok(addresses.into_iter())));
        let settings = Settings {
            timeout: Some(Duration::from_secs(2)),
            ..Settings::default()
        };
        let mut tcp = settings.tune(HttpConnector::new_with_resolver(resolver));
        let connecting = tcp.call(Uri::from_static("http://agent.test"));
        let stream = tokio::time::timeout(Duration::from_secs(30), connecting).await;
        assert_eq!(
            stream.unwrap().unwrap().inner().peer_addr().unwrap(),
            addresses[1]
        );
    }
}
