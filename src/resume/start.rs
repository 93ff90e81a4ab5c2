//! Answers the POST of a run: starts it, or finds that it has been started.

use std::sync::Arc;

use http::header::{
    ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, ETAG, TRANSFER_ENCODING, VARY,
};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use tokio::sync::oneshot;
use tracing::Instrument;

use super::agent::Agent;
use super::follow::Follower;
use super::record::{Answered, Recorder};
use super::runs::Runs;
use super::store::{Claim, Handle, NewRun, Record, Stage, StoreError};
use super::submission::Submission;
use super::{Body, RUN_LOCATION, caller, cors, refusal, route};
use crate::http::media;
use crate::server::Problem;

pub(super) async fn answer<E: Send + 'static>(
    runs: Arc<Runs>,
    agent: Agent<E>,
    request: Request<Body>,
    submission: Submission,
) -> Result<Response<Body>, E> {
    let (head, body) = request.into_parts();
    let mut for_agent = Request::from_parts(head.clone(), body);
    let request = Request::from_parts(head, ());
    let refuse = |problem| Ok(cors::refuse(problem, request.headers()));

    let (handle, mut response) = match find(&runs, &request, submission).await {
        Err(problem) => return refuse(problem),
        Ok(Found::Conflict(record)) => {
            let detail =
                "this runId was used with a body whose bytes differ; a new run needs a new runId";
            let mut response = Problem::new(StatusCode::CONFLICT, detail).into_http_response();
            cors::repeat(&record.cors, response.headers_mut());
            return Ok(response.map(Body::new));
        }
        Ok(Found::Started(follower, record)) => {
            let handle = follower.handle();
            let mut response = follower.respond(&request);
            cors::repeat(&record.cors, response.headers_mut());
            (handle, response)
        }
        Ok(Found::New(recorder)) => {
            // JSON carries whatever an agent says, and each reader negotiates for itself.
            let headers = for_agent.headers_mut();
            headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
            headers.remove(ACCEPT_ENCODING);
            let follower = Follower::new(runs.clone(), recorder.handle(), recorder.name().clone());
            let (answered, answer) = oneshot::channel();
            tokio::spawn(recorder.run(agent, for_agent, answered).in_current_span());
            let headers = match answer.await {
                Ok(Answered::Stream(headers)) => headers,
                Ok(Answered::Otherwise(answer)) => return answer,
                Ok(Answered::Failed(problem)) => return refuse(problem),
                Err(_) => {
                    let detail = "the agent failed";
                    return refuse(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, detail));
                }
            };
            let handle = follower.handle();
            let mut response = follower.respond(&request);
            pass_on(headers, response.headers_mut());
            (handle, response)
        }
    };
    let location = route::location(&runs.options.path_prefix, request.uri().path(), handle);
    response.headers_mut().insert(RUN_LOCATION, location);
    cors::expose_location(response.headers_mut());
    Ok(response)
}

enum Found {
    New(Box<Recorder>),
    Started(Follower, Record),
    Conflict(Record),
}

async fn find(
    runs: &Arc<Runs>,
    request: &Request<()>,
    submission: Submission,
) -> Result<Found, Problem> {
    let caller = caller::identify(request.headers(), &runs.options)?;
    let is_replayed = caller.is_some() || runs.options.anonymous_replay;
    let replay = is_replayed.then(|| submission.replay(caller, request.uri()));
    loop {
        let handle = Handle::random();
        let new = NewRun {
            handle,
            caller,
            name: submission.name.clone(),
            cors: cors::BEFORE_THE_ANSWER,
            replay,
        };
        let mut owner = runs.store.own(handle, &runs.options);
        let (handle, is_same) = match owner.claim(&new, &runs.options).await? {
            Claim::Granted => {
                let recorder = Recorder::new(runs.clone(), owner, submission);
                return Ok(Found::New(Box::new(recorder)));
            }
            Claim::Refused(limit) => return Err(refusal::at_limit(limit)),
            Claim::Taken { handle, is_same } => (handle, is_same),
        };
        drop(owner);
        let mut follower = Follower::new(runs.clone(), handle, new.name);
        // With no record, the agent refused the other request, and this one takes its turn.
        match wait_for_agent(&mut follower).await? {
            Some(record) if is_same => return Ok(Found::Started(follower, record)),
            Some(record) => return Ok(Found::Conflict(record)),
            None => tokio::task::yield_now().await,
        }
    }
}

async fn wait_for_agent(follower: &mut Follower) -> Result<Option<Record>, StoreError> {
    loop {
        match follower.describe().await? {
            Some(record) if record.stage == Stage::Starting => follower.changed().await,
            record => return Ok(record),
        }
    }
}

/// The first reader gets the agent's own headers, but for those that describe the agent's body.
fn pass_on(mut agent: HeaderMap, response: &mut HeaderMap) {
    for name in [CONTENT_ENCODING, CONTENT_LENGTH, ETAG, TRANSFER_ENCODING] {
        agent.remove(name);
    }
    for (name, value) in &*response {
        if name != VARY {
            agent.insert(name, value.clone());
        } else if !varies_by(&agent, value) {
            agent.append(VARY, value.clone());
        }
    }
    *response = agent;
}

fn varies_by(headers: &HeaderMap, name: &HeaderValue) -> bool {
    media::elements(headers, VARY)
        .any(|it| name.as_bytes().eq_ignore_ascii_case(it.name().as_bytes()))
}
