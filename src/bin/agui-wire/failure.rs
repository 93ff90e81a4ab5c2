//! Why a command stopped.

use std::fmt::{self, Display};
use std::io;
use std::path::Path;

use agui_wire::{Error, ErrorKind, Limit};

pub type Result<T = ()> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    /// The library rejected an event.
    Event(Error),
    /// The input was rejected for another reason, or a check failed.
    Rejected(String),
    /// The wrapping of the input, such as gzip, was cut off.
    Truncated(String),
    /// Wrong usage or an I/O failure: the input was never judged.
    Trouble(String),
    /// Whoever reads our output has seen enough.
    ClosedPipe,
}

impl Failure {
    pub fn rejected(message: impl Display) -> Self {
        Self::Rejected(message.to_string())
    }

    pub fn usage(message: impl Display) -> Self {
        Self::Trouble(message.to_string())
    }

    /// An I/O failure; `action` completes "cannot …".
    pub fn io(action: impl Display, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::Trouble(format!("cannot {action}: {error}")),
        }
    }

    pub fn unwritable(file: &Path, error: &io::Error) -> Self {
        Self::io(format_args!("write {}", file.display()), error)
    }

    /// Says where in the input, or in which, the fault is.
    pub fn within(self, place: impl Display) -> Self {
        match self {
            Self::Event(error) => Self::Rejected(format!("{place}: {error}")),
            Self::Rejected(message) => Self::Rejected(format!("{place}: {message}")),
            Self::Truncated(message) => Self::Truncated(format!("{place}: {message}")),
            other => other,
        }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Event(error) => error.fmt(f),
            Self::Rejected(text) | Self::Truncated(text) | Self::Trouble(text) => text.fmt(f),
            Self::ClosedPipe => f.write_str("the output was closed"),
        }
    }
}

impl From<Error> for Failure {
    #[cold]
    fn from(error: Error) -> Self {
        let cure = match error.kind() {
            ErrorKind::LimitExceeded { limit, .. } => cure(*limit),
            _ => None,
        };
        Self::Event(cure.into_iter().fold(error, add_hint))
    }
}

/// Keeps the hint that `error` has, and adds another after it.
pub fn add_hint(error: Error, more: impl Display) -> Error {
    let known = error.hint().map(|hint| format!("{hint}; "));
    error.with_hint(format_args!("{}{more}", known.unwrap_or_default()))
}

/// What to tell someone whose input passed `limit`.
fn cure(limit: Limit) -> Option<&'static str> {
    match limit {
        Limit::EventSize => Some("`--max-event-size` changes it"),
        Limit::Depth => Some("`--max-depth` changes it"),
        Limit::Elements => Some("`--max-elements` changes it"),
        Limit::OpenItems => Some("`--max-open-items` changes it"),
        Limit::RetainedBytes => Some("`--max-retained-bytes` changes it"),
        _ => None,
    }
}
