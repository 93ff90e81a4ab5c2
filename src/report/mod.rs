//! What went wrong, and where: errors, warnings and positions.
//!
//! `Display` is written out here, since a derive macro would lengthen the codec's first build by a tenth.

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
