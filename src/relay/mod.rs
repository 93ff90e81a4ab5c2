//! One run, from a source's bytes to a reader's bytes and one outcome. It owns no socket, clock or task.
//!
//! [`Relay`] is the state machine. The server and the client share its smaller parts: the
//! [`Phase`] of a stream, the events that are ours, and the check of a response's label.

#[cfg(feature = "server")]
mod log;
pub(crate) mod markers;
#[cfg(feature = "resume")]
mod outcome;
#[cfg(feature = "resume")]
mod output;
#[cfg(feature = "server")]
mod phase;
#[cfg(feature = "resume")]
mod policy;
#[cfg(feature = "resume")]
mod run;
#[cfg(feature = "resume")]
pub(crate) mod split;
#[cfg(feature = "resume")]
pub(crate) mod stored;
#[cfg(feature = "resume")]
mod stream;
#[cfg(all(test, feature = "gateway"))]
mod tests;

#[cfg(feature = "server")]
pub(crate) use self::{
    log::WarningLog,
    phase::{Phase, cancellation},
};
#[cfg(feature = "resume")]
pub(crate) use self::{
    outcome::{Failure, Fault, Origin, Outcome, Reason},
    output::Encoding,
    policy::{Mode, Policy},
    run::RunIds,
    stream::Relay,
};

/// After an event of more than this, what was needed to read it is freed at once. The stream may be
/// quiet for a long time.
#[cfg(feature = "resume")]
const LARGE_EVENT_BYTES: usize = 8 << 10;

/// Bytes that are ready for a reader or a store.
#[cfg(feature = "server")]
#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) bytes: bytes::Bytes,
    /// Only the last batch of a stream can be empty.
    pub(crate) is_last: bool,
    /// How many bytes at the end are events that the relay added to close the run.
    #[cfg_attr(not(feature = "resume"), expect(dead_code))]
    pub(crate) closing_len: usize,
}

/// Whether a body that is labelled as protobuf, and begins with this byte, is SSE instead.
///
/// Many TypeScript agents negotiate a media type and then write SSE whatever it is. Read as a
/// frame, such a body would declare a length of at least 160 MiB.
#[cfg(feature = "client")]
pub(crate) fn begins_as_sse(first: u8) -> bool {
    // These begin the four field names, a comment, a blank line and a byte order mark.
    b"deir:\r\n\xef".contains(&first)
}
