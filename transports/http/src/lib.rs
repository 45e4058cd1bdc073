//! MCP's Streamable HTTP transport, over HTTP/1.1 and HTTP/2, for all revisions on one endpoint.
//!
//! An [`Endpoint`] is a tower service to mount in a router. A [`Listener`] serves one on a socket of its own.
//! The module `call`, behind the feature `client`, connects to a server.

#![forbid(unsafe_code)]

#[cfg(feature = "client")]
pub mod call;
mod serve;

pub use serve::{Endpoint, HttpLimits, HttpOptions, Listener, ResponseBody};
