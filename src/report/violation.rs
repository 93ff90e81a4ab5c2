use std::fmt;

use super::Excerpt;

/// A sound event in a place where the protocol does not allow it, or an input that a thread may not
/// send yet.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Violation {
    /// The stream began with something other than a run.
    #[error("a stream must begin with RUN_STARTED or RUN_ERROR")]
    BeforeRun,
    /// A run was started inside the run with this id.
    #[error("the run {0} is still open")]
    RunInsideRun(Excerpt),
    /// The event follows the end of a run.
    #[error("the run has already ended")]
    AfterRun,
    /// The run finished while this was open.
    #[error("the run cannot finish while the {0} is open")]
    StillOpen(Entity),
    /// This was opened while it was open.
    #[error("the {0} is already open")]
    AlreadyOpen(Entity),
    /// This was continued or ended while it was not open.
    #[error("the {0} is not open")]
    NotOpen(Entity),
    /// This was sent partly as chunks, and partly as start, content and end events.
    #[error("the {0} mixes chunks with explicit events")]
    MixedForms(Entity),
    /// An event's `subagentRunId` is not that of what it continues or belongs to.
    #[error("the {entity} belongs to {}, not to {}", Owner(.owner), Owner(.claimed))]
    #[non_exhaustive]
    WrongOwner {
        /// What has the owner.
        entity: Entity,
        /// Its subagent, or `None` for the parent agent.
        owner: Option<Excerpt>,
        /// The one that the event implies.
        claimed: Option<Excerpt>,
    },
    /// The subagent with this id was announced twice in one run.
    #[error("the subagent {0} has already been started in this run")]
    SubagentRestarted(Excerpt),
    /// A subagent names this parent, which was never announced.
    #[error("the parent subagent {0} has not been started in this run")]
    UnknownParent(Excerpt),
    /// A chunk that continues nothing lacks this member.
    #[error("the first chunk of an item must have `{0}`")]
    IncompleteFirstChunk(&'static str),
    /// A chunk with no id and no `subagentRunId` could continue several items.
    #[error("the chunk could continue the open item of several subagents")]
    AmbiguousChunk,
    /// A chunk contradicts the first chunk of its item.
    #[error("`{member}` differs from that in the first chunk of the {entity}")]
    #[non_exhaustive]
    ConflictingChunk {
        /// The item.
        entity: Entity,
        /// The member that differs.
        member: &'static str,
    },
    /// The next run's input has no tool message for the call with this id.
    #[error("the tool call {0} has no answer")]
    UnansweredCall(Excerpt),
    /// The next run's input has no entry for the interrupt with this id.
    #[error("the interrupt {0} is neither resolved nor cancelled")]
    UnansweredInterrupt(Excerpt),
    /// A resume entry names this id, which no open interrupt has.
    #[error("the last run has no interrupt {0}")]
    UnknownInterrupt(Excerpt),
    /// Two resume entries name this id.
    #[error("the interrupt {0} is answered twice")]
    InterruptAnsweredTwice(Excerpt),
    /// A resume entry resolves the expired interrupt with this id.
    #[error("the interrupt {0} has expired, and can only be cancelled")]
    ExpiredInterrupt(Excerpt),
}

/// Something that events name by an id.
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
