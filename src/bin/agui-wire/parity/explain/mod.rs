//! Says where two answers part, and why they might.

mod bytes;
mod causes;
mod difference;
mod framing;
mod json;
mod refusal;
mod scalars;
mod sse;
mod text;

pub use self::bytes::{bytes, is_same_message};
pub use self::causes::of_verdict;
pub use self::difference::{Blame, Difference, frames};
pub use self::framing::{body, misread_framing};
pub use self::json::{acceptance, json, roundtrip};
pub use self::refusal::refusal;
pub use self::sse::{events, misread_stream};
pub use self::text::is_ambiguous;
