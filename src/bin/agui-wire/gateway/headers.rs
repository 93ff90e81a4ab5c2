//! The few headers that a proxy must not pass on as they are.

use http::header::{
    ACCEPT, ACCEPT_ENCODING, CACHE_CONTROL, CONNECTION, CONTENT_ENCODING, CONTENT_TYPE, COOKIE,
    TRANSFER_ENCODING, VARY,
};
use http::{HeaderMap, HeaderName, HeaderValue};

pub const SSE: &str = "text/event-stream";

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

/// These describe the exact bytes of a body.
const OF_THE_BYTES: [&str; 8] = [
    "accept-ranges",
    "content-digest",
    "content-encoding",
    "content-length",
    "content-md5",
    "digest",
    "etag",
    "repr-digest",
];

pub fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let named: Vec<_> = elements(headers, &CONNECTION)
        .filter_map(|name| HeaderName::from_bytes(name).ok())
        .collect();
    for name in named.iter().map(HeaderName::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

/// hyper undoes only `chunked`, so without its header any other coding would garble the body.
pub fn has_other_transfer_coding(headers: &HeaderMap) -> bool {
    elements(headers, &TRANSFER_ENCODING).any(|coding| !is(coding, "chunked"))
}

/// For a body that the gateway has changed.
pub fn forget_the_bytes(headers: &mut HeaderMap) {
    for name in OF_THE_BYTES {
        headers.remove(name);
    }
}

/// HTTP/2 may send each cookie on a line of its own, which HTTP/1.1 does not allow.
pub fn join_cookies(headers: &mut HeaderMap) {
    let lines = headers.get_all(COOKIE).into_iter();
    if let Some(cookies) = joined(lines.map(HeaderValue::as_bytes).collect(), "; ") {
        headers.insert(COOKIE, cookies);
    }
}

/// Makes a run's request ask for an answer that the gateway can read.
pub fn ask_for_readable_events(headers: &mut HeaderMap) {
    let mut types: Vec<_> = elements(headers, &ACCEPT).collect();
    if !types.iter().any(|element| is(element, SSE)) {
        types.push(SSE.as_bytes());
        if let Some(accept) = joined(types, ", ") {
            headers.insert(ACCEPT, accept);
        }
    }

    // What is left is still acceptable to the client, which gets a refusal as it is.
    let (readable, others): (Vec<_>, Vec<_>) = elements(headers, &ACCEPT_ENCODING)
        .partition(|element| is(element, "gzip") || is(element, "identity"));
    if !others.is_empty() {
        let identity = HeaderValue::from_static("identity");
        headers.insert(ACCEPT_ENCODING, joined(readable, ", ").unwrap_or(identity));
    }
}

/// The headers of a relayed stream: the upstream's, with ours in place of those about its bytes.
pub fn of_stream(mut upstream: HeaderMap, ours: &HeaderMap) -> HeaderMap {
    forget_the_bytes(&mut upstream);
    for (name, value) in ours {
        let is_list = [VARY, CACHE_CONTROL].contains(name);
        let union = is_list.then(|| {
            let mut all: Vec<_> = elements(&upstream, name).collect();
            let is_new = |ours: &&[u8]| !all.iter().any(|it| it.eq_ignore_ascii_case(ours));
            all.extend(elements(ours, name).filter(is_new).collect::<Vec<_>>());
            joined(all, ", ")
        });
        upstream.insert(name, union.flatten().unwrap_or_else(|| value.clone()));
    }
    upstream
}

/// Just what a reader needs. A copy, as the original would pin the connection's buffer.
pub fn of_encoding(headers: &HeaderMap) -> HeaderMap {
    (headers.iter())
        .filter(|(name, _)| [CONTENT_TYPE, CONTENT_ENCODING].contains(name))
        .filter_map(|(name, value)| Some((name.clone(), value.as_bytes().try_into().ok()?)))
        .collect()
}

fn elements<'h>(
    headers: &'h HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = &'h [u8]> + use<'h> {
    (headers.get_all(name).into_iter())
        .flat_map(|line| line.as_bytes().split(|byte| *byte == b','))
        .map(<[u8]>::trim_ascii)
        .filter(|element| !element.is_empty())
}

fn is(element: &[u8], name: &str) -> bool {
    name_of(element).eq_ignore_ascii_case(name.as_bytes())
}

fn name_of(element: &[u8]) -> &[u8] {
    let name = element.split(|byte| *byte == b';').next();
    name.unwrap_or_default().trim_ascii()
}

fn joined(elements: Vec<&[u8]>, separator: &str) -> Option<HeaderValue> {
    let line = HeaderValue::from_bytes(&elements.join(separator.as_bytes())).ok();
    line.filter(|line| !line.is_empty())
}
