//! Test cases, and the forms that they are kept in.

mod case;
mod embedded;
mod export;
mod load;

pub use self::case::{Body, Case, Verdict, data_lines, messages};
pub use self::embedded::embedded;
pub use self::export::export;
pub use self::load::load;
