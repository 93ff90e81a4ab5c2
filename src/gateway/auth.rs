//! Forward authentication: the application says who each request's user is.

use std::time::Duration;

use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, EXPECT, HOST, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::Empty;
use tokio::time::timeout;
use tower::ServiceExt;

use super::{Inner, headers};
use crate::client::{self, Client, ErrorKind};
use crate::resume::body::call;
use crate::resume::{Body, Served, User, cors, location, sniff, threads, user};
use crate::server::Problem;
use crate::server::request::discard;

/// The header that names the user, unless another is chosen.
pub(super) const USER: HeaderName = HeaderName::from_static("agui-user");

/// How long the application has to answer.
const TIMEOUT: Duration = Duration::from_secs(5);

/// A GET can be repeated if it meets a closing connection, so one is kept for longer than for runs.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub(super) struct Auth {
    client: Client,
    header: HeaderName,
    pub(super) preserves_host: bool,
}

impl Auth {
    pub(super) fn new(client: Client, header: HeaderName) -> Self {
        let client = client.with_pool_idle_timeout(POOL_IDLE_TIMEOUT);
        Self {
            client,
            header,
            preserves_host: false,
        }
    }

    /// Passes the request on with its user, if it needs one, or else refuses it.
    pub(super) async fn answer(&self, mut request: Request<Body>, inner: Inner) -> Response<Body> {
        // WSGI servers read an underscore in a name as a hyphen.
        let plain = |name: &str| name.replace('_', "-");
        let claims = [plain(USER.as_str()), plain(self.header.as_str())];
        headers::remove_named(request.headers_mut(), |name| claims.contains(&plain(name)));
        request.extensions_mut().remove::<User>();

        let path = request.uri().path();
        let is_to_the_store =
            location::Route::of(path).is_some() || threads::requests::in_the_list(path).is_some();
        let method = request.method();
        if method != Method::POST && (!is_to_the_store || method == Method::OPTIONS) {
            return pass(request, inner).await;
        }
        let page = cors::Page::of(&request, true);
        let asked = match self.question(&request) {
            Some(question) => self.ask(&question).await,
            None => {
                let problem = Problem::new(StatusCode::BAD_REQUEST, "the path is not valid");
                return cors::refuse(problem, request.headers());
            }
        };
        let mut refusal = match asked {
            Ok((name, answer)) => {
                (request.extensions_mut()).insert(User::new(name.as_bytes()));
                request.headers_mut().insert(&self.header, name);
                return with_cookies_of(&answer, pass(request, inner).await);
            }
            Err(refusal) => refusal,
        };
        if !is_to_the_store && let Some(request) = sniff::unless_a_run(request).await {
            return pass(request, inner).await;
        }
        if let Some(page) = page {
            let agent = Box::new(move |request| call(inner, request));
            page.let_read(&mut refusal, agent).await;
        }
        match is_to_the_store {
            true => threads::requests::marked(refusal),
            false => refusal,
        }
    }

    /// The headers of the request to the application.
    fn question(&self, request: &Request<Body>) -> Option<HeaderMap> {
        let mut question = request.headers().clone();
        for name in [HOST, CONTENT_LENGTH, CONTENT_ENCODING, EXPECT] {
            question.remove(name);
        }
        let host = headers::host(request).filter(|_| self.preserves_host);
        question.extend(host.map(|host| (HOST, host)));
        headers::join_cookies(&mut question);
        let target = request.uri().path_and_query().map_or("/", |it| it.as_str());
        for (name, value) in [
            ("x-forwarded-method", request.method().as_str()),
            ("x-forwarded-uri", target),
        ] {
            question.insert(name, HeaderValue::from_bytes(value.as_bytes()).ok()?);
        }
        Some(question)
    }

    /// The user's name and the headers of the application's answer, or else the answer for the client.
    async fn ask(&self, question: &HeaderMap) -> Result<(HeaderValue, HeaderMap), Response<Body>> {
        let unavailable = |cause: &dyn std::fmt::Display| {
            tracing::error!("cannot authenticate a request: {cause}");
            let detail = "the application has not said who the user is; try again";
            let problem = Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail);
            let mut response = cors::refuse(problem, question);
            (response.extensions_mut()).insert(Served::Refusal(Some("auth_unavailable")));
            response
        };
        let (mut head, body) = match timeout(TIMEOUT, self.send(question)).await {
            Ok(Ok(answer)) => answer.into_parts(),
            Ok(Err(error)) => return Err(unavailable(&format_args!("{error:#}"))),
            Err(_) => return Err(unavailable(&format_args!("no answer came in {TIMEOUT:?}"))),
        };
        if let status @ (404 | 405) = head.status.as_u16() {
            tracing::warn!(
                status,
                "the route that names users may not take a GET at this URL"
            );
        }
        if head.status.is_redirection() || head.status.is_client_error() {
            headers::remove_hop_by_hop(&mut head.headers);
            head.version = http::Version::HTTP_11;
            (head.extensions).insert(Served::Refusal(Some("unauthenticated")));
            return Err(Response::from_parts(head, Body::new(body)));
        }
        // Reading to the end frees the connection for the next request.
        discard(Box::pin(body));
        let names = user::values(&head.headers, &self.header).map(HeaderValue::from_bytes);
        match (head.status, &names.collect::<Vec<_>>()[..]) {
            (status, [Ok(name)]) if status.is_success() => Ok((name.clone(), head.headers)),
            (status, _) => Err(unavailable(&format_args!(
                "the answer must be 2xx with one `{}` header, 3xx or 4xx, and is {status}",
                self.header
            ))),
        }
    }

    async fn send(&self, question: &HeaderMap) -> Result<Response<client::Body>, client::Error> {
        let send = || {
            let mut request = Request::new(Empty::new());
            (*request.uri_mut(), *request.headers_mut()) =
                (self.client.url.clone(), question.clone());
            self.client.send(request)
        };
        match send().await {
            Err(error) if error.kind() == ErrorKind::NoResponse => send().await,
            answer => answer,
        }
    }
}

async fn pass(request: Request<Body>, inner: Inner) -> Response<Body> {
    let Ok(response) = inner.oneshot(request).await;
    response
}

/// A session that the application has renewed must reach the client, unless the agent has set a later one.
fn with_cookies_of(answer: &HeaderMap, mut response: Response<Body>) -> Response<Body> {
    let all = [answer, response.headers()].map(|it| it.get_all(SET_COOKIE));
    let cookies: Vec<_> = all.into_iter().flatten().cloned().collect();
    response.headers_mut().remove(SET_COOKIE);
    (response.headers_mut()).extend(cookies.into_iter().map(|it| (SET_COOKIE, it)));
    response
}
