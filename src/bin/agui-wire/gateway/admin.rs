//! Health and metrics, on an address of their own so that every path stays the upstream's.

use std::convert::Infallible;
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
use crate::failure;
use crate::listen::{self, Signals};

pub struct Admin {
    listener: TcpListener,
    address: SocketAddr,
    signals: Signals,
}

impl Admin {
    pub fn bind(address: &str) -> failure::Result<Self> {
        let (listener, address) = listen::bind(address)?;
        Ok(Self {
            listener,
            address,
            signals: Signals::catch()?,
        })
    }

    /// Serves until it is dropped, so that a drain can be watched.
    pub async fn serve(mut self, metrics: Arc<Metrics>, store: Option<Store>) {
        let is_draining = Arc::new(AtomicBool::new(false));
        let pages = Pages {
            metrics,
            store,
            is_draining: is_draining.clone(),
        };
        let watch = async {
            self.signals.next().await;
            is_draining.store(true, Ordering::Relaxed);
        };
        listen::announce("health and metrics", self.address);
        tokio::join!(watch, Server::new(pages).serve(self.listener));
    }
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
