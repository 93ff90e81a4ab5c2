//! Long-running tool calls, and interrupts.

#[path = "../support/mod.rs"]
mod support;

mod digest;
mod examples;
mod legacy;
mod long_calls;
mod verdicts;
