//! Answers the request that opens a socket, and makes the requests of its runs from that one.

use bytes::Bytes;
use http::header::{
    ACCEPT, AUTHORIZATION, CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, FORWARDED, HOST, LOCATION,
    ORIGIN, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION,
    UPGRADE,
};
use http::request::Parts;
use http::{
    Extensions, HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Version,
};
use http_body_util::Full;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use super::Options;
use crate::Excerpt;
use crate::codec::Format;
use crate::http::headers::elements;
use crate::http::messages::{BINARY_PROTOCOLS, NOTICES, PATH_SUFFIX, agent_url, with_path};
use crate::http::{PREFER, RESUMABLE, media};
use crate::resume::Body;
use crate::resume::headers::add_elements;
use crate::server::Problem;
use crate::server::request::Counted;

/// A page cannot set a handshake's headers. So it offers this subprotocol, and its token as the next.
const BEARER: &str = "bearer";

const X_FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// These describe the handshake itself, or would ask for something other than a run's whole stream.
const NOT_FOR_RUNS: [&str; 13] = [
    "accept-encoding",
    "connection",
    "content-encoding",
    "expect",
    "last-event-id",
    "prefer",
    "sec-websocket-extensions",
    "sec-websocket-key",
    "sec-websocket-protocol",
    "sec-websocket-version",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// The key counts too, so that a client whose proxy has dropped `Upgrade` is told so.
pub(super) fn is_handshake<B>(request: &Request<B>, options: &Options) -> bool {
    let agent_path = request.uri().path().strip_suffix(PATH_SUFFIX);
    request.method() == Method::GET
        && agent_path.is_some_and(|it| options.agent_paths.contains(it))
        && (has(request.headers(), UPGRADE, "websocket")
            || request.headers().contains_key(SEC_WEBSOCKET_KEY))
}

/// What a socket keeps of the request that opened it.
pub(super) struct Handshake {
    /// The head of each run's request.
    post: Parts,
    /// One of the two formats of frames for binary messages, or `Sse` for text.
    pub(super) format: Format,
    pub(super) wants_notices: bool,
}

impl Handshake {
    pub(super) fn accept(
        mut head: Parts,
        options: &Options,
    ) -> Result<(Self, Response<Body>), Problem> {
        check_origin(&head.headers, &options.allowed_origins)?;
        let accept_key = accept_key(&head)?;
        let is_offered = |name| has(&head.headers, SEC_WEBSOCKET_PROTOCOL, name);
        let binary = (BINARY_PROTOCOLS.into_iter()).find(|(name, _)| is_offered(name));
        let wants_notices = is_offered(NOTICES);
        let (bearer, authorization) = bearer(&head.headers)?.unzip();

        let (mut response, value) = (Response::new(Body::default()), HeaderValue::from_static);
        *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
        let answer = response.headers_mut();
        answer.insert(CONNECTION, value("upgrade"));
        answer.insert(UPGRADE, value("websocket"));
        answer.insert(SEC_WEBSOCKET_ACCEPT, accept_key);
        // A browser gives up unless exactly one of those that it offered is chosen.
        let ours = (binary.map(|(name, _)| name)).or(wants_notices.then_some(NOTICES));
        if let Some(chosen) = ours.map(value).or(bearer) {
            answer.insert(SEC_WEBSOCKET_PROTOCOL, chosen);
        }

        let format = binary.map_or(Format::Sse, |(_, format)| format);
        head.uri = agent_url(&head.uri).ok_or_else(invalid_path)?;
        head.method = Method::POST;
        let of_one_hop: Vec<_> =
            (elements(&head.headers, CONNECTION).map(|it| it.name())).collect();
        for name in of_one_hop.iter().map(String::as_str).chain(NOT_FOR_RUNS) {
            head.headers.remove(name);
        }
        head.headers.insert(ACCEPT, value(media::of(format)));
        add_elements(&mut head.headers, &ACCEPT, media::SSE.as_bytes());
        head.headers.insert(CONTENT_TYPE, value(media::JSON));
        // A proxy in front may have checked or set the header, and has not seen the subprotocol.
        if let Some(authorization) = authorization {
            head.headers.entry(AUTHORIZATION).or_insert(authorization);
        }
        if wants_notices {
            head.headers.insert(PREFER, value(RESUMABLE));
        }
        // Traefik names a socket's own scheme, and each run is a plain request.
        for (of_socket, of_run) in [("wss", "https"), ("ws", "http")] {
            if has(&head.headers, X_FORWARDED_PROTO, of_socket) {
                head.headers.insert(X_FORWARDED_PROTO, value(of_run));
            }
        }
        let handshake = Self {
            post: head,
            format,
            wants_notices,
        };
        Ok((handshake, response))
    }

    pub(super) fn extensions(&self) -> &Extensions {
        &self.post.extensions
    }

    pub(super) fn run_request(&self, input: Bytes) -> Request<Body> {
        let mut head = self.post.clone();
        head.headers.insert(CONTENT_LENGTH, input.len().into());
        head.extensions.insert(Counted::of(&input));
        Request::from_parts(head, Body::new(Full::new(input)))
    }

    /// Moves to the agent's path with a last slash, if that is where `response` redirects to. FastAPI
    /// and Django have such paths, and `/agent/ws` cannot tell `/agent/` from `/agent`.
    pub(super) fn follows_to_slash(&mut self, response: &Response<Body>) -> bool {
        let path = self.post.uri.path();
        // Behind the gateway, the rest of the target is the upstream's own.
        let end = format!("/{}/", path.rsplit('/').next().unwrap_or_default());
        let target = response
            .headers()
            .get(LOCATION)
            .and_then(|it| it.to_str().ok());
        let is_meant = matches!(response.status().as_u16(), 301 | 307 | 308)
            && !path.ends_with('/')
            && target
                .and_then(|it| it.split('?').next())
                .is_some_and(|it| it.ends_with(&end));
        let moved = is_meant.then(|| with_path(&self.post.uri, &format!("{path}/")));
        moved.flatten().map(|uri| self.post.uri = uri).is_some()
    }

    /// A location may begin with a prefix that a proxy in front removes, so only its last two
    /// segments count. They lie under the agent's path.
    pub(super) fn cancel_request(&self, location: &str) -> Result<Request<Body>, Problem> {
        let start = location.rmatch_indices('/').nth(1).map_or(0, |(at, _)| at);
        let agent = self.post.uri.path().trim_end_matches('/');
        let path = format!("{agent}{}/cancel", &location[start..]);
        let mut request = self.run_request(Bytes::new());
        *request.uri_mut() = with_path(&self.post.uri, &path).ok_or_else(invalid_path)?;
        Ok(request)
    }
}

pub(super) fn refuse(problem: Problem) -> Response<Body> {
    let mut response = problem.into_http_response().map(Body::new);
    if response.status() == StatusCode::UPGRADE_REQUIRED {
        let headers = response.headers_mut();
        headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
        headers.insert(SEC_WEBSOCKET_VERSION, 13.into());
    }
    response
}

fn has(headers: &HeaderMap, name: HeaderName, wanted: &str) -> bool {
    elements(headers, name).any(|it| it.name() == wanted)
}

/// The subprotocol [`BEARER`] as it was spelled, and the `Authorization` for the token after it.
fn bearer(headers: &HeaderMap) -> Result<Option<(HeaderValue, HeaderValue)>, Problem> {
    let mut offered = elements(headers, SEC_WEBSOCKET_PROTOCOL).map(|it| it.0);
    let Some(name) = offered.find(|it| it.eq_ignore_ascii_case(BEARER.as_bytes())) else {
        return Ok(None);
    };
    let authorization = offered.next().and_then(|token| {
        // A browser allows few characters in a subprotocol, so a page escapes the token.
        let token = percent_encoding::percent_decode(token).decode_utf8().ok()?;
        let mut authorization = HeaderValue::try_from(format!("Bearer {token}")).ok()?;
        authorization.set_sensitive(true);
        Some(authorization)
    });
    let both = HeaderValue::from_bytes(name).ok().zip(authorization);
    let detail = "the subprotocol `bearer` must be followed by a token";
    both.map(Some)
        .ok_or_else(|| Problem::new(StatusCode::BAD_REQUEST, detail))
}

/// Whether any proxy in front says that the client used TLS.
fn is_secure(headers: &HeaderMap) -> bool {
    ["https", "wss"].into_iter().any(|scheme| {
        let pair = format!("proto={scheme}");
        let has_pair = |line: &HeaderValue| {
            let line = String::from_utf8_lossy(line.as_bytes());
            line.to_ascii_lowercase().replace('"', "").contains(&pair)
        };
        has(headers, X_FORWARDED_PROTO, scheme) || headers.get_all(FORWARDED).iter().any(has_pair)
    })
}

/// The checks of RFC 6455, section 4.2.1.
fn accept_key(head: &Parts) -> Result<HeaderValue, Problem> {
    let required = |detail| Err(Problem::new(StatusCode::UPGRADE_REQUIRED, detail));
    if head.version != Version::HTTP_11
        || !has(&head.headers, UPGRADE, "websocket")
        || !has(&head.headers, CONNECTION, "upgrade")
    {
        return required(
            "a WebSocket needs HTTP/1.1, `Upgrade` and `Connection`, from a proxy too",
        );
    }
    if !has(&head.headers, SEC_WEBSOCKET_VERSION, "13") {
        return required("`Sec-WebSocket-Version` must be 13");
    }
    let key = head.headers.get(SEC_WEBSOCKET_KEY).map(|it| it.as_bytes());
    let accept = key.filter(|key| key.len() == 24 && key.ends_with(b"=="));
    let accept = accept.and_then(|key| derive_accept_key(key).try_into().ok());
    let detail = "`Sec-WebSocket-Key` must be 16 bytes in Base64";
    accept.ok_or_else(|| Problem::new(StatusCode::BAD_REQUEST, detail))
}

/// A browser sends a site's cookies with a handshake from any page, and applies no CORS to it.
fn check_origin(headers: &HeaderMap, allowed: &[String]) -> Result<(), Problem> {
    let host = headers.get(HOST).and_then(|it| it.to_str().ok());
    let host = host.unwrap_or_default();
    // TLS ends at a proxy, so the page may have either scheme unless that says which.
    let own = ["https", "http"].map(|scheme| format!("{scheme}://{host}"));
    let own = &own[..if is_secure(headers) { 1 } else { 2 }];
    for origin in headers.get_all(ORIGIN) {
        let origin = canonical(&String::from_utf8_lossy(origin.as_bytes()));
        if !(own.iter().chain(allowed)).any(|it| it == "*" || canonical(it) == origin) {
            let (origin, host) = (Excerpt::new(&origin), Excerpt::new(host));
            tracing::warn!(
                origin = origin.as_str(),
                host = host.as_str(),
                "refused a WebSocket from an origin that is not allowed"
            );
            let detail = "pages of this origin may not open a WebSocket here";
            return Err(Problem::new(StatusCode::FORBIDDEN, detail));
        }
    }
    Ok(())
}

/// An origin as a browser writes it: in lower case, with no default port and no last slash.
fn canonical(origin: &str) -> String {
    let origin = origin.trim_end_matches('/').to_ascii_lowercase();
    let without_port = match origin.split_once("://") {
        Some(("http", _)) => origin.strip_suffix(":80"),
        Some(("https", _)) => origin.strip_suffix(":443"),
        _ => None,
    };
    without_port.unwrap_or(&origin).to_owned()
}

fn invalid_path() -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, "the path is not valid")
}
