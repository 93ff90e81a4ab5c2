//! Decides what becomes of the POST of a run, and prepares the store for a new one.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, StatusCode};

use super::reader::Cursor;
use super::recorder::Recorder;
use super::request::{LONGEST_ID, Submission, check_id};
use super::store::{
    Appended, Attachment, Claim, Digest, Handle, Ids, Limit, NewRun, Owner, Record,
};
use super::threads::{self, Candidate, Input, Joined, Member};
use super::webhook::delivery::Delivery;
use super::{Runs, cors};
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
    caller: Option<Digest>,
    /// Present if threads are kept.
    input: Option<Input>,
    /// The runs whose answers to its interrupts have been found not to count.
    superseded: Vec<Handle>,
}

pub(super) async fn admit(
    runs: &Arc<Runs>,
    request: &Request<Bytes>,
    caller: Option<Digest>,
    submission: Submission,
) -> Result<Admission, Problem> {
    let (limits, Ids { thread_id, run_id }) = (runs.options.limits, &submission.ids);
    let longest = match runs.options.webhook {
        Some(_) => LONGEST_DELIVERED_ID,
        None => LONGEST_ID,
    };
    check_id(thread_id, longest).and(check_id(run_id, longest))?;
    let input = match runs.options.threads {
        true => {
            let read = move |body: &[u8]| Input::read(body, &limits);
            let parsed = parse(request.body(), &runs.options.server, read).await?;
            let mut input = parsed.output?;
            input.prelude = parsed.claim.keep(input.prelude);
            Some(input)
        }
        false => None,
    };
    let mut applicant = Applicant {
        runs,
        request,
        submission,
        caller,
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
        let mut owner = runs.store.own(new.handle, &runs.options);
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
            // Some clients reuse a `runId` to answer an interrupt, which works without a gateway.
            Some(_)
                if runs.options.mode() == Mode::Transparent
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
        let (options, submission, uri) = (&self.runs.options, &self.submission, self.request.uri());
        let is_replayed = self.caller.is_some() || options.anonymous_replay;
        NewRun {
            // On a Cluster, a run must lie where a repeated POST looks for it.
            handle: Handle::beside(match self.may_be_found_again() {
                true => submission.digest_of_ids(),
                false => Digest::random(),
            }),
            caller: self.caller,
            name: submission.name.clone(),
            cors: cors::BEFORE_THE_ANSWER,
            replay: is_replayed.then(|| submission.replay(self.caller, uri)),
            // A run that reused this `runId` may have outlived the one before it.
            preferred: (is_replayed && options.mode() == Mode::Transparent)
                .then(|| submission.key(self.caller, uri, true)),
        }
    }

    /// Whether anything but its location can lead to the run. The agent's answer may set a cookie.
    fn may_be_found_again(&self) -> bool {
        let options = &self.runs.options;
        self.caller.is_some() || options.anonymous_replay || options.identity_cookie.is_some()
    }

    /// Stores what threads and webhooks need before the agent is called.
    async fn prepare(&mut self, mut owner: Owner) -> Result<Option<Admission>, Problem> {
        let (runs, ids) = (self.runs, &self.submission.ids);
        let mut member = None;
        if let Some(input) = &self.input {
            let candidate = Candidate {
                handle: owner.handle(),
                caller: self.caller,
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
        let Ok(Some(bytes)) = stored else {
            if let Some(member) = member {
                member.withdraw().await;
            }
            owner.abandon().await;
            return stored.map(|_| Some(Admission::Full(Limit::TotalBytes)));
        };
        owner.commit();
        let recorder = Recorder::new(runs.clone(), owner, self.submission.clone(), member, bytes);
        Ok(Some(Admission::New(Box::new(recorder))))
    }

    /// Gives the size of what was stored, or `None` if the store is full.
    async fn store_input(
        &self,
        owner: &Owner,
        member: Option<&mut Member>,
    ) -> Result<Option<u64>, Problem> {
        let (runs, options, ids) = (self.runs, &self.runs.options, &self.submission.ids);
        if !options.threads && options.webhook.is_none() {
            return Ok(Some(0));
        }
        let mut attachments = vec![(Attachment::Ids, ids.to_bytes())];
        if let Some(input) = self.input.as_ref().filter(|_| self.may_be_found_again()) {
            attachments.push((Attachment::Prelude, input.prelude.clone()));
        }
        if let Some(caller) = member.as_ref().and_then(|it| it.first_caller()) {
            attachments.push((Attachment::Caller, caller.as_str().to_owned().into()));
        }
        let bytes = attachments.iter().map(|(_, it)| it.len() as u64).sum();
        if bytes > options.max_run_bytes {
            let limit = options.max_run_bytes;
            let detail = format!("the input is over the limit of {limit} bytes for a stored run");
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
        }
        let attached = owner.attach(&attachments, options.total_bytes_for_new_runs());
        if let Appended::Full = attached.await? {
            return Ok(None);
        }
        if let Some(member) = member {
            member.announce().await?;
        }
        if let Some(webhook) = &options.webhook {
            let shutdown = Shutdown::of(self.request.extensions());
            Delivery::begin(runs, webhook, owner.handle(), ids.clone(), &shutdown).await?;
        }
        Ok(Some(bytes))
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
