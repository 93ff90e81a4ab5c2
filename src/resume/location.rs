//! A run's location, and the requests to it: rejoin, cancel and their preflights.
//!
//! It lies under the agent's own path, so that whatever routes one routes both.

use std::sync::{Arc, OnceLock};

use http::header::{ALLOW, CACHE_CONTROL};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use percent_encoding::percent_decode_str;

use super::reader::Cursor;
use super::store::{Digest, Handle, Record};
use super::{Body, RUN_LOCATION, Runs, Served, cors};
use crate::server::Problem;

const RUNS: &str = "agui-runs";

/// No header has such a name, so none is made of it.
const PATH_LINE: &str = "@path:";

/// An extension of each run's request from a WebSocket. The wrapper puts the run's location there before
/// it calls the agent, so that the socket can cancel a run whose agent has not yet answered.
#[derive(Clone, Default)]
pub(crate) struct EarlyLocation(pub(crate) Arc<OnceLock<HeaderValue>>);

#[derive(Clone, Copy)]
pub(crate) struct Route {
    /// Absent if the path has something else in its place.
    handle: Option<Handle>,
    is_cancel: bool,
}

impl Route {
    pub(crate) fn of(path: &str) -> Option<Self> {
        let run = path.strip_suffix("/cancel");
        let mut segments = run.unwrap_or(path).rsplit('/');
        let (handle, parent) = (segments.next()?, segments.next()?);
        (parent == RUNS || has_handle(path)).then(|| Self {
            handle: Handle::parse(handle).filter(|_| parent == RUNS),
            is_cancel: run.is_some(),
        })
    }
}

/// The start of a path that leads to a run.
pub(super) fn agent_path(path: &str) -> Option<&str> {
    Route::of(path)?;
    Some(path.split_once("/agui-runs/")?.0)
}

/// The line that is stored with a run's headers, to show which agent it belongs under.
pub(super) fn remember_path(agent_path: &str) -> String {
    let segments = agent_path.split('/').filter(|it| !it.is_empty());
    // A location escapes some bytes that the request had plain.
    let segments: Vec<Vec<u8>> = segments
        .map(|it| percent_decode_str(it).collect())
        .collect();
    let hash = Digest::of("path", segments.iter().map(Vec::as_slice));
    format!("{PATH_LINE}{}\n", &hash.as_str()[..16])
}

/// A mistyped path must not take a run's handle to the agent, and so into logs.
fn has_handle(path: &str) -> bool {
    let mut pairs = path.split('/').zip(path.split('/').skip(1));
    pairs.any(|(parent, handle)| parent == RUNS && Handle::parse(handle).is_some())
}

pub(super) fn of(prefix: &str, agent_path: &str, handle: Handle) -> HeaderValue {
    // With two slashes at its start, or a backslash, a browser would take it for another host.
    let segments = [prefix, agent_path]
        .into_iter()
        .flat_map(|path| path.split('/'));
    let mut location = String::new();
    for segment in segments
        .filter(|it| !it.is_empty())
        .chain([RUNS, handle.reveal()])
    {
        location.push('/');
        for byte in segment.bytes() {
            match byte.is_ascii_graphic() && !b"\\?#".contains(&byte) {
                true => location.push(byte.into()),
                false => location += &format!("%{byte:02X}"),
            }
        }
    }
    let mut location = HeaderValue::try_from(location).expect("it is printable ASCII");
    location.set_sensitive(true);
    location
}

/// How many events the reader has already, and whether an `EventSource` says so.
fn after(request: &Request<()>) -> Result<(u64, bool), Problem> {
    let number = |text: &str| text.parse().ok().filter(|_| !text.starts_with('+'));
    let refusal = |detail| Problem::new(StatusCode::BAD_REQUEST, detail);
    let last_id = request.headers().get("last-event-id");
    if let Some(id) = last_id.filter(|it| !it.is_empty()) {
        let detail = "`Last-Event-ID` must be the `id` of an event of this run";
        let count = id.to_str().ok().and_then(number);
        return Ok((count.ok_or_else(|| refusal(detail))?, true));
    }
    let pairs = request.uri().query().unwrap_or_default().split('&');
    let mut values = pairs.filter_map(|pair| match pair.split_once('=').unwrap_or((pair, "")) {
        ("after", value) => Some(value),
        _ => None,
    });
    let count = match (values.next(), values.next()) {
        (None, _) => Some(0),
        (Some(count), None) => number(count),
        _ => None,
    };
    let detail = "`after` must be one whole number: the events received so far";
    Ok((count.ok_or_else(|| refusal(detail))?, false))
}

