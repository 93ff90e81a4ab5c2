//! The media types of the formats.

use super::lists::{Element, admits, elements_of};
use crate::codec::Format;

/// The standard binary binding, [`Format::Frames`].
pub const PROTOBUF: &str = "application/vnd.ag-ui.event+proto";

/// Our own binary binding, [`Format::ExactFrames`].
pub const EXACT_PROTOBUF: &str = "application/vnd.agui-wire.event+proto";

/// The standard text binding, [`Format::Sse`].
pub const SSE: &str = "text/event-stream";

/// The type of a run's input.
pub const JSON: &str = "application/json";

/// The formats that can be negotiated, in the order in which a server prefers them.
pub const FORMATS: [Format; 3] = [Format::ExactFrames, Format::Frames, Format::Sse];

/// The `Content-Type` of a stream.
pub fn of(format: Format) -> &'static str {
    match format {
        Format::ExactFrames => EXACT_PROTOBUF,
        Format::Frames => PROTOBUF,
        Format::Sse => SSE,
        Format::Json => "application/jsonl",
    }
}

/// The format that a `Content-Type` names, whatever its parameters and its case.
pub fn format(content_type: &str) -> Option<Format> {
    FORMATS.into_iter().find(|it| is(content_type, of(*it)))
}

/// Whether a `Content-Type` names `media_type`, whatever its parameters and its case.
pub fn is(content_type: &str, media_type: &str) -> bool {
    Element(content_type.as_bytes()).name() == media_type
}

/// Whether a list such as `Accept` or `Accept-Encoding` has `name` itself, at a weight above 0.
pub fn lists(list: &str, name: &str) -> bool {
    admits(elements_of(list.as_bytes()), &[name])
}

/// The format that `Accept` names outright, and not by a wildcard. Protobuf comes first.
pub fn named<'h, L: Iterator<Item = Element<'h>>>(accept: impl Fn() -> L) -> Option<Format> {
    (FORMATS.into_iter()).find(|format| admits(accept(), &[of(*format)]))
}

/// The `Accept` of our clients. SSE is last, since some agents repeat `Accept` as the `Content-Type`
/// of their SSE.
pub fn accept(protobuf: bool) -> String {
    match protobuf {
        true => FORMATS.map(of).join(", "),
        false => SSE.to_owned(),
    }
}

/// The headers that describe the exact bytes of a body, and so do not hold for one that is changed.
pub fn body_headers() -> impl Iterator<Item = &'static str> {
    "accept-ranges content-digest content-encoding content-length content-md5 digest etag repr-digest transfer-encoding".split(' ')
}
