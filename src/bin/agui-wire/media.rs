//! The media types of the two HTTP bindings.

pub const PROTOBUF: &str = "application/vnd.ag-ui.event+proto";
pub const SSE: &str = "text/event-stream";

/// Whether a list such as `Accept` or `Accept-Encoding` names `name` itself, at a weight above 0.
pub fn lists(list: &str, name: &str) -> bool {
    let is_zero_weight = |parameter: &str| {
        let weight = parameter
            .trim()
            .strip_prefix(['q', 'Q'])
            .and_then(|it| it.strip_prefix('='));
        weight.is_some_and(|weight| weight.parse() == Ok(0.0))
    };
    (list.split(',')).any(|element| is(element, name) && !element.split(';').any(is_zero_weight))
}

/// Whether a `Content-Type` names `media_type`, whatever its parameters and its case.
pub fn is(content_type: &str, media_type: &str) -> bool {
    let essence = content_type.split(';').next().unwrap_or_default();
    essence.trim().eq_ignore_ascii_case(media_type)
}
