//! Says where two answers part, and why they might.

mod bytes;
mod causes;
mod difference;
mod json;

pub use self::bytes::{bytes, is_same_message};
pub use self::difference::{Difference, frames};
pub use self::json::json;
