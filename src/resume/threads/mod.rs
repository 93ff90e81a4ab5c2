//! Threads: the lasting record of one user's conversation with one agent.
//!
//! A thread is one [document](super::store::documents), and all its rules are here. A run changes it
//! twice. Its start notes what its input adds and consumes the questions that it answers, and its end
//! folds its events into messages. In between, those events are only added to a journal. So until a
//! run has ended, the thread still has what that run began with.

mod connect;
mod draft;
mod fold;
mod former;
mod input;
mod list;
mod plan;
mod questions;
mod record;
mod recover;
pub(super) mod removal;
pub(crate) mod requests;
mod settle;
mod start;
mod turn;
pub(super) mod unfinished;

use http::HeaderName;

pub(super) use self::input::{Input, has_answers};
pub(super) use self::start::{Applicant, Refusal};
pub(super) use self::turn::Turn;
use super::User;
use super::store::Digest;
use super::store::documents::Address;

/// The response header with the version of the thread that a client has once it has read all of it.
pub(super) const VERSION: HeaderName = HeaderName::from_static("agui-thread-version");

/// The thread that a request names.
struct Named<'r> {
    user: &'r User,
    /// It has no slash at its end.
    agent_path: &'r str,
    id: &'r str,
}

impl<'r> Named<'r> {
    fn new(user: &'r User, agent_path: &'r str, id: &'r str) -> Self {
        let agent_path = agent_path.trim_end_matches('/');
        Self {
            user,
            agent_path,
            id,
        }
    }

    fn address(&self) -> Address {
        let user = self.user.key();
        let list = [user.as_str(), self.agent_path].map(str::as_bytes);
        Address {
            user,
            list: Digest::of("threads", list),
            key: self.key_under(user.as_str()),
        }
    }

    fn key_under(&self, owner: &str) -> Digest {
        Digest::of(
            "thread",
            [owner, self.agent_path, self.id].map(str::as_bytes),
        )
    }
}
