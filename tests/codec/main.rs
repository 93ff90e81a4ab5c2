//! The codec, from the outside: the corpus, the laws that bind its lanes, its limits and its errors.

#[path = "../support/mod.rs"]
mod support;

mod allocations;
mod buffers;
mod corpus;
mod coverage;
mod cuts;
mod differences;
mod errors;
mod integers;
mod limits;
mod loose;
mod loss;
mod official;
mod pb;
mod properties;
mod serde_formats;
mod splitting;
mod surrogates;
mod traces;
mod transcoder;
mod typed;
