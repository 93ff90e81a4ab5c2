use std::fmt;

use super::{Entity, Excerpt, Position};

/// Something that was dropped, translated or changed while the stream went on.
///
/// ```
/// use agui_wire::pipeline::Thread;
/// use agui_wire::{Diagnostics, Event, Limits, PatchFault, WarningKind};
///
/// let delta = Event::from_json(r#"{"type":"STATE_DELTA","delta":[{"op":"remove","path":"/tide"}]}"#)?;
/// let mut diagnostics = Diagnostics::new();
/// Thread::new("t", Limits::default()).apply(&delta, &mut diagnostics)?;
///
/// let [warning] = diagnostics.warnings() else { panic!() };
/// assert!(matches!(warning.kind(), WarningKind::PatchFailed { cause: PatchFault::NoValue, .. }));
/// assert!(warning.to_string().starts_with("at /delta/0: skipped the whole patch: there is no value at `/tide`"));
/// # Ok::<(), agui_wire::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub(super) kind: WarningKind,
    pub(super) position: Position,
    pub(super) path: String,
    pub(super) hint: Option<String>,
    pub(super) count: u64,
}

impl Warning {
    /// What happened.
    pub fn kind(&self) -> &WarningKind {
        &self.kind
    }

    /// Where it first happened.
    pub fn position(&self) -> Position {
        self.position
    }

    /// Where in the event, as a JSON Pointer. Empty for the event as a whole.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The likely cure.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }

    /// How often it has happened at this path.
    pub fn count(&self) -> u64 {
        self.count
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.position.introduce(f, None, &self.path)?;
        self.kind.fmt(f)?;
        self.hint.iter().try_for_each(|hint| write!(f, "; {hint}"))
    }
}

/// The subject of a [`Warning`], which has an example. Kinds and their fields may be added, so match
/// with `..`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WarningKind {
    /// An event of an unknown type was dropped.
    #[non_exhaustive]
    UnknownEvent {
        /// Its `type`.
        event_type: Excerpt,
    },
    /// A frame with an unknown envelope field was dropped.
    #[non_exhaustive]
    UnknownFrame {
        /// The number of its field in the envelope.
        field: u32,
    },
    /// A protobuf field that the schema does not have was skipped.
    #[non_exhaustive]
    UnknownField {
        /// Its number.
        field: u32,
    },
    /// A member that the schema does not have was stripped.
    #[non_exhaustive]
    UnknownMember {
        /// Its name.
        member: Excerpt,
    },
    /// Whatever is at the path was stripped, because it is or requires an unknown value.
    #[non_exhaustive]
    UnknownValue {
        /// The unknown value.
        value: Excerpt,
    },
    /// A content part of an unknown kind, or with an unknown source, was dropped from a frame.
    UnknownPart,
    /// A null in an optional member was read as absent.
    NullOptional,
    /// A retired event was translated.
    #[non_exhaustive]
    RetiredEvent {
        /// The type that was sent.
        from: &'static str,
        /// Its successor.
        to: &'static str,
    },
    /// A member of a retired shape has no successor, and was dropped.
    RetiredMember,
    /// A retired `binary` part was translated to a media part.
    BinaryPart,
    /// A retired `binary` part was dropped, because a media part beside it says the same.
    MirroredBinaryPart,
    /// A retired `binary` part was dropped, because no media part can be made of it.
    #[non_exhaustive]
    IncompleteBinaryPart {
        /// The members of which it needs one.
        missing: &'static str,
    },
    /// A success outcome with members of its own gave way to interrupts in an older convention.
    ReplacedOutcome,
    /// A tool's top-level `longRunning` was moved into its metadata.
    MovedToMetadata,
    /// A `[DONE]` line was dropped.
    Done,
    /// SSE lines end in CR or CRLF.
    CarriageReturn,
    /// An SSE line that looks like an event has no `data` field, so it was ignored, as SSE demands.
    IgnoredLine,
    /// Half of a UTF-16 surrogate pair became U+FFFD.
    LoneSurrogate,
    /// An integer was rounded, because the standard binding has only doubles. See
    /// [`Loss::Allow`](crate::codec::Loss::Allow).
    RoundedInteger,
    /// An integer beyond ±2^53 was kept, though other consumers may not keep it. `agui-wire check` says this.
    LongInteger,
    /// An extra member of a patch operation has no field on the binary wire.
    #[non_exhaustive]
    NotCarried {
        /// Its name.
        member: Excerpt,
    },
    /// An event was written that is larger than the official client accepts.
    LargeEvent,
    /// A snake_case key was read as the protocol's camelCase one.
    #[non_exhaustive]
    SnakeCaseKey {
        /// The key as it was sent.
        key: Excerpt,
    },
    /// The peer declares a version that is newer than ours.
    #[non_exhaustive]
    NewerVersion {
        /// What it declares.
        version: Excerpt,
    },
    /// The peer declares a version that is not `MAJOR.MINOR`.
    #[non_exhaustive]
    UnreadableVersion {
        /// What it declares.
        version: Excerpt,
    },
    /// A downgrade dropped something that the pinned older peer does not have.
    #[non_exhaustive]
    Downgraded {
        /// What was dropped.
        lost: &'static str,
        /// The peer's version.
        peer: Excerpt,
    },
    /// `RUN_FINISHED` has another `threadId` or `runId` than its `RUN_STARTED`.
    #[non_exhaustive]
    OtherRunId {
        /// The id in `RUN_STARTED`.
        started: Excerpt,
    },
    /// A patch did not apply, so none of it was applied.
    #[non_exhaustive]
    PatchFailed {
        /// Why.
        cause: PatchFault,
        /// Where in the state or the activity's content.
        pointer: Excerpt,
    },
    /// An event was skipped, because the thread has nothing to apply it to.
    #[non_exhaustive]
    MissingTarget {
        /// What the event names.
        entity: Entity,
    },
    /// An event names a message whose role does not suit it.
    #[non_exhaustive]
    OtherRole {
        /// The message's id.
        id: Excerpt,
        /// Its role, as JSON spells it.
        role: &'static str,
    },
    /// A tool call is started under the id of a call to another tool. That call keeps its name, and
    /// gains the arguments.
    #[non_exhaustive]
    OtherTool {
        /// The call's id.
        id: Excerpt,
        /// The name that it keeps.
        name: Excerpt,
    },
    /// A response that is labelled as protobuf holds SSE, and was read as that.
    MislabelledSse,
}

