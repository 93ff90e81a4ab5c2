//! Helpers that test binaries share, through `#[path = "../support/mod.rs"] mod support;`.

#![allow(dead_code, reason = "each binary uses a part")]

pub mod cases;
pub mod generate;
pub mod laws;
pub mod node;
pub mod stream;
