//! The program, run as a user runs it.
#![cfg(feature = "cli")]

mod bench;
mod check;
mod completions;
mod conform;
mod convert;
mod curl;
mod har;
mod inspect;
mod mistakes;
mod output;
mod parity;
mod repair;
mod run;
mod saved;
mod serve;
mod streaming;
mod support;
#[cfg(target_os = "linux")]
mod terminal;