impl fmt::Display for WarningKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::IncompleteBinaryPart { missing } => {
                write!(f, "dropped a retired `binary` part that has no {missing}")
            }
            Self::UnknownEvent { event_type } => {
                write!(f, "dropped an event of the unknown type {event_type}")
            }
            Self::UnknownFrame { field } => {
                write!(f, "skipped an unknown event (envelope field {field})")
            }
            Self::UnknownField { field } => write!(f, "skipped the unknown field {field}"),
            Self::UnknownMember { member } => write!(f, "stripped the unknown member {member}"),
            Self::UnknownValue { value } => {
                write!(f, "stripped because of the unknown value {value}")
            }
            Self::UnknownPart => f.write_str("dropped a content part of an unknown kind"),
            Self::NullOptional => {
                f.write_str("left out a null; an optional member with no value should be absent")
            }
            Self::RetiredEvent { from, to } => write!(f, "translated the retired {from} to {to}"),
            Self::RetiredMember => {
                f.write_str("dropped a member that the current protocol has no place for")
            }
            Self::BinaryPart => f.write_str("translated a retired `binary` part"),
            Self::MirroredBinaryPart => {
                f.write_str("dropped a retired `binary` part that repeats a media part")
            }
            Self::ReplacedOutcome => f.write_str(
                "dropped what the success outcome said, since the run signalled an interrupt",
            ),
            Self::MovedToMetadata => {
                f.write_str("moved into the tool's `metadata`, where it belongs")
            }
            Self::Done => f.write_str("dropped `[DONE]`, which is not an AG-UI event"),
            Self::CarriageReturn => f.write_str(
                "SSE lines end in CR or CRLF, which the official client cannot read; use LF",
            ),
            Self::IgnoredLine => f.write_str(
                "ignored a line that looks like an event; in SSE it must start with `data: `",
            ),
            Self::LoneSurrogate => f.write_str("replaced half of a surrogate pair with U+FFFD"),
            Self::LongInteger => f.write_str(
                "kept an integer beyond ±2^53, which JavaScript and standard protobuf may not; for those, send it as a string",
            ),
            Self::RoundedInteger => {
                f.write_str("rounded an integer that a double cannot hold; send it as a string")
            }
            Self::NotCarried { member } => write!(
                f,
                "protobuf cannot carry the extra member {member} of a patch operation"
            ),
            Self::LargeEvent => {
                f.write_str("wrote an event above 10 MiB, which the official client refuses")
            }
            Self::SnakeCaseKey { key } => write!(f, "read {key} as its camelCase form"),
            Self::NewerVersion { version } => write!(
                f,
                "the peer speaks the newer version {version}; what 1.0 lacks is stripped"
            ),
            Self::UnreadableVersion { version } => write!(
                f,
                "cannot interpret the version {version}, which is not MAJOR.MINOR; \
                 reading it as 1.0"
            ),
            Self::Downgraded { lost, peer } => write!(
                f,
                "dropped {lost}, as the peer is pinned to {peer}; upgrade it to keep that"
            ),
            Self::OtherRunId { started } => write!(
                f,
                "the run was started with the id {started}, and must finish with the same"
            ),
            Self::PatchFailed { cause, pointer } => {
                write!(f, "skipped the whole patch: {cause} at {pointer}")
            }
            Self::MissingTarget { entity } => write!(
                f,
                "skipped the event, as the thread has no {entity} to take it"
            ),
            Self::OtherRole { id, role } => write!(
                f,
                "the id {id} already belongs to a message with the role `{role}`"
            ),
            Self::OtherTool { id, name } => {
                write!(f, "the id {id} already belongs to a call of {name}")
            }
            Self::MislabelledSse => f.write_str(
                "read SSE from a response that is labelled as protobuf; \
                 label it `text/event-stream`",
            ),
        }
    }
}

