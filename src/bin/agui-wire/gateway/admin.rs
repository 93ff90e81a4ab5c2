//! Health and metrics, on an address of their own so that every path stays the upstream's.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use agui_wire::server::Server;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response, StatusCode};
use tokio::net::TcpListener;
use tower_service::Service;

use super::metrics::Metrics;
use crate::failure::{self, Failure};

pub struct Admin {
    listener: TcpListener,
    address: SocketAddr,
    metrics: Arc<Metrics>,
}

impl Admin {
    pub async fn bind(address: &str, metrics: Arc<Metrics>) -> failure::Result<Self> {
        let cannot_listen = |error| Failure::io(format_args!("listen on {address}"), &error);
        let listener = match address.trim_start_matches(':').parse::<u16>() {
            Ok(port) => TcpListener::bind(("127.0.0.1", port)).await,
            Err(_) => TcpListener::bind(address).await,
        };
        let listener = listener.map_err(cannot_listen)?;
        Ok(Self {
            address: listener.local_addr().map_err(cannot_listen)?,
            listener,
            metrics,
        })
    }

    /// Serves until it is dropped, so that a drain can be watched.
    pub async fn serve(self) {
        let is_draining = Arc::new(AtomicBool::new(false));
        let pages = Pages {
            metrics: self.metrics,
            is_draining: is_draining.clone(),
        };
        let watch = async {
            if told_to_stop().await.is_ok() {
                is_draining.store(true, Ordering::Relaxed);
            }
        };
        let serve = async {
            let line = format!("health and metrics on http://{}\n", self.address);
            let _ = io::stderr().write_all(line.as_bytes());
            Server::new(pages).serve(self.listener).await;
        };
        tokio::join!(watch, serve);
    }
}

async fn told_to_stop() -> io::Result<()> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            _ = terminate.recv() => Ok(()),
            result = tokio::signal::ctrl_c() => result,
        }
    }
    #[cfg(not(unix))]
    tokio::signal::ctrl_c().await
}

#[derive(Clone)]
struct Pages {
    metrics: Arc<Metrics>,
    is_draining: Arc<AtomicBool>,
}

impl<B> Service<Request<B>> for Pages {
    type Response = Response<String>;
    type Error = Infallible;
    type Future = Ready<Result<Response<String>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (status, text) = match request.uri().path() {
            "/metrics" => (StatusCode::OK, self.metrics.to_string()),
            "/health" | "/healthz" => match self.is_draining.load(Ordering::Relaxed) {
                false => (StatusCode::OK, "ok\n".into()),
                true => (StatusCode::SERVICE_UNAVAILABLE, "draining\n".into()),
            },
            _ => (StatusCode::NOT_FOUND, "try /health or /metrics\n".into()),
        };
        let mut response = Response::new(text);
        *response.status_mut() = status;
        let media_type = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
        response.headers_mut().insert(CONTENT_TYPE, media_type);
        ready(Ok(response))
    }
}
