//! How a relayed stream ends, and the words for a source that failed.

use crate::pipeline::Ending;
use crate::server::phase::{UNREPRESENTABLE, unrepresentable};
use crate::{Error, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Success,
    Interrupt,
    /// The agent itself finished the run as cancelled.
    Cancelled,
    /// The agent itself sent `RUN_ERROR`.
    Error,
    Failed(Failure),
    /// The gateway hung up before the source had ended.
    Abandoned(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reason {
    Cancel,
    Shutdown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Failure {
    Truncated,
    Malformed,
    Timeout,
    /// The source is sound, but the reader's standard protobuf cannot carry one of its events.
    Unrepresentable,
}

impl From<Ending> for Outcome {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Success => Self::Success,
            Ending::Interrupt => Self::Interrupt,
            Ending::Cancelled => Self::Cancelled,
            Ending::Failed { .. } => Self::Error,
        }
    }
}

/// What the source is to the client, which decides the code and the message of a `RUN_ERROR`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Origin {
    /// The server behind a gateway.
    Upstream,
    /// A service that `Resumable` wraps.
    Service,
}

impl Origin {
    pub(crate) fn code(self, failure: Failure) -> &'static str {
        match (self, failure) {
            (_, Failure::Unrepresentable) => UNREPRESENTABLE,
            (Self::Upstream, Failure::Truncated) => "upstream_truncated",
            (Self::Upstream, Failure::Malformed) => "upstream_malformed",
            (Self::Upstream, Failure::Timeout) => "upstream_timeout",
            (Self::Service, Failure::Malformed) => "malformed",
            (Self::Service, _) => "incomplete",
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Upstream => "upstream",
            Self::Service => "agent",
        }
    }
}

/// Why a source failed.
pub(crate) struct SourceError {
    pub(crate) failure: Failure,
    /// This is for the client. It may quote the stream, which is the client's own.
    pub(crate) detail: String,
    /// This is for the log, and quotes nothing.
    pub(crate) summary: String,
}

impl SourceError {
    pub(super) fn message(&self, origin: Origin) -> String {
        let (what, detail) = (self.what(), &self.detail);
        match origin {
            Origin::Upstream => format!("The upstream agent {what}: {detail}"),
            Origin::Service => format!("The agent {what}: {detail}"),
        }
    }

    pub(super) fn what(&self) -> &'static str {
        match self.failure {
            Failure::Truncated => "stopped early",
            Failure::Malformed => "sent a malformed stream",
            Failure::Timeout => "went silent",
            Failure::Unrepresentable => "sent what standard protobuf cannot carry",
        }
    }
}

impl From<&Error> for SourceError {
    fn from(error: &Error) -> Self {
        let cause = match error.kind() {
            ErrorKind::Truncated { .. } => "it ends inside a run or an event".to_owned(),
            ErrorKind::Violation(_) => "an event is out of order".to_owned(),
            ErrorKind::InvalidJson { .. } => "invalid JSON".to_owned(),
            ErrorKind::InvalidProtobuf { .. } => "a malformed frame".to_owned(),
            ErrorKind::InvalidValue { expected, .. } => format!("expected {expected}"),
            kind @ (ErrorKind::NoRun
            | ErrorKind::Unrepresentable(_)
            | ErrorKind::InvalidUtf8
            | ErrorKind::MissingMember { .. }
            | ErrorKind::Done
            | ErrorKind::LimitExceeded { .. }) => kind.to_string(),
            _ => "an event was refused".to_owned(),
        };
        let (failure, detail) = match unrepresentable(error) {
            Some(detail) => (Failure::Unrepresentable, detail),
            None if error.is_truncated() => (Failure::Truncated, error.to_string()),
            None => (Failure::Malformed, error.to_string()),
        };
        Self {
            failure,
            detail,
            summary: match error.position().event() {
                Some(number) => format!("{cause} (event {number})"),
                None => cause,
            },
        }
    }
}
