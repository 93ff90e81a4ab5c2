//! The HTTP binding: over real sockets on loopback, or in memory where a paused clock is needed.
#![cfg(feature = "cli")]

mod agents;
mod backpressure;
mod bounds;
#[cfg(unix)]
#[path = "../support/chromium.rs"]
mod chromium;
mod client;
mod endings;
mod framed;
mod handles;
mod integers;
mod interop;
mod keep_alive;
mod log;
mod negotiation;
mod pipes;
mod refusals;
mod state;
mod support;
mod tls;
mod traces;
mod transport;
mod turns;
