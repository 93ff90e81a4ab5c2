#![doc = include_str!("../../docs/websocket.md")]

mod events;
mod handshake;
mod meter;
mod options;
mod session;
mod socket;

use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Request, Response};
use tower_service::Service;
use tracing::Instrument;

pub use self::options::Options;

use self::handshake::Handshake;
use crate::http::BoxError;
use crate::resume::body::{Answer, Body, call};
use crate::server::listen::Upgrades;

/// Wraps a tower service that answers AG-UI, and serves its runs at `<agent path>/ws` too.
///
/// Each input on a socket is a POST to the wrapped service, with the headers, query and extensions
/// of the handshake. So put this outermost, around authentication, a router,
/// [`Resumable`](crate::resume::Resumable) or the gateway. A layer outside it sees only the handshake,
/// and what that adds holds for all of the socket's runs. Every other request passes through.
///
/// An input that comes before the last run has ended waits its turn. More than 16 waiting inputs, or
/// more bytes than one message may have, close the socket with 4429. A client that reads nothing, or
/// answers no ping, for 60 seconds is dropped. The subprotocol `bearer` gives way to an `Authorization`
/// header in the handshake, and our own binding is preferred to the standard one.
///
/// ```
/// use agui_wire::client::{self, Client};
/// use agui_wire::server::{AgentService, BoxError, Run, RunRequest, Server};
/// use agui_wire::websocket::{Options, WebSockets};
/// use futures_util::TryStreamExt;
///
/// async fn agent(_: RunRequest, run: Run) -> Result<(), BoxError> {
///     run.start().await?;
///     Ok(run.finish().await?)
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), BoxError> {
/// let options = Options::default().with_allowed_origin("http://localhost:5173");
/// let service = WebSockets::new(AgentService::new(agent), options);
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
/// let client = Client::new(&format!("ws://{}/ws", listener.local_addr()?))?;
/// tokio::spawn(Server::new(service).serve(listener));
///
/// let events: Vec<_> = client.run(&client::input("Hello")).await?.try_collect().await?;
/// assert_eq!(events.len(), 2);
/// # Ok(())
/// # }
/// ```
///
/// `axum::serve` takes it as the fallback of an empty router. As a layer it would come too late,
/// once the handshake's path has been routed.
///
/// ```no_run
/// # use agui_wire::websocket::{Options, WebSockets};
/// # async fn serve(routes: axum::Router, listener: tokio::net::TcpListener) -> std::io::Result<()> {
/// let sockets = WebSockets::new(routes, Options::default().with_agent_path("/agent"));
/// axum::serve(listener, axum::Router::new().fallback_service(sockets)).await
/// # }
/// ```
#[derive(Clone)]
pub struct WebSockets<S> {
    inner: S,
    options: Arc<Options>,
}

impl<S> WebSockets<S> {
    /// Serves the runs of `inner` over WebSockets, as well as over HTTP.
    pub fn new(inner: S, options: Options) -> Self {
        let options = Arc::new(options);
        Self { inner, options }
    }
}

impl<S, In, Out> Service<Request<In>> for WebSockets<S>
where
    S: Service<Request<Body>, Response = Response<Out>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Into<BoxError>,
    In: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    Out: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = Answer<S::Error>;

    /// Always ready: each request and each run waits for the wrapped service by itself.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (inner, mut request) = (self.inner.clone(), request.map(Body::new));
        if !handshake::is_handshake(&request, &self.options) {
            return call(inner, request);
        }
        let upgrade = hyper::upgrade::on(&mut request);
        let response = match Handshake::accept(request.into_parts().0, &self.options) {
            Ok((handshake, response)) => {
                let agent = Box::new(move |request| {
                    let answer = call(inner.clone(), request);
                    Box::pin(async { answer.await.map_err(Into::into) }) as Answer<BoxError>
                });
                let server = Upgrades::of(handshake.extensions());
                let tasks = server.tasks.clone();
                let served =
                    session::serve(upgrade, handshake, agent, self.options.clone(), server);
                tasks.spawn(served.in_current_span());
                response
            }
            Err(problem) => handshake::refuse(problem),
        };
        Box::pin(async { Ok(response) })
    }
}

impl<S> fmt::Debug for WebSockets<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("WebSockets").field("options", &self.options)).finish_non_exhaustive()
    }
}
