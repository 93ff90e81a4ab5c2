//! Threads: a caller's runs with one `threadId` at one agent, and the interrupts that they answer.
//!
//! A thread has no record. It is a few [links](Links) in the store, each leading to a run.

mod input;
pub(super) mod requests;

use std::time::Duration;

use http::{HeaderMap, HeaderName};

pub(super) use self::input::Input;
use super::Runs;
use super::store::{Attachment, Digest, Handle, Ids, Links, StoreError, Targets, retry};

/// The request header that names a failed run, whose answers may then be given once more.
const RETRY_OF: HeaderName = HeaderName::from_static("agui-retry-of");

/// The links of a thread, by what they lead to.
#[derive(Clone, Copy)]
enum Link<'i> {
    /// The run that was requested last, which its agent may have refused since.
    Requested,
    /// The last run that its agent did not refuse.
    Accepted,
    Run(&'i str),
    /// The run that answered the interrupt with this id.
    Answer(&'i str),
}

/// What names a thread, apart from its caller.
#[derive(Clone, Copy)]
struct Address<'a> {
    agent_path: &'a str,
    thread_id: &'a str,
}

/// The hash of one caller's thread.
#[derive(Clone, Copy, PartialEq)]
struct Thread(Digest);

impl Thread {
    fn of(caller: Option<Digest>, address: Address<'_>) -> Self {
        let caller = caller.as_ref().map_or("", Digest::as_str);
        let path = address.agent_path.trim_end_matches('/');
        let parts = [caller, path, address.thread_id];
        Self(Digest::of("thread", parts.map(str::as_bytes)))
    }

    /// A cookie that is signed anew on each response makes each request another caller. So each
    /// run links the next cookie to itself, and keeps the hash that its thread began with.
    async fn original(self, runs: &Runs) -> Result<Self, StoreError> {
        if runs.options.identity_cookie.is_none() {
            return Ok(self);
        }
        let [Some(run)] = runs.store.follow(&self.links([Link::Accepted])).await?[..] else {
            return Ok(self);
        };
        let hash = runs.store.attachment(run, Attachment::Thread).await?;
        let hash = hash.and_then(|it| Digest::parse(str::from_utf8(&it).ok()?));
        Ok(hash.map_or(self, Self))
    }

    fn links<'i>(self, links: impl IntoIterator<Item = Link<'i>>) -> Links {
        let name = |link| {
            let (kind, id) = match link {
                Link::Requested => ("requested", ""),
                Link::Accepted => ("accepted", ""),
                Link::Run(id) => ("run", id),
                Link::Answer(id) => ("answer", id),
            };
            Digest::of("link", [self.0.as_str(), kind, id].map(str::as_bytes))
        };
        Links {
            thread: self.0,
            names: links.into_iter().map(name).collect(),
        }
    }
}

/// What came of a run's attempt to join its thread.
pub(super) enum Joined {
    Member(Box<Member>),
    /// This other run has answered one of its interrupts, unless its agent refuses it.
    Blocked(Handle),
}

/// A new run, as far as its thread is concerned.
pub(super) struct Candidate<'a> {
    pub(super) handle: Handle,
    pub(super) caller: Option<Digest>,
    pub(super) agent_path: &'a str,
    pub(super) thread_id: &'a str,
    /// The ids of the interrupts that it answers.
    pub(super) answers: &'a [String],
    /// Runs whose answers do not count.
    pub(super) superseded: &'a [Handle],
}

/// A live run's place in its thread.
pub(super) struct Member {
    handle: Handle,
    /// The thread as the run's own credential names it, and as it began.
    own: Thread,
    thread: Thread,
    agent_path: String,
    /// The links that must last as long as the run. The first are its answers.
    links: Vec<Links>,
    /// Where its answers led before.
    earlier_answers: Targets,
    /// The interrupts of a `RUN_FINISHED` with another `runId`, which may be replayed history.
    raised_by_another: Vec<String>,
}

impl Member {
    /// Takes the run's interrupts, all or none. Call [`announce`](Self::announce) next.
    pub(super) async fn join(runs: &Runs, run: &Candidate<'_>) -> Result<Joined, StoreError> {
        let (agent_path, thread_id) = (run.agent_path, run.thread_id);
        let own = Thread::of(
            run.caller,
            Address {
                agent_path,
                thread_id,
            },
        );
        let thread = own.original(runs).await?;
        let answers = thread.links(run.answers.iter().map(|id| Link::Answer(id)));
        let new = vec![Some(run.handle); run.answers.len()];
        // The first attempt expects no earlier answer, which is the usual case.
        let mut old = vec![None; new.len()];
        while !new.is_empty()
            && !(runs
                .store
                .relink(&answers, Some(&old), &new, lifetime(runs)))
            .await?
        {
            old = runs.store.follow(&answers).await?;
            let mut others = old.iter().flatten();
            if let Some(&other) = others.find(|it| !run.superseded.contains(it)) {
                return Ok(Joined::Blocked(other));
            }
        }
        Ok(Joined::Member(Box::new(Self {
            handle: run.handle,
            own,
            thread,
            agent_path: agent_path.to_owned(),
            links: vec![answers],
            earlier_answers: old,
            raised_by_another: Vec::new(),
        })))
    }

