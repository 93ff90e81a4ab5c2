//! Media types and content codings, as headers name them.

use http::header::CONTENT_ENCODING;
use http::{HeaderMap, HeaderName};

pub(super) const PROTOBUF: &str = "application/vnd.ag-ui.event+proto";
pub(super) const SSE: &str = "text/event-stream";
pub(super) const JSON: &str = "application/json";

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
    pub(super) fn parameter(self, wanted: &str) -> Option<&'h str> {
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

/// Where there are several, the last counts, as it does in a browser.
#[cfg(feature = "client")]
pub(super) fn content_type(headers: &HeaderMap) -> Option<Element<'_>> {
    elements(headers, http::header::CONTENT_TYPE).last()
}

/// The codings that were applied to a body.
pub(super) fn content_codings(headers: &HeaderMap) -> Vec<String> {
    (elements(headers, CONTENT_ENCODING).map(Element::name))
        .filter(|coding| coding != "identity")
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
