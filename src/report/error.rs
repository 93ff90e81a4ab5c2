use std::fmt;

use super::excerpt::Escaped;
use super::{Excerpt, Path, Position, Violation, WarningKind};
use crate::limits::{Limit, Limits};

/// Why input was refused, with the event, its position, the path inside it and a cure if one is known.
///
/// ```
/// let error = agui_wire::Event::from_json(r#"{"type":"STEP_STARTED","stepName":7}"#).unwrap_err();
/// assert_eq!((error.event_type(), error.path()), (Some("STEP_STARTED"), "/stepName"));
/// assert!(error.to_string().ends_with("expected a string, found the number `7`"));
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    position: Position,
    event_type: Option<&'static str>,
    path: String,
    hint: Option<String>,
    is_repairable: bool,
}

/// The cause of an [`Error`].
///
/// Kinds and their fields may be added, so match with `..`. Text is for people, and may change.
///
/// ```
/// use agui_wire::{ErrorKind, Event};
///
/// let error = Event::from_json(r#"{"type":"STEP_STARTED","step_name":"plan"}"#).unwrap_err();
/// assert!(matches!(error.kind(), ErrorKind::MissingMember { member: "stepName", .. }));
/// assert!(error.hint().is_some_and(|hint| hint.contains("step_name")));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input ended too early. What came before it was sound.
    #[non_exhaustive]
    Truncated {
        /// What was being read.
        inside: String,
    },
    /// The input ended before any run began. This counts as truncation.
    NoRun,
    /// An event is out of order.
    Violation(Violation),
    /// A [`Middleware`](crate::pipeline::Middleware) or the application refused an event. See
    /// [`Error::refused`].
    #[non_exhaustive]
    Refused {
        /// Why.
        reason: String,
    },
    /// Text or a protobuf string is not UTF-8.
    InvalidUtf8,
    /// The text is not JSON.
    #[non_exhaustive]
    InvalidJson {
        /// What is wrong with it.
        problem: String,
    },
    /// The bytes are not a protobuf `Event`.
    #[non_exhaustive]
    InvalidProtobuf {
        /// What is wrong with them.
        problem: String,
        /// The `EventType` numbers of the envelope's field and of `base_event`, if they disagree.
        event_types: Option<[i32; 2]>,
    },
    /// A required member is absent.
    #[non_exhaustive]
    MissingMember {
        /// Its name.
        member: &'static str,
    },
    /// A known member has a value that the schema does not allow.
    #[non_exhaustive]
    InvalidValue {
        /// What the schema allows.
        expected: String,
        /// What was there.
        found: String,
    },
    /// A `[DONE]` line, which belongs to other protocols.
    Done,
    /// One of the [`Limits`] was passed.
    #[non_exhaustive]
    LimitExceeded {
        /// Which one.
        limit: Limit,
        /// Its value.
        max: usize,
    },
    /// A strict conversion met something that a stream reader would pass with this warning, such
    /// as an unknown event or member.
    Strict(WarningKind),
    /// The standard binding cannot carry a part of the event, and would lose it with this warning.
    /// See [`Loss`](crate::codec::Loss).
    Unrepresentable(WarningKind),
    /// A Rust value and a JSON value do not fit each other.
    #[non_exhaustive]
    Conversion {
        /// How they differ.
        problem: String,
    },
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Truncated { inside } => write!(f, "truncated: the input ends inside {inside}"),
            Self::NoRun => f.write_str("truncated: the input ends before RUN_STARTED"),
            Self::Violation(inner) => inner.fmt(f),
            Self::Refused { reason } => write!(f, "{}", Escaped(reason)),
            Self::InvalidUtf8 => f.write_str("invalid UTF-8"),
            Self::InvalidJson { problem } => write!(f, "invalid JSON: {problem}"),
            Self::InvalidProtobuf { problem, .. } => write!(f, "malformed frame: {problem}"),
            Self::MissingMember { member } => {
                write!(f, "the required member `{member}` is missing")
            }
            Self::InvalidValue { expected, found } => {
                write!(f, "expected {expected}, found {found}")
            }
            Self::Done => f.write_str("`[DONE]` is not an AG-UI event"),
            Self::LimitExceeded { limit, max } => write!(f, "over the limit of {max} {limit}"),
            Self::Strict(inner) => write!(f, "{}", inner.cause()),
            Self::Unrepresentable(inner) => {
                write!(f, "protobuf cannot carry this: {}", inner.cause())
            }
            Self::Conversion { problem } => write!(f, "{}", Escaped(problem)),
        }
    }
}

impl std::error::Error for ErrorKind {}

impl Error {
    /// The error with which a [`Middleware`](crate::pipeline::Middleware), or the application that
    /// takes a pipeline's events, rejects a stream. The pipeline adds the position.
    pub fn refused(reason: impl fmt::Display) -> Self {
        let reason = reason.to_string();
        ErrorKind::Refused { reason }.into()
    }

    /// The cause.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// Where in the stream it is.
    pub fn position(&self) -> Position {
        self.0.position
    }

