//! Lets a page on another origin rejoin and cancel the runs that the agent let it start.

use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE,
    ACCESS_CONTROL_REQUEST_HEADERS, ORIGIN, VARY,
};
use http::{HeaderMap, HeaderName, HeaderValue, Response};

use super::{Body, Served, headers};
use crate::server::Problem;

/// What is stored until the agent answers. A run that ends before that has only our own events,
/// so any page may read them.
pub(super) const BEFORE_THE_ANSWER: &str = "access-control-allow-origin:*\n";

/// The agent's CORS headers, and no others, as the lines that are stored with a run.
pub(super) fn remember(response: &HeaderMap) -> String {
    let cors = (response.iter()).filter(|(name, _)| name.as_str().starts_with("access-control-"));
    cors.filter_map(|(name, value)| Some(format!("{name}:{}\n", value.to_str().ok()?)))
        .collect()
}

pub(super) fn repeat(remembered: &str, response: &mut HeaderMap) {
    for (name, value) in remembered.lines().filter_map(|line| line.split_once(':')) {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), value.try_into()) {
            response.append(name, value);
        }
    }
    if response.contains_key(ACCESS_CONTROL_ALLOW_ORIGIN) {
        response.append(VARY, HeaderValue::from_static("Origin"));
    }
}

/// Lets a page read the headers in this list.
pub(super) fn expose(response: &mut HeaderMap, names: &str) {
    headers::add_elements(response, &ACCESS_CONTROL_EXPOSE_HEADERS, names.as_bytes());
}

/// A preflight has no credentials, so it is answered for whoever has the handle. For a run that
/// is unknown it lets the page go on to read the refusal, and is not cached.
pub(crate) fn preflight(request: &HeaderMap, remembered: Option<&str>) -> Response<Body> {
    let (mut answer, value) = (Response::new(Body::default()), HeaderValue::from_static);
    *answer.status_mut() = http::StatusCode::NO_CONTENT;
    let response = answer.headers_mut();
    match remembered {
        Some(remembered) => repeat(remembered, response),
        None => allow_anyone(request, response),
    }
    response.insert(ACCESS_CONTROL_ALLOW_METHODS, value("GET, POST"));
    response.remove(ACCESS_CONTROL_ALLOW_HEADERS);
    for names in request.get_all(ACCESS_CONTROL_REQUEST_HEADERS) {
        response.append(ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    let seconds = if remembered.is_some() { "600" } else { "0" };
    response.insert(ACCESS_CONTROL_MAX_AGE, value(seconds));
    response.append(VARY, value("Access-Control-Request-Headers"));
    answer
}

/// A refusal for which the agent's CORS headers are not known. It tells nothing of any run, so any
/// page may read it.
pub(crate) fn refuse(problem: Problem, request: &HeaderMap) -> Response<Body> {
    let mut response = refusal(problem);
    allow_anyone(request, response.headers_mut());
    response
}

/// Like [`refuse`], for a request that a page can send only if the agent's answer to its preflight
/// allows that. So a page that sends cookies can read it too.
pub(super) fn refuse_after_preflight(problem: Problem, request: &HeaderMap) -> Response<Body> {
    let mut response = refuse(problem, request);
    if let Some(origin) = request.get(ORIGIN) {
        let (headers, value) = (response.headers_mut(), HeaderValue::from_static);
        headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
        headers.insert(ACCESS_CONTROL_ALLOW_CREDENTIALS, value("true"));
        headers.append(VARY, value("Origin"));
    }
    response
}

/// A refusal with no CORS headers yet.
pub(super) fn refusal(problem: Problem) -> Response<Body> {
    let limit = problem.limit;
    let mut response = problem.into_http_response().map(Body::new);
    response.extensions_mut().insert(Served::Refusal(limit));
    if limit.is_some() {
        expose(response.headers_mut(), "Retry-After");
    }
    response
}

fn allow_anyone(request: &HeaderMap, response: &mut HeaderMap) {
    if request.contains_key(ORIGIN) {
        response.insert(ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
    }
}
