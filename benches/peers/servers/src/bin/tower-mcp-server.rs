//! `echo` on tower-mcp.

use clap::Parser;
use hyper_util::service::TowerToHyperService;
use mcpwire_benches::{command_line::ServerArgs, fixtures};
use servers::{Echo, serve_http};
use tower_mcp::{CallToolResult, HttpTransport, McpRouter, StdioTransport, ToolBuilder};

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let args = ServerArgs::parse();
    let echo = ToolBuilder::new("echo")
        .description("Returns its text.")
        .handler(|echo: Echo| async { Ok(CallToolResult::text(echo.text)) });
    let mut router = McpRouter::new().server_info("bench", "1.0.0").tool(echo.build());
    for tool in fixtures::generated_tools(args.tools) {
        let tool = ToolBuilder::new(tool.name)
            .description(tool.description)
            .input_schema(serde_json::from_str(&tool.input_schema)?)
            .no_params_handler(|| async { Ok(CallToolResult::text("")) });
        router = router.tool(tool.build());
    }

    match args.http {
        Some(address) => {
            let service = HttpTransport::new(router).stamp_server_info(false).into_router_at("/mcp");
            serve_http(address, TowerToHyperService::new(service)).await
        }
        None => Ok(StdioTransport::new(router).run().await?),
    }
}
