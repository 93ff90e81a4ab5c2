//! Decides what becomes of the POST of a run, and prepares the store for a new one.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use tokio::time::{Instant, timeout_at};

use super::reader::Cursor;
use super::recorder::Recorder;
use super::request::{LONGEST_ID, Submission, check_id};
use super::store::{
    Appended, Attachment, Claim, Handle, Ids, Limit, NewRun, Owner, Record, RunName,
};
use super::threads::unfinished::close_in;
use super::threads::{self, Input, Refusal};
use super::webhook::delivery::Delivery;
use super::{Runs, User, cors};
use crate::resume::relay::Mode;
use crate::server::{
    Problem, Shutdown,
    request::{parse, scan},
};

/// Each request to a webhook repeats both ids.
const LONGEST_DELIVERED_ID: usize = 1 << 10;

/// How long a run waits for the one that is live on its thread. Its client may just have hung up on
/// that, which takes a moment to arrive.
const WAIT_FOR_ANY_RUN: Duration = Duration::from_secs(1);
const WAIT_FOR_AN_ENDING_RUN: Duration = Duration::from_secs(10);

pub(super) enum Admission {
    /// It has the body for the agent, if that is not the request's own.
    New(Box<Recorder>, Option<Vec<u8>>),
    /// The same request has come before.
    Started(Cursor, Record),
    /// Its ids have come before, with another body.
    Conflict(Record),
    /// Its thread does not take it.
    Refused(Refusal),
    Full(Limit),
}

/// The POST of a run, on its way to an [`Admission`].
struct Applicant<'r> {
    runs: &'r Arc<Runs>,
    request: &'r Request<Bytes>,
    submission: Submission,
    user: User,
    /// Present if threads are kept.
    input: Option<Input>,
    since: Instant,
}

pub(super) async fn admit(
    runs: &Arc<Runs>,
    request: &Request<Bytes>,
    user: User,
    submission: Submission,
) -> Result<Admission, Problem> {
    let (limits, Ids { thread_id, run_id }) = (runs.options.limits, &submission.ids);
    let longest = match runs.options.webhook {
        Some(_) => LONGEST_DELIVERED_ID,
        None => LONGEST_ID,
    };
    check_id(thread_id, longest).and(check_id(run_id, longest))?;
    let (input, _claim) = match runs.options.threads {
        true => {
            let read = move |body: &[u8]| Input::read(body, &limits);
            let parsed = parse(request.body(), &runs.options.server, read).await?;
            let input = parsed.output?;
            let claim = parsed.claim.settle(input.bytes());
            (Some(input), Some(claim))
        }
        false => (None, None),
    };
    let mut applicant = Applicant {
        runs,
        request,
        submission,
        user,
        input,
        since: Instant::now(),
    };
    loop {
        match applicant.attempt().await? {
            Some(admission) => return Ok(admission),
            None => tokio::task::yield_now().await,
        }
    }
}

