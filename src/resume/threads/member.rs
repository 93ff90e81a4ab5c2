//! A live run's place in its thread: the links that it takes, keeps and gives back.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use super::{Link, Thread, input, owners};
use crate::resume::reader::Cursor;
use crate::resume::store::{Handle, Ids, Links, RunName, StoreError, Targets, retry};
use crate::resume::{Runs, User};

/// A new run, as far as its thread is concerned.
pub(in crate::resume) struct Candidate<'a> {
    pub(in crate::resume) handle: Handle,
    pub(in crate::resume) user: &'a User,
    pub(in crate::resume) agent_path: &'a str,
    pub(in crate::resume) ids: &'a Ids,
    /// The ids of the interrupts that it answers.
    pub(in crate::resume) answers: &'a [String],
    /// Runs whose answers do not count.
    pub(in crate::resume) superseded: &'a [Handle],
}

/// What came of a run's attempt to join its thread.
pub(in crate::resume) enum Joined {
    Member(Box<Member>),
    /// This other run has answered one of its interrupts, unless its agent refuses it.
    Blocked(Handle),
}

/// After [`join`](Self::join) comes [`announce`](Self::announce), and then either
/// [`accept`](Self::accept) or [`withdraw`](Self::withdraw).
pub(in crate::resume) struct Member {
    runs: Arc<Runs>,
    handle: Handle,
    ids: Ids,
    thread: Thread,
    /// The links that must last as long as the run, and where each led before.
    taken: Vec<(Links, Targets)>,
    /// The interrupts of a `RUN_FINISHED` with another `runId`, which may be replayed history.
    raised_by_another: Vec<String>,
}

impl Member {
    /// Takes the interrupts that the run answers, all or none.
    pub(in crate::resume) async fn join(
        runs: &Arc<Runs>,
        run: &Candidate<'_>,
    ) -> Result<Joined, StoreError> {
        let thread_of = |owner: &str| Thread::of(owner, run.agent_path, &run.ids.thread_id);
        let mut member = Box::new(Self {
            runs: runs.clone(),
            handle: run.handle,
            ids: run.ids.clone(),
            thread: thread_of(run.user.key().as_str()),
            taken: Vec::new(),
            raised_by_another: Vec::new(),
        });
        if run.answers.is_empty() {
            return Ok(Joined::Member(member));
        }
        let blocker = |old: &Targets| {
            let mut others = old.iter().flatten().copied();
            others.find(|it| !run.superseded.contains(it))
        };
        for former in &owners(runs, run.user).await?[1..] {
            let answers = thread_of(former).links(run.answers.iter().map(|id| Link::Answer(id)));
            if let Some(other) = blocker(&runs.store.follow(&answers).await?) {
                return Ok(Joined::Blocked(other));
            }
        }
        let answers = member.answers(run.answers);
        loop {
            let old = runs.store.follow(&answers).await?;
            if let Some(other) = blocker(&old) {
                return Ok(Joined::Blocked(other));
            }
            if (member.relink(&answers, Some(&old), &member.own(&answers))).await? {
                member.taken.push((answers, old));
                return Ok(Joined::Member(member));
            }
        }
    }

    /// Lets the run be connected to and cancelled, also before its agent has answered.
    pub(in crate::resume) async fn announce(&mut self) -> Result<(), StoreError> {
        let links = (self.thread).links([Link::Requested, Link::Run(&self.ids.run_id)]);
        let old = self.runs.store.follow(&links).await?;
        self.take(links, old).await
    }

    /// The agent has not refused the run.
    pub(in crate::resume) async fn accept(&mut self) {
        let links = self.thread.links([Link::Accepted]);
        let own = self.own(&links);
        match retry(self.runs.options.lease, || self.relink(&links, None, &own)).await {
            Ok(_) => self.taken.push((links, Targets::new())),
            Err(error) => tracing::error!("cannot link a thread to its run: {error}"),
        }
    }

    /// The run has been refused, so its links go back to where they led.
    pub(in crate::resume) async fn withdraw(&self) {
        for (links, old) in &self.taken {
            if let Err(error) = self.relink(links, Some(&self.own(links)), old).await {
                tracing::error!("cannot link a thread to its earlier run again: {error}");
            }
        }
    }

    pub(in crate::resume) fn renew(&self) {
        for (links, _) in &self.taken {
            (self.runs.store).renew_links(links, self.handle, self.lifetime());
        }
    }

    /// Opens the interrupts that these lines raise. It must come before any reader sees them.
    pub(in crate::resume) async fn observe(&mut self, lines: &[u8]) {
        for (run_id, ids) in input::raised_in(lines, &self.runs.options.limits) {
            self.raised_by_another.clear();
            match run_id == self.ids.run_id {
                true => self.reopen(&ids).await,
                false => self.raised_by_another = ids,
            }
        }
    }

    /// Call this if the stream has ended after a `RUN_FINISHED` with another `runId`. That was no
    /// replayed history then, but this run under an id of the agent's, so its interrupts are open.
    pub(in crate::resume) async fn reopen_raised_under_other_id(&self) {
        self.reopen(&self.raised_by_another).await;
    }

    async fn reopen(&self, ids: &[String]) {
        let links = self.answers(ids);
        if !ids.is_empty()
            && let Err(error) = retry(self.runs.options.lease, || self.unlink_spent(&links)).await
        {
            tracing::error!("an interrupt that was raised again may stay answered: {error}");
        }
    }

    /// An answer whose run is still going stays. Its agent has not yet saved that it was given, and
    /// so raises the interrupt again for any other run.
    async fn unlink_spent(&self, links: &Links) -> Result<(), StoreError> {
        let old = self.runs.store.follow(links).await?;
        let mut others: HashSet<_> = old.iter().flatten().copied().collect();
        others.remove(&self.handle);
        let mut live = HashSet::new();
        for other in others {
            if !Cursor::new(self.runs.clone(), other, RunName::of(""))
                .has_ended()
                .await?
            {
                live.insert(other);
            }
        }
        let new = old.iter().map(|it| it.filter(|it| live.contains(it)));
        self.relink(links, Some(&old), &new.collect())
            .await
            .map(drop)
    }

    async fn take(&mut self, links: Links, old: Targets) -> Result<(), StoreError> {
        self.relink(&links, None, &self.own(&links)).await?;
        self.taken.push((links, old));
        Ok(())
    }

    async fn relink(
        &self,
        links: &Links,
        old: Option<&Targets>,
        new: &Targets,
    ) -> Result<bool, StoreError> {
        (self.runs.store.relink(links, old, new, self.lifetime())).await
    }

    fn answers(&self, ids: &[String]) -> Links {
        self.thread.links(ids.iter().map(|id| Link::Answer(id)))
    }

    fn own(&self, links: &Links) -> Targets {
        vec![Some(self.handle); links.names.len()]
    }

    /// A run that is not renewed expires after this long.
    fn lifetime(&self) -> Duration {
        self.runs.options.lease + self.runs.options.retention
    }
}
