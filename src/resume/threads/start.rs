//! Starts a run on its thread, in one change that comes before the agent is called.

use std::sync::Arc;

use http::header::ACCEPT;
use http::{HeaderMap, HeaderName, StatusCode};

use super::draft::{Draft, Failure, until_unchanged};
use super::plan::Plan;
use super::questions::NotOpen;
use super::record::{self, INPUT, Live};
use super::{Input, Named, Turn, former, unfinished};
use crate::http::headers::elements;
use crate::resume::store::documents::now;
use crate::resume::store::{Handle, Ids};
use crate::resume::{Runs, User};
use crate::server::Problem;

/// The request header that names a failed run, whose answers may then be given once more.
const RETRY_OF: HeaderName = HeaderName::from_static("agui-retry-of");

/// A new run, as far as its thread is concerned.
pub(in crate::resume) struct Applicant<'a> {
    pub(in crate::resume) runs: &'a Arc<Runs>,
    pub(in crate::resume) handle: Handle,
    pub(in crate::resume) user: &'a User,
    pub(in crate::resume) agent_path: &'a str,
    pub(in crate::resume) headers: &'a HeaderMap,
    pub(in crate::resume) ids: &'a Ids,
    pub(in crate::resume) input: &'a Input,
}

pub(in crate::resume) struct Refusal {
    pub(in crate::resume) problem: Problem,
    /// It is the `code` of the problem, and its cause in the metrics.
    pub(in crate::resume) code: &'static str,
    /// The live run and its `runId`, if that is in the way. It may be about to end.
    pub(in crate::resume) live: Option<(Handle, String)>,
}

impl Applicant<'_> {
    pub(in crate::resume) async fn start(&self) -> Result<Result<Turn, Refusal>, Problem> {
        match until_unchanged(|| self.attempt()).await {
            Ok(started) => Ok(started),
            Err(Failure::Store(error)) => Err(error.into()),
            Err(_) => {
                tracing::error!("refused a run: the store of threads is full");
                let detail = "the store has no room for this turn; nothing that it holds is lost";
                Ok(Err(Refusal::no_room("store_full", detail.into())))
            }
        }
    }

    async fn attempt(&self) -> Result<Result<Turn, Refusal>, Failure> {
        let (options, answers) = (&self.runs.options, &self.input.answers);
        let named = Named::new(self.user, self.agent_path, &self.ids.thread_id);
        let mut draft = Draft::open(self.runs, &named).await?;
        let (before, seen) = (draft.head.questions.clone(), seen_version(self.headers));
        let consumed = self.consume(&mut draft, &named).await?;
        if let Some(live) = &draft.head.live {
            let refusal = match consumed {
                Err(closed @ NotOpen(Some(_))) => closed.into(),
                _ => Refusal::busy(&live.run_id),
            };
            let live = Some((live.handle, live.run_id.clone()));
            return Ok(Err(Refusal { live, ..refusal }));
        }
        if let Err(closed) = consumed {
            return Ok(Err(closed.into()));
        }
        let (is_new, version) = (draft.head.is_new(), draft.head.version);
        if !is_new && seen.is_some_and(|seen| seen != version) {
            return Ok(Err(Refusal::behind()));
        }
        let (plan, shares_a_message) = Plan::of(&draft, self.input, seen.is_some()).await?;
        // With no id, the repeat of an answer would be taken for an answer to the question after it.
        let latest = draft.head.latest.as_ref().map(|it| &it.run_id);
        let last_answer = (before.last_answer.clone()).filter(|it| Some(&it.run_id) == latest);
        if answers.has_unnamed
            && shares_a_message
            && !(plan.sight.is_current || before.open.is_empty() || last_answer.is_none())
        {
            return Ok(Err(NotOpen(last_answer).into()));
        }

        let (plan, quota) = (record::encode(&plan), options.thread_bytes_per_user());
        if draft.user_bytes.saturating_add(plan.len() as u64) > quota {
            let detail =
                format!("this user's threads are at the limit of {quota} bytes; delete some");
            return Ok(Err(Refusal::no_room("thread_quota", detail)));
        }
        // A version follows the clock, so that those of a deleted thread do not come again.
        let version = now().max(version + 1);
        draft.set(INPUT, Some(plan));
        draft.head.live = Some(Live {
            handle: self.handle,
            run_id: self.ids.run_id.clone(),
            version,
            answered: (!answers.is_empty()).then_some(before),
        });
        draft.commit(Some(options.max_total_bytes)).await?;
        let known_version = (is_new || seen.is_some()).then_some(version);
        let mut turn = Turn::new(&draft, self.handle, known_version);
        turn.open_calls = unfinished::left_open(self.input, &draft.head);
        Ok(Ok(turn))
    }

    async fn consume(
        &self,
        draft: &mut Draft,
        named: &Named<'_>,
    ) -> Result<Result<(), NotOpen>, Failure> {
        let answers = &self.input.answers;
        if answers.is_empty() {
            return Ok(Ok(()));
        }
        former::recall_answer(draft, named, &answers.ids).await?;
        let retry_of = self.headers.get(RETRY_OF).map(|it| it.as_bytes());
        Ok((draft.head.questions).consume(answers, &self.ids.run_id, retry_of))
    }
}

/// The version of the thread that a client says it saw. It is a parameter in `Accept`, since that
/// needs no leave from CORS and changes nothing for an agent.
fn seen_version(headers: &HeaderMap) -> Option<u64> {
    let seen = elements(headers, ACCEPT).find_map(|it| it.parameter("seen"))?;
    Some(seen.parse().unwrap_or(0))
}

impl Refusal {
    fn busy(run_id: &str) -> Self {
        let detail = "another run is live on this thread; connect to follow it, or cancel it";
        Self::conflict("thread_busy", detail, Some(run_id))
    }

    fn behind() -> Self {
        let detail =
            "the thread has changed since this client saw it; connect, and send the message again";
        Self::conflict("thread_changed", detail, None)
    }

    pub(in crate::resume) fn no_room(code: &'static str, detail: String) -> Self {
        Self::of(Problem::new(StatusCode::INSUFFICIENT_STORAGE, detail), code)
    }

    fn conflict(code: &'static str, detail: &str, run_id: Option<&str>) -> Self {
        let mut problem = Problem::new(StatusCode::CONFLICT, detail);
        (problem.extensions).extend(run_id.map(|id| ("runId", id.to_owned())));
        Self::of(problem, code)
    }

    fn of(mut problem: Problem, code: &'static str) -> Self {
        problem.extensions.push(("code", code.into()));
        let live = None;
        Self {
            problem,
            code,
            live,
        }
    }
}

impl From<NotOpen> for Refusal {
    fn from(NotOpen(answer): NotOpen) -> Self {
        let Some(answer) = answer else {
            let detail = "this question is no longer open, so nothing was done; ask again";
            return Self::conflict("interrupt_not_open", detail, None);
        };
        let detail = match answer.may_be_retried {
            true => {
                "another run has answered this interrupt and failed, and may have acted; ask again, or to repeat the answer send its runId in the header Agui-Retry-Of"
            }
            false => {
                "another run has answered this interrupt; connect to the thread to read it, or ask again"
            }
        };
        Self::conflict("interrupt_answered", detail, Some(&answer.run_id))
    }
}
