//! Tells the POST of a run from any other request, and one run's from another's. Whether its input
//! is sound is for the agent to say.

use std::fmt;

use http::header::CONTENT_TYPE;
use http::{Method, Request, StatusCode, Uri};
use serde::Deserializer as _;
use serde::de::{IgnoredAny, MapAccess, Visitor};

use super::relay::RunIds;
use super::store::{Digest, Ids, Replay, RunName};
use crate::http::headers;
use crate::server::Problem;

/// A run keeps several copies of its ids, which do not count as in flight.
pub(crate) const LONGEST_ID: usize = 64 << 10;

pub(crate) fn check_id(id: &str, longest: usize) -> Result<(), Problem> {
    if id.len() > longest {
        let detail = format!("`threadId` and `runId` may have at most {longest} bytes");
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
    }
    Ok(())
}

/// Whether a request's body is worth gathering. Any other, such as an upload, is streamed.
pub(crate) fn may_be_a_run<B>(request: &Request<B>) -> bool {
    // Agents also take JSON under the types that `fetch` and curl give it by default.
    const DEFAULTS: [&str; 3] = ["", "text/plain", "application/x-www-form-urlencoded"];
    let media_type = headers::elements(request.headers(), CONTENT_TYPE).next();
    let name = media_type.map(|it| it.name()).unwrap_or_default();
    request.method() == Method::POST && (DEFAULTS.contains(&&*name) || name.ends_with("json"))
}

/// What a request's body says of its run.
#[derive(Debug, Default)]
pub(crate) struct Envelope {
    pub(crate) ids: RunIds,
    pub(crate) has_camel_case_id: bool,
    pub(crate) has_messages: bool,
    /// Whether it has a member that a run's input does not.
    pub(crate) has_foreign_members: bool,
    pub(crate) is_whole: bool,
}

impl Envelope {
    /// It keeps what it has found before any fault, since an agent's JSON parser may be more
    /// lenient than ours.
    pub(crate) fn read(body: &[u8]) -> Self {
        let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let mut envelope = Self::default();
        let read = serde_json::Deserializer::from_slice(json).deserialize_map(&mut envelope);
        envelope.is_whole = read.is_ok();
        envelope
    }

    /// `None` unless the whole body could be read.
    pub(super) fn whole_ids(self) -> Option<RunIds> {
        self.is_whole.then_some(self.ids)
    }
}

impl<'de> Visitor<'de> for &mut Envelope {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a run's input")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        const OPTIONAL_MEMBERS: [&str; 7] = [
            "parentRunId",
            "protocolVersion",
            "state",
            "tools",
            "context",
            "forwardedProps",
            "resume",
        ];
        while let Some(key) = map.next_key::<String>()? {
            // Python agents take the names of their own fields as well.
            let id = match &*key {
                "threadId" | "thread_id" => &mut self.ids.thread_id,
                "runId" | "run_id" => &mut self.ids.run_id,
                other => {
                    self.has_messages |= other == "messages";
                    self.has_foreign_members |=
                        other != "messages" && !OPTIONAL_MEMBERS.contains(&other);
                    map.next_value::<IgnoredAny>()?;
                    continue;
                }
            };
            let is_camel_case = !key.contains('_');
            self.has_camel_case_id |= is_camel_case;
            let (new, old) = (map.next_value::<Option<String>>()?, id.take());
            *id = if is_camel_case {
                new.or(old)
            } else {
                old.or(new)
            };
        }
        Ok(())
    }
}

/// Whether an agent may take a body for a run, though it is no [`Submission`].
pub(super) fn is_like_a_run(body: &[u8]) -> bool {
    let envelope = Envelope::read(body);
    envelope.has_messages || (!envelope.is_whole && envelope.ids.thread_id.is_some())
}

/// The POST of a run that can be stored, because it has both ids.
#[derive(Clone)]
pub(super) struct Submission {
    pub(super) ids: Ids,
    pub(super) name: RunName,
    /// Whether the body is part of the key for a replay, because the `runId` has been used before.
    pub(super) is_keyed_by_body: bool,
    /// Whether it may answer an interrupt, in the protocol's way or in LangGraph's.
    pub(super) may_resume: bool,
    /// Whether its client asks the agent itself for the rest of the run, if that has started.
    pub(super) is_resumed: bool,
    body: Digest,
}

impl Submission {
    pub(super) fn read(body: &[u8]) -> Option<Self> {
        let ids = Envelope::read(body).whole_ids()?;
        let (thread_id, run_id) = ids.thread_id.zip(ids.run_id)?;
        Some(Self {
            name: RunName::of(&run_id),
            ids: Ids { thread_id, run_id },
            is_keyed_by_body: false,
            is_resumed: false,
            may_resume: memchr::memmem::find(body, b"\"resume\"").is_some(),
            body: Digest::of("body", [body]),
        })
    }

    /// Every request that may lead to this run has these ids, whoever its caller is.
    pub(super) fn digest_of_ids(&self) -> Digest {
        let ids = [&self.ids.thread_id, &self.ids.run_id];
        Digest::of("ids", ids.map(String::as_bytes))
    }

    /// What leads a repeated POST by this caller to the same run.
    pub(super) fn replay(&self, caller: &str, uri: &Uri) -> Replay {
        let key = self.key(caller, uri, self.is_keyed_by_body);
        Replay {
            key,
            body: self.body,
        }
    }

    pub(super) fn key(&self, caller: &str, uri: &Uri, with_body: bool) -> Digest {
        let parts = [
            Some(caller),
            Some(uri.path()),
            Some(uri.query().unwrap_or("")),
            Some(&self.ids.thread_id),
            Some(&self.ids.run_id),
            with_body.then(|| self.body.as_str()),
        ];
        Digest::of("request", parts.into_iter().flatten().map(str::as_bytes))
    }
}
