//! Tells a POST that may be a run from any other, without judging its input: that is the agent's job.
//!
//! The gateway shares this with the wrapper. It is not part of the stable API.

use std::fmt;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Method, Request};
use serde::Deserializer as _;
use serde::de::{IgnoredAny, MapAccess, Visitor};

/// A larger body takes milliseconds to scan, which other connections should not wait for.
const SCANNED_IN_PLACE: usize = 256 << 10;

/// Whether a request's body is worth gathering. Any other, such as an upload, is streamed.
pub fn may_be_a_run<B>(request: &Request<B>) -> bool {
    // Agents also take JSON under the types that `fetch` and curl give it by default.
    const DEFAULTS: [&str; 3] = ["", "text/plain", "application/x-www-form-urlencoded"];
    let media_type = request.headers().get(CONTENT_TYPE);
    let media_type = media_type.and_then(|it| it.to_str().ok()).unwrap_or("");
    let name = media_type.split(';').next().unwrap_or("");
    let name = name.trim().to_ascii_lowercase();
    request.method() == Method::POST && (DEFAULTS.contains(&&*name) || name.ends_with("json"))
}

/// Runs `work` on a body, on another thread if it is large. `None` if the runtime is shutting down.
pub async fn scan<T: Send + 'static>(
    body: &Bytes,
    work: impl FnOnce(&[u8]) -> Option<T> + Send + 'static,
) -> Option<T> {
    if body.len() <= SCANNED_IN_PLACE {
        return work(body);
    }
    let body = body.clone();
    let scanned = tokio::task::spawn_blocking(move || work(&body));
    scanned.await.ok()?
}

/// What a request's body says of its run.
#[derive(Debug, Default)]
pub struct Ids {
    pub thread_id: Option<String>,
    pub run_id: Option<String>,
}

impl Ids {
    /// `None` for the JSON of another protocol: an object with members, but with neither id.
    pub fn read(body: &[u8]) -> Option<Self> {
        let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let ids = serde_json::Deserializer::from_slice(json).deserialize_map(Members);
        ids.unwrap_or(Some(Self::default()))
    }
}

struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Option<Ids>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a run's input")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        // Python agents take the names of their own fields as well.
        const NAMES: [&str; 4] = ["threadId", "thread_id", "runId", "run_id"];
        let mut ids: [Option<String>; 4] = Default::default();
        let (mut names_an_id, mut has_others) = (false, false);
        while let Some(key) = map.next_key::<String>()? {
            match NAMES.iter().position(|name| *name == key) {
                Some(index) => (names_an_id, ids[index]) = (true, map.next_value()?),
                None => (has_others, IgnoredAny) = (true, map.next_value()?),
            }
        }
        let [thread_id, snake_thread_id, run_id, snake_run_id] = ids;
        Ok((names_an_id || !has_others).then(|| Ids {
            thread_id: thread_id.or(snake_thread_id),
            run_id: run_id.or(snake_run_id),
        }))
    }
}
