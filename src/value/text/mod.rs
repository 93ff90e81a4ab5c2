//! Open values as JSON text.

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
