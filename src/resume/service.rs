//! The wrapper as a tower service, which sends each request to the code that answers it.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Method, Request, Response};
use tower_service::Service;

use super::body::{Answer, call};
use super::location::{self, Route};
use super::recorder::ServiceCall;
use super::threads::requests as thread_requests;
use super::webhook::delivery::take_over_lapsed;
use super::{Body, Options, Runs, Served, Store, cors, post, threads};
use crate::http::BoxError;

/// Wraps a tower service that answers AG-UI, so that its runs can outlive their connections.
///
/// Each run belongs to a [`User`](super::User), whom a layer around this one names.
///
/// It must be given the paths under the agent's own as well, where runs are rejoined. Whatever is
/// not a run passes through. Around an application with other routes, name the agent's with
/// [`Options::with_agent_path`].
///
/// ```
/// use agui_wire::resume::{Options, RUN_LOCATION, Resumable, Store};
/// use agui_wire::server::{AgentService, BoxError, Run, RunRequest};
/// use http::Request;
/// use http_body_util::BodyExt;
/// use tower_service::Service;
///
/// async fn agent(_: RunRequest, run: Run) -> Result<(), BoxError> {
///     run.start().await?;
///     Ok(run.finish().await?)
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), BoxError> {
/// let options = Options::default().with_single_user();
/// let mut service = Resumable::new(AgentService::new(agent), Store::memory(), options);
///
/// let input = r#"{"threadId":"t","runId":"r","messages":[]}"#.to_owned();
/// let post = Request::post("/").header("content-type", "application/json");
/// let first = service.call(post.header("prefer", "resumable").body(input)?).await?;
/// let location = first.headers()[RUN_LOCATION].to_str()?.to_owned();
/// drop(first);
///
/// let again = service.call(Request::get(location).body(String::new())?).await?;
/// let events = again.into_body().collect().await?.to_bytes();
/// assert!(str::from_utf8(&events)?.contains("RUN_FINISHED"));
/// # Ok(())
/// # }
/// ```
///
/// # Repeated requests
///
/// A run is stored only once the agent answers with an event stream. So a refused POST can be tried
/// again, and POSTs that race wait for the answer to the first. If the agent may have acted without
/// answering, the run is kept as [`Unanswered`](super::Unanswered).
///
/// A POST is the same if it has the same user, path, query, ids and body. With another body it gets 409
/// while the first run is live. After that it starts a new run if it answers an interrupt, or if a
/// transparent gateway takes it. Once a run has expired, even the same POST starts a new one.
///
/// # Cancelling
///
/// An agent on our server sees [`Run::cancelled`](crate::server::Run::cancelled), and what it writes
/// within its grace is stored before the ending. Any other agent's response is dropped at once, which
/// behind the gateway closes its connection.
///
/// An agent may replay earlier runs before the requested one. So a `RUN_FINISHED` with another `runId`
/// ends the run only if the response ends there.
///
/// # What readers get
///
/// A handle has 122 random bits. In SSE from a location, our `id: N` replaces any id of the agent's. An
/// unknown event outside a run is dropped with a warning, since a placeholder there would be fatal. A
/// transparent gateway keeps that event, and a `[DONE]` too, for all but standard protobuf.
///
/// A page may read a run if the agent's CORS policy lets it start one. Unless the agent allowed that
/// origin when the run began, it is asked with a preflight. The agent's other headers, and so its
/// cookies, go only to the request that called it. A replay or a rejoin is `private, no-store`.
#[derive(Clone)]
pub struct Resumable<S> {
    inner: S,
    runs: Arc<Runs>,
}

impl<S> Resumable<S> {
    /// Keeps the runs of `inner` in `store`.
    pub fn new(inner: S, store: Store, options: Options) -> Self {
        let runs = Runs::new(store, options);
        Self { inner, runs }
    }
}

impl Runs {
    fn new(store: Store, options: Options) -> Arc<Self> {
        let has_tasks = OnceLock::new();
        let runs = Arc::new(Self {
            store,
            options,
            has_tasks,
        });
        runs.start_tasks();
        runs
    }

    /// A wrapper may be made before its runtime, and then the first request does this.
    fn start_tasks(self: &Arc<Self>) {
        if self.has_tasks.get().is_none()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
            && self.has_tasks.set(()).is_ok()
        {
            if let Some(webhook) = &self.options.webhook {
                runtime.spawn(take_over_lapsed(Arc::downgrade(self), webhook.clone()));
            }
            if let Some(retention) = self.options.thread_retention {
                runtime.spawn(threads::removal::expire(Arc::downgrade(self), retention));
            }
        }
    }
}

/// Makes a [`Resumable`] of any service, as a tower layer. They all share one store.
///
/// In axum, give it to `Router::layer` after the routes. That also wraps the fallback, where the paths
/// of runs arrive. So it must be the outermost router: after `nest`, `merge` or `route_layer`, a run's
/// location gets 404. Around it goes your layer that puts a [`User`](super::User) in each request.
///
/// ```no_run
/// # use agui_wire::resume::{Options, ResumableLayer, Store, User};
/// # async fn name_the_user(mut request: axum::extract::Request) -> axum::extract::Request {
/// #     request.extensions_mut().insert(User::new("ada"));
/// #     request
/// # }
/// # async fn serve(routes: axum::Router, listener: tokio::net::TcpListener) -> std::io::Result<()> {
/// let options = Options::default().with_agent_path("/agent"); // Other routes are left alone.
/// let app = routes
///     .layer(ResumableLayer::new(Store::memory(), options))
///     .layer(axum::middleware::map_request(name_the_user));
/// axum::serve(listener, app).await
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct ResumableLayer(Resumable<()>);

impl ResumableLayer {
    /// Keeps the runs of each service that it wraps in `store`.
    pub fn new(store: Store, options: Options) -> Self {
        Self(Resumable::new((), store, options))
    }
}

impl<S> tower_layer::Layer<S> for ResumableLayer {
    type Service = Resumable<S>;

    fn layer(&self, inner: S) -> Resumable<S> {
        let runs = self.0.runs.clone();
        Resumable { inner, runs }
    }
}

impl<S, In, Out> Service<Request<In>> for Resumable<S>
where
    S: Service<Request<Body>, Response = Response<Out>> + Clone + Send + 'static,
    S::Future: Send,
    S::Error: Send,
    In: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    Out: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = Answer<S::Error>;

    /// Always ready: a rejoin does not wait for the wrapped service.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let Self { inner, runs } = self.clone();
        runs.start_tasks();
        let call_of =
            |inner: S| -> ServiceCall<S::Error> { Box::new(|request| call(inner, request)) };
        let page = cors::Page::of(&request, runs.options.threads);
        let page = page.map(|page| (page, call_of(inner.clone())));
        let answer = answer(runs, call_of(inner), request.map(Body::new));
        Box::pin(async move {
            let mut response = answer.await?;
            if let Some((page, agent)) = page
                && response.extensions().get::<Served>().is_some()
            {
                Box::pin(page.let_read(&mut response, agent)).await;
            }
            Ok(response)
        })
    }
}

