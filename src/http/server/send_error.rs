use crate::Error;

/// Why an event was not sent.
///
/// ```
/// use agui_wire::Event;
/// use agui_wire::server::{Run, SendError};
///
/// async fn send_if_in_order(run: &Run, event: &Event<'_>) -> Result<(), SendError> {
///     match run.send(event).await {
///         Err(SendError::Refused(rule)) => Ok(eprintln!("left out: {rule}")),
///         other => other,
///     }
/// }
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// The event is malformed or breaks the protocol's order. Nothing was written, and the run
    /// can go on.
    #[error("the event was refused: {0}")]
    Refused(Error),
    /// The event is past a limit, or has an integer that the client's standard protobuf would round.
    /// The run has ended with `RUN_ERROR`.
    #[error("the event could not be written: {0}")]
    Unwritable(Error),
    /// The input's state does not fit the agent's type. Return this from the agent: the caller is
    /// told which member is at fault.
    #[error("{0}")]
    InvalidState(#[source] super::InvalidState),
    /// The response has ended already.
    #[error("the run has ended")]
    Ended,
    /// Nobody is reading any more.
    #[error("the client has disconnected")]
    Disconnected,
    /// A pipe has stopped the run, because either side was cancelled, or the piped run failed or was
    /// interrupted. Return this from the agent: the client is told, and nothing is logged.
    #[error("a pipe has stopped the run")]
    Stopped,
}
