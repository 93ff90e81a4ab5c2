//! Threads: a caller's runs with one `threadId` at one agent, and the interrupts that they answer.
//!
//! A thread has no record. It is a few [links](Links) in the store, each leading to a run.

mod input;
mod member;
pub(super) mod requests;

use http::{HeaderMap, HeaderName};

pub(super) use self::input::Input;
pub(super) use self::member::{Candidate, Joined, Member};
use super::store::{Attachment, Digest, Links, StoreError};
use super::user::Identity;
use super::{Runs, User};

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
    fn of(caller: &str, agent_path: &str, thread_id: &str) -> Self {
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

/// The hashes under which a store may hold this user's threads, with today's first.
///
/// Earlier releases followed a cookie that was signed anew on each response. They linked it to its
/// last run, which has the hash of the first cookie, and kept the threads under that.
async fn owners(runs: &Runs, user: &User) -> Result<Vec<String>, StoreError> {
    let mut owners: Vec<_> = user.keys().map(str::to_owned).collect();
    let is_by_cookie = matches!(runs.options.identity, Identity::Cookie(_));
    for cookie in user
        .keys()
        .filter(|_| is_by_cookie)
        .filter_map(Digest::parse)
    {
        let (group, names) = (cookie, vec![link_name(cookie, "caller", "")]);
        if let [Some(run)] = runs.store.follow(&Links { group, names }).await?[..] {
            let first = runs.store.attachment(run, Attachment::Caller).await?;
            owners.extend(first.map(|it| String::from_utf8_lossy(&it).into_owned()));
        }
    }
    Ok(owners)
}

fn link_name(group: Digest, kind: &str, id: &str) -> Digest {
    Digest::of("link", [group.as_str(), kind, id].map(str::as_bytes))
}

/// Whether a request says that it repeats the run with this id on purpose.
pub(super) fn is_retry_of(request: &HeaderMap, run_id: &str) -> bool {
    (request.get(RETRY_OF)).is_some_and(|it| it.as_bytes() == run_id.as_bytes())
}
