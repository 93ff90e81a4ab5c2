//! What went wrong, and where: errors, warnings and positions.

mod diagnostics;
mod error;
mod excerpt;
mod path;
mod position;
mod violation;
mod warning;

pub use diagnostics::Diagnostics;
pub use error::{Error, ErrorKind};
pub use excerpt::Excerpt;
pub(crate) use path::Path;
pub use position::Position;
pub use violation::{Entity, EntityKind, Violation};
pub use warning::{PatchFault, Warning, WarningKind};
