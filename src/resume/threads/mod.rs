//! Threads: a caller's runs with one `threadId` at one agent, and the interrupts that they answer.
//!
//! A thread has no record. It is a few [links](Links) in the store, each leading to a run.

mod input;
mod member;
pub(super) mod requests;

use http::{HeaderMap, HeaderName};

pub(super) use self::input::Input;
pub(super) use self::member::{Candidate, Joined, Member};
use super::Runs;
use super::store::{Attachment, Digest, Links, StoreError};

/// The request header that names a failed run, whose answers may then be given once more.
const RETRY_OF: HeaderName = HeaderName::from_static("agui-retry-of");

/// The links of a thread, by what they lead to.
#[derive(Clone, Copy)]
enum Link<'i> {
    /// The run that was requested last, which its agent may yet refuse.
    Requested,
    /// The last run that its agent did not refuse.
    Accepted,
    Run(&'i str),
    /// The run that answered the interrupt with this id.
    Answer(&'i str),
}

/// The hash of one caller's thread.
#[derive(Clone, Copy)]
struct Thread(Digest);

impl Thread {
    /// `caller` is what [`first_caller`] gives.
    fn of(caller: Option<Digest>, agent_path: &str, thread_id: &str) -> Self {
        let caller = caller.as_ref().map_or("", Digest::as_str);
        let parts = [caller, agent_path.trim_end_matches('/'), thread_id];
        Self(Digest::of("thread", parts.map(str::as_bytes)))
    }

    fn links<'i>(self, links: impl IntoIterator<Item = Link<'i>>) -> Links {
        let name = |link| match link {
            Link::Requested => link_name(self.0, "requested", ""),
            Link::Accepted => link_name(self.0, "accepted", ""),
            Link::Run(id) => link_name(self.0, "run", id),
            Link::Answer(id) => link_name(self.0, "answer", id),
        };
        Links {
            group: self.0,
            names: links.into_iter().map(name).collect(),
        }
    }
}

/// A cookie that is signed anew on each response would make each request another caller. So a run
/// links the next cookie to itself, and keeps the hash of the first. Threads belong to that one.
async fn first_caller(runs: &Runs, caller: Option<Digest>) -> Result<Option<Digest>, StoreError> {
    let Some(own) = caller.filter(|_| runs.options.identity_cookie.is_some()) else {
        return Ok(caller);
    };
    let [Some(run)] = runs.store.follow(&link_of_caller(own)).await?[..] else {
        return Ok(caller);
    };
    let first = runs.store.attachment(run, Attachment::Caller).await?;
    Ok((first.and_then(|it| Digest::parse(str::from_utf8(&it).ok()?))).or(caller))
}

/// It leads to the last run that this caller started, or whose response set its cookie.
fn link_of_caller(caller: Digest) -> Links {
    Links {
        group: caller,
        names: vec![link_name(caller, "caller", "")],
    }
}

fn link_name(group: Digest, kind: &str, id: &str) -> Digest {
    Digest::of("link", [group.as_str(), kind, id].map(str::as_bytes))
}

/// Whether a request says that it repeats the run with this id on purpose.
pub(super) fn is_retry_of(request: &HeaderMap, run_id: &str) -> bool {
    (request.get(RETRY_OF)).is_some_and(|it| it.as_bytes() == run_id.as_bytes())
}
