//! The few headers that a proxy must not pass on as they are.

use std::net::SocketAddr;

use http::header::{ACCEPT, ACCEPT_ENCODING, CONNECTION, COOKIE, HOST, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, Request};

use crate::http::headers::elements;
use crate::http::media::SSE;
use crate::resume::headers::{add_elements, join};

/// These describe one connection (RFC 9110, section 7.6.1).
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub(super) fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let named: Vec<_> = elements(headers, CONNECTION).map(|it| it.name()).collect();
    for name in named.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

/// hyper undoes only `chunked`, so without its header any other coding would garble the body.
pub(super) fn has_other_transfer_coding(headers: &HeaderMap) -> bool {
    elements(headers, TRANSFER_ENCODING).any(|coding| coding.name() != "chunked")
}

/// The host that the client asked for. HTTP/2 and an absolute target name it in the URI.
pub(super) fn host<B>(request: &Request<B>) -> Option<HeaderValue> {
    let authority = request.uri().authority();
    let in_uri = authority.and_then(|it| HeaderValue::from_str(it.as_str()).ok());
    in_uri.or_else(|| request.headers().get(HOST).cloned())
}

/// Servers such as uvicorn believe these headers from loopback, so a client must not choose them.
pub(super) fn replace_forwarded<B>(request: &mut Request<B>) {
    let peer = request.extensions().get::<SocketAddr>();
    let address = peer.and_then(|peer| peer.ip().to_canonical().to_string().try_into().ok());
    let seen = [
        ("x-forwarded-for", address),
        ("x-forwarded-proto", Some(HeaderValue::from_static("http"))),
        ("x-forwarded-host", host(request)),
    ];
    let headers = request.headers_mut();
    // WSGI servers read an underscore in a name as a hyphen.
    let is_claim = |name: String| {
        name.starts_with("x-forwarded-") || name == "forwarded" || name == "x-real-ip"
    };
    let claims = headers
        .keys()
        .filter(|name| is_claim(name.as_str().replace('_', "-")));
    for name in claims.cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
    for (name, value) in seen {
        value.map(|value| headers.insert(name, value));
    }
}

/// HTTP/2 may send each cookie on a line of its own, which HTTP/1.1 does not allow.
pub(super) fn join_cookies(headers: &mut HeaderMap) {
    let lines: Vec<_> = (headers.get_all(COOKIE).iter())
        .map(HeaderValue::as_bytes)
        .collect();
    if let (2.., Ok(cookies)) = (lines.len(), lines.join(&b"; "[..]).try_into()) {
        headers.insert(COOKIE, cookies);
    }
}

/// Lets an agent answer with SSE, whatever the client is to get.
pub(super) fn accept_sse(headers: &mut HeaderMap) {
    if elements(headers, ACCEPT).all(|it| it.name() != SSE) {
        add_elements(headers, &ACCEPT, SSE.as_bytes());
    }
}

/// Leaves only the codings that the gateway can read. They are still acceptable to the client,
/// which gets a refusal as it is.
pub(super) fn accept_only_gzip(headers: &mut HeaderMap) {
    let (readable, others): (Vec<_>, Vec<_>) = elements(headers, ACCEPT_ENCODING)
        .partition(|it| matches!(&*it.name(), "gzip" | "identity"));
    if !others.is_empty() {
        let codings = join(readable).unwrap_or(HeaderValue::from_static("identity"));
        headers.insert(ACCEPT_ENCODING, codings);
    }
}
