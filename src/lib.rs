//! AG-UI 1.0 over HTTP and Protobuf.
