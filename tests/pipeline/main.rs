//! The consumer's rules, each with cases of our own, and the laws that hold for any stream.

#[path = "../support/mod.rs"]
mod support;

mod chunks;
mod costs;
mod hints;
mod input;
mod official;
mod order;
mod patches;
mod properties;
mod retained;
mod saved;
mod script;
mod stages;
mod thread;