impl std::error::Error for WarningKind {}

/// Why a well-formed patch did not apply. See [`Warning`] for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PatchFault {
    /// The operation needs a value that is not there.
    NoValue,
    /// The parent of an added value is absent or a scalar, or the index is out of range.
    NoPlace,
    /// A `test` operation found another value.
    TestFailed,
    /// A value would be moved into itself.
    IntoItself,
    /// An activity's content would no longer be an object.
    NotAnObject,
}

impl fmt::Display for PatchFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoValue => f.write_str("there is no value"),
            Self::NoPlace => f.write_str("there is no place for a value"),
            Self::TestFailed => f.write_str("the test fails"),
            Self::IntoItself => f.write_str("a value would move into itself"),
            Self::NotAnObject => f.write_str("an activity must stay an object"),
        }
    }
}

impl std::error::Error for PatchFault {}

impl WarningKind {
    /// Whether something that the producer said is gone.
    pub(super) fn is_loss(&self) -> bool {
        matches!(
            self,
            Self::UnknownEvent { .. }
                | Self::UnknownFrame { .. }
                | Self::UnknownField { .. }
                | Self::UnknownMember { .. }
                | Self::UnknownValue { .. }
                | Self::UnknownPart
                | Self::IncompleteBinaryPart { .. }
                | Self::LoneSurrogate
                | Self::RoundedInteger
                | Self::NotCarried { .. }
        )
    }

    /// The finding alone, for a strict conversion, which refuses and so changes nothing.
    pub(super) fn cause(&self) -> String {
        match self {
            Self::UnknownEvent { event_type } => format!("unknown event type {event_type}"),
            Self::UnknownFrame { field } => format!("unknown event (envelope field {field})"),
            Self::UnknownField { field } => format!("unknown field {field}"),
            Self::UnknownMember { member } => format!("unknown member {member}"),
            Self::NotCarried { member } => format!("extra member {member} of a patch operation"),
            Self::UnknownValue { value } => format!("unknown value {value}"),
            Self::UnknownPart => "a content part of an unknown kind".to_owned(),
            Self::IncompleteBinaryPart { missing } => {
                format!("a retired `binary` part with no {missing}")
            }
            Self::LoneSurrogate => "half of a surrogate pair".to_owned(),
            Self::RoundedInteger => "an integer that a double cannot hold".to_owned(),
            other => other.to_string(),
        }
    }
}
