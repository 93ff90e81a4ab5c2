//! The runs that have been made. Each is made once, however many checks look at it.

use std::rc::Rc;
use std::time::SystemTime;

use agui_wire::Excerpt;
use agui_wire::client::new_id;
use agui_wire::codec::Format;
use agui_wire::event::{Message, ResumeEntry, ResumeEntryStatus};
use serde_json::Value;

use super::Outcome;
use super::body::Body;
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
    /// The first is the plain run in SSE.
    made: Vec<Rc<Run>>,
}

impl Runs {
    pub async fn start(mut prober: Prober) -> Result<Self> {
        let (accept, input) = (Some(SSE), prober.input(&[]));
        let answer = (prober.first(request(accept, &[], &input, Purpose::Run))).await?;
        let plain = Run::new(accept, &[], input, answer);
        let made = vec![plain.into()];
        Ok(Self { prober, made })
    }

    pub fn all(&self) -> &[Rc<Run>] {
        &self.made
    }

    pub fn plain(&self) -> Rc<Run> {
        self.made[0].clone()
    }

    /// The run with this `Accept` and these changes.
    pub async fn get(
        &mut self,
        accept: Option<&'static str>,
        changes: &[Change],
    ) -> Outcome<Rc<Run>> {
        let mut made = self.made.iter().filter(|it| {
            // What went wrong beside another run says nothing of the request itself.
            it.follows.is_none() && !(it.is_paired && self.shortfall(it).is_some())
        });
        match made.find(|it| it.accept == accept && it.changes == changes) {
            Some(run) => Ok(run.clone()),
            None => self.make(accept, changes).await,
        }
    }

    pub async fn make(
        &mut self,
        accept: Option<&'static str>,
        changes: &[Change],
    ) -> Outcome<Rc<Run>> {
        let run = Run::make(&mut self.prober, accept, changes).await?;
        Ok(self.keep(run))
    }

    /// Two plain runs at once, in two threads. One that the server puts off or refuses is left out,
    /// since it may serve only one at a time.
    pub async fn pair(&mut self, accepts: [&'static str; 2]) -> Outcome<Vec<Rc<Run>>> {
        if !self.prober.has_new_threads() {
            return Err(Finding::Skipped("`--input` has only one thread".into()));
        }
        let [first, second] = accepts.map(|accept| {
            let mut prober = self.prober.clone();
            async move { Run::make(&mut prober, Some(accept), &[]).await }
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
        if let Some(run) = self.made.iter().find(|it| it.follows == follows) {
            return Ok(run.clone());
        }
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
        let request = request(Some(SSE), &[], &input, Purpose::Turn(thread.into()));
        let answer = self.prober.send(request).await?;
        let run = Run::new(Some(SSE), &[], input, answer);
        Ok(self.keep(Run { follows, ..run }))
    }

    /// Sends what `spoil` makes of an input, which should start no run.
    pub async fn spoil(&mut self, spoil: fn(&mut Value) -> String) -> Outcome<Answer> {
        let request = Request {
            accept: Some(SSE),
            changes: &[],
            body: spoil(&mut self.prober.input(&[])),
            purpose: Purpose::Refusal,
        };
        self.prober.send(request).await
    }

    /// The plain run in protobuf, or `None` if the server has SSE alone.
    pub async fn protobuf(&mut self) -> Outcome<Option<Rc<Run>>> {
        // Some servers give protobuf only when nothing else is admitted. A client has to list SSE,
        // so a refusal of that second request says nothing.
        for accept in [BOTH, PROTOBUF] {
            let run = self.get(Some(accept), &[]).await?;
            match run.answer.format() {
                Some(Format::Sse) => {}
                None if accept == PROTOBUF => {}
                _ => return Ok(Some(run)),
            }
        }
        Ok(None)
    }

    /// The run that shows what the server makes of the group's `Accept`.
    pub async fn negotiate(&mut self, group: Group) -> Outcome<Rc<Run>> {
        let shared = self.get(group.accept, group.changes).await?;
        match self.shortfall(&shared) {
            None => Ok(shared),
            Some(_) => self.get(group.accept, &[]).await,
        }
    }

    /// The run that shows what the server makes of one of the group's changes.
    ///
    /// If their shared run went wrong, the changes are added one at a time, and each that spoils
    /// the run is left out again. So a fault that takes several of them is found too.
    pub async fn sift(&mut self, group: Group, wanted: Change) -> Outcome<Rc<Run>> {
        let shared = self.get(group.accept, group.changes).await?;
        if self.shortfall(&shared).is_none() {
            return Ok(shared);
        }
        let mut kept = Vec::new();
        for &change in group.changes {
            if let Some(needed) = change.needs().iter().find(|it| !kept.contains(*it)) {
                if change == wanted {
                    let why = format!("it takes a sound run with {}", needed.what());
                    return Err(Finding::Skipped(why));
                }
                continue;
            }
            kept.push(change);
            let run = self.get(Some(SSE), &kept).await?;
            if change == wanted {
                return Ok(run);
            }
            if self.shortfall(&run).is_some() {
                kept.pop();
            }
        }
        unreachable!("a check names a change of its own group")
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
        // An agent has every right to fail when it has nothing to answer.
        if let (Some(message), None) = (&body.failure, &first.failure)
            && !run.changes.contains(&Change::NoMessages)
        {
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
        let plain = self.made[0].answer.body.as_ref();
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
            input,
            answer,
        }
    }

    async fn make(
        prober: &mut Prober,
        accept: Option<&'static str>,
        changes: &[Change],
    ) -> Outcome<Self> {
        let input = prober.input(changes);
        let answer = prober
            .send(request(accept, changes, &input, Purpose::Run))
            .await?;
        Ok(Self::new(accept, changes, input, answer))
    }

    pub fn is_resume(&self) -> bool {
        self.input.get("resume").is_some()
    }

    /// Completes "the run …", unless it is the plain one of its encoding.
    pub fn description(&self) -> Option<String> {
        Some(match (&self.changes[..], self.accept) {
            _ if self.follows.is_some() => "that continues a thread".into(),
            _ if self.is_paired => "that was made beside another".into(),
            // The runs that look for a cause add one change at a time, with the plain `Accept`.
            ([first, second], accept) if accept != Some(SSE) => {
                format!("with {} and {}", first.what(), second.what())
            }
            ([_, _, ..], accept) if accept != Some(SSE) => {
                "with an input that tries many things at once".into()
            }
            ([.., last], _) => format!("with {}", last.what()),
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
) -> Request<'r> {
    Request {
        accept,
        changes,
        body: input.to_string(),
        purpose,
    }
}
