//! The runs that have been made. Each is made once, however many checks look at it.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use agui_wire::Excerpt;
use agui_wire::client::new_id;
use agui_wire::codec::Format;
use agui_wire::event::{Message, ResumeEntry, ResumeEntryStatus};
use serde_json::Value;

use super::Outcome;
use super::body::Body;
use super::budget::Need;
use super::changes::{Change, NEWER_VERSION, remove};
use super::checks::{BOTH, Group};
use super::notes::{Fails, Fault, Topic};
use super::probe::{Answer, Prober, Purpose, Request};
use crate::conform::suite::{Finding, Rule};
use crate::failure::Result;
use crate::media::{PROTOBUF, SSE};

pub struct Run {
    pub accept: Option<&'static str>,
    pub changes: Vec<Change>,
    /// The `runId` of the run that this one continues.
    pub follows: Option<Value>,
    /// Whether another run was made at the same time.
    pub is_paired: bool,
    /// Whether it repeats a run that ended in RUN_ERROR.
    is_retry: bool,
    /// Whether a check has failed for it, though its cause is not known.
    pub is_blamed: Cell<bool>,
    input: Value,
    pub answer: Answer,
}

/// How a run went worse than the plain one.
pub struct Shortfall {
    /// The rule of streams that it broke, if the fault lies in one.
    pub rule: Option<Rule>,
    pub text: String,
}

pub struct Runs {
    prober: Prober,
    /// The changes whose checks are run.
    pub chosen: Vec<Change>,
    /// The run in SSE that the others are compared with.
    plain: Rc<Run>,
    made: Vec<Rc<Run>>,
    /// How long the last refusal took.
    round_trip: Option<Duration>,
}

impl Runs {
    pub async fn start(mut prober: Prober, chosen: Vec<Change>) -> Result<Self> {
        let (accept, input) = (Some(SSE), prober.input(&[]));
        let answer =
            (prober.first(request(accept, &[], &input, Purpose::Run, Need::Planned))).await?;
        let plain = Rc::new(Run::new(accept, &[], input, answer));
        let made = vec![plain.clone()];
        let mut runs = Self {
            prober,
            chosen,
            plain,
            made,
            round_trip: None,
        };
        if runs.plain.failure().is_some()
            && let Ok(run) = Run::make(&mut runs.prober, accept, &[], Need::Extra).await
        {
            runs.plain = runs.keep(run);
        }
        Ok(runs)
    }

    pub fn is_spent(&self) -> bool {
        self.prober.is_spent()
    }

    pub fn all(&self) -> &[Rc<Run>] {
        &self.made
    }

    pub fn plain(&self) -> Rc<Run> {
        self.plain.clone()
    }

    /// The latest run with this `Accept` and these changes.
    pub async fn get(
        &mut self,
        accept: Option<&'static str>,
        changes: &[Change],
        need: Need,
    ) -> Outcome<Rc<Run>> {
        let mut made = self.made.iter().filter(|it| {
            // What went wrong beside another run says nothing of the request itself.
            it.follows.is_none() && !(it.is_paired && self.shortfall(it).is_some())
        });
        match made.rfind(|it| it.accept == accept && it.changes == changes) {
            Some(run) => Ok(run.clone()),
            None => self.make(accept, changes, need).await,
        }
    }

    /// The same, for a run that may be blamed. Any call of a model can fail, so a run that ends in
    /// RUN_ERROR is tried once more.
    pub async fn confirm(
        &mut self,
        accept: Option<&'static str>,
        changes: &[Change],
        need: Need,
    ) -> Outcome<Rc<Run>> {
        let run = self.get(accept, changes, need).await?;
        if run.is_retry || self.new_failure(&run).is_none() || self.is_spent() {
            return Ok(run);
        }
        let run = Run::make(&mut self.prober, accept, changes, Need::Extra).await?;
        Ok(self.keep(Run {
            is_retry: true,
            ..run
        }))
    }

    pub async fn make(
        &mut self,
        accept: Option<&'static str>,
        changes: &[Change],
        need: Need,
    ) -> Outcome<Rc<Run>> {
        let run = Run::make(&mut self.prober, accept, changes, need).await?;
        Ok(self.keep(run))
    }

