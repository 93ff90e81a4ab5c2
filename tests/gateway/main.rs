//! The `gateway` command, as a process between a client and an upstream on loopback.

#![cfg(all(feature = "cli", unix))]

mod agents;
mod conversion;
mod failures;
mod operation;
mod process;
mod proxying;
mod redis;
mod resumable;
mod support;
