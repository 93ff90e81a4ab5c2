//! Conventions for long-running tool calls and for interrupts, inside the protocol's open channels.
//! Nothing here does I/O or reads a clock.

mod digest;
mod legacy;
mod tokens;

pub use digest::call_digest;
pub use legacy::{LegacyInterrupts, to_legacy_resume};

use crate::Json;

fn object<'k>(members: impl IntoIterator<Item = (&'k str, Json)>) -> Json {
    Json::Object(members.into_iter().collect())
}
