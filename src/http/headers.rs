//! Reads the headers whose values are lists, such as media types and content codings.

use http::header::CONTENT_ENCODING;
use http::{HeaderMap, HeaderName};

#[cfg(feature = "server")]
pub(crate) use crate::binding::lists::admits;
use crate::binding::lists::coding;
pub(crate) use crate::binding::lists::{Element, elements_of};

/// The elements of a list, which may be spread over several header lines.
pub(crate) fn elements(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = Element<'_>> {
    (headers.get_all(name).into_iter()).flat_map(|line| elements_of(line.as_bytes()))
}

/// The codings that were applied to a body.
pub(crate) fn content_codings(headers: &HeaderMap) -> Vec<String> {
    (elements(headers, CONTENT_ENCODING).filter_map(coding)).collect()
}
