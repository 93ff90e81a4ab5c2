//! The media types of the formats. It is not a stable API.

use http::HeaderMap;
use http::header::CONTENT_TYPE;

use super::headers::{self, Element};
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
pub(crate) const FORMATS: [Format; 3] = [Format::ExactFrames, Format::Frames, Format::Sse];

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

/// The name in a message's `Content-Type`. Of several the last counts, as it does in a browser.
pub fn content_type(headers: &HeaderMap) -> Option<String> {
    headers::elements(headers, CONTENT_TYPE)
        .last()
        .map(Element::name)
}

/// Whether a `Content-Type` names `media_type`, whatever its parameters and its case.
pub fn is(content_type: &str, media_type: &str) -> bool {
    Element(content_type.as_bytes()).name() == media_type
}

/// Whether a list such as `Accept` or `Accept-Encoding` has `name` itself, at a weight above 0.
pub fn lists(list: &str, name: &str) -> bool {
    headers::admits(headers::elements_of(list.as_bytes()), &[name])
}