pub(super) async fn answer(runs: Arc<Runs>, route: Route, request: Request<()>) -> Response<Body> {
    let (method, allowed) = match route.is_cancel {
        true => (Method::POST, "POST, OPTIONS"),
        false => (Method::GET, "GET, OPTIONS"),
    };
    if request.method() == Method::OPTIONS {
        return cors::preflight(request.headers());
    }
    if request.method() != method {
        let detail = "GET a run's location to rejoin it, or POST to it with `/cancel` added";
        let problem = Problem::new(StatusCode::METHOD_NOT_ALLOWED, detail);
        let mut response = cors::refuse(problem, request.headers());
        response
            .headers_mut()
            .insert(ALLOW, HeaderValue::from_static(allowed));
        return response;
    }
    let (handle, record) = match authorize(&runs, route, &request).await {
        Ok(run) => run,
        Err(problem) => return uncached(cors::refuse(problem, request.headers())),
    };
    let response = match route.is_cancel {
        true => cancel(&runs, handle).await,
        false => rejoin(runs, handle, &record, &request).await,
    };
    let mut response = response.unwrap_or_else(cors::refusal);
    cors::repeat(&record.cors, response.headers_mut());
    cors::expose(response.headers_mut(), "Agui-Run-Location");
    uncached(response)
}

/// Another user's run cannot be told from one that never was.
async fn authorize(
    runs: &Runs,
    route: Route,
    request: &Request<()>,
) -> Result<(Handle, Record), Problem> {
    let user = runs.options.identity.user_of(request)?;
    let handle = route.handle.ok_or_else(unknown)?;
    let record = runs.store.describe(handle).await?;
    let record = record.filter(|record| user.keys().any(|key| record.belongs_to(key)));
    // Whoever allows requests by their paths must not be led past by another agent's.
    let here = remember_path(agent_path(request.uri().path()).unwrap_or_default());
    let record = record.filter(|it| it.cors.contains(&here) || !it.cors.contains(PATH_LINE));
    Ok((handle, record.ok_or_else(unknown)?))
}

async fn rejoin(
    runs: Arc<Runs>,
    handle: Handle,
    record: &Record,
    request: &Request<()>,
) -> Result<Response<Body>, Problem> {
    let (after, is_event_source) = after(request)?;
    let agent_path = request.uri().path().rsplitn(3, '/').last().unwrap_or("");
    let location = of(&runs.options.path_prefix, agent_path, handle);
    let id = crate::Excerpt::new(record.name.as_str());
    let cursor = Cursor::new(runs, handle, record.name.clone());
    // After any 200, an `EventSource` would connect again, for ever.
    if is_event_source && cursor.length().await? == Some(after) {
        return Ok(with_status(StatusCode::NO_CONTENT));
    }
    let sent = super::headers::remembered_format(&record.cors);
    let response = cursor.respond_after(after, request, sent).await?;
    let mut response = response.ok_or_else(unknown)?;
    tracing::info!(id = id.as_str(), after, "rejoined");
    response.extensions_mut().insert(Served::Rejoin);
    response.headers_mut().insert(RUN_LOCATION, location);
    Ok(response)
}

pub(super) async fn cancel(runs: &Runs, handle: Handle) -> Result<Response<Body>, Problem> {
    runs.store.cancel(handle).await?;
    Ok(with_status(StatusCode::ACCEPTED))
}

/// A response with no body.
pub(super) fn with_status(status: StatusCode) -> Response<Body> {
    let mut response = Response::new(Body::default());
    *response.status_mut() = status;
    response.extensions_mut().insert(Served::Other);
    response
}

fn unknown() -> Problem {
    let detail = "no such run: it has expired, or belongs to another user, or never was";
    Problem::new(StatusCode::NOT_FOUND, detail)
}

/// A cache knows nothing of the cookie or header that names the user.
pub(super) fn uncached(mut response: Response<Body>) -> Response<Body> {
    let value = HeaderValue::from_static("private, no-store, no-cache, no-transform");
    response.headers_mut().insert(CACHE_CONTROL, value);
    response
}
