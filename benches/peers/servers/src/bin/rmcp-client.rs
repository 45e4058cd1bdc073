//! Calls a tool, or lists them, with rmcp's client.

use clap::Parser;
use mcpwire_benches::command_line::ClientArgs;
use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{CallToolRequestParams, CallToolResult, JsonObject, ProtocolVersion, Tool},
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
    let client = if let Some(url) = args.url.clone() {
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

    let arguments: &JsonObject = Box::leak(serde_json::from_slice(&std::fs::read(&args.arguments)?)?);
    let tool = args.tool.clone().map(|tool| &*tool.leak());
    let first = &*Box::leak(Box::new(ask(&client, tool, arguments).await?));
    let caller = |calls| {
        let client = client.peer().clone();
        async move {
            let mut right = 0;
            for _ in 0..calls {
                right += usize::from(ask(&client, tool, arguments).await? == *first);
            }
            Ok(right)
        }
    };
    let callers: JoinSet<_> = args.shares().map(caller).collect();
    let right = callers.join_all().await.into_iter().sum::<Result<usize, ServiceError>>()?;
    client.cancel().await?;
    println!("{}\n{right}", serde_json::to_string(first)?);
    Ok(())
}

#[derive(PartialEq, serde::Serialize)]
#[serde(untagged)]
#[allow(clippy::large_enum_variant, reason = "a box would add an allocation to each timed call")]
enum Answer {
    Called(CallToolResult),
    Listed { tools: Vec<Tool> },
}

async fn ask(
    peer: &Peer<RoleClient>,
    tool: Option<&'static str>,
    arguments: &JsonObject,
) -> Result<Answer, ServiceError> {
    Ok(match tool {
        Some(tool) => Answer::Called(
            peer.call_tool(CallToolRequestParams::new(tool).with_arguments(arguments.clone())).await?,
        ),
        None => Answer::Listed { tools: peer.list_all_tools().await? },
    })
}
