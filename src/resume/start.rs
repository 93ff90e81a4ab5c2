//! Answers the POST of a run: starts it, or finds that it has been started.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use http_body_util::Full;
use tokio::sync::oneshot;
use tracing::Instrument;

use super::admission::{Admission, admit};
use super::reader::Cursor;
use super::recorder::{Answered, ServiceCall};
use super::request::Submission;
use super::store::{Limit, Record, StoreError};
use super::{Body, RUN_LOCATION, Runs, Served, User, Webhook, cors, headers, location, threads};
use crate::client::format_of;
use crate::codec::Format;
use crate::http::headers::elements;
use crate::http::{PREFER, RESUMABLE, media};
use crate::resume::relay::Mode;
use crate::server::Problem;

/// Runs expire one by one, so a full store soon has space for another.
const RETRY_AFTER_SECONDS: u16 = 5;

/// The preference of a client that wants no stream (RFC 7240, section 4.1).
const RESPOND_ASYNC: &str = "respond-async";

/// The agent gets neither, since it must stop when we hang up on it.
const OUR_PREFERENCES: [&str; 2] = [RESUMABLE, RESPOND_ASYNC];

/// Whether a client says that it knows how to cancel. A browser's Stop looks like a lost connection,
/// so any other client's run stops when it hangs up.
fn asks_to_outlive_its_connection(request: &Request<()>) -> bool {
    // There the media type stands for a subprotocol that tells the client no location.
    let is_on_socket = request
        .extensions()
        .get::<location::EarlyLocation>()
        .is_some();
    let preferences = || elements(request.headers(), PREFER);
    // A client may want our media type and yet have no way to cancel but hanging up.
    let declines = preferences().any(|it| it.name() == "resumable=no");
    preferences().any(|it| OUR_PREFERENCES.contains(&&*it.name()))
        || (!is_on_socket
            && !declines
            && headers::named_format(request.headers()) == Some(Format::ExactFrames))
}

