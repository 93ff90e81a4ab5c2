use std::fmt;
use std::time::Duration;

use http::{HeaderMap, Response, StatusCode};

use crate::event::RunErrorEvent;
use crate::http::BoxError;

/// Why a call did not give a finished run. [`kind`](Self::kind) tells the causes apart.
///
/// It never shows a request's headers or query. `{:#}` adds its sources, on the same line.
///
/// ```
/// use agui_wire::client::{ErrorKind, Events};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let response = http::Response::builder().status(429).body("Slow down".to_owned()).unwrap();
/// let error = Events::from_response(response).await.unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::Status);
/// assert_eq!(error.to_string(), "the server answered 429 Too Many Requests: Slow down");
/// # }
/// ```
pub struct Error(Box<Details>);

struct Details {
    kind: ErrorKind,
    message: String,
    evidence: Evidence,
}

pub(super) enum Evidence {
    None,
    Cause(BoxError),
    Protocol(crate::Error),
    Response(Response<bytes::Bytes>),
    RunError(RunErrorEvent<'static>),
}

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The URL, a header, the input or the TLS set-up is unusable. Nothing was sent.
    InvalidRequest,
    /// No connection was made, or it closed before anything was sent. So the agent was not called and a retry is safe.
    Connect,
    /// The connection broke before a response. The agent may have been called.
    NoResponse,
    /// The server was silent for longer than the idle timeout.
    Timeout,
    /// The status was not a success. Redirects are not followed.
    Status,
    /// The response is something else, such as an HTML page.
    NotAnEventStream,
    /// The response ended with no event.
    Empty,
    /// The response ended or broke inside a run. The events before that stand.
    Truncated,
    /// The stream is malformed, or breaks the protocol's order.
    Rejected,
    /// The stream was sound, and the agent ended it with `RUN_ERROR`.
    RunFailed,
}

impl Error {
    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The status of a response that was not a success.
    pub fn status(&self) -> Option<StatusCode> {
        self.response().map(Response::status)
    }

    /// The headers of a response that was not a success, such as `Retry-After`.
    pub fn headers(&self) -> Option<&HeaderMap> {
        self.response().map(Response::headers)
    }

    /// Up to 16 KiB of the body of a response that was not a success.
    pub fn body(&self) -> Option<&[u8]> {
        self.response().map(|response| &response.body()[..])
    }

    /// The event with which the agent reported its failure.
    pub fn run_error(&self) -> Option<&RunErrorEvent<'static>> {
        match &self.0.evidence {
            Evidence::RunError(event) => Some(event),
            _ => None,
        }
    }

    /// The rule that the stream or the input broke, and where.
    pub fn protocol_error(&self) -> Option<&crate::Error> {
        match &self.0.evidence {
            Evidence::Protocol(error) => Some(error),
            _ => None,
        }
    }

    fn response(&self) -> Option<&Response<bytes::Bytes>> {
        match &self.0.evidence {
            Evidence::Response(response) => Some(response),
            _ => None,
        }
    }

    #[cold]
    pub(super) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            evidence: Evidence::None,
        }))
    }

    pub(super) fn with(mut self, evidence: Evidence) -> Self {
        self.0.evidence = evidence;
        self
    }

    pub(super) fn noting(mut self, note: &str) -> Self {
        self.0.message = format!("{}; {note}", self.0.message);
        self
    }

    pub(super) fn caused_by(self, cause: impl Into<BoxError>) -> Self {
        self.with(Evidence::Cause(cause.into()))
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidRequest, message)
    }

    pub(super) fn timed_out(period: Duration) -> Self {
        let message = format!("the server sent nothing for {period:?} (idle timeout)");
        Self::new(ErrorKind::Timeout, message)
    }

    pub(super) fn html_page() -> Self {
        let message = "the response is an HTML page, not an event stream; check the URL";
        Self::new(ErrorKind::NotAnEventStream, message)
    }

    /// The failure of a response's body, which is ours already if the body is.
    pub(super) fn broken(cause: BoxError) -> Self {
        match cause.downcast() {
            Ok(error) => *error,
            Err(cause) => Self::new(ErrorKind::Truncated, "truncated: the response broke off")
                .caused_by(cause),
        }
    }

    pub(super) fn run_failed(event: RunErrorEvent<'static>) -> Self {
        let mut message = format!("the run failed: {}", printable(&event.message));
        message.extend(event.code.iter().map(|it| format!(" ({})", printable(it))));
        Self::new(ErrorKind::RunFailed, message).with(Evidence::RunError(event))
    }
}

impl From<crate::Error> for Error {
    #[cold]
    fn from(error: crate::Error) -> Self {
        let kind = match error.is_truncated() {
            true => ErrorKind::Truncated,
            false => ErrorKind::Rejected,
        };
        Self::new(kind, error.to_string()).with(Evidence::Protocol(error))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        let first = std::error::Error::source(self).filter(|_| f.alternate());
        std::iter::successors(first, |cause| cause.source())
            .try_for_each(|cause| write!(f, ": {cause}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}({self:#})", self.0.kind)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match &self.0.evidence {
            Evidence::Cause(cause) => Some(&**cause),
            _ => None,
        }
    }
}

/// The start of a server's words, on one line and safe in a terminal.
pub(super) fn printable(text: &str) -> String {
    crate::Excerpt::escape(text.trim(), 400)
}
