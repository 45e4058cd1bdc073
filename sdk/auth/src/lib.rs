//! Who is calling: API keys and OAuth for mcpwire.

#![forbid(unsafe_code)]

pub mod client;
mod endpoints;
pub mod keys;
pub mod server;
