//! Reads a request that has a `Content-Encoding`. Some agents accept one, as Express does by default,
//! so it may be a run.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use futures_util::stream;
use http::{HeaderMap, Request, StatusCode};
use http_body::Frame;
use http_body_util::StreamBody;
use tokio::task::spawn_blocking;

use super::headers::remove_body_headers;
use crate::http::headers::content_codings;
use crate::server::request::read_body;
use crate::server::{Options, Problem};

/// This much is decompressed before it counts as in flight.
const PIECE: u64 = 64 << 10;

/// What `body` decompresses to, or `None` for codings that we cannot read.
pub(super) fn decoder(headers: &HeaderMap, body: Bytes) -> Option<Box<dyn Read + Send>> {
    let body = body.reader();
    match &content_codings(headers)[..] {
        [it] if it == "gzip" || it == "x-gzip" => Some(Box::new(MultiGzDecoder::new(body))),
        [it] if it == "deflate" => Some(Box::new(ZlibDecoder::new(body))),
        _ => None,
    }
}

/// The same request with no coding, or `None` if nothing is compressed. The limits on a body hold for
/// what it decompresses to.
pub(super) async fn decompress(
    request: &Request<Bytes>,
    options: &Options,
) -> Result<Option<Request<Bytes>>, Problem> {
    if content_codings(request.headers()).is_empty() || request.body().is_empty() {
        return Ok(None);
    }
    let decoder = decoder(request.headers(), request.body().clone()).ok_or_else(|| {
        let detail = "a request may be compressed with gzip or deflate, and with nothing else";
        Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail)
    })?;
    // The rest of a refused body is read and dropped, so it must end just past the limit.
    let decoder = decoder.take((options.limits.max_event_size() as u64).saturating_add(1));
    // A piece may take any amount of input, such as a million empty gzip members, so it gets a thread.
    let pieces = stream::try_unfold(decoder, async |mut decoder| {
        let next_piece = spawn_blocking(move || {
            let mut piece = Vec::new();
            let len = decoder.by_ref().take(PIECE).read_to_end(&mut piece)?;
            io::Result::Ok((len > 0).then(|| (Frame::data(Bytes::from(piece)), decoder)))
        });
        next_piece.await?
    });
    let mut plain = request.clone().map(|_| StreamBody::new(pieces));
    remove_body_headers(plain.headers_mut());
    let explain = |problem: Problem| match problem.status() {
        status @ StatusCode::BAD_REQUEST => {
            Problem::new(status, "the body is not in its `Content-Encoding`")
        }
        _ => problem,
    };
    read_body(plain, options).await.map(Some).map_err(explain)
}
