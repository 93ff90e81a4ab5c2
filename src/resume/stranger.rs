//! Lets a POST with no user through to the application if it is plainly no run, as a login is.
//!
//! An agent may take a POST of any media type for a run, so only the body can tell.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Request, header::CONTENT_ENCODING};
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use tokio::time::timeout;

use super::Body;
use super::request::Envelope;
use crate::server::request::discard;

/// A stranger costs no more memory than this, and waits no longer for the refusal.
const MOST_BYTES: usize = 16 << 10;
const MOST_TIME: Duration = Duration::from_secs(1);

/// Gives the request back unless it may be a run.
pub(crate) async fn unless_a_run(request: Request<Body>) -> Option<Request<Body>> {
    let (head, mut body) = request.into_parts();
    let mut start = Vec::new();
    let is_whole = match head.headers.contains_key(CONTENT_ENCODING) {
        true => None,
        false => timeout(MOST_TIME, read_start(&mut body, &mut start))
            .await
            .unwrap_or_default(),
    };
    let start = Bytes::from(start);
    let body = match is_whole {
        Some(true) if is_no_run(&start) => Body::new(Full::new(start)),
        Some(false) if is_no_object(&start) => {
            let start = stream::iter([Ok(Frame::data(start))]);
            Body::new(StreamBody::new(start.chain(BodyStream::new(body))))
        }
        _ => {
            discard(Box::pin(body));
            return None;
        }
    };
    Some(Request::from_parts(head, body))
}

/// Reads as much as is needed to judge the body, and says whether that is all of it.
async fn read_start(body: &mut Body, start: &mut Vec<u8>) -> Option<bool> {
    while start.len() <= MOST_BYTES && !body.is_end_stream() {
        if is_no_object(start) {
            return Some(false);
        }
        match body.frame().await {
            Some(frame) => start.extend_from_slice(frame.ok()?.data_ref()?),
            None => break,
        }
    }
    Some(start.len() <= MOST_BYTES)
}

/// Whether a body that starts so is a form, an upload or an array. JSON in UTF-16, or with a byte
/// order mark, starts with no printable character.
fn is_no_object(start: &[u8]) -> bool {
    let first = start.trim_ascii_start().first();
    first.is_some_and(|it| it.is_ascii_graphic() && *it != b'{')
}

fn is_no_run(body: &[u8]) -> bool {
    if body.is_empty() || is_no_object(body) {
        return true;
    }
    // Some agents take an input inside another object, or its names in any case.
    let has_messages = memchr::memmem::find(&body.to_ascii_lowercase(), b"\"messages\"").is_some();
    let envelope = Envelope::read(body);
    let has_an_id = envelope.ids.thread_id.is_some() || envelope.ids.run_id.is_some();
    envelope.is_whole
        && envelope.has_foreign_members
        && !(has_an_id || has_messages || envelope.has_messages)
}