    /// Two plain runs at once, in two threads. One that the server puts off or refuses is left out,
    /// since it may serve only one at a time.
    pub async fn pair(&mut self, accepts: [&'static str; 2]) -> Outcome<Vec<Rc<Run>>> {
        if !self.prober.has_new_threads() {
            return Err(Finding::Skipped(
                "`--keep-thread` leaves only one thread".into(),
            ));
        }
        let [first, second] = accepts.map(|accept| {
            let mut prober = self.prober.impatient();
            async move { Run::make(&mut prober, Some(accept), &[], Need::Planned).await }
        });
        let runs = <[_; 2]>::from(tokio::join!(first, second))
            .into_iter()
            .flatten();
        let runs = runs.filter(|run| run.answer.body.as_ref().is_some_and(|it| !it.has_timed_out));
        let is_paired = true;
        Ok(runs
            .map(|run| self.keep(Run { is_paired, ..run }))
            .collect())
    }

    /// The next run in the thread of `last`. It answers what that left open, or else says more.
    /// Nothing is ever approved: interrupts are cancelled, and calls are declined.
    pub async fn follow(&mut self, last: &Run) -> Outcome<Rc<Run>> {
        let follows = Some(last.input["runId"].clone());
        if let Some(run) = self.made.iter().rfind(|it| it.follows == follows) {
            return Ok(run.clone());
        }
        let mut run = self.turn(last, Need::Planned).await?;
        if self.new_failure(&run).is_some() && !self.is_spent() {
            // The turn that failed may have used up an interrupt, so both turns are made again.
            self.keep(Run {
                follows: follows.clone(),
                ..run
            });
            let last = self.make(last.accept, &last.changes, Need::Extra).await?;
            run = self.turn(&last, Need::Extra).await?;
        }
        Ok(self.keep(Run { follows, ..run }))
    }

    async fn turn(&mut self, last: &Run, need: Need) -> Outcome<Run> {
        let skipped = |why: &str| Finding::Skipped(why.into());
        let body = last.answer.body.as_ref();
        let body = body.filter(|it| it.breakdown().is_none() && it.failure.is_none());
        let body = body.ok_or_else(|| skipped("it takes a run that finishes"))?;
        let mut thread = (body.thread.clone()).ok_or_else(|| skipped("the run is too long"))?;

        let cancel = |id: &str| ResumeEntry::new(id.to_owned(), ResumeEntryStatus::Cancelled);
        let entries: Vec<_> = (thread.interrupts().iter().map(|it| cancel(&it.id))).collect();
        let decline = |id: &str| Message::tool(new_id(), "The user declined.", id.to_owned());
        let calls = thread.pending_tool_calls().into_iter();
        let mut messages: Vec<_> = calls.map(|call| decline(&call.id)).collect();
        if !entries.is_empty() {
            messages.clear();
        } else if messages.is_empty() {
            messages.push(Message::user(new_id(), "Now say goodbye, as briefly."));
        }
        let next = (messages.into_iter())
            .try_for_each(|message| thread.push_message(message))
            .and_then(|()| thread.resume_input(new_id(), entries, SystemTime::now()));
        let next = next
            .map_err(Into::into)
            .and_then(|it| self.prober.json(&it));
        let next = next.map_err(|why| skipped(&format!("no client could go on: {why}")))?;

        let mut input = last.input.clone();
        remove(&mut input, &["resume"]);
        for member in ["runId", "messages", "state", "resume"] {
            if let Some(value) = next.get(member) {
                input[member] = value.clone();
            }
        }
        let request = request(Some(SSE), &[], &input, Purpose::Turn(thread.into()), need);
        let answer = self.prober.send(request).await?;
        Ok(Run::new(Some(SSE), &[], input, answer))
    }

    /// Sends what `spoil` makes of an input, which should start no run.
    pub async fn spoil(&mut self, spoil: fn(&mut Value) -> String) -> Outcome<Answer> {
        let request = Request {
            accept: Some(SSE),
            changes: &[],
            body: spoil(&mut self.prober.input(&[])),
            purpose: Purpose::Refusal,
            need: Need::Extra,
        };
        let answer = self.prober.send(request).await?;
        if answer.status >= Some(400) {
            self.round_trip = Some(answer.wait);
        }
        Ok(answer)
    }

    /// How long the server takes to answer when it runs nothing.
    pub async fn round_trip(&mut self) -> Duration {
        if self.round_trip.is_none() {
            let _ = self.spoil(|_| "[]".into()).await;
        }
        self.round_trip.unwrap_or_default()
    }

    /// The plain run in protobuf, or `None` if the server has SSE alone.
    pub async fn protobuf(&mut self) -> Outcome<Option<Rc<Run>>> {
        // Some servers give protobuf only when nothing else is admitted. A client has to list SSE,
        // so a refusal of that second request says nothing.
        for accept in [BOTH, PROTOBUF] {
            let run = self.get(Some(accept), &[], Need::Planned).await?;
            match run.answer.format() {
                Some(Format::Sse) => {}
                None if accept == PROTOBUF => {}
                _ => return (self.confirm(run.accept, &[], Need::Planned).await).map(Some),
            }
        }
        Ok(None)
    }

    /// The run that shows what the server makes of the group's `Accept`.
    pub async fn negotiate(&mut self, group: Group) -> Outcome<Rc<Run>> {
        let shared = self.get(group.accept, group.changes, Need::Planned).await?;
        match self.shortfall(&shared) {
            None => Ok(shared),
            Some(_) => self.confirm(group.accept, &[], Need::Extra).await,
        }
    }

    /// The message of a well-formed RUN_ERROR that the plain run did not have.
    pub fn new_failure<'r>(&self, run: &'r Run) -> Option<&'r str> {
        // An agent has every right to fail when it has nothing to answer.
        let may_fail = self.plain.failure().is_some() || run.changes.contains(&Change::NoMessages);
        run.failure().filter(|_| !may_fail)
    }

    /// A fault that the first run in the same encoding has too is not laid to this one.
    pub fn shortfall(&self, run: &Run) -> Option<Shortfall> {
        let plainly = |text| Some(Shortfall { rule: None, text });
        let Some(body) = &run.answer.body else {
            return plainly(format!("it got {}", run.answer));
        };
        let first = self.first_in(body.format).unwrap_or(body);
        let mut fault = body.breakdown().filter(|_| first.breakdown().is_none());
        if first.notes.fault(Topic::Ids).is_none() {
            fault = fault.or(body.notes.fault(Topic::Ids));
        }
        if let Some(Fault { rule, text, .. }) = fault.cloned() {
            let rule = Some(rule);
            return Some(Shortfall { rule, text });
        }
        if let Some(message) = self.new_failure(run) {
            let message = Excerpt::new(message);
            return plainly(format!(
                "the run failed with {message}, though the plain run did not"
            ));
        }
        if let Some(garbling) = body
            .garbling
            .filter(|_| run.changes.contains(&Change::Text))
        {
            return plainly(format!("the text comes back garbled: {garbling}"));
        }
        if body.version.as_deref() == Some(NEWER_VERSION) && body.version != first.version {
            return plainly(
                "RUN_STARTED repeats the client's `protocolVersion`, and must declare its own"
                    .into(),
            );
        }
        None
    }

    /// The finding for a fault, which depends on the version that the server declares.
    pub fn verdict(&self, fails: Fails, fault: String) -> Finding {
        let plain = self.plain.answer.body.as_ref();
        // If none of its events could be read, its version is not known.
        let is_older = plain.is_some_and(|it| it.version.is_none() && it.events > 0);
        match (fails, is_older) {
            (Fails::Nobody, _) => Finding::Warned(fault),
            (Fails::From1_0, true) => Finding::Warned(format!(
                "{fault}; this would fail, but it declares no `protocolVersion`, so it is older than 1.0"
            )),
            _ => Finding::Failed(fault),
        }
    }

    /// The first plain run in this encoding, or else the first of all.
    fn first_in(&self, format: Format) -> Option<&Body> {
        let plain = self.made.iter().filter(|it| it.changes.is_empty());
        let mut bodies = plain.filter_map(|it| it.answer.body.as_ref());
        (bodies.clone().find(|it| it.format == format)).or(bodies.next())
    }

    fn keep(&mut self, run: Run) -> Rc<Run> {
        let run = Rc::new(run);
        self.made.push(run.clone());
        run
    }
}

