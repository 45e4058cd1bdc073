//! Repeats one hot path, for `benches/instructions` to count.

use std::hint::black_box;

use clap::Parser;
use mcpwire::service::{Caller, Reply, Request, Service};
use mcpwire::wire::{Frame, Scanner};
use mcpwire::{Error, Result};
use mcpwire_benches::hot_paths::{view, whole_call};
use mcpwire_benches::inputs::{TOOL, shapes};
use mcpwire_benches::server::server;
use mcpwire_gateway::{Config, Gateway};
use serde_json::Value;

/// Fails if an answer is wrong.
#[derive(Parser)]
struct Args {
    path: Path,
    /// The name of the input.
    shape: String,
    /// How often to run it.
    times: usize,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Path {
    /// Validate and view
    View,
    /// A whole call, from bytes to bytes
    Call,
    /// A call through a gateway to a server in this process
    Relay,
}

fn main() -> Result<()> {
    let Args { path, shape, times } = Args::parse();
    let found = shapes().into_iter().find(|each| each.name == shape);
    let json = found.ok_or_else(|| Error::new(format!("there is no shape {shape}")))?.json;
    let mut call = whole_call();
    let is_right = match path {
        Path::View => (0..times).all(|_| view(black_box(json.as_bytes()), false, Scanner::default())),
        Path::Call => (0..times).all(|_| call(black_box(json.as_bytes()))),
        Path::Relay => relay(&json, times)?,
    };
    if is_right { Ok(()) } else { Err(Error::new("a wrong answer")) }
}

#[tokio::main(flavor = "current_thread")]
async fn relay(json: &str, times: usize) -> Result<bool> {
    let gateway = Gateway::start(Config::parse(r#"{"mcpServers":{}}"#)?.with_service("up", server()))?;
    let bytes = bytes::Bytes::from(json.replacen(TOOL, &format!("up__{TOOL}"), 1));
    let ask = async || -> Result<Reply> {
        let request = Request::from_frame(Frame::parse(bytes.clone())?, Caller::default())?;
        Ok(gateway.call(&request).outcome().await?)
    };
    let first = ask().await?;
    let (sent, answer): (Value, Value) =
        (serde_json::from_str(json)?, serde_json::from_slice(first.result().as_ref())?);
    let text = &answer["content"][0]["text"];
    let mut is_right = text.is_string() && *text == sent["params"]["arguments"]["text"];
    for _ in 0..times {
        is_right &= ask().await?.result().as_ref() == first.result().as_ref();
    }
    Ok(is_right)
}
