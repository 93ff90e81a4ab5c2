//! The program, run as a user runs it.
#![cfg(feature = "cli")]

mod convert;
mod curl;
mod output;
mod saved;
mod streaming;
mod support;
#[cfg(target_os = "linux")]
mod terminal;
