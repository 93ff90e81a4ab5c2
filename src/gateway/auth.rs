//! Forward authentication: the application says who each request's user is.

use std::time::Duration;

use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, EXPECT, HOST};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::Empty;
use tokio::time::timeout;

use super::headers;
use crate::client::{self, Client, ErrorKind};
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
}

impl Auth {
    pub(super) fn new(client: Client, header: HeaderName) -> Self {
        let client = client.with_pool_idle_timeout(POOL_IDLE_TIMEOUT);
        Self { client, header }
    }

    /// Gives the request back with its user, if it needs one. Otherwise it gives the refusal.
    pub(super) async fn check(
        &self,
        mut request: Request<Body>,
    ) -> Result<Request<Body>, Response<Body>> {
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
            return Ok(request);
        }
        let question = self.question(&request);
        match self.ask(&question).await {
            Ok(name) => {
                (request.extensions_mut()).insert(User::new(name.as_bytes()));
                request.headers_mut().insert(&self.header, name);
                Ok(request)
            }
            Err(refusal) if is_to_the_store => Err(refusal),
            Err(refusal) => sniff::unless_a_run(request).await.ok_or(refusal),
        }
    }

    /// The headers of the request to the application.
    fn question(&self, request: &Request<Body>) -> HeaderMap {
        let mut question = request.headers().clone();
        for name in [HOST, CONTENT_LENGTH, CONTENT_ENCODING, EXPECT] {
            question.remove(name);
        }
        headers::join_cookies(&mut question);
        let target = request.uri().path_and_query().map_or("/", |it| it.as_str());
        for (name, value) in [
            ("x-forwarded-method", request.method().as_str()),
            ("x-forwarded-uri", target),
        ] {
            question.insert(
                name,
                value.try_into().expect("it has no control characters"),
            );
        }
        question
    }

    /// The user's name, or the answer for the client.
    async fn ask(&self, question: &HeaderMap) -> Result<HeaderValue, Response<Body>> {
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
        if head.status.is_redirection() || head.status.is_client_error() {
            headers::remove_hop_by_hop(&mut head.headers);
            head.version = http::Version::HTTP_11;
            head.extensions
                .insert(Served::Refusal(Some("unauthenticated")));
            return Err(Response::from_parts(head, Body::new(body)));
        }
        // Reading to the end frees the connection for the next request.
        discard(Box::pin(body));
        let mut names = user::values(&head.headers, &self.header).map(HeaderValue::from_bytes);
        match (head.status, names.next(), names.next()) {
            (status, Some(Ok(name)), None) if status.is_success() => Ok(name),
            (status, ..) => Err(unavailable(&format_args!(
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
