//! Lets a page on another origin call the agent, as a front end in development does.

use std::future::ready;
use std::task::{Context, Poll};

use agui_wire::server::Body;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_REQUEST_HEADERS,
};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use tower_service::Service;

#[derive(Clone)]
pub struct Cors<S> {
    inner: S,
    origin: Option<HeaderValue>,
}

impl<S> Cors<S> {
    /// With no origin, it changes nothing.
    pub fn new(inner: S, origin: Option<HeaderValue>) -> Self {
        Self { inner, origin }
    }
}

impl<S, B> Service<Request<B>> for Cors<S>
where
    S: Service<Request<B>, Response = Response<Body>>,
    S::Future: Send + 'static,
    S::Error: Send + 'static,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let Some(origin) = self.origin.clone() else {
            return self.inner.call(request).boxed();
        };
        let response = match *request.method() {
            Method::OPTIONS => ready(Ok(preflight(&request))).boxed(),
            _ => self.inner.call(request).boxed(),
        };
        let allow = |mut response: Response<Body>| {
            (response.headers_mut()).insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            response
        };
        response.map_ok(allow).boxed()
    }
}

fn preflight<B>(request: &Request<B>) -> Response<Body> {
    let mut response = Response::new(Body::default());
    *response.status_mut() = StatusCode::NO_CONTENT;
    if let Some(names) = request.headers().get(ACCESS_CONTROL_REQUEST_HEADERS) {
        (response.headers_mut()).insert(ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    response
}
