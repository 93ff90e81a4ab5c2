//! The `gateway` command, as a process between a client and an upstream on loopback.

#![cfg(all(feature = "cli", unix))]

#[path = "../resume/stores.rs"]
#[allow(dead_code, reason = "the tests of resumable runs use the rest")]
mod stores;

mod agents;
#[path = "../support/chromium.rs"]
mod chromium;
mod clients;
mod conversion;
mod deployment;
mod failures;
mod framing;
#[cfg(target_os = "linux")]
mod memory;
mod neighbours;
mod operation;
mod process;
mod production;
mod proxying;
mod receiver;
mod redis;
mod resumable;
mod support;
mod threads;
mod transparent;
mod webhooks;
mod websocket;
