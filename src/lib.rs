//! [AG-UI](https://docs.ag-ui.com) 1.0 over HTTP and Protobuf.
//!
//! AG-UI is the event protocol between AI agents and the applications that people use. This crate
//! writes the same bytes as the official encoder, and reads whatever real producers send.
//!
//! ```
//! use agui_wire::Event;
//!
//! let event = Event::text_message_content("m1", "Hello");
//! let bytes = event.encode_to_vec();
//! assert_eq!(Event::decode(&bytes)?, event);
//! assert_eq!(Event::from_json(&event.to_json())?, event);
//! # Ok::<(), agui_wire::Error>(())
//! ```
//!
//! - [`event`] has the protocol's types, and [`value`] the open values inside them.
//! - [`codec`] reads and writes streams: frames, SSE and JSON.
//! - [`pipeline`] turns what was read into what an application should see.
//! - [`contract`] has conventions for long-running tool calls, and for approvals.
//! - `server` and `client` are the two sides of HTTP, and `framed` is for other sockets and pipes.
//!   Each has a feature of its name.
//! - `resume` keeps runs and pending interrupts in a store, so that they outlive a connection.
//! - `websocket` serves the runs of any service over WebSockets too.
//! - `gateway` is a reverse proxy for an agent in any language, as a tower service.
//! - `testing` runs an agent in memory, with both `server` and `client`.
//! - [`pb`] has the prost messages.
//!
//! # Features
//!
//! The default is `cli`. With `default-features = false` there is no async runtime.
//!
//! | Feature | Adds |
//! |---|---|
//! | `server` | `server`: an agent as a tower service, and a listener for it |
//! | `client` | `client`: runs on an agent, over HTTP/1.1 and HTTP/2 |
//! | `axum` | An extractor and responses for axum, in `server` |
//! | `tls` | HTTPS for the client and `rediss://` for the store, through rustls |
//! | `gzip` | Compressed streams, for the server and the client |
//! | `framed` | `framed`: a tokio-util codec |
//! | `resume` | `resume`, with the store in memory |
//! | `sqlite` | The store in a file, which compiles SQLite |
//! | `redis` | The store in Redis |
//! | `websocket` | `websocket`, with `resume`, and `ws://` for the client |
//! | `gateway` | `gateway`, with `resume` and `gzip` |
//! | `cli` | The program, and all of the above |

#![cfg_attr(docsrs, feature(doc_cfg))]

#[doc(hidden)]
pub mod binding;
pub mod codec;
pub mod contract;
pub mod event;
#[cfg(feature = "framed")]
pub mod framed;
#[cfg(feature = "gateway")]
pub mod gateway;
#[cfg(feature = "gzip")]
#[doc(hidden)]
pub mod gunzip;
#[cfg(any(feature = "server", feature = "client"))]
mod http;
mod limits;
pub mod pb;
pub mod pipeline;
mod report;
#[cfg(feature = "resume")]
pub mod resume;
#[cfg(feature = "resume")]
#[doc(hidden)]
pub mod retry_after;
#[doc(hidden)]
pub mod schema;
#[doc(hidden)]
pub mod sse;
#[cfg(all(feature = "server", feature = "client"))]
pub mod testing;
pub mod value;
mod varint;
#[cfg(feature = "websocket")]
pub mod websocket;
#[doc(hidden)]
pub mod wire;
#[cfg(feature = "workloads")]
#[doc(hidden)]
pub mod workloads;

#[cfg(feature = "client")]
pub use self::http::client;
#[cfg(any(feature = "server", feature = "client"))]
#[doc(hidden)]
pub use self::http::media;
#[cfg(feature = "server")]
pub use self::http::server;
#[cfg(all(doctest, feature = "server", feature = "client"))]
#[doc = include_str!("../README.md")]
struct Readme;

pub use event::Event;
pub use limits::{Limit, Limits};
pub use report::{
    Diagnostics, Entity, EntityKind, Error, ErrorKind, Excerpt, PatchFault, Position, Violation,
    Warning, WarningKind,
};
pub use value::{Json, Map, Value};
