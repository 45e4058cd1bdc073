//! The command lines that all servers, and all clients, have in common.

use std::net::SocketAddr;

use clap::{Parser, ValueEnum};

use crate::fixtures;

/// Serves the benchmark's tools, on stdio unless told otherwise.
#[derive(Debug, Parser)]
pub struct ServerArgs {
    /// Serve /mcp at this address.
    #[arg(long, value_name = "HOST:PORT")]
    pub http: Option<SocketAddr>,
    /// Add this many generated tools.
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub tools: usize,
}

/// Calls `echo`, compares every answer with the payload, and prints how many were right.
#[derive(Debug, Parser)]
pub struct ClientArgs {
    /// Calls to make in all.
    #[arg(long, value_name = "N")]
    pub calls: usize,
    /// Calls to keep in flight.
    #[arg(long, value_name = "K")]
    pub in_flight: usize,
    /// The text to send.
    #[arg(long)]
    pub payload: Payload,
    /// The server's Streamable HTTP endpoint.
    #[arg(long, required_unless_present = "command", conflicts_with = "command")]
    pub url: Option<String>,
    /// The stdio server to run.
    #[arg(last = true)]
    pub command: Vec<String>,
}

/// A text for `echo`.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Payload {
    /// Eleven characters.
    Small,
    /// 100 kB of source code.
    Code,
}

impl Payload {
    /// The text itself.
    pub fn text(self) -> &'static str {
        match self {
            Self::Small => fixtures::SMALL_TEXT,
            Self::Code => &fixtures::CODE,
        }
    }
}
