//! The `gateway` command, as a process between a client and an upstream on loopback.

#![cfg(all(feature = "cli", unix))]

mod conversion;
mod failures;
mod operation;
mod process;
mod proxying;
mod support;
