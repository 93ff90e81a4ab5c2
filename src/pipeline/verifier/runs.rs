//! The beginnings and ends of runs.

use super::ids::EventRef;
use crate::event::RunFinishedOutcome;
use crate::{Error, ErrorKind, Event, Excerpt, Violation};

/// How a run ended. A stream that was rejected or cut off has an [`Error`] instead.
///
/// [`Pipeline::finish`](crate::pipeline::Pipeline::finish) gives it, as in the example of the
/// [module](crate::pipeline).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// `RUN_FINISHED` with the outcome `success`, or none.
    Success,
    /// `RUN_FINISHED` with the outcome `interrupt`: the agent waits for answers.
    Interrupt,
    /// `RUN_FINISHED` with the outcome `cancelled`: neither success nor failure.
    Cancelled,
    /// `RUN_ERROR`: the agent says that the run failed.
    #[non_exhaustive]
    Failed {
        /// The event's `message`.
        message: String,
        /// The event's `code`.
        code: Option<String>,
    },
}

#[derive(Clone, Debug, Default)]
pub(super) enum Runs {
    #[default]
    NoneYet,
    /// A run may be open whose start was not seen.
    Joined,
    Open {
        thread_id: String,
        run_id: String,
    },
    Ended(Ending, EventRef),
}

impl Runs {
    #[inline]
    pub fn open_ids(&self) -> Option<(&str, &str)> {
        match self {
            Self::Open { thread_id, run_id } => Some((thread_id, run_id)),
            _ => None,
        }
    }

    pub fn ending(&self) -> Result<Ending, Error> {
        match self {
            Self::NoneYet => Err(ErrorKind::NoRun.into()),
            Self::Joined => Err(Error::truncated(
                "the run that was joined, before RUN_FINISHED or RUN_ERROR",
            )),
            Self::Open { run_id, .. } => Err(Error::truncated(format!(
                "the run {}, before RUN_FINISHED or RUN_ERROR",
                Excerpt::new(run_id)
            ))),
            Self::Ended(ending, _) => Ok(ending.clone()),
        }
    }

    #[inline]
    pub fn check(&self, event: &Event<'_>) -> Result<(), Error> {
        match (self, event) {
            (Self::Open { .. }, Event::RunStarted(_))
            | (Self::Ended(Ending::Failed { .. }, _), Event::RunError(_)) => Err(self.refusal()),
            (Self::Open { .. } | Self::Joined, _)
            | (_, Event::RunStarted(_) | Event::RunError(_)) => Ok(()),
            _ => Err(self.refusal()),
        }
    }

    #[cold]
    fn refusal(&self) -> Error {
        let (violation, hint) = match self {
            Self::NoneYet | Self::Joined => (
                Violation::BeforeRun,
                "a run cannot be joined midway, so send or read it from its start".to_owned(),
            ),
            Self::Open { run_id, .. } => (
                Violation::RunInsideRun { run_id: Excerpt::new(run_id) },
                "end it with RUN_FINISHED or RUN_ERROR first; a nested agent is announced with SUBAGENT_STARTED".to_owned(),
            ),
            Self::Ended(_, at) => (
                Violation::AfterRun,
                format!("{at} ended it, and the next begins with RUN_STARTED"),
            ),
        };
        Error::from(violation).with_hint(hint)
    }

    /// Takes note of an accepted event.
    #[inline]
    pub fn apply(&mut self, event: &Event<'_>, at: EventRef) {
        if Self::starts_or_ends(event) {
            self.start_or_end(event, at);
        }
    }

    #[inline]
    pub fn starts_or_ends(event: &Event<'_>) -> bool {
        matches!(
            event,
            Event::RunStarted(_) | Event::RunFinished(_) | Event::RunError(_)
        )
    }

    fn start_or_end(&mut self, event: &Event<'_>, at: EventRef) {
        *self = match event {
            Event::RunStarted(run) => Self::Open {
                thread_id: run.thread_id.to_string(),
                run_id: run.run_id.to_string(),
            },
            Event::RunFinished(run) => {
                let ending = match run.outcome {
                    None | Some(RunFinishedOutcome::Success(_)) => Ending::Success,
                    Some(RunFinishedOutcome::Interrupt(_)) => Ending::Interrupt,
                    Some(RunFinishedOutcome::Cancelled(_)) => Ending::Cancelled,
                };
                Self::Ended(ending, at)
            }
            Event::RunError(error) => {
                let message = error.message.to_string();
                let code = error.code.as_deref().map(str::to_owned);
                Self::Ended(Ending::Failed { message, code }, at)
            }
            _ => return,
        };
    }
}
