//! Answers the POST of a run: starts it, or finds that it has been started.

use std::sync::Arc;

use http::header::{ACCEPT, ACCEPT_ENCODING, ACCESS_CONTROL_EXPOSE_HEADERS, RETRY_AFTER};
use http::{HeaderValue, Request, Response, StatusCode};
use tokio::sync::oneshot;
use tracing::Instrument;

use super::reader::Cursor;
use super::recorder::{Agent, Answered, Recorder};
use super::request::Submission;
use super::store::{Claim, Digest, Handle, Limit, NewRun, Record, StoreError};
use super::{Body, RUN_LOCATION, Runs, Served, caller, cors, location};
use crate::codec::Format;
use crate::http::headers;
use crate::relay::Mode;
use crate::server::Problem;

/// Runs expire one by one, so a full store soon has space for another.
const RETRY_AFTER_SECONDS: u16 = 5;

pub(super) async fn answer<E: Send + 'static>(
    runs: Arc<Runs>,
    agent: Agent<E>,
    request: Request<Body>,
    submission: Submission,
) -> Result<Response<Body>, E> {
    let (head, body) = request.into_parts();
    let mut for_agent = Box::new(Request::from_parts(head.clone(), body));
    let request = Request::from_parts(head, ());
    let refuse = |problem| Ok(cors::refuse(problem, request.headers()));

    let (handle, mut response) = match find(&runs, &request, submission).await {
        Err(problem) => return refuse(problem),
        Ok(Found::Full(limit)) => return Ok(at_limit(limit, &request)),
        Ok(Found::Conflict(record)) => {
            let detail =
                "this runId was used with a body whose bytes differ; a new run needs a new runId";
            let mut response = cors::refusal(Problem::new(StatusCode::CONFLICT, detail));
            cors::repeat(&record.cors, response.headers_mut());
            return Ok(response);
        }
        Ok(Found::Started(cursor, record)) => {
            let handle = cursor.handle();
            // The agent's own `Cache-Control` is not stored, so a replay has the strictest.
            let mut response = location::uncached(cursor.respond(&request));
            response.extensions_mut().insert(Served::Replay);
            cors::repeat(&record.cors, response.headers_mut());
            (handle, response)
        }
        Ok(Found::New(recorder)) => {
            // JSON carries whatever an agent says, and each reader negotiates for itself.
            let sent = for_agent.headers_mut();
            if runs.options.mode() == Mode::Enforce
                || headers::named_format(sent) == Some(Format::Frames)
            {
                sent.insert(ACCEPT, HeaderValue::from_static(headers::SSE));
            }
            sent.remove(ACCEPT_ENCODING);
            let cursor = Cursor::new(runs.clone(), recorder.handle(), recorder.name().clone());
            let (answered, answer) = oneshot::channel();
            tokio::spawn(recorder.run(agent, for_agent, answered).in_current_span());
            let agents = match answer.await {
                Ok(Answered::Stream(headers)) => headers,
                Ok(Answered::Otherwise(answer)) => return answer,
                Ok(Answered::Failed(problem)) => return refuse(problem),
                Err(_) => {
                    let detail = "the agent failed";
                    return refuse(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, detail));
                }
            };
            let handle = cursor.handle();
            let mut response = cursor.respond(&request);
            headers::inherit(response.headers_mut(), agents);
            (handle, response)
        }
    };
    let location = location::of(&runs.options.path_prefix, request.uri().path(), handle);
    response.headers_mut().insert(RUN_LOCATION, location);
    cors::expose_location(response.headers_mut());
    Ok(response)
}

enum Found {
    New(Box<Recorder>),
    Started(Cursor, Record),
    Conflict(Record),
    Full(Limit),
}

async fn find(
    runs: &Arc<Runs>,
    request: &Request<()>,
    mut submission: Submission,
) -> Result<Found, Problem> {
    let caller = caller::identify(request.headers(), &runs.options)?;
    let is_replayed = caller.is_some() || runs.options.anonymous_replay;
    loop {
        let replay = is_replayed.then(|| submission.replay(caller, request.uri()));
        // On a Cluster, a run must lie where a repeated POST looks for it.
        let handle = Handle::beside(
            match is_replayed || runs.options.identity_cookie.is_some() {
                true => submission.digest_of_ids(),
                false => Digest::random(),
            },
        );
        let new = NewRun {
            handle,
            caller,
            name: submission.name.clone(),
            cors: cors::BEFORE_THE_ANSWER,
            replay,
            // A run that reused this `runId` may have outlived the one before it.
            preferred: (is_replayed && runs.options.mode() == Mode::Observe)
                .then(|| submission.key(caller, request.uri(), true)),
        };
        let mut owner = runs.store.own(handle, &runs.options);
        let (handle, is_same) = match owner.claim(&new, &runs.options).await? {
            Claim::Granted => {
                let recorder = Recorder::new(runs.clone(), owner, submission);
                return Ok(Found::New(Box::new(recorder)));
            }
            Claim::Refused(limit) => return Ok(Found::Full(limit)),
            Claim::Taken { handle, is_same } => (handle, is_same),
        };
        drop(owner);
        let mut cursor = Cursor::new(runs.clone(), handle, new.name);
        // With no record, the agent refused the other request, and this one takes its turn.
        match cursor.wait_for_agent().await? {
            Some(record) if is_same => return Ok(Found::Started(cursor, record)),
            // Some clients reuse a `runId` to answer an interrupt, which works without a gateway.
            Some(_)
                if runs.options.mode() == Mode::Observe
                    && !submission.is_keyed_by_body
                    && cursor.has_ended().await? =>
            {
                submission.is_keyed_by_body = true;
            }
            Some(record) => return Ok(Found::Conflict(record)),
            None => tokio::task::yield_now().await,
        }
    }
}

/// Logs the cause, and tells the client only what it needs.
impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        tracing::error!("{error}");
        if error.is_unreadable() {
            return Self::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string());
        }
        let detail = "the store of runs is unavailable";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }
}

fn at_limit(limit: Limit, request: &Request<()>) -> Response<Body> {
    let (cause, detail) = match limit {
        Limit::RunsPerCaller => ("max_runs_per_caller", "runs for one caller"),
        Limit::Runs => ("max_runs", "runs"),
        Limit::TotalBytes => ("max_total_bytes", "bytes for all runs"),
        #[cfg(feature = "redis")]
        Limit::Memory => ("store_memory", "memory"),
    };
    let status = match limit {
        Limit::RunsPerCaller => StatusCode::TOO_MANY_REQUESTS,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    tracing::warn!("refused a run: the store is at its limit of {detail}");
    let detail = format!("the store is at its limit of {detail}; try again when some have expired");
    let mut response = cors::refuse(Problem::new(status, detail), request.headers());
    response
        .extensions_mut()
        .insert(Served::Refusal(Some(cause)));
    response
        .headers_mut()
        .insert(RETRY_AFTER, RETRY_AFTER_SECONDS.into());
    headers::add_elements(
        response.headers_mut(),
        &ACCESS_CONTROL_EXPOSE_HEADERS,
        b"Retry-After",
    );
    response
}
