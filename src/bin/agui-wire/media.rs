//! The media types of the two HTTP bindings.

pub const PROTOBUF: &str = "application/vnd.ag-ui.event+proto";
pub const SSE: &str = "text/event-stream";

/// Whether a `Content-Type` names `media_type`, whatever its parameters and its case.
pub fn is(content_type: &str, media_type: &str) -> bool {
    let essence = content_type.split(';').next().unwrap_or_default();
    essence.trim().eq_ignore_ascii_case(media_type)
}