impl<S> fmt::Debug for Resumable<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Resumable"))
            .field("store", &self.runs.store)
            .field("options", &self.runs.options)
            .finish_non_exhaustive()
    }
}

async fn answer<E: Send + 'static>(
    runs: Arc<Runs>,
    agent: ServiceCall<E>,
    mut request: Request<Body>,
) -> Result<Response<Body>, E> {
    if let Some(route) = Route::of(request.uri().path()) {
        return Ok(location::answer(runs, route, request.map(drop)).await);
    }
    let in_the_list = thread_requests::in_the_list(request.uri().path());
    if runs.options.threads && in_the_list.is_some_and(|it| runs.options.agent_paths.contains(it.0))
    {
        return Ok(thread_requests::answer_for_list(&runs, &request.map(drop)).await);
    }
    let of_thread = thread_requests::route(request.uri()).filter(|_| runs.options.threads);
    let agent_path = of_thread.map_or(request.uri().path(), |(_, path)| path);
    if !runs.options.agent_paths.contains(agent_path) {
        return agent(request).await;
    }
    let action = of_thread.map(|(action, _)| action);
    if action.is_some() && request.method() == Method::OPTIONS {
        // The pages that may start a run are those that may connect to one, or cancel it.
        *request.uri_mut() = cors::agent_uri(request.uri(), agent_path);
    }
    if request.method() != Method::POST {
        return agent(request).await;
    }
    post::answer(runs, agent, request, action).await
}