    /// The type of the event, such as `RUN_STARTED`, if that much could be read.
    pub fn event_type(&self) -> Option<&str> {
        self.0.event_type
    }

    /// Where in the event it is, as a JSON Pointer. Empty for the event as a whole.
    pub fn path(&self) -> &str {
        &self.0.path
    }

    /// The likely cure.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// Whether the input was cut short, and not wrong.
    pub fn is_truncated(&self) -> bool {
        matches!(self.0.kind, ErrorKind::Truncated { .. } | ErrorKind::NoRun)
    }

    /// Whether a strict conversion met a sound event of a type that this version does not know.
    pub fn is_unknown_event(&self) -> bool {
        matches!(
            self.0.kind,
            ErrorKind::Strict(WarningKind::UnknownEvent { .. } | WarningKind::UnknownFrame { .. })
        )
    }

    /// Whether a [`Repair`](crate::pipeline::Repair) mends this fault.
    pub fn is_repairable(&self) -> bool {
        self.0.is_repairable
    }

    pub(crate) fn repairable_if(mut self, is_repairable: bool) -> Self {
        self.0.is_repairable = is_repairable;
        self
    }

    /// Sets the position.
    #[must_use]
    pub fn with_position(mut self, position: Position) -> Self {
        self.0.position = position;
        self
    }

    /// Sets the path.
    #[must_use]
    pub fn with_path(mut self, path: impl fmt::Display) -> Self {
        self.0.path = path.to_string();
        self
    }

    /// Sets the cure.
    #[must_use]
    pub fn with_hint(self, hint: impl fmt::Display) -> Self {
        self.with_optional_hint(Some(hint.to_string()))
    }

    pub(crate) fn with_optional_hint(mut self, hint: Option<String>) -> Self {
        self.0.hint = hint;
        self
    }

    /// Puts a key at the start of the path, for an error on its way out of that member.
    #[cold]
    pub(crate) fn inside_member(self, key: &str) -> Self {
        self.inside(Path::Root.key(key))
    }

    #[cold]
    pub(crate) fn inside_element(self, index: usize) -> Self {
        self.inside(Path::Root.index(index))
    }

    fn inside(mut self, step: Path<'_>) -> Self {
        self.0.path.insert_str(0, &step.to_string());
        self
    }

    pub(crate) fn in_event(mut self, event_type: impl Into<Option<&'static str>>) -> Self {
        self.0.event_type = event_type.into();
        self
    }

    /// `guess` is what the producer may have meant, which is a better cure than any other.
    #[cold]
    pub(crate) fn unrepresentable(loss: WarningKind, guess: Option<String>) -> Self {
        let cure = match loss {
            WarningKind::RoundedInteger => "send it as a string, use SSE, or round it",
            WarningKind::LoneSurrogate => "send whole characters, or replace the half",
            _ => "use SSE or JSON, or drop it",
        };
        let guess = guess
            .map(|guess| guess + "; otherwise ")
            .unwrap_or_default();
        let guess = guess.replace("?; o", "? O");
        Self::from(ErrorKind::Unrepresentable(loss))
            .with_hint(format!("{guess}{cure} with `--lossy` (`Loss::Allow`)"))
    }

    #[cold]
    pub(crate) fn truncated(inside: impl Into<String>) -> Self {
        let inside = inside.into();
        ErrorKind::Truncated { inside }.into()
    }

    #[cold]
    pub(crate) fn protobuf(problem: impl Into<String>) -> Self {
        ErrorKind::InvalidProtobuf {
            problem: problem.into(),
            event_types: None,
        }
        .into()
    }

    #[cold]
    pub(crate) fn invalid(expected: impl fmt::Display, found: impl fmt::Display) -> Self {
        let (expected, found) = (expected.to_string(), found.to_string());
        ErrorKind::InvalidValue { expected, found }.into()
    }

    #[cold]
    pub(crate) fn invalid_text(expected: impl fmt::Display, found: &str) -> Self {
        Self::invalid(expected, Excerpt::new(found))
    }

    #[cold]
    pub(crate) fn limit(limit: Limit, limits: &Limits) -> Self {
        let max = limits.get(limit);
        ErrorKind::LimitExceeded { limit, max }.into()
    }
}

impl From<ErrorKind> for Error {
    #[cold]
    fn from(kind: ErrorKind) -> Self {
        Self(Box::new(Details {
            is_repairable: kind == ErrorKind::Done,
            kind,
            position: Position::default(),
            event_type: None,
            path: String::new(),
            hint: None,
        }))
    }
}

impl From<Violation> for Error {
    #[cold]
    fn from(violation: Violation) -> Self {
        ErrorKind::Violation(violation).into()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details {
            kind,
            position,
            event_type,
            path,
            hint,
            ..
        } = &*self.0;
        position.introduce(f, *event_type, path)?;
        kind.fmt(f)?;
        hint.iter().try_for_each(|hint| write!(f, "; {hint}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Error({self})")
    }
}

impl std::error::Error for Error {}
