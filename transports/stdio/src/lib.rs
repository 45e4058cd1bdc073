//! MCP as one JSON-RPC message a line: on a process's standard streams, or on any byte stream.

mod descriptors;
#[forbid(unsafe_code)]
mod outbox;
#[forbid(unsafe_code)]
mod serve;

pub use serve::{serve_stdio, serve_stream};
