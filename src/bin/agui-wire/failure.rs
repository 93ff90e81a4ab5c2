//! Why a command stopped, and the exit status that tells scripts.

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

use agui_wire::{Error, ErrorKind};

use crate::{limits, report};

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

    /// Says where in the input, or in which, the fault is.
    pub fn within(self, place: impl Display) -> Self {
        match self {
            Self::Event(error) => Self::Rejected(format!("{place}: {error}")),
            Self::Rejected(message) => Self::Rejected(format!("{place}: {message}")),
            Self::Truncated(message) => Self::Truncated(format!("{place}: {message}")),
            other => other,
        }
    }

    /// Prints the failure and returns its exit status.
    pub fn exit(self) -> ExitCode {
        let (message, status) = match self {
            Self::Event(error) => (error.to_string(), 1),
            Self::Rejected(message) | Self::Truncated(message) => (message, 1),
            Self::Trouble(message) => (message, 2),
            Self::ClosedPipe => return ExitCode::SUCCESS,
        };
        report::error(message);
        ExitCode::from(status)
    }
}

impl From<Error> for Failure {
    #[cold]
    fn from(error: Error) -> Self {
        let cure = match error.kind() {
            ErrorKind::LimitExceeded { limit, .. } => limits::cure(*limit),
            _ => None,
        };
        let hint = [error.hint(), cure]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("; ");
        Self::Event(error.with_hint(Some(hint).filter(|hint| !hint.is_empty())))
    }
}
