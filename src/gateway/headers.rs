//! The few headers that a proxy must not pass on as they are.

use std::net::{IpAddr, SocketAddr};

use http::header::{
    ACCEPT, ACCEPT_ENCODING, CONNECTION, COOKIE, FORWARDED, HOST, TRANSFER_ENCODING,
};
use http::{HeaderMap, HeaderName, HeaderValue, Request};

use crate::http::headers::{Element, elements};
use crate::http::media::SSE;
use crate::resume::headers::{add_elements, join};

const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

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

/// Servers such as uvicorn believe a proxy on loopback, and take the last address that is no proxy of
/// theirs. So the last must never be one that the client chose.
pub(super) fn append_peer<B>(request: &mut Request<B>) {
    let peer = request.extensions().get::<SocketAddr>();
    let (peer, headers) = (peer.map(|it| it.ip().to_canonical()), request.headers_mut());
    // WSGI servers read an underscore in a name as a hyphen, and would add such a line after ours.
    remove_named(headers, |name| {
        name.contains('_') && is_about_the_client(name)
    });
    let Some(peer) = peer else {
        return remove_named(headers, |name| name == X_FORWARDED_FOR || name == FORWARDED);
    };
    append(headers, X_FORWARDED_FOR, &peer.to_string());
    // A quote that is left open would swallow what we add.
    let is_open = |line: &HeaderValue| {
        let quotes = line.as_bytes().iter().filter(|&&it| it == b'"').count();
        quotes % 2 == 1 || line.as_bytes().contains(&b'\\')
    };
    if headers.get_all(FORWARDED).iter().any(is_open) {
        headers.remove(FORWARDED);
    }
    if headers.contains_key(FORWARDED) {
        // RFC 7239, section 6.
        let element = match peer {
            IpAddr::V4(_) => format!("for={peer}"),
            IpAddr::V6(_) => format!("for=\"[{peer}]\""),
        };
        append(headers, FORWARDED, &element);
    }
}

/// With no proxy in front, whatever a request says of its way here is the client's own claim.
pub(super) fn replace_forwarded<B>(request: &mut Request<B>) {
    let (host, headers) = (host(request), request.headers_mut());
    remove_named(headers, is_about_the_client);
    headers.insert("x-forwarded-proto", HeaderValue::from_static("http"));
    host.map(|host| headers.insert("x-forwarded-host", host));
}

fn is_about_the_client(name: &str) -> bool {
    let name = name.replace('_', "-");
    name.starts_with("x-forwarded-") || name == "forwarded" || name == "x-real-ip"
}

pub(super) fn remove_named(headers: &mut HeaderMap, is_unwanted: impl Fn(&str) -> bool) {
    let unwanted = headers.keys().filter(|name| is_unwanted(name.as_str()));
    for name in unwanted.cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
}

/// It leaves one line, since some servers read only the first of several.
fn append(headers: &mut HeaderMap, name: HeaderName, last: &str) {
    let lines = headers.get_all(&name).iter().map(HeaderValue::as_bytes);
    let list = (lines.chain([last.as_bytes()]).filter(|it| !it.is_empty())).map(Element);
    join(list).map(|line| headers.insert(name, line));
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
