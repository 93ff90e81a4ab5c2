//! AG-UI 1.0 over HTTP and Protobuf.

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod workloads;
