//! Tells from the start of a POST's body that it is no run. An agent may take one of any media type
//! for a run, so only the body can tell.

use std::io::Read;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use http::Request;
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use tokio::time::timeout;

use super::request::Envelope;
use super::{Body, compressed};
use crate::http::headers::content_codings;
use crate::server::{self, request::discard};

/// A stranger costs no more memory than this, and waits no longer for the refusal.
const MOST_BYTES: usize = 16 << 10;
const MOST_TIME: Duration = Duration::from_secs(1);

/// Gives a request that has no user back if it is plainly no run, as a login is.
pub(crate) async fn unless_a_run(request: Request<Body>) -> Option<Request<Body>> {
    let is_enough = |start: &[u8]| opens_an_object(start) == Some(false);
    let (request, start) = peek(request, MOST_TIME, is_enough).await;
    let is_no_run = match start {
        Start::Whole(body) => is_no_run(&body),
        Start::Part(start) => is_enough(&start),
    };
    if is_no_run && content_codings(request.headers()).is_empty() {
        return Some(request);
    }
    discard(Box::pin(request.into_body()));
    None
}

/// Gives the request back, and says whether its body may be a JSON object.
pub(super) async fn may_be_an_object(
    request: Request<Body>,
    options: &server::Options,
) -> (Request<Body>, bool) {
    let time_limit = options.request_timeout.unwrap_or(Duration::MAX);
    let is_compressed = !content_codings(request.headers()).is_empty();
    let is_enough = |start: &[u8]| !is_compressed && opens_an_object(start).is_some();
    let (request, start) = peek(request, time_limit, is_enough).await;
    let may_be = match start {
        Start::Whole(start) | Start::Part(start) if is_compressed => {
            let mut plain = Vec::new();
            if let Some(decoder) = compressed::decoder(request.headers(), start.into()) {
                // The start of a body may end anywhere. What was read before that error is kept.
                let _ = decoder.take(MOST_BYTES as u64).read_to_end(&mut plain);
            }
            opens_an_object(&plain) != Some(false)
        }
        Start::Whole(body) => opens_an_object(&body) == Some(true),
        Start::Part(start) => opens_an_object(&start) != Some(false),
    };
    (request, may_be)
}

enum Start {
    Whole(Vec<u8>),
    Part(Vec<u8>),
}

/// Reads the start of a body until it `is_enough`, and leaves the request whole.
async fn peek(
    request: Request<Body>,
    time_limit: Duration,
    is_enough: impl Fn(&[u8]) -> bool,
) -> (Request<Body>, Start) {
    let (head, mut body) = request.into_parts();
    let (mut frames, mut start) = (Vec::new(), Vec::new());
    let reading = async {
        while !body.is_end_stream() {
            if start.len() > MOST_BYTES || is_enough(&start) {
                return false;
            }
            match body.frame().await.map(|it| it.map(Frame::into_data)) {
                Some(Ok(Ok(data))) => start.extend_from_slice(&data),
                Some(Ok(Err(trailers))) => frames.push(Ok(trailers)),
                Some(Err(error)) => {
                    frames.push(Err(error));
                    return false;
                }
                None => break,
            }
        }
        start.len() <= MOST_BYTES
    };
    let is_whole = timeout(time_limit, reading).await == Ok(true);
    frames.insert(0, Ok(Frame::data(start.clone().into())));
    let rest = BodyStream::new(if is_whole { Body::default() } else { body });
    let body = Body::new(StreamBody::new(stream::iter(frames).chain(rest)));
    let start = if is_whole {
        Start::Whole(start)
    } else {
        Start::Part(start)
    };
    (Request::from_parts(head, body), start)
}

/// `None` until a body has shown it. Parsers skip white space and a byte order mark, the zeros of
/// UTF-16, and some of them a comment.
fn opens_an_object(start: &[u8]) -> Option<bool> {
    let is_skipped =
        |byte: &u8| byte.is_ascii_whitespace() || b"\0\xef\xbb\xbf\xfe\xff".contains(byte);
    let first = start.iter().find(|it| !is_skipped(it))?;
    Some(matches!(first, b'{' | b'/'))
}

fn is_no_run(body: &[u8]) -> bool {
    if opens_an_object(body) != Some(true) {
        return true;
    }
    // Some agents take an input inside another object, or its names in any case.
    let text = String::from_utf8_lossy(body).to_ascii_lowercase();
    let has_escaped_letter = ('4'..='7').any(|digit| text.contains(&format!("\\u00{digit}")));
    let envelope = Envelope::read(body);
    let has_an_id = envelope.ids.thread_id.is_some() || envelope.ids.run_id.is_some();
    envelope.is_whole && !(has_an_id || has_escaped_letter || text.contains("\"messages\""))
}
