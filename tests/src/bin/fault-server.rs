//! A server whose tools misbehave on request, with limits that the fault tests can lower.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use clap::Parser;
use mcpwire::http::{HttpLimits, HttpOptions, Listener};
use mcpwire::prelude::*;
use mcpwire::{Limits, Primitive};
use serde::ser::{Error as _, SerializeSeq};

/// Each option is the limit of that name. Times are in milliseconds.
#[derive(Parser)]
struct Options {
    /// Serve HTTP on a loopback port, and print its address
    #[arg(long)]
    http: bool,
    #[arg(long)]
    max_message: Option<usize>,
    #[arg(long)]
    max_in_flight: Option<usize>,
    #[arg(long)]
    max_queued: Option<usize>,
    #[arg(long)]
    max_connections: Option<usize>,
    #[arg(long)]
    max_buffered: Option<usize>,
    #[arg(long)]
    max_sessions: Option<usize>,
    /// Both drains
    #[arg(long)]
    drain: Option<u64>,
    /// The timeouts for headers, bodies and writes
    #[arg(long)]
    timeout: Option<u64>,
}

#[tool(inline)]
fn echo(text: &str) -> &str {
    text
}

#[tool(inline)]
fn repeat(text: &str, times: usize) -> String {
    text.repeat(times)
}

/// Counts as running until it ends or is cancelled. Without `ms`, it never ends.
#[tool]
async fn wait(text: String, ms: Option<u64>, context: &Context) -> String {
    let _running = Running::begin();
    context.progress(0.0, None);
    tokio::time::sleep(ms.map_or(Duration::MAX, Duration::from_millis)).await;
    text
}

#[tool]
fn block_until_cancelled(context: &Context) {
    let _running = Running::begin();
    while !context.is_cancelled() {
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[tool]
async fn crash() {
    panic!("asked to");
}

#[tool(inline)]
fn print() -> &'static str {
    println!("a stray line");
    "printed"
}

/// Runs a program that reads all its input and writes to its output, both inherited.
#[tool]
fn subprocess() -> std::io::Result<bool> {
    Ok(std::process::Command::new("sh").args(["-c", "cat; echo a stray line"]).status()?.success())
}

#[tool]
fn half_encoded() -> Structured<Broken> {
    Structured(Broken(Vec::new()))
}

/// Reports progress until it is cancelled.
#[tool]
async fn flood(context: &Context) {
    let (_running, padding) = (Running::begin(), "x".repeat(16 << 10));
    for step in 0..u32::MAX {
        context.progress_with_message(step.into(), None, &padding);
        tokio::task::yield_now().await;
    }
}

#[tool(inline)]
fn touch(uri: &str, context: &Context) {
    context.server().resource_updated(uri);
}

#[tool(inline)]
fn running() -> usize {
    RUNNING.load(Ordering::SeqCst)
}

#[tool(inline)]
fn tasks() -> usize {
    tokio::runtime::Handle::current().metrics().num_alive_tasks()
}

#[tokio::main(worker_threads = 2)]
async fn main() -> mcpwire::Result<()> {
    let (options, mut limits, mut http) = (Options::parse(), Limits::default(), HttpLimits::default());
    for (limit, given) in [
        (&mut limits.max_message, options.max_message),
        (&mut limits.max_in_flight, options.max_in_flight),
        (&mut limits.max_queued, options.max_queued),
        (&mut http.max_connections, options.max_connections),
        (&mut http.max_buffered, options.max_buffered),
        (&mut http.max_sessions, options.max_sessions),
    ] {
        *limit = given.unwrap_or(*limit);
    }
    if let Some(drain) = options.drain.map(Duration::from_millis) {
        (limits.drain_at_end_of_input, limits.drain_at_shutdown) = (drain, drain);
    }
    if let Some(timeout) = options.timeout.map(Duration::from_millis) {
        (http.header_timeout, http.body_timeout, http.write_timeout) = (timeout, timeout, timeout);
    }
    let tools = [
        echo,
        repeat,
        wait,
        block_until_cancelled,
        crash,
        print,
        subprocess,
        half_encoded,
        flood,
        touch,
        running,
        tasks,
    ];
    let server = Server::new("faults", "1").limits(limits).will_offer(Primitive::Resources);
    let server = tools.into_iter().fold(server, Server::tool);
    if !options.http {
        return server.serve_stdio().await;
    }
    let termination = mcpwire::service::driver::termination()?;
    let endpoint = server.http(HttpOptions::default().limits(http)).into_endpoint()?;
    let listener = Listener::bind("127.0.0.1:0", endpoint).await?;
    println!("{}", listener.local_addr());
    listener.serve(termination).await;
    Ok(())
}

struct Running;

impl Running {
    fn begin() -> Self {
        RUNNING.fetch_add(1, Ordering::SeqCst);
        Self
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        RUNNING.fetch_sub(1, Ordering::SeqCst);
    }
}

/// A list that fails to encode after its first element.
#[derive(schemars::JsonSchema)]
struct Broken(Vec<u8>);

impl serde::Serialize for Broken {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_seq(None)?.serialize_element(&self.0.len())?;
        Err(S::Error::custom("broke halfway"))
    }
}

static RUNNING: AtomicUsize = AtomicUsize::new(0);