    /// The hash that the run is to keep, so that its caller's next cookie finds the same thread.
    pub(super) fn hash(&self) -> Digest {
        self.thread.0
    }

    /// Lets the run be connected to and cancelled, also before its agent has answered.
    pub(super) async fn announce(&mut self, runs: &Runs, run_id: &str) -> Result<(), StoreError> {
        let links = self.thread.links([Link::Requested, Link::Run(run_id)]);
        self.link(runs, links).await
    }

    /// The agent has not refused the run. `successor` is the caller with the cookie that it set.
    pub(super) async fn accept(
        &mut self,
        runs: &Runs,
        Ids { thread_id, run_id }: &Ids,
        successor: Option<Digest>,
    ) {
        let agent_path = &self.agent_path;
        let next = successor.map(|it| {
            Thread::of(
                Some(it),
                Address {
                    agent_path,
                    thread_id,
                },
            )
        });
        let mut threads: Vec<_> = [self.thread, self.own].into_iter().chain(next).collect();
        threads.dedup();
        for thread in threads {
            let links = thread.links([Link::Accepted, Link::Run(run_id)]);
            if let Err(error) = self.link(runs, links).await {
                tracing::error!("cannot link a thread to its run: {error}");
            }
        }
    }

    /// The agent has refused the run, so its answers do not count.
    pub(super) async fn withdraw(&self, runs: &Runs) {
        // A link to a run that has gone counts as absent. Only one that led elsewhere needs mending.
        if self.earlier_answers.iter().any(Option::is_some) {
            let (own, earlier) = (self.targets(&self.links[0]), &self.earlier_answers);
            let restored = (runs.store).relink(&self.links[0], Some(&own), earlier, lifetime(runs));
            if let Err(error) = restored.await {
                tracing::error!("cannot restore the earlier answers of a thread: {error}");
            }
        }
    }

    pub(super) fn renew(&self, runs: &Runs) {
        for links in self.links.iter().filter(|it| !it.names.is_empty()) {
            runs.store.renew_links(links, self.handle, lifetime(runs));
        }
    }

    /// Opens the interrupts that these lines raise. It must come before any reader sees them.
    pub(super) async fn observe(&mut self, runs: &Runs, lines: &[u8], run_id: &str) {
        for (raiser, ids) in input::raised_in(lines, &runs.options.limits) {
            self.raised_by_another.clear();
            match raiser == run_id {
                true => self.reopen(runs, &ids).await,
                false => self.raised_by_another = ids,
            }
        }
    }

    /// The stream has ended after a `RUN_FINISHED` with another `runId`. So that was no history, and
    /// the agent has ids of its own.
    pub(super) async fn end_as_another(&self, runs: &Runs) {
        self.reopen(runs, &self.raised_by_another).await;
    }

    async fn reopen(&self, runs: &Runs, ids: &[String]) {
        let links = self.thread.links(ids.iter().map(|id| Link::Answer(id)));
        let nowhere = vec![None; ids.len()];
        let unlink = || runs.store.relink(&links, None, &nowhere, lifetime(runs));
        if !ids.is_empty()
            && let Err(error) = retry(runs.options.lease, unlink).await
        {
            tracing::error!("an interrupt that was raised again may stay answered: {error}");
        }
    }

    async fn link(&mut self, runs: &Runs, links: Links) -> Result<(), StoreError> {
        let own = self.targets(&links);
        (runs.store.relink(&links, None, &own, lifetime(runs))).await?;
        self.links.push(links);
        Ok(())
    }

    fn targets(&self, links: &Links) -> Targets {
        vec![Some(self.handle); links.names.len()]
    }
}

/// A run that is not renewed expires after this long.
fn lifetime(runs: &Runs) -> Duration {
    runs.options.lease + runs.options.retention
}

/// Whether a request says that it repeats the run with this id on purpose.
pub(super) fn is_retry_of(request: &HeaderMap, run_id: &str) -> bool {
    (request.get(RETRY_OF)).is_some_and(|it| it.as_bytes() == run_id.as_bytes())
}