impl Applicant<'_> {
    /// `None` if what stood in the way has gone, so that another attempt may succeed.
    async fn attempt(&mut self) -> Result<Option<Admission>, Problem> {
        let (runs, new) = (self.runs, self.new_run());
        let mut owner = runs.store.own(&new, &runs.options);
        let (handle, is_same) = match owner.claim(&new, &runs.options).await? {
            Claim::Granted => return self.prepare(owner).await,
            Claim::Refused(limit) => return Ok(Some(Admission::Full(limit))),
            Claim::Taken { handle, is_same } => (handle, is_same),
        };
        drop(owner);
        let mut cursor = Cursor::new(runs.clone(), handle, new.name);
        // With no record, the agent refused the other request, and this one takes its turn.
        Ok(match cursor.wait_for_agent().await? {
            Some(record) if is_same => Some(Admission::Started(cursor, record)),
            Some(_)
                if self.may_reuse_its_run_id()
                    && !self.submission.is_keyed_by_body
                    && cursor.has_ended().await? =>
            {
                self.submission.is_keyed_by_body = true;
                None
            }
            record => record.map(Admission::Conflict),
        })
    }

    fn new_run(&self) -> NewRun {
        let (submission, uri, caller) = (&self.submission, self.request.uri(), self.user.key());
        // A run that reused this `runId` may have outlived the one before it.
        let reused = self.user.keys().filter(|_| self.may_reuse_its_run_id());
        let reused = reused.map(|caller| submission.key(caller, uri, true));
        let former = (self.user.keys().skip(1)).map(|caller| submission.replay(caller, uri).key);
        NewRun {
            // On a Cluster, a run must lie where a repeated POST looks for it.
            handle: Handle::beside(submission.digest_of_ids()),
            caller,
            name: submission.name.clone(),
            cors: cors::BEFORE_THE_ANSWER,
            replay: submission.replay(caller.as_str(), uri),
            preferred: reused.chain(former).collect(),
        }
    }

    /// Some clients answer an interrupt under the `runId` of the run that raised it. A transparent
    /// gateway allows any reuse, since that works without a gateway.
    fn may_reuse_its_run_id(&self) -> bool {
        self.submission.may_resume || self.runs.options.mode() == Mode::Transparent
    }

    /// Stores what threads and webhooks need before the agent is called.
    async fn prepare(&mut self, mut owner: Owner) -> Result<Option<Admission>, Problem> {
        let bytes = match self.prepare_delivery(&mut owner).await? {
            Ok(bytes) => bytes,
            Err(refusal) => {
                owner.abandon().await;
                return Ok(Some(refusal));
            }
        };
        let mut turn = None;
        if let Some(input) = &self.input {
            let applicant = threads::Applicant {
                runs: self.runs,
                handle: owner.handle(),
                user: &self.user,
                agent_path: self.request.uri().path(),
                headers: self.request.headers(),
                ids: &self.submission.ids,
                input,
            };
            match applicant.start().await? {
                Ok(started) => turn = Some(started),
                Err(refusal) => {
                    // Nobody renews this run's lease, so it must not wait for the other.
                    owner.abandon().await;
                    let may_follow = self.outwaits(&refusal).await?;
                    return Ok((!may_follow).then_some(Admission::Refused(refusal)));
                }
            }
        }
        let mut body = None;
        if let Some(turn) = turn.as_mut().filter(|it| !it.open_calls.is_empty()) {
            let calls = std::mem::take(&mut turn.open_calls);
            body = scan(self.request.body(), move |it| close_in(it, &calls)).await;
        }
        owner.commit();
        let recorder = Recorder::new(
            self.runs.clone(),
            owner,
            self.submission.clone(),
            turn,
            bytes,
        );
        Ok(Some(Admission::New(Box::new(recorder), body)))
    }

    /// Gives the size of what was stored for the webhook, or the refusal if there is no room.
    async fn prepare_delivery(&self, owner: &mut Owner) -> Result<Result<u64, Admission>, Problem> {
        let (runs, ids) = (self.runs, &self.submission.ids);
        let Some(webhook) = &runs.options.webhook else {
            return Ok(Ok(0));
        };
        let attachments = [(Attachment::Ids, ids.to_bytes())];
        if let Appended::Full(limit) = owner.attach(&attachments).await? {
            return Ok(Err(Admission::Full(limit)));
        }
        let (user, shutdown) = (self.user.as_str(), Shutdown::of(self.request.extensions()));
        if !Delivery::begin(runs, webhook, owner, ids.clone(), user, &shutdown).await? {
            tracing::error!("refused a run: the disk has no room for its delivery");
            let detail = "the store has no room for this run; nothing that it holds is lost";
            let refusal = Refusal::no_room("store_full", detail.into());
            return Ok(Err(Admission::Refused(refusal)));
        }
        Ok(Ok(attachments[0].1.len() as u64))
    }

    /// Whether a live run is the cause of a refusal, and ends soon.
    async fn outwaits(&self, refusal: &Refusal) -> Result<bool, Problem> {
        let Some((handle, run_id)) = &refusal.live else {
            return Ok(false);
        };
        let mut live = Cursor::new(self.runs.clone(), *handle, RunName::of(run_id));
        for patience in [WAIT_FOR_ANY_RUN, WAIT_FOR_AN_ENDING_RUN] {
            if let Ok(ended) = timeout_at(self.since + patience, live.wait_for_end()).await {
                return Ok(ended.map(|()| true)?);
            } else if !live.is_ending().await? {
                break;
            }
        }
        Ok(false)
    }
}
