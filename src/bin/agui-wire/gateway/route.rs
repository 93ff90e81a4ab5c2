//! Tells a run from the upstream's other routes, without judging its input: that is the agent's job.

use std::fmt;

use agui_wire::client::format_of;
use futures_util::{StreamExt, stream};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body::Frame;
use http_body_util::{BodyStream, StreamBody};
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::{Body, boxed, headers};

/// The longest comes first.
const SSE_STARTS: [&[u8]; 5] = [b"event:", b"retry:", b"data:", b"id:", b":"];

/// Whether a request's body is worth gathering. Any other, such as an upload, is streamed.
pub fn may_start_a_run<B>(request: &Request<B>) -> bool {
    // Agents also take JSON under the types that `fetch` and curl give it by default.
    let defaults = ["text/plain", "application/x-www-form-urlencoded"];
    request.method() == Method::POST
        && headers::media_type(request.headers())
            .is_none_or(|name| name.ends_with("json") || defaults.contains(&&*name))
}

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

/// What a request's body says of its run.
#[derive(Default)]
pub struct Requested {
    pub run_id: Option<String>,
    names_a_run: bool,
    has_other_members: bool,
}

impl Requested {
    /// `None` for the JSON of another protocol, whose event streams are not ours to check.
    pub fn read(body: &[u8]) -> Option<Self> {
        let requested: Self = serde_json::from_slice(body).unwrap_or_default();
        (requested.names_a_run || !requested.has_other_members).then_some(requested)
    }
}

impl<'de> Deserialize<'de> for Requested {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Requested {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut members: M) -> Result<Self, M::Error> {
        while let Some(key) = members.next_key::<String>()? {
            match &*key {
                "runId" | "run_id" => {
                    (self.names_a_run, self.run_id) = (true, members.next_value()?);
                    continue;
                }
                "threadId" | "thread_id" => self.names_a_run = true,
                _ => self.has_other_members = true,
            }
            members.next_value::<IgnoredAny>()?;
        }
        Ok(self)
    }
}
