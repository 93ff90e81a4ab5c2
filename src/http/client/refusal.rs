//! Turns a response that is not a success into an error that says why.

use std::pin::pin;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, Response};
use http_body_util::BodyExt;

use super::error::{Evidence, printable};
use super::{Error, ErrorKind};
use crate::http::media;

const KEPT_BYTES: usize = 16 << 10;

/// The status is the answer. The body only explains it, and is not worth a long wait.
const BODY_TIMEOUT: Duration = Duration::from_secs(2);

/// A shorter word of a header is no secret, and may well be an ordinary word.
const SHORTEST_SECRET: usize = 8;

/// `sent` are the headers whose values must not show, even if the server repeats them.
pub(super) async fn explain<B: http_body::Body>(response: Response<B>, sent: &HeaderMap) -> Error {
    let response = gather(response).await;
    let mut message = format!("the server answered {}", response.status());
    if let Some(reason) = redirect(&response).or_else(|| reason(&response)) {
        message = format!("{message}: {}", printable(&without_secrets(reason, sent)));
    }
    Error::new(ErrorKind::Status, message).with(Evidence::Response(response))
}

/// A refusal with the start of its body.
pub(crate) async fn gather<B: http_body::Body>(response: Response<B>) -> Response<Bytes> {
    let (head, body) = response.into_parts();
    let (mut body, mut kept) = (pin!(body), Vec::new());
    let _ = tokio::time::timeout(BODY_TIMEOUT, async {
        while kept.len() < KEPT_BYTES
            && let Some(Ok(frame)) = body.frame().await
        {
            if let Ok(data) = frame.into_data() {
                kept.put(data.take(KEPT_BYTES - kept.len()));
            }
        }
    })
    .await;
    Response::from_parts(head, decompressed(kept))
}

fn decompressed(body: Vec<u8>) -> Bytes {
    #[cfg(feature = "gzip")]
    if body.starts_with(&[0x1f, 0x8b]) {
        let (mut gunzip, mut plain) = (crate::gunzip::Gunzip::default(), vec![0; KEPT_BYTES]);
        let (mut read, mut written) = (0, 0);
        while read < body.len() && written < KEPT_BYTES {
            let inflated = gunzip.inflate(&body[read..], &mut plain[written..]);
            (read, written) = (read + inflated.read, written + inflated.written);
            if inflated.error.is_some() {
                break;
            }
        }
        plain.truncate(written);
        return plain.into();
    }
    body.into()
}

fn redirect(response: &Response<Bytes>) -> Option<String> {
    let location = response.headers().get(LOCATION)?.to_str().ok()?;
    let before_query = location.split(['?', '#']).next()?;
    let (scheme, rest) = before_query.split_at(before_query.find("//").map_or(0, |at| at + 2));
    let authority = rest.split('/').next()?;
    let target = format!(
        "{scheme}{}",
        &rest[authority.rfind('@').map_or(0, |at| at + 1)..]
    );
    (response.status().is_redirection())
        .then(|| format!("it points to {target}, and redirects are not followed"))
}

/// What problem+json, FastAPI and most other APIs say in their body, or else plain text.
pub(crate) fn reason(response: &Response<Bytes>) -> Option<String> {
    let text = String::from_utf8_lossy(response.body());
    let is_page = media::content_type(response.headers()).is_some_and(|it| it == "text/html");
    if is_page || text.trim().is_empty() {
        return None;
    }
    let json = serde_json::from_str::<serde_json::Value>(&text).unwrap_or_default();
    let stated = ["/detail", "/message", "/error/message", "/error"]
        .iter()
        .find_map(|pointer| json.pointer(pointer)?.as_str());
    Some(stated.unwrap_or(&text).to_owned())
}

fn without_secrets(text: String, sent: &HeaderMap) -> String {
    let private = sent
        .iter()
        .filter(|(name, _)| ![ACCEPT, CONTENT_TYPE].contains(name));
    (private.filter_map(|(_, value)| value.to_str().ok()))
        .flat_map(|value| value.split([' ', ';', ',', '=']))
        .filter(|word| word.len() >= SHORTEST_SECRET)
        .fold(text, |text, secret| text.replace(secret, "[hidden]"))
}
