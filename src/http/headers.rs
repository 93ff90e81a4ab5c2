//! Reads and writes the headers whose values are lists, such as media types and content codings.

use http::header::CONTENT_ENCODING;
use http::{HeaderMap, HeaderName};

pub(crate) const PROTOBUF: &str = "application/vnd.ag-ui.event+proto";
pub(crate) const SSE: &str = "text/event-stream";
#[cfg(feature = "client")]
pub(crate) const PROTOBUF_OR_SSE: &str = "application/vnd.ag-ui.event+proto, text/event-stream";
pub(crate) const JSON: &str = "application/json";

/// The registered codings that change a body. Like a browser, we ignore any other name, since
/// servers send `none` or `utf-8` to mean that there is no coding.
const CODINGS: [&str; 12] = [
    "aes128gcm",
    "br",
    "compress",
    "dcb",
    "dcz",
    "deflate",
    "exi",
    "gzip",
    "pack200-gzip",
    "x-compress",
    "x-gzip",
    "zstd",
];

/// One element of a header, such as `text/html; q=0.5`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Element<'h>(&'h [u8]);

impl<'h> Element<'h> {
    /// What stands before the parameters, in lower case.
    pub(crate) fn name(self) -> String {
        let name = split(self.0, b';').next().unwrap_or_default();
        String::from_utf8_lossy(name).to_ascii_lowercase()
    }

    #[cfg(feature = "server")]
    pub(crate) fn parameter(self, wanted: &str) -> Option<&'h str> {
        split(self.0, b';').skip(1).find_map(|parameter| {
            let (name, value) = str::from_utf8(parameter).ok()?.split_once('=')?;
            let is_wanted = name.trim_end().eq_ignore_ascii_case(wanted);
            is_wanted.then(|| value.trim_start().trim_matches('"'))
        })
    }
}

/// The elements of a list, which may be spread over several header lines.
pub(crate) fn elements(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = Element<'_>> {
    (headers.get_all(name).into_iter())
        .flat_map(|line| split(line.as_bytes(), b','))
        .filter(|element| !element.is_empty())
        .map(Element)
}

/// One header line of these elements, or `None` if there are none.
#[cfg(feature = "resume")]
pub(crate) fn join<'h>(
    elements: impl IntoIterator<Item = Element<'h>>,
) -> Option<http::HeaderValue> {
    let elements: Vec<_> = elements.into_iter().map(|element| element.0).collect();
    let line = http::HeaderValue::from_bytes(&elements.join(&b", "[..])).ok();
    line.filter(|line| !line.is_empty())
}

/// Adds to a list those of the `added` elements that it lacks, and leaves it on one line.
#[cfg(feature = "resume")]
pub(crate) fn add_elements(headers: &mut HeaderMap, name: &HeaderName, added: &[u8]) {
    let mut all: Vec<_> = elements(headers, name.clone()).collect();
    for new in split(added, b',').map(Element) {
        if all.iter().all(|old| old.name() != new.name()) {
            all.push(new);
        }
    }
    if let Some(line) = join(all) {
        headers.insert(name, line);
    }
}

/// Removes the headers that describe the exact bytes of a body, for one that has been changed.
#[cfg(feature = "resume")]
pub(crate) fn remove_those_of_the_bytes(headers: &mut HeaderMap) {
    let names = "accept-ranges content-digest content-encoding content-length content-md5 digest etag repr-digest transfer-encoding";
    names.split(' ').for_each(|name| drop(headers.remove(name)));
}

/// Gives the response of a relayed stream the agent's headers too. Ours replace those about the
/// body, and are added to the agent's `Vary` and `Cache-Control`.
#[cfg(feature = "resume")]
pub(crate) fn inherit(ours: &mut HeaderMap, mut agents: HeaderMap) {
    use http::header::{CACHE_CONTROL, VARY};
    remove_those_of_the_bytes(&mut agents);
    for (name, value) in &*ours {
        match [VARY, CACHE_CONTROL].contains(name) {
            true => add_elements(&mut agents, name, value.as_bytes()),
            false => drop(agents.insert(name, value.clone())),
        }
    }
    *ours = agents;
}

/// Whether a header such as `Accept` admits something. `names` go from specific to general, and
/// the first that the header lists decides. A weight that cannot be read admits nothing.
#[cfg(feature = "server")]
pub(crate) fn admits(headers: &HeaderMap, header: HeaderName, names: &[&str]) -> bool {
    let verdicts = elements(headers, header).filter_map(|element| {
        let name = element.name();
        let rank = names.iter().position(|candidate| *candidate == name)?;
        let is_positive = |weight: &str| weight.parse().is_ok_and(|q: f64| q > 0.0);
        Some((rank, element.parameter("q").is_none_or(is_positive)))
    });
    verdicts.min().is_some_and(|(_, admitted)| admitted)
}

/// The format that `Accept` names outright, and not by a wildcard. Protobuf comes first.
#[cfg(feature = "resume")]
pub(crate) fn named_format(headers: &HeaderMap) -> Option<crate::codec::Format> {
    use crate::codec::Format::{Frames, Sse};
    let is_named = |(name, _): &(&str, _)| admits(headers, http::header::ACCEPT, &[name]);
    let named = [(PROTOBUF, Frames), (SSE, Sse)].into_iter().find(is_named);
    named.map(|(_, format)| format)
}

/// Where there are several, the last counts, as it does in a browser.
#[cfg(feature = "client")]
pub(crate) fn content_type(headers: &HeaderMap) -> Option<Element<'_>> {
    elements(headers, http::header::CONTENT_TYPE).last()
}

/// The codings that were applied to a body.
pub(crate) fn content_codings(headers: &HeaderMap) -> Vec<String> {
    (elements(headers, CONTENT_ENCODING).map(Element::name))
        .filter(|coding| CODINGS.contains(&coding.as_str()))
        .collect()
}

/// Splits at each `separator` outside a quoted string.
fn split(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let (mut quoted, mut escaped) = (false, false);
    let is_separator = move |&byte: &u8| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = quoted,
            b'"' => quoted = !quoted,
            _ => return byte == separator && !quoted,
        }
        false
    };
    text.split(is_separator).map(<[u8]>::trim_ascii)
}
