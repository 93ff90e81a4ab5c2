//! Runs an agent in memory, with no socket, for its tests.

use bytes::Bytes;
use http::{Request, Response};
use tower_service::Service;

use crate::client::{Body, BoxError, Client, Error};
use crate::event::RunAgentInput;
use crate::pipeline::{Ending, Thread};
use crate::{Event, Limits, Warning};

/// What a client made of a run.
#[derive(Debug)]
#[non_exhaustive]
pub struct Played {
    /// The events, as an application gets them.
    pub events: Vec<Event<'static>>,
    /// The input's messages and state after those events. It makes the next run's input.
    pub thread: Thread,
    /// How the run ended. A `RUN_ERROR` is such an ending, and no error of the test.
    pub ending: Ending,
    /// What the client had to leave out, such as a patch that did not fit.
    pub warnings: Vec<Warning>,
}

/// Posts `input` to `path` on a service, such as an `AgentService` or an axum `Router`, and reads
/// the run as our client does. The error is a refusal of the request, or a stream that is unsound.
///
/// For headers, use a [`Client`] with that service as its [transport](Client::with_transport).
///
/// ```
/// use agui_wire::server::{AgentService, BoxError, Run};
/// use agui_wire::{client, pipeline::Ending, testing};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let agent = AgentService::new(|_, run: Run| async move {
///     run.start().await?;
///     run.say("Hello").await?;
///     run.finish().await
/// });
/// let played = testing::play(agent, "/", &client::input("Hi")).await?;
/// assert_eq!((played.ending, played.thread.messages().len()), (Ending::Success, 2));
/// # Ok(()) }
/// ```
pub async fn play<S, B>(service: S, path: &str, input: &RunAgentInput<'_>) -> Result<Played, Error>
where
    S: Service<Request<Body>, Response = Response<B>> + Clone + Send + Sync + 'static,
    S::Future: Send,
    S::Error: Into<BoxError>,
    B: http_body::Body<Data = Bytes> + Send + 'static,
    B::Error: Into<BoxError>,
{
    let url = format!("http://localhost/{}", path.trim_start_matches('/'));
    let client = Client::new(&url)?.with_transport(service);
    let mut thread = Thread::from_input(input, Limits::DEFAULT)?;
    let (mut run, mut events) = (client.run(input).await?, Vec::new());
    let failure = loop {
        match run.next_into(&mut thread).await {
            Some(Ok(event)) => events.push(event.clone()),
            Some(Err(error)) => break error,
            None => break crate::Error::from(crate::ErrorKind::NoRun).into(),
        }
    };
    Ok(Played {
        ending: run.ending().cloned().ok_or(failure)?,
        warnings: run.diagnostics().warnings().to_vec(),
        events,
        thread,
    })
}