impl Run {
    fn new(accept: Option<&'static str>, changes: &[Change], input: Value, answer: Answer) -> Self {
        Self {
            accept,
            changes: changes.into(),
            follows: None,
            is_paired: false,
            is_retry: false,
            is_blamed: false.into(),
            input,
            answer,
        }
    }

    async fn make(
        prober: &mut Prober,
        accept: Option<&'static str>,
        changes: &[Change],
        need: Need,
    ) -> Outcome<Self> {
        let input = prober.input(changes);
        let answer = prober
            .send(request(accept, changes, &input, Purpose::Run, need))
            .await?;
        Ok(Self::new(accept, changes, input, answer))
    }

    /// The message of the RUN_ERROR that ended it.
    pub fn failure(&self) -> Option<&str> {
        self.answer.body.as_ref()?.failure.as_deref()
    }

    pub fn is_resume(&self) -> bool {
        self.input.get("resume").is_some()
    }

    /// Completes "the run …", unless it is the plain one of its encoding.
    pub fn description(&self) -> Option<String> {
        Some(match (&self.changes[..], self.accept) {
            _ if self.follows.is_some() => "that continues a thread".into(),
            _ if self.is_paired => "that was made beside another".into(),
            ([only], _) => format!("with {}", only.what()),
            ([first, second], _) => format!("with {} and {}", first.what(), second.what()),
            ([_, ..], _) => "with an input that tries many things at once".into(),
            ([], Some(SSE | BOTH | PROTOBUF)) => return None,
            ([], Some(accept)) => format!("with `Accept: {accept}`"),
            ([], None) => "with no `Accept`".into(),
        })
    }
}

fn request<'r>(
    accept: Option<&'static str>,
    changes: &'r [Change],
    input: &Value,
    purpose: Purpose,
    need: Need,
) -> Request<'r> {
    Request {
        accept,
        changes,
        body: input.to_string(),
        purpose,
        need,
    }
}
