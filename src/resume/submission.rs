//! Tells one run's POST from another's.

use http::Uri;

use super::posted::Ids;
use super::store::{Digest, Replay, RunName};

/// What matters here of a run's input.
pub(super) struct Submission {
    pub(super) thread_id: String,
    pub(super) run_id: String,
    pub(super) name: RunName,
    body: Digest,
}

impl Submission {
    /// `None` if the body is not a JSON object with both ids.
    pub(super) fn read(body: &[u8]) -> Option<Self> {
        let Ids { thread_id, run_id } = Ids::read(body)?;
        let (thread_id, run_id) = thread_id.zip(run_id)?;
        Some(Self {
            name: RunName::of(&run_id),
            thread_id,
            run_id,
            body: Digest::of("body", [body]),
        })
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
}
