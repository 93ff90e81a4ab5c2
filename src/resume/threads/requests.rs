//! The requests that name a run by its thread: `connect` and `cancel`.

use std::sync::Arc;

use http::header::ORIGIN;
use http::{HeaderName, Request, Response, StatusCode, Uri};

use super::{Link, Thread, owners};
use crate::http::media;
use crate::resume::reader::Cursor;
use crate::resume::relay::RunIds;
use crate::resume::store::{Attachment, Handle, Record};
use crate::resume::{Body, RUN_LOCATION, Runs, Served, User, cors, location};
use crate::server::Problem;

/// The response header that says how many events were added, which do not count for `after`.
const RUN_PRELUDE: HeaderName = HeaderName::from_static("agui-run-prelude");

#[derive(Clone, Copy, PartialEq)]
pub(in crate::resume) enum Action {
    Connect,
    Cancel,
}

/// What a path asks for, and the agent's own path.
pub(in crate::resume) fn route(uri: &Uri) -> Option<(Action, &str)> {
    match uri.path().rsplit_once('/')? {
        (agent_path, "connect") => Some((Action::Connect, agent_path)),
        (agent_path, "cancel") => Some((Action::Cancel, agent_path)),
        _ => None,
    }
}

pub(in crate::resume) async fn answer(
    runs: Arc<Runs>,
    action: Action,
    user: &User,
    ids: RunIds,
    request: &Request<()>,
) -> Response<Body> {
    // Any page can send the other types without a preflight, and with the user's cookies.
    let is_json = media::content_type(request.headers()).is_some_and(|it| it == media::JSON);
    if !is_json && request.headers().contains_key(ORIGIN) {
        let detail = "a page must send this request as application/json";
        let problem = Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail);
        return cors::refuse(problem, request.headers());
    }
    let response = match act(runs, action, user, ids, request).await {
        Ok((mut response, record)) => {
            cors::repeat(&record.cors, response.headers_mut());
            cors::expose(
                response.headers_mut(),
                "Agui-Run-Location, Agui-Run-Prelude",
            );
            response
        }
        Err(problem) => cors::refuse(problem, request.headers()),
    };
    location::uncached(response)
}

async fn act(
    runs: Arc<Runs>,
    action: Action,
    user: &User,
    ids: RunIds,
    request: &Request<()>,
) -> Result<(Response<Body>, Record), Problem> {
    let thread_id = ids.thread_id.as_deref().ok_or_else(|| {
        let detail =
            "the body must be a JSON object whose `threadId` is a string, as is any `runId`";
        Problem::new(StatusCode::BAD_REQUEST, detail).with_pointer("/threadId")
    })?;
    let (_, agent_path) = route(request.uri()).ok_or_else(unknown)?;
    let mut handles = Vec::new();
    for owner in owners(&runs, user).await? {
        let thread = Thread::of(&owner, agent_path, thread_id);
        let links = match (action, &ids.run_id) {
            (Action::Cancel, Some(run_id)) => thread.links([Link::Run(run_id)]),
            _ => thread.links([Link::Requested, Link::Accepted]),
        };
        handles.extend(runs.store.follow(&links).await?.into_iter().flatten());
    }
    for handle in handles {
        let found = match action {
            Action::Connect => connect(&runs, handle, agent_path, request).await?,
            Action::Cancel => match runs.store.describe(handle).await? {
                Some(record) => Some((location::cancel(&runs, handle).await?, record)),
                None => None,
            },
        };
        if let Some(found) = found {
            return Ok(found);
        }
    }
    Err(unknown())
}

/// `None` if the run has gone, or its agent refuses it.
async fn connect(
    runs: &Arc<Runs>,
    handle: Handle,
    agent_path: &str,
    request: &Request<()>,
) -> Result<Option<(Response<Body>, Record)>, Problem> {
    let Some((cursor, record, ids)) = Cursor::find(runs, handle).await? else {
        return Ok(None);
    };
    let prelude = runs.store.attachment(handle, Attachment::Prelude).await?;
    let prelude = prelude.unwrap_or_default();
    let (mut response, added) = cursor.respond_with_prelude(prelude, &ids, request).await;
    tracing::info!(
        id = crate::Excerpt::new(record.name.as_str()).as_str(),
        "connected"
    );
    response.extensions_mut().insert(Served::Rejoin);
    let location = location::of(&runs.options.path_prefix, agent_path, handle);
    response.headers_mut().insert(RUN_LOCATION, location);
    response.headers_mut().insert(RUN_PRELUDE, added.into());
    Ok(Some((response, record)))
}

fn unknown() -> Problem {
    let detail = "this user has no such run: it has expired, or never was";
    Problem::new(StatusCode::NOT_FOUND, detail)
}
