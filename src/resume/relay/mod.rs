//! One run, from a source's bytes to a reader's bytes and one outcome.
//!
//! [`Relay`] is the state machine, which owns no socket, clock or task. [`Relayed`] drives one with an
//! HTTP response, and [`stored`] has the lines that it writes for a store.

mod forward;
mod outcome;
mod output;
pub(crate) mod playback;
mod policy;
pub(crate) mod response;
pub(crate) mod stored;
mod stream;
#[cfg(test)]
mod tests;

pub(crate) use self::forward::RunIds;
pub(crate) use self::outcome::{Failure, Origin, Outcome, Reason, SourceError};
pub(crate) use self::output::STORED;
pub(crate) use self::policy::{Mode, Policy};
pub(crate) use self::response::Relayed;
pub(crate) use self::stream::Relay;

/// After an event of more than this, what was needed to read it is freed at once. The stream may be
/// quiet for a long time.
const LARGE_EVENT_BYTES: usize = 8 << 10;
