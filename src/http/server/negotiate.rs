//! What a client's `Accept` and `Accept-Encoding` admit.

use http::header;
use http::{HeaderMap, HeaderName};

use crate::codec::Format;
use crate::http::media::{self, Element};

/// Protobuf whenever it is admitted at all: the specification does not rank the two types.
pub(super) fn format(headers: &HeaderMap) -> Format {
    match admits(
        headers,
        header::ACCEPT,
        &[media::PROTOBUF, "application/*", "*/*"],
    ) {
        true => Format::Frames,
        false => Format::Sse,
    }
}

#[cfg(feature = "gzip")]
pub(super) fn admits_gzip(headers: &HeaderMap) -> bool {
    admits(headers, header::ACCEPT_ENCODING, &["gzip", "x-gzip", "*"])
}

/// `names` go from specific to general, and the first that the header lists decides.
fn admits(headers: &HeaderMap, header: HeaderName, names: &[&str]) -> bool {
    let verdicts = media::elements(headers, header).filter_map(|element| {
        let name = element.name();
        let rank = names.iter().position(|candidate| *candidate == name)?;
        Some((rank, has_weight(element)))
    });
    verdicts.min().is_some_and(|(_, admitted)| admitted)
}

/// A weight that cannot be read admits nothing, as every client can read the fallback.
fn has_weight(element: Element<'_>) -> bool {
    (element.parameter("q")).is_none_or(|weight| weight.parse().is_ok_and(|q: f64| q > 0.0))
}
