//! What a consumer does with the items that it reads. No stage does any I/O.

mod binary_parts;
mod compatibility;
mod normalizer;
mod nulls;
mod thinking;

pub use compatibility::Compatibility;
pub use normalizer::Normalizer;
