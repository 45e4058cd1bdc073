//! The fixtures that the scenarios of the official conformance suite describe, whose names start with
//! `test`, and a few more for the interop and schema tests. It uses the public API alone.

#![forbid(unsafe_code)]

mod changes;
mod documents;
mod forms;
mod jobs;
mod media;
mod questions;
mod tools;

use std::time::Duration;

use clap::Parser;
use mcpwire::http::Listener;
use mcpwire::service::driver::termination;
use mcpwire::{JobLimits, Server};

/// Serves the fixtures of the MCP conformance suite.
#[derive(Parser)]
struct Arguments {
    /// Serve Streamable HTTP at /mcp on this address, instead of stdio
    #[arg(long, value_name = "HOST:PORT")]
    http: Option<String>,
    /// Share this store with other replicas
    #[arg(long, value_name = "PLACE")]
    store: Option<String>,
    /// How soon a job whose process has died reads as interrupted
    #[arg(long, value_name = "MS")]
    job_lease_ms: Option<u64>,
}

#[tokio::main]
async fn main() -> mcpwire::Result<()> {
    let server = Server::new("mcpwire-conformance", env!("CARGO_PKG_VERSION"))
        .instructions("Every tool, resource and prompt here is a test fixture.");
    let groups = [tools::add, questions::add, forms::add, changes::add, documents::add, jobs::add];
    let mut server = groups.into_iter().fold(server, |server, add| add(server));

    let arguments = Arguments::parse();
    if let Some(lease) = arguments.job_lease_ms {
        let mut limits = JobLimits::default();
        limits.lease = Duration::from_millis(lease);
        server = server.job_limits(limits);
    }
    if let Some(place) = arguments.store {
        server = server.store(mcpwire::store::open(place).await?);
    }
    let Some(address) = arguments.http else { return server.serve_stdio().await };
    let shutdown = termination()?;
    let listener = Listener::bind(address, server.into_endpoint()?).await?;
    eprintln!("Serving {}", listener.url());
    listener.serve(shutdown).await;
    Ok(())
}
