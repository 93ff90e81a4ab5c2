//! Tells an upstream's event stream from its other answers.

use agui_wire::client::format_of;
use futures_util::{StreamExt, stream};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use http_body::Frame;
use http_body_util::{BodyStream, StreamBody};

use super::{Body, boxed, headers};

/// The longest comes first.
const SSE_STARTS: [&[u8]; 5] = [b"event:", b"retry:", b"data:", b"id:", b":"];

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
    let is_undecided = |start: &[u8]| {
        (SSE_STARTS.iter()).any(|it| it.len() > start.len() && it.starts_with(start))
    };
    while is_undecided(&start)
        && taken.last().is_none_or(Result::is_ok)
        && let Some(frame) = rest.next().await
    {
        let data = frame.iter().filter_map(Frame::data_ref).flatten();
        start.extend(data.take(SSE_STARTS[0].len()));
        taken.push(frame);
    }
    if SSE_STARTS.iter().any(|it| start.starts_with(it)) {
        (head.headers).insert(CONTENT_TYPE, HeaderValue::from_static(headers::SSE));
    }
    Response::from_parts(
        head,
        boxed(StreamBody::new(stream::iter(taken).chain(rest))),
    )
}
