use std::fmt;

use super::excerpt::Escaped;
use super::{Excerpt, Position, Violation, WarningKind};
use crate::limits::{Limit, Limits};

/// Why input was refused, with the event, its position, the path inside it and a cure if one is known.
///
/// ```
/// let error = agui_wire::Event::from_json(r#"{"type":"STEP_STARTED","stepName":7}"#).unwrap_err();
/// assert_eq!((error.event_type(), error.path()), (Some("STEP_STARTED"), "/stepName"));
/// assert!(error.to_string().ends_with("expected a string, found the number `7`"));
/// ```
#[derive(Clone, PartialEq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq)]
struct Details {
    kind: ErrorKind,
    position: Position,
    event_type: Option<&'static str>,
    path: String,
    hint: Option<String>,
}

/// The cause of an [`Error`].
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input ended too early. What came before it was sound.
    #[error("truncated: the input ends inside {inside}")]
    #[non_exhaustive]
    Truncated {
        /// What was being read.
        inside: String,
    },
    /// The input ended before any run began. This counts as truncation.
    #[error("truncated: the input ends before RUN_STARTED")]
    NoRun,
    /// An event is out of order.
    #[error(transparent)]
    Violation(Violation),
    /// A [`Middleware`](crate::pipeline::Middleware) or the application refused an event, for this
    /// reason.
    #[error("{}", Escaped(.0))]
    Refused(String),
    /// Text or a protobuf string is not UTF-8.
    #[error("invalid UTF-8")]
    InvalidUtf8,
    /// The text is not JSON.
    #[error("invalid JSON: {0}")]
    InvalidJson(String),
    /// The bytes are not a protobuf `Event`.
    #[error("malformed frame: {0}")]
    InvalidProtobuf(String),
    /// A required member is absent.
    #[error("the required member `{0}` is missing")]
    MissingMember(&'static str),
    /// A known member has a value that the schema does not allow.
    #[error("expected {expected}, found {found}")]
    #[non_exhaustive]
    InvalidValue {
        /// What the schema allows.
        expected: String,
        /// What was there.
        found: String,
    },
    /// A `[DONE]` line, which belongs to other protocols.
    #[error("`[DONE]` is not an AG-UI event")]
    Done,
    /// One of the [`Limits`] was passed.
    #[error("over the limit of {max} {limit}")]
    #[non_exhaustive]
    LimitExceeded {
        /// Which one.
        limit: Limit,
        /// Its value.
        max: usize,
    },
    /// A strict conversion met something that a stream reader would pass with this warning, such
    /// as an unknown event or member.
    #[error("{}", .0.cause())]
    Strict(WarningKind),
    /// A Rust value and a JSON value do not fit each other.
    #[error("{}", Escaped(.0))]
    Conversion(String),
}

impl Error {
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
            ErrorKind::Strict(WarningKind::UnknownEvent(_) | WarningKind::UnknownFrame(_))
        )
    }

    /// Sets the position.
    #[must_use]
    pub fn at(mut self, position: Position) -> Self {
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
    pub fn with_hint(mut self, hint: impl Into<Option<String>>) -> Self {
        self.0.hint = hint.into();
        self
    }

    pub(crate) fn in_event(mut self, event_type: impl Into<Option<&'static str>>) -> Self {
        self.0.event_type = event_type.into();
        self
    }

    #[cold]
    pub(crate) fn truncated(inside: impl Into<String>) -> Self {
        let inside = inside.into();
        ErrorKind::Truncated { inside }.into()
    }

    #[cold]
    pub(crate) fn protobuf(problem: impl Into<String>) -> Self {
        ErrorKind::InvalidProtobuf(problem.into()).into()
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
