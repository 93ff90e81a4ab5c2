//! The media types of the formats. It is not a stable API.

use http::HeaderMap;
use http::header::CONTENT_TYPE;

use super::headers::{self, Element};
pub use crate::binding::media::*;

/// The name in a message's `Content-Type`. Of several the last counts, as it does in a browser.
pub fn content_type(headers: &HeaderMap) -> Option<String> {
    headers::elements(headers, CONTENT_TYPE)
        .last()
        .map(Element::name)
}
