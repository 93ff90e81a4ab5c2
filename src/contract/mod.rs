//! Conventions for long-running tool calls and for approvals, inside the protocol's open channels.
//! Nothing here does I/O or reads a clock.
//!
//! | To | Use |
//! |---|---|
//! | Report on a call | `Run::long_call` on the server, or a [`Reporter`] |
//! | Follow a call | [`Thread::call_report`], [`Thread::delayed_calls`] |
//! | Go on from where a call stopped | [`checkpoints`] |
//! | Ask for approval, and answer | [`Proposal`], [`Decision`] |
//! | Learn what an answer means | [`judge`] |
//! | Act on it at most once | `resume::Approvals` |
//! | Talk to LangGraph on its defaults | [`LegacyInterrupts`], [`to_legacy_resume`] |
//!
//! The pages `long-running-tools.md` and `interrupts.md` of the manual give the JSON.
//!
//! [`Thread::call_report`]: crate::pipeline::Thread::call_report
//! [`Thread::delayed_calls`]: crate::pipeline::Thread::delayed_calls

mod audit;
mod calls;
mod decision;
mod digest;
mod judge;
mod legacy;
mod members;
mod progress;
mod proposal;
mod tokens;
mod verdict;

pub use audit::Audit;
pub use calls::{CallReport, checkpoints};
pub use decision::Decision;
pub use digest::call_digest;
pub use judge::{Ruling, judge};
#[cfg(feature = "resume")]
pub(crate) use legacy::LEGACY_SIGNAL;
pub use legacy::{LegacyInterrupts, to_legacy_resume, to_legacy_resume_with_prefix};
pub use progress::{CallStatus, PROGRESS_ACTIVITY, Progress, Reporter};
pub use proposal::{Governance, Proposal};
pub use verdict::Verdict;

/// Compiles the manual's examples.
#[cfg(all(doctest, feature = "resume"))]
#[doc = include_str!("../../docs/long-running-tools.md")]
#[doc = include_str!("../../docs/interrupts.md")]
struct Manual;
