//! JSON-RPC messages as a client writes them, and the parts of replies that tests look at.

use serde_json::{Value, json};

/// The stateless revision.
pub const MODERN: &str = "2026-07-28";
/// The revisions with a handshake, oldest first.
pub const LEGACY: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];
/// The newest revision of each era.
pub const ERAS: [&str; 2] = [MODERN, "2025-11-25"];
/// The key of a request's capabilities in `_meta`.
pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";

/// A request with nothing added to `params`.
pub fn legacy(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params })
}

/// A 2026-07-28 request from a client without capabilities.
pub fn modern(id: impl Into<Value>, method: &str, mut params: Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
    params["_meta"][CAPABILITIES] = json!({});
    legacy(id, method, params)
}

/// A 2026-07-28 tool call.
pub fn call(id: impl Into<Value>, name: &str, arguments: Value) -> Value {
    modern(id, "tools/call", tool(name, arguments))
}

/// The parameters of a tool call.
pub fn tool(name: &str, arguments: Value) -> Value {
    json!({ "name": name, "arguments": arguments })
}

/// The request that opens a legacy session.
pub fn initialize(revision: &str, capabilities: &Value) -> Value {
    let info = json!({ "name": "test", "version": "1" });
    legacy(
        0,
        "initialize",
        json!({ "protocolVersion": revision, "capabilities": capabilities, "clientInfo": info }),
    )
}

/// A notification.
pub fn notification(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": method, "params": params })
}

/// The cancellation of a request.
pub fn cancel(id: impl Into<Value>) -> Value {
    notification("notifications/cancelled", json!({ "requestId": id.into() }))
}

/// The HTTP headers that go with a message. Those that mirror it are there if it is a 2026-07-28 request.
pub fn headers_for(message: &Value) -> Vec<(&str, &str)> {
    let mut headers = vec![
        ("host", "localhost"),
        ("content-type", "application/json"),
        ("accept", "application/json, text/event-stream"),
    ];
    if message["params"]["_meta"].get(CAPABILITIES).is_some() {
        headers.push(("mcp-protocol-version", MODERN));
        headers.extend(message["method"].as_str().map(|method| ("mcp-method", method)));
        headers.extend(message["params"]["name"].as_str().map(|name| ("mcp-name", name)));
    }
    headers
}

/// The head of an HTTP/1.1 POST, with the headers for `message` and then the lines of `more`.
pub fn post_head(message: &Value, more: &str) -> String {
    let usual: String =
        headers_for(message).iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    format!("POST /mcp HTTP/1.1\r\n{usual}{more}\r\n\r\n")
}

/// The text of a tool's result, which must be a success.
#[track_caller]
pub fn text(reply: &Value) -> &str {
    assert_ne!(reply["result"]["isError"], true, "{reply}");
    first_text(reply)
}

/// The text of a tool's result, which must be a failure.
#[track_caller]
pub fn tool_error(reply: &Value) -> &str {
    assert_eq!(reply["result"]["isError"], true, "{reply}");
    first_text(reply)
}

/// Asserts that `reply` is a JSON-RPC error with this code, whose message has `words` in it.
#[track_caller]
pub fn assert_error(reply: &Value, code: i64, words: &str) {
    assert_eq!(reply["error"]["code"], code, "{reply}");
    assert!(reply["error"]["message"].as_str().is_some_and(|message| message.contains(words)), "{reply}");
}

#[track_caller]
fn first_text(reply: &Value) -> &str {
    let Some(text) = reply["result"]["content"][0]["text"].as_str() else { panic!("no text in {reply}") };
    text
}
