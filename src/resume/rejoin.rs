//! Answers the requests to a run's own paths: rejoin, cancel and their preflights.

use std::sync::Arc;

use http::header::{ALLOW, CACHE_CONTROL};
use http::{HeaderValue, Method, Request, Response, StatusCode};

use super::follow::Follower;
use super::route::{self, Route};
use super::runs::Runs;
use super::store::{Handle, Record, RunName};
use super::{Body, RUN_LOCATION, caller, cors};
use crate::server::Problem;

pub(super) async fn answer(runs: Arc<Runs>, route: Route, request: Request<()>) -> Response<Body> {
    let (method, allowed) = match route.is_cancel {
        true => (Method::POST, "POST, OPTIONS"),
        false => (Method::GET, "GET, OPTIONS"),
    };
    if request.method() == Method::OPTIONS {
        return preflight(&runs, route, &request).await;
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
        false => rejoin(runs, handle, record.name, &request).await,
    };
    let mut response =
        response.unwrap_or_else(|problem| problem.into_http_response().map(Body::new));
    cors::repeat(&record.cors, response.headers_mut());
    cors::expose_location(response.headers_mut());
    uncached(response)
}

/// Another caller's run cannot be told from one that never was.
async fn authorize(
    runs: &Runs,
    route: Route,
    request: &Request<()>,
) -> Result<(Handle, Record), Problem> {
    let caller = caller::identify(request.headers(), &runs.options)?;
    let handle = route.handle.ok_or_else(unknown)?;
    let record = runs.store.describe(handle).await?;
    let record = record.filter(|record| record.caller == caller);
    Ok((handle, record.ok_or_else(unknown)?))
}

async fn rejoin(
    runs: Arc<Runs>,
    handle: Handle,
    name: RunName,
    request: &Request<()>,
) -> Result<Response<Body>, Problem> {
    let after = route::after(request.uri())?;
    let agent_path = request.uri().path().rsplitn(3, '/').last().unwrap_or("");
    let location = route::location(&runs.options.path_prefix, agent_path, handle);
    let follower = Follower::new(runs, handle, name).skip(after).await?;
    let mut response = follower.ok_or_else(unknown)?.respond(request);
    response.headers_mut().insert(RUN_LOCATION, location);
    Ok(response)
}

async fn cancel(runs: &Runs, handle: Handle) -> Result<Response<Body>, Problem> {
    runs.store.cancel(handle).await?;
    Ok(empty(StatusCode::ACCEPTED))
}

async fn preflight(runs: &Runs, route: Route, request: &Request<()>) -> Response<Body> {
    let record = match route.handle {
        // The request that follows will report a store that is down.
        Some(handle) => runs.store.describe(handle).await.unwrap_or_default(),
        None => None,
    };
    let mut response = empty(StatusCode::NO_CONTENT);
    let remembered = record.as_ref().map(|record| &*record.cors);
    cors::preflight(request.headers(), remembered, response.headers_mut());
    response
}

fn unknown() -> Problem {
    let detail = "no such run: it has expired, or belongs to another caller, or never was";
    Problem::new(StatusCode::NOT_FOUND, detail)
}

fn empty(status: StatusCode) -> Response<Body> {
    let mut response = Response::new(Body::default());
    *response.status_mut() = status;
    response
}

/// A cache knows nothing of the cookie or header that identifies the caller.
fn uncached(mut response: Response<Body>) -> Response<Body> {
    let value = HeaderValue::from_static("no-store, no-cache, no-transform");
    response.headers_mut().insert(CACHE_CONTROL, value);
    response
}
