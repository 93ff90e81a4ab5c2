use std::fmt;

use super::Excerpt;

/// A sound event in a place where the protocol does not allow it, or an input that a thread may not
/// send yet.
///
/// ```
/// use agui_wire::pipeline::Verifier;
/// use agui_wire::{EntityKind, ErrorKind, Event, Violation};
///
/// let mut verifier = Verifier::default();
/// verifier.verify(&Event::run_started("t", "r"))?;
/// let error = verifier.verify(&Event::tool_call_end("c1")).unwrap_err();
///
/// let ErrorKind::Violation(Violation::NotOpen { entity, .. }) = error.kind() else { panic!() };
/// assert_eq!((entity.kind(), entity.id().as_str()), (EntityKind::ToolCall, "c1"));
/// assert_eq!(error.position().event(), Some(2));
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Violation {
    /// The stream began with something other than a run.
    BeforeRun,
    /// A run was started inside another.
    #[non_exhaustive]
    RunInsideRun {
        /// The id of the open run.
        run_id: Excerpt,
    },
    /// The event follows the end of a run.
    AfterRun,
    /// The run finished while something was open.
    #[non_exhaustive]
    StillOpen {
        /// The oldest thing that is open.
        entity: Entity,
    },
    /// Something was opened while it was open.
    #[non_exhaustive]
    AlreadyOpen {
        /// What was opened.
        entity: Entity,
    },
    /// Something was continued or ended while it was not open.
    #[non_exhaustive]
    NotOpen {
        /// What the event names.
        entity: Entity,
    },
    /// An item was sent partly as chunks, and partly as start, content and end events.
    #[non_exhaustive]
    MixedForms {
        /// The item.
        entity: Entity,
    },
    /// An event's `subagentRunId` is not that of what it continues or belongs to.
    #[non_exhaustive]
    WrongOwner {
        /// What has the owner.
        entity: Entity,
        /// Its subagent, or `None` for the parent agent.
        owner: Option<Excerpt>,
        /// The one that the event implies.
        claimed: Option<Excerpt>,
    },
    /// A subagent was announced twice in one run.
    #[non_exhaustive]
    SubagentRestarted {
        /// Its `subagentRunId`.
        id: Excerpt,
    },
    /// A subagent names a parent that was never announced.
    #[non_exhaustive]
    UnknownParent {
        /// The `parentSubagentRunId`.
        id: Excerpt,
    },
    /// A chunk that continues nothing lacks a member that a first chunk needs.
    #[non_exhaustive]
    IncompleteFirstChunk {
        /// The member that it lacks.
        member: &'static str,
    },
    /// A chunk with no id and no `subagentRunId` could continue several items.
    AmbiguousChunk,
    /// A chunk contradicts the first chunk of its item.
    #[non_exhaustive]
    ConflictingChunk {
        /// The item.
        entity: Entity,
        /// The member that differs.
        member: &'static str,
    },
    /// The next run's input has no tool message for a call.
    #[non_exhaustive]
    UnansweredCall {
        /// The call's id.
        id: Excerpt,
    },
    /// The next run's input has no entry for an interrupt.
    #[non_exhaustive]
    UnansweredInterrupt {
        /// The interrupt's id.
        id: Excerpt,
    },
    /// A resume entry names no open interrupt.
    #[non_exhaustive]
    UnknownInterrupt {
        /// The id in the entry.
        id: Excerpt,
    },
    /// Two resume entries name one interrupt.
    #[non_exhaustive]
    InterruptAnsweredTwice {
        /// The interrupt's id.
        id: Excerpt,
    },
    /// A resume entry resolves an expired interrupt.
    #[non_exhaustive]
    ExpiredInterrupt {
        /// The interrupt's id.
        id: Excerpt,
    },
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BeforeRun => f.write_str("a stream must begin with RUN_STARTED or RUN_ERROR"),
            Self::RunInsideRun { run_id } => write!(f, "the run {run_id} is still open"),
            Self::AfterRun => f.write_str("the run has already ended"),
            Self::StillOpen { entity } => {
                write!(f, "the run cannot finish while the {entity} is open")
            }
            Self::AlreadyOpen { entity } => write!(f, "the {entity} is already open"),
            Self::NotOpen { entity } => write!(f, "the {entity} is not open"),
            Self::MixedForms { entity } => {
                write!(f, "the {entity} mixes chunks with explicit events")
            }
            Self::WrongOwner {
                entity,
                owner,
                claimed,
            } => write!(
                f,
                "the {entity} belongs to {}, not to {}",
                Owner(owner),
                Owner(claimed)
            ),
            Self::SubagentRestarted { id } => {
                write!(f, "the subagent {id} has already been started in this run")
            }
            Self::UnknownParent { id } => write!(
                f,
                "the parent subagent {id} has not been started in this run"
            ),
            Self::IncompleteFirstChunk { member } => {
                write!(f, "the first chunk of an item must have `{member}`")
            }
            Self::AmbiguousChunk => {
                f.write_str("the chunk could continue the open item of several subagents")
            }
            Self::ConflictingChunk { entity, member } => write!(
                f,
                "`{member}` differs from that in the first chunk of the {entity}"
            ),
            Self::UnansweredCall { id } => write!(f, "the tool call {id} has no answer"),
            Self::UnansweredInterrupt { id } => {
                write!(f, "the interrupt {id} is neither resolved nor cancelled")
            }
            Self::UnknownInterrupt { id } => write!(f, "the last run has no interrupt {id}"),
            Self::InterruptAnsweredTwice { id } => {
                write!(f, "the interrupt {id} is answered twice")
            }
            Self::ExpiredInterrupt { id } => write!(
                f,
                "the interrupt {id} has expired, and can only be cancelled"
            ),
        }
    }
}

impl std::error::Error for Violation {}

/// Something that events name by an id. See [`Violation`] for an example.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Entity {
    kind: EntityKind,
    id: Excerpt,
}

impl Entity {
    pub(crate) fn new(kind: EntityKind, id: &str) -> Self {
        let id = Excerpt::new(id);
        Self { kind, id }
    }

    /// What it is.
    pub fn kind(&self) -> EntityKind {
        self.kind
    }

    /// Its id, or the name of a step.
    pub fn id(&self) -> &Excerpt {
        &self.id
    }
}

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.id)
    }
}

/// The kinds of [`Entity`]. Each has its own ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EntityKind {
    /// A text message, or a tool's result.
    Message,
    /// A tool call.
    ToolCall,
    /// A reasoning message.
    ReasoningMessage,
    /// What lies between `REASONING_START` and `REASONING_END`.
    ReasoningSpan,
    /// An activity message.
    Activity,
    /// One invocation of a subagent.
    Subagent,
    /// A step.
    Step,
}

impl EntityKind {
    /// The member by which an event names one.
    pub(crate) fn id_member(self) -> &'static str {
        match self {
            Self::ToolCall => "toolCallId",
            Self::Subagent => "subagentRunId",
            Self::Step => "stepName",
            _ => "messageId",
        }
    }
}

impl fmt::Display for EntityKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Message => "message",
            Self::ToolCall => "tool call",
            Self::ReasoningMessage => "reasoning message",
            Self::ReasoningSpan => "reasoning span",
            Self::Activity => "activity",
            Self::Subagent => "subagent",
            Self::Step => "step",
        })
    }
}

struct Owner<'o>(&'o Option<Excerpt>);

impl fmt::Display for Owner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(id) => write!(f, "the subagent {id}"),
            None => f.write_str("the parent agent"),
        }
    }
}
