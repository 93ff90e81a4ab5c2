//! The requests about threads: `connect`, `cancel`, the list and deletion.

use std::sync::Arc;

use http::header::{ALLOW, ORIGIN};
use http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri};
use percent_encoding::percent_decode_str;

use super::draft::{Draft, Failure, until_unchanged};
use super::record::run_name;
use super::{Named, connect, list, removal};
use crate::http::media;
use crate::resume::relay::RunIds;
use crate::resume::{Body, Runs, Served, User, cors, location};
use crate::server::Problem;

/// The response header by which a client tells a server with threads from a plain one, without a POST.
const THREADS: HeaderName = HeaderName::from_static("agui-threads");

#[derive(Clone, Copy, PartialEq)]
pub(in crate::resume) enum Action {
    Connect,
    Cancel,
}

/// What a POST to this path asks for, and the agent's own path.
pub(in crate::resume) fn route(uri: &Uri) -> Option<(Action, &str)> {
    match uri.path().rsplit_once('/')? {
        (agent_path, "connect") => Some((Action::Connect, agent_path)),
        (agent_path, "cancel") => Some((Action::Cancel, agent_path)),
        _ => None,
    }
}

/// The agent's own path, if this is that of the list, and the encoded id of a thread in the list.
pub(crate) fn in_the_list(path: &str) -> Option<(&str, Option<&str>)> {
    let (agent_path, rest) = path.split_once("/agui-threads")?;
    match rest {
        "" | "/" => Some((agent_path, None)),
        _ => Some((agent_path, Some(rest.strip_prefix('/')?))),
    }
}

/// Answers a request to the list, or to a thread in it.
pub(in crate::resume) async fn answer_for_list(
    runs: &Arc<Runs>,
    request: &Request<()>,
) -> Response<Body> {
    let (agent_path, id) = in_the_list(request.uri().path()).unwrap_or_default();
    let (method, allowed) = match id {
        None => (Method::GET, "GET, HEAD, OPTIONS"),
        Some(_) => (Method::DELETE, "DELETE, OPTIONS"),
    };
    if request.method() == Method::OPTIONS {
        return cors::preflight(request.headers());
    } else if request.method() == Method::HEAD && id.is_none() {
        // It tells nothing of any thread, so any page may read it, even while the agent is down.
        let mut response = location::with_status(StatusCode::OK);
        cors::allow_anyone(request.headers(), response.headers_mut());
        return marked(finish(Ok(response), request));
    } else if request.method() != method {
        let detail = "GET `agui-threads` to list threads, or DELETE one in it";
        let problem = Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail);
        let mut response = cors::refuse(problem, request.headers());
        (response.headers_mut()).insert(ALLOW, HeaderValue::from_static(allowed));
        return response;
    }
    let response = async {
        let user = runs.options.identity.user_of(request)?;
        let Some(id) = id else {
            return list::list(runs, &user, agent_path, request.uri()).await;
        };
        let id = percent_decode_str(id)
            .decode_utf8()
            .map_err(|_| unknown())?;
        let named = Named::new(&user, agent_path, &id);
        let existed = until_unchanged(|| removal::delete(runs, &named)).await?;
        (existed.then(|| location::with_status(StatusCode::NO_CONTENT))).ok_or_else(unknown)
    };
    finish(response.await, request)
}

/// Shows that an answer is that of a server with stored runs, even if the login has worded it.
pub(crate) fn marked(mut response: Response<Body>) -> Response<Body> {
    (response.headers_mut()).insert(THREADS, HeaderValue::from_static("1"));
    cors::expose(response.headers_mut(), "Agui-Threads");
    response
}

pub(in crate::resume) async fn answer(
    runs: &Arc<Runs>,
    action: Action,
    user: &User,
    ids: RunIds,
    request: &Request<()>,
) -> Response<Body> {
    let response = async {
        // Any page can send the other types without a preflight, and with the user's cookies.
        let is_json = media::content_type(request.headers()).is_some_and(|it| it == media::JSON);
        if !is_json && request.headers().contains_key(ORIGIN) {
            let detail = "a page must send this request as application/json";
            return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
        }
        let thread_id = ids.thread_id.as_deref().ok_or_else(|| {
            let detail =
                "the body must be a JSON object whose `threadId` is a string, as is any `runId`";
            Problem::new(StatusCode::BAD_REQUEST, detail).with_pointer("/threadId")
        })?;
        let (_, agent_path) = route(request.uri()).ok_or_else(unknown)?;
        let (named, run_id) = (
            Named::new(user, agent_path, thread_id),
            ids.run_id.as_deref(),
        );
        let response = match action {
            Action::Connect => until_unchanged(|| connect::connect(runs, &named, request)).await,
            Action::Cancel => until_unchanged(|| cancel(runs, &named, run_id)).await,
        };
        response?.ok_or_else(unknown)
    };
    finish(response.await, request)
}

/// `None` if the thread has had no such run.
async fn cancel(
    runs: &Arc<Runs>,
    named: &Named<'_>,
    run_id: Option<&str>,
) -> Result<Option<Response<Body>>, Failure> {
    let draft = Draft::open(runs, named).await?;
    let is_known = match (&draft.head.live, run_id) {
        (Some(live), _) if run_id.is_none_or(|id| id == live.run_id) => {
            runs.store.cancel(live.handle).await?;
            true
        }
        (_, Some(run_id)) => draft.part(&run_name(run_id)).await?.is_some(),
        (_, None) => !draft.head.is_new(),
    };
    Ok(is_known.then(|| location::with_status(StatusCode::ACCEPTED)))
}

fn finish(response: Result<Response<Body>, Problem>, request: &Request<()>) -> Response<Body> {
    let mut response = response.unwrap_or_else(|it| cors::refuse(it, request.headers()));
    response.extensions_mut().get_or_insert(Served::Other);
    location::uncached(response)
}

fn unknown() -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "this user has no such thread or run")
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Store(error) => error.into(),
            other => Self::new(StatusCode::SERVICE_UNAVAILABLE, other.to_string()),
        }
    }
}
