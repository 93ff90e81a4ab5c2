//! Gives the answers that do not come from the agent the agent's own CORS policy.

use std::time::Duration;

use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_REQUEST_HEADERS,
    ACCESS_CONTROL_REQUEST_METHOD, HOST, ORIGIN, VARY,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, Uri};
use tokio::time::timeout;

use super::recorder::ServiceCall;
use super::threads::requests as thread_requests;
use super::{Body, Served, headers, location};
use crate::server::Problem;

/// What is stored until the agent answers. A run that ends before that has only our own events,
/// so any page may read them.
pub(super) const BEFORE_THE_ANSWER: &str = "access-control-allow-origin:*\n";

/// How long an answer waits to learn whether the agent allows its page.
const PREFLIGHT_TIMEOUT: Duration = Duration::from_secs(2);

/// The page on another origin that a request came from.
pub(crate) struct Page {
    origin: HeaderValue,
    /// The preflight that this page would send before it started a run.
    preflight: Box<Request<Body>>,
}

impl Page {
    pub(crate) fn of<B>(request: &Request<B>, has_threads: bool) -> Option<Self> {
        let (headers, uri) = (request.headers(), request.uri());
        let is_own = (headers.get("sec-fetch-site")).is_some_and(|site| site == "same-origin");
        let origin = headers.get(ORIGIN).filter(|_| !is_own)?.clone();
        let of_thread = || Some(thread_requests::route(uri).filter(|_| has_threads)?.1);
        let of_list = || Some(thread_requests::in_the_list(uri.path())?.0);
        let agent_path = (location::agent_path(uri.path()).or_else(of_list)).or_else(of_thread);

        let mut preflight = Box::new(Request::new(Body::default()));
        *preflight.method_mut() = Method::OPTIONS;
        *preflight.uri_mut() = agent_uri(uri, agent_path.unwrap_or(uri.path()));
        *preflight.extensions_mut() = request.extensions().clone();
        let asked = preflight.headers_mut();
        asked.extend(headers.get(HOST).map(|host| (HOST, host.clone())));
        asked.insert(ORIGIN, origin.clone());
        asked.insert(
            ACCESS_CONTROL_REQUEST_METHOD,
            HeaderValue::from_static("POST"),
        );
        Some(Self { origin, preflight })
    }

    /// Lets this page read a response if it may start a run. The agent is asked that, unless it
    /// allowed the same origin when the run began. So a run can be read while its agent is down.
    pub(crate) async fn let_read<E>(self, response: &mut Response<Body>, agent: ServiceCall<E>) {
        let is_agent_down = matches!(response.status().as_u16(), 502 | 504);
        let headers = response.headers_mut();
        if is_agent_down || headers.get(ACCESS_CONTROL_ALLOW_ORIGIN) == Some(&self.origin) {
            return;
        }
        headers::add_elements(headers, &VARY, b"Origin");
        let Ok(Ok(answer)) = timeout(PREFLIGHT_TIMEOUT, agent(*self.preflight)).await else {
            return;
        };
        // A gateway lets any page learn that its agent is down, but no more than that.
        let is_stand_in = answer.extensions().get::<Served>().is_some();
        let is_preflight = headers.contains_key(ACCESS_CONTROL_ALLOW_METHODS);
        let Some(origin) = answer.headers().get(ACCESS_CONTROL_ALLOW_ORIGIN) else {
            return;
        };
        if answer.status().is_success() && (is_preflight || !is_stand_in) {
            headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
            headers.remove(ACCESS_CONTROL_ALLOW_CREDENTIALS);
            let credentials = answer.headers().get(ACCESS_CONTROL_ALLOW_CREDENTIALS);
            headers.extend(credentials.map(|it| (ACCESS_CONTROL_ALLOW_CREDENTIALS, it.clone())));
        }
    }
}

/// The same URI with the agent's own path, which is the start of its path.
pub(super) fn agent_uri(uri: &Uri, agent_path: &str) -> Uri {
    let path = Some(agent_path).filter(|it| !it.is_empty()).unwrap_or("/");
    let query = uri.query().map(|it| format!("?{it}")).unwrap_or_default();
    let mut parts = uri.clone().into_parts();
    parts.path_and_query = format!("{path}{query}").parse().ok();
    Uri::from_parts(parts).unwrap_or_default()
}

/// The agent's CORS headers, and no others, as lines that are stored with a run.
pub(super) fn remember(response: &HeaderMap) -> String {
    let cors = (response.iter()).filter(|(name, _)| name.as_str().starts_with("access-control-"));
    cors.filter_map(|(name, value)| Some(format!("{name}:{}\n", value.to_str().ok()?)))
        .collect()
}

pub(super) fn repeat(remembered: &str, response: &mut HeaderMap) {
    let lines = remembered
        .lines()
        .filter(|it| it.starts_with("access-control-"));
    for (name, value) in lines.filter_map(|line| line.split_once(':')) {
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

/// The answer to a preflight, which allows no origin yet. A browser keeps it for five seconds.
pub(crate) fn preflight(request: &HeaderMap) -> Response<Body> {
    let mut answer = location::with_status(http::StatusCode::NO_CONTENT);
    let (response, value) = (answer.headers_mut(), HeaderValue::from_static);
    response.insert(ACCESS_CONTROL_ALLOW_METHODS, value("GET, POST, DELETE"));
    for names in request.get_all(ACCESS_CONTROL_REQUEST_HEADERS) {
        response.append(ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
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

pub(crate) fn allow_anyone(request: &HeaderMap, response: &mut HeaderMap) {
    if request.contains_key(ORIGIN) {
        response.insert(ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
    }
}
