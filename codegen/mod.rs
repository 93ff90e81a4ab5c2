//! Turns `proto/schema.json` and `proto/field-numbers.txt` into `.proto` text and descriptors.
//!
//! `schema` reads the file, `model` states what it means, and `layout` places it on the wire by
//! the `rules`. The Rust half of the generator is in `rust/`, which only `build.rs` needs, and
//! `typescript.rs` is needed only by the generator's test.

pub mod descriptors;
pub mod layout;
pub mod model;
pub mod numbers;
pub mod proto;
pub mod rules;
mod schema;

/// The generator's errors are for the person editing the schema, so a sentence is enough.
pub type Result<T> = std::result::Result<T, String>;
