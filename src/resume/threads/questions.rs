//! A thread's interrupts. Only an open one can be answered, so whatever is forgotten is refused.

use serde::{Deserialize, Serialize};

use super::input::Answers;

#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Questions {
    pub(super) open: Vec<Question>,
    /// The `on_interrupt` events that asked them, if they were asked in LangGraph's own convention.
    pub(super) signals: Vec<String>,
    pub(super) last_answer: Option<Answer>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Question {
    pub(super) id: String,
    /// The JSON text of the interrupt.
    pub(super) json: String,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Answer {
    pub(super) run_id: String,
    pub(super) ids: Vec<String>,
    /// Whether its run failed and none has finished since, so that it may be repeated on purpose.
    pub(super) may_be_retried: bool,
}

/// An answer's question is not open. This has the answer that it got, if that is still known.
pub(super) struct NotOpen(pub(super) Option<Answer>);

impl Questions {
    /// Closes the questions that a run answers, all or none. `retry_of` is the `runId` of a failed
    /// run whose answer it repeats on purpose.
    pub(super) fn consume(
        &mut self,
        answers: &Answers,
        run_id: &str,
        retry_of: Option<&[u8]>,
    ) -> Result<(), NotOpen> {
        let retried = (self.last_answer.iter())
            .filter(|it| it.may_be_retried && Some(it.run_id.as_bytes()) == retry_of)
            .flat_map(|it| &it.ids);
        let available = self.open.iter().map(|it| &it.id).chain(retried);
        let available: std::collections::BTreeSet<_> = available.collect();
        let closed = answers.ids.iter().find(|id| !available.contains(id));
        if closed.is_some() || available.is_empty() {
            let is_known = |it: &Answer| closed.is_none_or(|id| it.ids.contains(id));
            return Err(NotOpen(self.last_answer.clone().filter(is_known)));
        }
        let ids: Vec<_> = match answers.has_unnamed {
            true => available.into_iter().cloned().collect(),
            false => answers.ids.clone(),
        };
        self.open
            .retain(|it| !answers.has_unnamed && !ids.contains(&it.id));
        self.last_answer = Some(Answer {
            run_id: run_id.into(),
            ids,
            may_be_retried: false,
        });
        Ok(())
    }

    /// A run has finished, and leaves only these open.
    pub(super) fn replace(&mut self, open: Vec<Question>, signals: Vec<String>) {
        (self.open, self.signals) = (open, signals);
        self.allow_retry(false);
    }

    pub(super) fn allow_retry(&mut self, is_allowed: bool) {
        if let Some(answer) = &mut self.last_answer {
            answer.may_be_retried = is_allowed;
        }
    }
}
