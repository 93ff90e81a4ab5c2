//! Health and metrics, on an address of their own so that every path stays the upstream's.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agui_wire::gateway::Gateway;
use agui_wire::resume::Store;
use agui_wire::server::Server;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response, StatusCode};
use tokio::net::TcpListener;
use tower::service_fn;

use crate::failure;
use crate::listen::{self, Signals};
use crate::log::LogFormat;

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
    pub async fn serve(mut self, gateway: Gateway, store: Option<Store>, log: LogFormat) {
        let pages = Arc::new(Pages {
            gateway,
            store,
            is_draining: AtomicBool::new(false),
        });
        let served = pages.clone();
        let service = service_fn(move |request: Request<_>| {
            let (pages, uri) = (served.clone(), request.uri().clone());
            async move {
                let (status, text) = pages.page(uri.path()).await;
                let mut response = Response::new(text);
                *response.status_mut() = status;
                let media_type =
                    HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
                response.headers_mut().insert(CONTENT_TYPE, media_type);
                Ok::<_, Infallible>(response)
            }
        });
        let watch = async {
            self.signals.next().await;
            pages.is_draining.store(true, Ordering::Relaxed);
        };
        match log {
            LogFormat::Text => listen::announce("health and metrics", self.address),
            LogFormat::Json => tracing::info!("health and metrics on http://{}", self.address),
        }
        tokio::join!(watch, Server::new(service).serve(self.listener));
    }
}

struct Pages {
    gateway: Gateway,
    store: Option<Store>,
    is_draining: AtomicBool,
}

impl Pages {
    async fn page(&self, path: &str) -> (StatusCode, String) {
        let unavailable = |why: &str| (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n"));
        match (path, &self.store) {
            ("/metrics", _) => (StatusCode::OK, self.gateway.metrics().await),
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
