//! Calls `echo` with rmcp's client.

use clap::Parser;
use mcpwire_benches::command_line::ClientArgs;
use rmcp::{
    Peer, RoleClient,
    model::{CallToolRequestParams, JsonObject, ProtocolVersion},
    service::{ClientLifecycleMode, ClientServiceExt},
    transport::{
        StreamableHttpClientTransport, TokioChildProcess,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::{process::Command, task::JoinSet};

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let args = ClientArgs::parse();
    let lifecycle = ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    let client = if let Some(url) = args.url {
        // By default rmcp keeps no idle connection and allows 16 requests at once.
        let pooled = reqwest::Client::builder().no_proxy().tcp_nodelay(true).build()?;
        let mut config =
            StreamableHttpClientTransportConfig::with_uri(url).max_concurrent_requests(args.in_flight);
        config.channel_buffer_capacity = config.channel_buffer_capacity.max(args.in_flight);
        ().serve_with_lifecycle(StreamableHttpClientTransport::with_client(pooled, config), lifecycle).await?
    } else {
        let mut command = Command::new(&args.command[0]);
        command.args(&args.command[1..]);
        ().serve_with_lifecycle(TokioChildProcess::new(command)?, lifecycle).await?
    };

    let share = |caller| (caller..args.calls).step_by(args.in_flight).len();
    let callers: JoinSet<_> = (0..args.in_flight)
        .map(|caller| call(client.peer().clone(), args.payload.text(), share(caller)))
        .collect();
    let right = callers.join_all().await.into_iter().sum::<anyhow::Result<usize>>()?;
    client.cancel().await?;
    println!("{right}");
    Ok(())
}

/// Makes calls one after another, and counts the right answers.
async fn call(peer: Peer<RoleClient>, text: &str, calls: usize) -> anyhow::Result<usize> {
    let mut right = 0;
    for _ in 0..calls {
        let arguments = JsonObject::from_iter([("text".to_owned(), text.into())]);
        let result = peer.call_tool(CallToolRequestParams::new("echo").with_arguments(arguments)).await?;
        let answer = result.content.first().and_then(|content| content.as_text());
        right += usize::from(answer.is_some_and(|answer| answer.text == text));
    }
    Ok(right)
}
