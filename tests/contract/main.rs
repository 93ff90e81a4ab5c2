//! Long-running tool calls, and interrupts.

#[path = "../support/stores.rs"]
#[allow(dead_code, reason = "the tests of resumable runs use the rest")]
mod stores;
#[path = "../support/mod.rs"]
mod support;

mod claims;
mod digest;
mod examples;
mod legacy;
mod long_calls;
mod verdicts;
