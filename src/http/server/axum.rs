//! What makes a handler in axum a few lines: an extractor, and responses.

use std::sync::Arc;

use axum_core::extract::{FromRequest, Request};
use axum_core::response::{IntoResponse, Response};
use futures_util::FutureExt;

use super::inflight::Claim;
use super::{BoxError, Options, Problem, Responder, Run, RunRequest, read_input, service};
use crate::event::{AgentCapabilities, RunAgentInput};

/// The request for a run, as an axum extractor. It reads the body, so it comes last.
///
/// Its [`Options`] are those of an `Extension` layer, or else the defaults. A bad request is
/// rejected with a [`Problem`].
///
/// ```
/// use agui_wire::server::AgentRequest;
/// use axum::{Router, extract::State, response::Response, routing::post};
///
/// async fn greet(State(greeting): State<&'static str>, request: AgentRequest) -> Response {
///     request.respond(move |_input, run| async move {
///         run.start().await?;
///         run.say(greeting).await?;
///         run.finish().await
///     })
/// }
///
/// let app: Router = Router::new().route("/agent", post(greet)).with_state("Hello");
/// ```
#[derive(Debug)]
#[must_use = "nothing is answered until `respond` is called"]
pub struct AgentRequest {
    request: RunRequest,
    options: Options,
}

impl AgentRequest {
    /// The run's input, by which a handler may refuse it before any stream begins.
    pub fn input(&self) -> &RunAgentInput<'static> {
        self.request.body()
    }

    /// Runs `agent` as a new task, and answers with what it writes, as [`Responder::run`] does.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    #[must_use = "dropping the response cancels the agent"]
    pub fn respond<F, E>(
        self,
        agent: impl FnOnce(RunAgentInput<'static>, Run) -> F + Send + 'static,
    ) -> Response
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        let responder = Responder::negotiate(&self.request, &self.options);
        let (head, input) = self.request.into_parts();
        let claim = head.extensions.get::<Arc<Claim>>().cloned();
        let (thread_id, run_id) = (input.thread_id.to_string(), input.run_id.to_string());
        (responder.run(thread_id, run_id, |run| {
            run.note_history(&input);
            // The input counts as in flight for as long as the agent may have it.
            agent(input, run).inspect(move |_| drop(claim))
        }))
        .into_response()
    }
}

impl<S: Send + Sync> FromRequest<S> for AgentRequest {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let options = request.extensions().get::<Options>().cloned();
        let options = options.unwrap_or_default();
        let request = read_input(request, &options).await?;
        Ok(Self { request, options })
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        self.into_http_response().into_response()
    }
}

/// So `get(capabilities)` is a route that declares them.
impl IntoResponse for AgentCapabilities<'_> {
    fn into_response(self) -> Response {
        service::declaration(&self).into_response()
    }
}
