use std::convert::Infallible;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::header::{ALLOW, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response};

use super::{Body, BoxError, Options, Responder, Run, RunRequest, read_input};
use crate::codec::Document;
use crate::event::AgentCapabilities;
use crate::http::media;

/// An agent as a tower `Service`, which answers on any path.
///
/// Serve it with [`Server`](super::Server), or mount it in axum with `route_service`.
///
/// ```
/// use agui_wire::server::{AgentService, BoxError, Run, RunRequest};
/// use http_body_util::BodyExt;
/// use tower_service::Service;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let mut service = AgentService::new(|request: RunRequest, run: Run| async move {
///     run.start().await?;
///     run.say(&format!("I read {} messages.", request.body().messages.len())).await?;
///     run.finish().await
/// });
///
/// // A test needs no socket.
/// let request = http::Request::post("/").header("content-type", "application/json");
/// let request = request.body(r#"{"threadId":"t","runId":"r","messages":[]}"#.to_owned())?;
/// let sse = service.call(request).await?.into_body().collect().await?.to_bytes();
/// assert!(str::from_utf8(&sse)?.contains("I read 0 messages."));
/// # Ok(()) }
/// ```
pub struct AgentService<A> {
    agent: Arc<A>,
    options: Options,
    capabilities: Option<Arc<AgentCapabilities<'static>>>,
}

impl<A> AgentService<A> {
    /// Calls `agent` for each sound request.
    ///
    /// If it fails, panics or writes an oversized event, the client gets a `RUN_ERROR` with the code
    /// `internal`. If it returns before the run has ended, the code is `incomplete`. Neither says
    /// anything of the cause, which is logged through `tracing`.
    pub fn new<F, E>(agent: A) -> Self
    where
        A: Fn(RunRequest, Run) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        Self {
            agent: Arc::new(agent),
            options: Options::default(),
            capabilities: None,
        }
    }

    /// Replaces the default options.
    #[must_use]
    pub fn with_options(mut self, options: Options) -> Self {
        self.options = options;
        self
    }

    /// Declares what the agent can do. The specification leaves open how a client learns that. By our
    /// convention, a GET of the agent's own URL gives the declaration as JSON.
    #[must_use]
    pub fn with_capabilities(mut self, capabilities: AgentCapabilities<'_>) -> Self {
        self.capabilities = Some(Arc::new(capabilities.into_owned()));
        self
    }
}

pub(super) fn declaration(capabilities: &AgentCapabilities<'_>) -> Response<Body> {
    let mut response = Response::new(Body::whole(capabilities.to_json().into()));
    (response.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static(media::JSON));
    response
}

impl<A, F, E, B> tower_service::Service<Request<B>> for AgentService<A>
where
    A: Fn(RunRequest, Run) -> F + Send + Sync + 'static,
    F: Future<Output = Result<(), E>> + Send + 'static,
    E: Into<BoxError> + 'static,
    B: http_body::Body + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Body>, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        if let (Some(capabilities), &Method::GET | &Method::HEAD) =
            (&self.capabilities, request.method())
        {
            return Box::pin(std::future::ready(Ok(declaration(capabilities))));
        }
        let Self {
            agent,
            options,
            capabilities,
        } = self.clone();
        Box::pin(async move {
            let request = match read_input(request, &options).await {
                Ok(request) => request,
                Err(problem) => {
                    tracing::debug!(status = problem.status().as_u16(), "refused a request");
                    let mut response = problem.into_http_response();
                    if let Some(methods) = response.headers_mut().get_mut(ALLOW)
                        && capabilities.is_some()
                    {
                        *methods = HeaderValue::from_static("GET, HEAD, POST");
                    }
                    return Ok(response);
                }
            };
            let input = request.body();
            let (thread_id, run_id) = (input.thread_id.to_string(), input.run_id.to_string());
            let responder = Responder::negotiate(&request, &options);
            Ok(responder.run(thread_id, run_id, move |run| {
                run.note_history(request.body());
                agent(request, run)
            }))
        })
    }
}

impl<A> Clone for AgentService<A> {
    fn clone(&self) -> Self {
        Self {
            agent: self.agent.clone(),
            options: self.options.clone(),
            capabilities: self.capabilities.clone(),
        }
    }
}

impl<A> fmt::Debug for AgentService<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("AgentService"))
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
