//! Test cases, and the forms that they are kept in.

mod case;
mod documents;
mod embedded;
mod export;
mod load;
mod streams;
mod upstream;

pub use self::case::{
    Body, Case, Document, Verdict, Verdicts, data_lines, framed, messages, without_nulls,
};
pub use self::embedded::embedded;
pub use self::export::export;
pub use self::load::load;
pub use self::streams::{ODD_SPACING, sse_data};
