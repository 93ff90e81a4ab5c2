//! Where results go: standard output, or a file that is replaced only on success. A pipe that
//! its reader closes early is no error.

mod destination;
mod events;
mod replace;

pub use self::destination::{Output, OutputArgs};
pub use self::events::EventOutput;
