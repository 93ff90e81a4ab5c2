//! The program, run as a user runs it.
#![cfg(feature = "cli")]

mod bench;
mod check;
mod completions;
mod conform;
mod curl;
mod encode_decode;
mod har;
mod input_formats;
mod inspect;
mod loss;
mod mistakes;
mod output;
mod parity;
mod repair;
mod run;
mod serve;
mod streaming;
mod support;
#[cfg(target_os = "linux")]
mod terminal;
