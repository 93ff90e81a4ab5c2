//! LangGraph's conventions from before 1.0, in both directions.

mod outcome;
mod request;

pub use outcome::LegacyInterrupts;
#[cfg(feature = "resume")]
pub(crate) use outcome::SIGNAL as LEGACY_SIGNAL;
pub use request::{to_legacy_resume, to_legacy_resume_with_prefix};
