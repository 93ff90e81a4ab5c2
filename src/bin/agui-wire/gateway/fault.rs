//! Words for an upstream that failed in mid-stream: some for its client, and fewer for the log.

use agui_wire::server::BoxError;
use agui_wire::{Error, ErrorKind, client};

use super::metrics::Outcome;

pub struct Fault {
    /// Its name is the code of the `RUN_ERROR`.
    pub outcome: Outcome,
    /// For the client. It may quote the stream, which is the client's own.
    pub message: String,
    /// For the log. It quotes nothing.
    pub summary: String,
}

impl Fault {
    /// The failure of a body, which our client has put into words.
    pub fn in_transport(error: &BoxError) -> Self {
        match error.downcast_ref() {
            Some(error) => Self::in_response(error),
            None => Self {
                outcome: Outcome::UpstreamTruncated,
                message: "The upstream agent broke off.".into(),
                summary: format!("the upstream broke off: {error}"),
            },
        }
    }

    pub fn in_response(error: &client::Error) -> Self {
        if let Some(error) = error.protocol_error() {
            return Self::in_stream(error);
        }
        let (outcome, what) = match error.kind() {
            client::ErrorKind::Timeout => (Outcome::UpstreamTimeout, "went silent"),
            client::ErrorKind::Truncated => (Outcome::UpstreamTruncated, "stopped early"),
            _ => (Outcome::UpstreamMalformed, "sent a malformed stream"),
        };
        Self {
            outcome,
            message: format!("The upstream agent {what}: {error}"),
            summary: format!("the upstream {what}: {error:#}"),
        }
    }

    pub fn in_stream(error: &Error) -> Self {
        let (outcome, what) = match error.is_truncated() {
            true => (Outcome::UpstreamTruncated, "stopped early"),
            false => (Outcome::UpstreamMalformed, "sent a malformed stream"),
        };
        let cause = match error.kind() {
            ErrorKind::Truncated { .. } => "it ends inside a run or an event".to_owned(),
            ErrorKind::Violation(_) => "an event is out of order".to_owned(),
            ErrorKind::InvalidJson { .. } => "invalid JSON".to_owned(),
            ErrorKind::InvalidProtobuf { .. } => "a malformed frame".to_owned(),
            ErrorKind::InvalidValue { expected, .. } => format!("expected {expected}"),
            kind @ (ErrorKind::NoRun
            | ErrorKind::InvalidUtf8
            | ErrorKind::MissingMember { .. }
            | ErrorKind::Done
            | ErrorKind::LimitExceeded { .. }) => kind.to_string(),
            _ => "an event was refused".to_owned(),
        };
        let place = (error.position().event()).map(|number| format!(" at event {number}"));
        Self {
            outcome,
            message: format!("The upstream agent {what}: {error}"),
            summary: format!("the upstream {what}{}: {cause}", place.unwrap_or_default()),
        }
    }
}
