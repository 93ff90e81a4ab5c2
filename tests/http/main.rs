//! The HTTP binding: over real sockets on loopback, or in memory where a paused clock is needed.
#![cfg(feature = "cli")]

mod agents;
mod bounds;
mod client;
mod endings;
mod flow;
mod framed;
mod interop;
mod keep_alive;
mod log;
mod negotiation;
mod refusals;
mod support;
mod tls;
mod traces;
