//! Open values as JSON text.
//!
//! The parser is our own because byte parity needs the order of keys, lone surrogates and correctly
//! rounded numbers, whatever features of `serde_json` another crate turns on.

mod number;
pub(crate) mod parse;
pub(crate) mod print;
mod scanner;
mod stray;
mod string;
mod transcode;

pub(crate) use number::{eight_digits, join_digits};
pub(crate) use scanner::{Progress, Scanner, Scratch};
pub(crate) use stray::{MemberId, Step, Stray};
pub(crate) use string::plain_len;
