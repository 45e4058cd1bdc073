//! How to fuzz the tools of your own server. Copy this file, and put your server in the place of `server`.
//! The input is a tool's name, a space and its arguments.

#![no_main]

use std::sync::LazyLock;

use mcpwire::prelude::*;
use mcpwire::serde_json::{self, Value};
use mcpwire::{Client, ClientError};
use tokio::runtime::Builder;

/// Cuts a text to at most `limit` bytes.
#[tool]
fn shorten(text: &str, limit: usize) -> &str {
    // With `&text[..limit.min(text.len())]`, the fuzzer soon cuts a character in two.
    &text[..text.floor_char_boundary(limit)]
}

fn server() -> Server {
    Server::new("texts", "1.0.0").tool(shorten)
}

static SERVER: LazyLock<Server> = LazyLock::new(server);

// A server survives a panic in a tool, but under libFuzzer any panic is a crash.
libfuzzer_sys::fuzz_target!(|input: &str| {
    let Some((name, arguments)) = input.split_once(' ') else { return };
    let Ok(arguments @ Value::Object(_)) = serde_json::from_str(arguments) else { return };
    // Each input has its own client: the leak checker takes the spent buffers of one that lives on for lost.
    let call = async { Client::in_process(SERVER.clone()).await?.call_tool(name, &arguments).await };
    match Builder::new_current_thread().enable_time().build().unwrap().block_on(call) {
        // Say here what your results must be.
        Ok(result) if !result.is_error() => {
            assert!(arguments["limit"].as_u64().is_none_or(|limit| result.text().len() as u64 <= limit));
        }
        // The arguments were refused, or there is no such tool.
        Ok(_) | Err(ClientError::Rpc(_)) => {}
        Err(error) => panic!("{error}"),
    }
});
