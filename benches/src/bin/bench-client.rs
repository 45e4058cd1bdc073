//! Calls `echo` with mcpwire's client.

use std::process::Command;

use clap::Parser;
use mcpwire::model::Content;
use mcpwire::serde_json::json;
use mcpwire::{Client, ClientError};
use mcpwire_benches::command_line::ClientArgs;
use tokio::task::JoinSet;

#[tokio::main(flavor = "current_thread")]
async fn main() -> mcpwire::Result<()> {
    let args = ClientArgs::parse();
    let client = if let Some(url) = &args.url {
        Client::connect(url).await?
    } else {
        let mut command = Command::new(&args.command[0]);
        command.args(&args.command[1..]);
        Client::spawn(command).await?
    };

    let share = |caller| (caller..args.calls).step_by(args.in_flight).len();
    let callers: JoinSet<_> =
        (0..args.in_flight).map(|caller| call(client.clone(), args.payload.text(), share(caller))).collect();
    let right = callers.join_all().await.into_iter().sum::<Result<usize, ClientError>>()?;
    client.close().await;
    println!("{right}");
    Ok(())
}

/// Makes calls one after another, and counts the right answers.
async fn call(client: Client, text: &str, calls: usize) -> Result<usize, ClientError> {
    let mut right = 0;
    for _ in 0..calls {
        let result = client.call_tool("echo", json!({"text": text})).await?;
        right += usize::from(result.content.first().and_then(Content::as_text) == Some(text));
    }
    Ok(right)
}
