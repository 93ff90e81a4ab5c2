//! Tells an upstream's event stream from its other answers.

use agui_wire::client::format_of;
use futures_util::{StreamExt, stream};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use http_body::Frame;
use http_body_util::{BodyStream, StreamBody};

use super::body::{Body, boxed};
use super::headers;

const SSE_STARTS: [&[u8]; 5] = [b"event:", b"retry:", b"data:", b"id:", b":"];
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A body with only blank lines this far in is passed on as it is.
const SNIFFED_BYTES: usize = 64;

pub fn is_event_stream<B>(response: &Response<B>) -> bool {
    let status = response.status();
    status.is_success()
        && ![StatusCode::NO_CONTENT, StatusCode::RESET_CONTENT].contains(&status)
        && format_of(response.headers()).is_some()
}

/// Labels a body that starts as SSE does. Hand-written agents often call theirs `text/plain` or
/// nothing, which the official client does not mind.
pub async fn label_sse(response: Response<Body>) -> Response<Body> {
    let (mut head, body) = response.into_parts();
    let (mut rest, mut taken, mut start) = (BodyStream::new(body).fuse(), Vec::new(), Vec::new());
    while is_sse(&start).is_none()
        && taken.last().is_none_or(Result::is_ok)
        && let Some(frame) = rest.next().await
    {
        let data = frame.iter().filter_map(Frame::data_ref).flatten();
        start.extend(data.take(SNIFFED_BYTES - start.len()));
        taken.push(frame);
    }
    if is_sse(&start) == Some(true) {
        (head.headers).insert(CONTENT_TYPE, HeaderValue::from_static(headers::SSE));
    }
    Response::from_parts(
        head,
        boxed(StreamBody::new(stream::iter(taken).chain(rest))),
    )
}

/// `None` until there is enough to tell. A byte order mark and blank lines may come first.
fn is_sse(start: &[u8]) -> Option<bool> {
    let text = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(start);
    let blank = text.iter().take_while(|byte| b"\r\n".contains(byte));
    let line = &text[blank.count()..];
    if SSE_STARTS.iter().any(|it| line.starts_with(it)) {
        return Some(true);
    }
    let may_become_one =
        BYTE_ORDER_MARK.starts_with(start) || SSE_STARTS.iter().any(|it| it.starts_with(line));
    (!may_become_one || start.len() == SNIFFED_BYTES).then_some(false)
}
