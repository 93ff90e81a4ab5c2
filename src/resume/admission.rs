//! Decides what becomes of the POST of a run, and prepares the store for a new one.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, StatusCode};

use super::reader::Cursor;
use super::recorder::Recorder;
use super::request::{LONGEST_ID, Submission, check_id};
use super::store::{Appended, Attachment, Claim, Handle, Ids, Limit, NewRun, Owner, Record};
use super::threads::{self, Candidate, Input, Joined, Member};
use super::webhook::delivery::Delivery;
use super::{Runs, User, cors};
use crate::resume::relay::Mode;
use crate::server::{Problem, Shutdown, request::parse};

/// Each request to a webhook repeats both ids.
const LONGEST_DELIVERED_ID: usize = 1 << 10;

pub(super) enum Admission {
    New(Box<Recorder>),
    /// The same request has come before.
    Started(Cursor, Record),
    /// Its ids have come before, with another body.
    Conflict(Record),
    /// Another run has answered one of its interrupts.
    Answered {
        run_id: String,
        record: Record,
        has_failed: bool,
    },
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
    /// The runs whose answers to its interrupts have been found not to count.
    superseded: Vec<Handle>,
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
    // The claim stays here, since a store may keep the prelude itself.
    let (input, _claim) = match runs.options.threads {
        true => {
            let read = move |body: &[u8]| Input::read(body, &limits);
            let parsed = parse(request.body(), &runs.options.server, read).await?;
            let input = parsed.output?;
            let claim = parsed.claim.settle(input.prelude.len());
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
        superseded: Vec::new(),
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
        let (runs, ids) = (self.runs, &self.submission.ids);
        let mut member = None;
        if let Some(input) = &self.input {
            let candidate = Candidate {
                handle: owner.handle(),
                user: &self.user,
                agent_path: self.request.uri().path(),
                ids,
                answers: &input.answers,
                superseded: &self.superseded,
            };
            match Member::join(runs, &candidate).await? {
                Joined::Member(joined) => member = Some(joined),
                Joined::Blocked(other) => {
                    // Nobody renews this run's lease, so it must not wait for the other's agent.
                    owner.abandon().await;
                    return self.defer_to(other).await;
                }
            }
        }
        let stored = self.store_input(&owner, member.as_deref_mut()).await;
        let Ok(Ok(bytes)) = stored else {
            if let Some(member) = member {
                member.withdraw().await;
            }
            owner.abandon().await;
            return stored.map(|it| it.err().map(Admission::Full));
        };
        owner.commit();
        let recorder = Recorder::new(runs.clone(), owner, self.submission.clone(), member, bytes);
        Ok(Some(Admission::New(Box::new(recorder))))
    }

    /// Gives the size of what was stored, or the limit that has no room for it.
    async fn store_input(
        &self,
        owner: &Owner,
        member: Option<&mut Member>,
    ) -> Result<Result<u64, Limit>, Problem> {
        let (runs, options, ids) = (self.runs, &self.runs.options, &self.submission.ids);
        if !options.threads && options.webhook.is_none() {
            return Ok(Ok(0));
        }
        let mut attachments = vec![(Attachment::Ids, ids.to_bytes())];
        if let Some(input) = &self.input {
            attachments.push((Attachment::Prelude, input.prelude.clone()));
        }
        let bytes = attachments.iter().map(|(_, it)| it.len() as u64).sum();
        if bytes > options.max_run_bytes {
            let limit = options.max_run_bytes;
            let detail = format!("the input is over the limit of {limit} bytes for a stored run");
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
        }
        if let Appended::Full(limit) = owner.attach(&attachments).await? {
            return Ok(Err(limit));
        }
        if let Some(member) = member {
            member.announce().await?;
        }
        if let Some(webhook) = &options.webhook {
            let shutdown = Shutdown::of(self.request.extensions());
            Delivery::begin(
                runs,
                webhook,
                owner.handle(),
                ids.clone(),
                self.user.as_str(),
                &shutdown,
            )
            .await?;
        }
        Ok(Ok(bytes))
    }

    /// Finds out whether the answer that `other` gave to an interrupt counts.
    async fn defer_to(&mut self, other: Handle) -> Result<Option<Admission>, Problem> {
        let found = Cursor::find(self.runs, other).await?;
        if let Some((cursor, record, ids)) = found {
            let has_failed = cursor.has_failed().await?;
            if !(has_failed && threads::is_retry_of(self.request.headers(), &ids.run_id)) {
                let run_id = ids.run_id;
                return Ok(Some(Admission::Answered {
                    run_id,
                    record,
                    has_failed,
                }));
            }
        }
        self.superseded.push(other);
        Ok(None)
    }
}
