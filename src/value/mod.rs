//! Open values: state, metadata and whatever else the protocol leaves to the application.
//!
//! An event holds them as a [`Value`] or a [`Map`], which are validated protobuf bytes: cheap to
//! pass on, and walked through a [`View`] without allocating. [`Json`] is the tree to use when
//! something has to change.
//!
//! State is usually passed on or replaced, and seldom read in full. Validating its bytes in place is
//! many times cheaper than building a tree, and writing them is a copy. Bytes also avoid two faults
//! of `prost_types`: sorted keys, which break byte parity, and a recursion limit that refuses 33
//! nested objects.
//!
//! A value holds any integer exactly, and a fraction as the nearest double. It knows whether it has
//! an integer beyond ±2^53, so an encoder can refuse or wrap the event without walking it.

pub(crate) mod binary;
mod bytes;
mod convert;
mod encoded;
mod number;
mod object;
mod serde;
pub(crate) mod span;
pub(crate) mod text;
mod tree;
mod view;

pub use encoded::{Map, Value};
pub use number::Number;
pub(crate) use number::{MAX_SAFE_INTEGER, exact_double};
pub use object::{IntoMembers, Members, Object};
pub use tree::{Array, Json};
pub use view::{Elements, Entries, View};

#[cfg(feature = "server")]
pub(crate) use self::serde::to_text;
pub(crate) use self::serde::{Guide, OpenValue, Tape, Taped};
