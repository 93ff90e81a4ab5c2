//! The `gateway` command, as a process between a client and an upstream on loopback.

#![cfg(all(feature = "cli", unix))]

#[path = "../support/stores.rs"]
#[allow(dead_code, reason = "the tests of resumable runs use the rest")]
mod stores;

mod agents;
mod attach;
#[path = "../support/chromium.rs"]
mod chromium;
mod clients;
mod connections;
mod conversion;
mod cors;
mod deployment;
mod detection;
mod exact;
mod failures;
mod framing;
#[cfg(target_os = "linux")]
mod inflight;
mod logs;
#[cfg(target_os = "linux")]
mod memory;
mod metrics;
mod model;
mod options;
mod process;
mod proxying;
mod receiver;
mod redelivery;
mod redis;
mod resumable;
mod routes;
mod shutdown;
mod standard;
mod stop;
mod support;
mod threads;
mod transparent;
mod uploads;
mod users;
mod webhooks;
mod websocket;
