//! Health and metrics, on an address of their own so that every path stays the upstream's.

use std::convert::Infallible;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use agui_wire::resume::Store;
use agui_wire::server::Server;
use futures_util::future::BoxFuture;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response, StatusCode};
use tokio::net::TcpListener;
use tower_service::Service;

use super::metrics::Metrics;
use crate::failure::{self, Failure};

pub struct Admin {
    listener: TcpListener,
    address: SocketAddr,
}

impl Admin {
    pub async fn bind(address: &str) -> failure::Result<Self> {
        let cannot_listen = |error| Failure::io(format_args!("listen on {address}"), &error);
        let listener = match address.trim_start_matches(':').parse::<u16>() {
            Ok(port) => TcpListener::bind(("127.0.0.1", port)).await,
            Err(_) => TcpListener::bind(address).await,
        };
        let listener = listener.map_err(cannot_listen)?;
        Ok(Self {
            address: listener.local_addr().map_err(cannot_listen)?,
            listener,
        })
    }

    /// Serves until it is dropped, so that a drain can be watched.
    pub async fn serve(self, metrics: Arc<Metrics>, store: Option<Store>) {
        let is_draining = Arc::new(AtomicBool::new(false));
        let pages = Pages {
            metrics,
            store,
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
    store: Option<Store>,
    is_draining: Arc<AtomicBool>,
}

impl Pages {
    async fn page(&self, path: &str) -> (StatusCode, String) {
        let unavailable = |why: &str| (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n"));
        match (path, &self.store) {
            ("/metrics", _) => (StatusCode::OK, self.metrics.to_string()),
            ("/health" | "/ready", _) if self.is_draining.load(Ordering::Relaxed) => {
                unavailable("draining")
            }
            ("/ready", Some(store)) if store.check().await.is_err() => {
                unavailable("the store is unavailable")
            }
            ("/health" | "/ready", _) => (StatusCode::OK, "ok\n".into()),
            _ => (
                StatusCode::NOT_FOUND,
                "try /health, /ready or /metrics\n".into(),
            ),
        }
    }
}

impl<B> Service<Request<B>> for Pages {
    type Response = Response<String>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<String>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (pages, uri) = (self.clone(), request.uri().clone());
        Box::pin(async move {
            let (status, text) = pages.page(uri.path()).await;
            let mut response = Response::new(text);
            *response.status_mut() = status;
            let media_type = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
            response.headers_mut().insert(CONTENT_TYPE, media_type);
            Ok(response)
        })
    }
}
