//! A stdio server that misbehaves on request, for the gateway's tests. It uses nothing of mcpwire's, and
//! handles one line at a time.

#![forbid(unsafe_code)]

use std::io::{Write, stderr, stdin, stdout};
use std::path::Path;
use std::process::{Command, exit};
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

const TOOLS: [&str; 11] =
    ["pid", "env", "echo", "hang", "seen", "die", "doze", "stall", "noise", "oversized", "ask"];

fn main() -> std::io::Result<()> {
    let (mut seen, mut asker) = (Vec::new(), Value::Null);
    for line in stdin().lines() {
        let message: Value = serde_json::from_str(&line?)?;
        let (id, arguments) = (&message["id"], &message["params"]["arguments"]);
        let tool = message["params"]["name"].as_str().unwrap_or_default();
        let mebibytes = arguments["mebibytes"].as_u64().unwrap_or_default();
        match (message["method"].as_str(), tool) {
            (Some("initialize"), _) => {
                let info = json!({"name": "puppet", "version": "1"});
                reply(
                    id,
                    json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}),
                );
            }
            (Some("tools/list"), _) => {
                let tools = TOOLS.map(|name| json!({"name": name, "inputSchema": {"type": "object"}}));
                reply(id, json!({"tools": tools}));
            }
            (Some("notifications/cancelled"), _) => seen.push("cancelled"),
            (_, "pid") => say(id, std::process::id()),
            (_, "env") => say(id, json!(std::env::vars().map(|(name, _)| name).collect::<Vec<_>>())),
            (_, "echo") => echo(&message),
            (_, "hang") => seen.push("hang"),
            (_, "seen") => say(id, seen.join(" ")),
            (_, "die") => die(id, arguments["heir"] == true)?,
            (_, "doze") => {
                say(id, "");
                sleep(Duration::from_secs(2));
            }
            (_, "stall") => stall(id, Path::new(arguments["while"].as_str().unwrap_or_default()))?,
            (_, "noise") => noise(id, mebibytes)?,
            (_, "oversized") => {
                print!(r#"{{"jsonrpc":"2.0","result":{{"padding":""#);
                pad(stdout(), mebibytes)?;
                println!(r#""}},"id":{id}}}"#);
            }
            (_, "ask") => {
                asker = id.clone();
                let params = json!({"message": "?", "requestedSchema": {"type": "object", "properties": {}}});
                println!(
                    "{}",
                    json!({"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": params})
                );
            }
            (None, _) if message["result"].is_object() => say(&asker, std::process::id()),
            (None, _) => {
                seen.push("refused");
                say(&asker, "refused");
            }
            _ if !id.is_null() => reply(id, json!({})),
            _ => {}
        }
    }
    Ok(())
}

fn reply(id: &Value, result: Value) {
    println!("{}", json!({"jsonrpc": "2.0", "id": id, "result": result}));
}

fn say(id: &Value, text: impl ToString) {
    reply(id, json!({"content": [{"type": "text", "text": text.to_string()}]}));
}

/// Returns the text, and before that reports it as progress if progress is wanted.
fn echo(request: &Value) {
    let text = request["params"]["arguments"]["text"].as_str().unwrap_or_default();
    if let Some(token) = request["params"]["_meta"].get("progressToken") {
        let params = json!({"progressToken": token, "progress": 1, "message": text});
        println!("{}", json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}));
    }
    say(&request["id"], text);
}

/// Exits in the middle of a line. An heir keeps the pipes open after that.
fn die(id: &Value, heir: bool) -> std::io::Result<()> {
    if heir {
        Command::new("sleep").arg("300").spawn()?;
    }
    print!(r#"{{"jsonrpc":"2.0","id":{id},"resu"#);
    stdout().flush()?;
    exit(1)
}

/// Makes a file and reads nothing until it is gone. Then it writes a large reply, before it reads on.
fn stall(id: &Value, file: &Path) -> std::io::Result<()> {
    std::fs::write(file, "")?;
    while file.exists() {
        sleep(Duration::from_millis(10));
    }
    say(id, "z".repeat(1 << 20));
    Ok(())
}

fn noise(id: &Value, mebibytes: u64) -> std::io::Result<()> {
    pad(stderr(), mebibytes / 8)?;
    println!("Welcome!");
    pad(stdout(), mebibytes)?;
    println!();
    say(&json!(u32::MAX), "unknown");
    say(id, "first");
    say(id, "repeated");
    Ok(())
}

fn pad(mut stream: impl Write, mebibytes: u64) -> std::io::Result<()> {
    let mebibyte = vec![b'x'; 1 << 20];
    (0..mebibytes).try_for_each(|_| stream.write_all(&mebibyte))
}
