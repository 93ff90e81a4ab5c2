//! Tells a POST that starts a run from any other, and one run's POST from another's.

use std::fmt;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Method, Request, Uri};
use serde::Deserializer as _;
use serde::de::{IgnoredAny, MapAccess, Visitor};

use super::store::{Digest, Replay, RunName};

/// A larger body takes milliseconds to read, which other connections should not wait for.
const READ_IN_PLACE: usize = 256 << 10;

/// What matters here of a run's input. Judging the rest is the agent's business.
pub(super) struct Submission {
    pub(super) thread_id: String,
    pub(super) run_id: String,
    pub(super) name: RunName,
    body: Digest,
}

impl Submission {
    /// Whether the body is worth gathering. Agents take JSON under the default types of `fetch`
    /// and curl too.
    pub(super) fn may_be<B>(request: &Request<B>) -> bool {
        let media_type = request.headers().get(CONTENT_TYPE);
        let media_type = media_type.and_then(|it| it.to_str().ok()).unwrap_or("");
        let name = media_type.split(';').next().unwrap_or("");
        let name = name.trim().to_ascii_lowercase();
        let is_default = matches!(
            &*name,
            "" | "text/plain" | "application/x-www-form-urlencoded"
        );
        request.method() == Method::POST && (is_default || name.ends_with("json"))
    }

    /// `None` if the body is not a JSON object with both ids.
    pub(super) async fn read(body: Bytes) -> Option<Self> {
        match body.len() <= READ_IN_PLACE {
            true => Self::parse(&body),
            false => (tokio::task::spawn_blocking(move || Self::parse(&body)).await).ok()?,
        }
    }

    pub(super) fn replay(&self, caller: Option<Digest>, uri: &Uri) -> Replay {
        let parts = [
            caller.as_ref().map_or("", Digest::as_str),
            uri.path(),
            uri.query().unwrap_or(""),
            &self.thread_id,
            &self.run_id,
        ];
        Replay {
            key: Digest::of("request", parts.map(str::as_bytes)),
            body: self.body,
        }
    }

    fn parse(body: &[u8]) -> Option<Self> {
        let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let ids = serde_json::Deserializer::from_slice(json).deserialize_map(Ids);
        let (thread_id, run_id) = ids.ok()??;
        let body = Digest::of("body", [body]);
        Some(Self {
            name: RunName::of(&run_id),
            thread_id,
            run_id,
            body,
        })
    }
}

struct Ids;

impl<'de> Visitor<'de> for Ids {
    type Value = Option<(String, String)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a run's input")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        // Python agents take the names of their own fields as well.
        const NAMES: [&str; 4] = ["threadId", "thread_id", "runId", "run_id"];
        let mut ids: [Option<String>; 4] = Default::default();
        while let Some(key) = map.next_key::<String>()? {
            match NAMES.iter().position(|name| *name == key) {
                Some(index) => ids[index] = map.next_value()?,
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        let [thread_id, snake_thread_id, run_id, snake_run_id] = ids;
        Ok(thread_id.or(snake_thread_id).zip(run_id.or(snake_run_id)))
    }
}
