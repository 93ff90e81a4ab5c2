//! Changes the headers of the requests and responses that are passed on.

use http::header::{ACCEPT, CACHE_CONTROL, VARY};
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::client::format_of;
use crate::codec::Format;
use crate::http::headers::{Element, elements, elements_of};
use crate::http::media;

/// The format that `Accept` names outright, and not by a wildcard. Protobuf comes first.
pub(crate) fn named_format(headers: &HeaderMap) -> Option<Format> {
    media::named(|| elements(headers, ACCEPT))
}

/// The line that is stored with a run whose agent sent protobuf, so that a later reader who names
/// no format gets the same as the first. It is empty for SSE.
pub(super) fn remember_format(response: &HeaderMap) -> String {
    let format = format_of(response).filter(|it| it.is_frames());
    format.map_or_else(String::new, |it| {
        format!("content-type:{}\n", media::of(it))
    })
}

pub(super) fn remembered_format(lines: &str) -> Option<Format> {
    media::format(
        lines
            .lines()
            .find_map(|it| it.strip_prefix("content-type:"))?,
    )
}

/// One header line of these elements, or `None` if there are none.
pub(crate) fn join<'h>(elements: impl IntoIterator<Item = Element<'h>>) -> Option<HeaderValue> {
    let elements: Vec<_> = elements.into_iter().map(|element| element.0).collect();
    let line = HeaderValue::from_bytes(&elements.join(&b", "[..])).ok();
    line.filter(|line| !line.is_empty())
}

/// Adds to a list those of the `added` elements that it lacks, and leaves it on one line.
pub(crate) fn add_elements(headers: &mut HeaderMap, name: &HeaderName, added: &[u8]) {
    let mut all: Vec<_> = elements(headers, name.clone()).collect();
    for new in elements_of(added) {
        if all.iter().all(|old| old.name() != new.name()) {
            all.push(new);
        }
    }
    if let Some(line) = join(all) {
        headers.insert(name, line);
    }
}

/// Removes the headers that describe the exact bytes of a body, for one that has been changed.
pub(crate) fn remove_body_headers(headers: &mut HeaderMap) {
    media::body_headers().for_each(|name| drop(headers.remove(name)));
}

/// Gives the response of a relayed stream the agent's headers too. Ours replace those about the
/// body, and are added to the agent's `Vary` and `Cache-Control`.
pub(crate) fn inherit(ours: &mut HeaderMap, mut agents: HeaderMap) {
    remove_body_headers(&mut agents);
    for (name, value) in &*ours {
        match [VARY, CACHE_CONTROL].contains(name) {
            true => add_elements(&mut agents, name, value.as_bytes()),
            false => drop(agents.insert(name, value.clone())),
        }
    }
    *ours = agents;
}