pub(super) async fn answer<E: Send + 'static>(
    runs: Arc<Runs>,
    agent: ServiceCall<E>,
    request: Request<Bytes>,
    user: User,
    submission: Submission,
) -> Result<Response<Body>, E> {
    let is_async = elements(request.headers(), PREFER).any(|it| it.name() == RESPOND_ASYNC);
    // Nobody would get the events of such a run.
    if is_async
        && runs
            .options
            .webhook
            .as_ref()
            .is_some_and(Webhook::is_disabled)
    {
        let detail =
            "the webhook's receiver has answered 410 Gone, so this run could not be delivered";
        let problem = Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail);
        return Ok(cors::refuse(problem, request.headers()));
    }
    let is_resumed = submission.is_resumed;
    let admission = admit(&runs, &request, user, submission).await;
    let (head, body) = request.into_parts();
    let mut for_agent = Box::new(Request::from_parts(
        head.clone(),
        Body::new(Full::new(body)),
    ));
    let request = Request::from_parts(head, ());
    let refuse = |problem| Ok(cors::refuse(problem, request.headers()));
    let respond = |cursor: Cursor, sent, cancel_guard| match is_async {
        true => accepted(),
        false => cursor.respond(&request, sent, cancel_guard),
    };

    let (handle, mut response) = match admission {
        Err(problem) => return refuse(problem),
        Ok(Admission::Full(limit)) => return Ok(at_limit(limit, &request)),
        Ok(Admission::Started(..) | Admission::Conflict(_)) if is_resumed => {
            return agent(*for_agent).await;
        }
        Ok(Admission::Conflict(record)) => {
            let detail =
                "this runId was used with a body whose bytes differ; a new run needs a new runId";
            return Ok(conflict(
                Problem::new(StatusCode::CONFLICT, detail),
                &record,
            ));
        }
        Ok(Admission::Refused(refusal)) => {
            let mut response = cors::refuse(refusal.problem, request.headers());
            (response.extensions_mut()).insert(Served::Refusal(Some(refusal.code)));
            return Ok(response);
        }
        Ok(Admission::Started(cursor, record)) => {
            let handle = cursor.handle();
            // The agent's own `Cache-Control` is not stored, so a replay has the strictest.
            let sent = headers::remembered_format(&record.cors);
            let mut response = location::uncached(respond(cursor, sent, None));
            response.extensions_mut().insert(Served::Replay);
            cors::repeat(&record.cors, response.headers_mut());
            (handle, response)
        }
        Ok(Admission::New(mut recorder, mended)) => {
            if let Some(body) = mended {
                headers::remove_body_headers(for_agent.headers_mut());
                *for_agent.body_mut() = Body::new(Full::new(body.into()));
            }
            recorder.is_async = is_async;
            ask_for_a_stream(for_agent.headers_mut(), runs.options.mode());
            let cursor = Cursor::new(runs.clone(), recorder.handle(), recorder.name().clone());
            if let Some(location::EarlyLocation(early)) = request.extensions().get() {
                let _ = early.set(location::of("", request.uri().path(), cursor.handle()));
            }
            let is_tied = !asks_to_outlive_its_connection(&request);
            let cancel_guard = is_tied.then(|| recorder.cancel_guard());
            let version = recorder.thread_version();
            let (answered, answer) = oneshot::channel();
            tokio::spawn(recorder.run(agent, for_agent, answered).in_current_span());
            let mut agents = match answer.await {
                Ok(Answered::Stream(headers)) => headers,
                Ok(Answered::Otherwise(answer)) => return answer,
                Ok(Answered::Failed(problem)) => return refuse(problem),
                Err(_) => {
                    let detail = "the agent failed";
                    return refuse(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, detail));
                }
            };
            let handle = cursor.handle();
            let mut response = respond(cursor, format_of(&agents), cancel_guard);
            // The agent's own headers say which page may read this.
            response.extensions_mut().remove::<Served>();
            agents.remove(CONTENT_TYPE);
            headers::inherit(response.headers_mut(), agents);
            if let Some(version) = version {
                (response.headers_mut()).insert(threads::VERSION, version.into());
                cors::expose(response.headers_mut(), "Agui-Thread-Version");
            }
            (handle, response)
        }
    };
    let location = location::of(&runs.options.path_prefix, request.uri().path(), handle);
    response.headers_mut().insert(RUN_LOCATION, location);
    cors::expose(response.headers_mut(), "Agui-Run-Location");
    Ok(response)
}

/// JSON carries whatever an agent says, and each reader negotiates for itself.
fn ask_for_a_stream(request: &mut HeaderMap, mode: Mode) {
    if mode == Mode::Strict || headers::named_format(request).is_some_and(Format::is_frames) {
        request.insert(ACCEPT, HeaderValue::from_static(media::SSE));
    }
    request.remove(ACCEPT_ENCODING);
    let others = elements(request, PREFER).filter(|it| !OUR_PREFERENCES.contains(&&*it.name()));
    match headers::join(others) {
        Some(others) => request.insert(PREFER, others),
        None => request.remove(PREFER),
    };
}

fn accepted() -> Response<Body> {
    let mut response = location::with_status(StatusCode::ACCEPTED);
    let applied = HeaderValue::from_static(RESPOND_ASYNC);
    response.headers_mut().insert("preference-applied", applied);
    response
}

fn conflict(problem: Problem, with: &Record) -> Response<Body> {
    let mut response = cors::refusal(problem);
    cors::repeat(&with.cors, response.headers_mut());
    response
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
        Limit::Share => ("user_share", "what one user may hold"),
        Limit::Runs => ("max_runs", "runs"),
        Limit::TotalBytes => ("max_total_bytes", "bytes for all runs"),
        Limit::Memory => ("store_memory", "memory"),
    };
    let status = match limit {
        Limit::RunsPerCaller | Limit::Share => StatusCode::TOO_MANY_REQUESTS,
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
    cors::expose(response.headers_mut(), "Retry-After");
    response
}
