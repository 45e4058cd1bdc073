//! Every workload, on rmcp.

use std::sync::Arc;

use clap::Parser;
use hyper_util::service::TowerToHyperService;
use mcpwire_benches::{command_line::ServerArgs, fixtures};
use rmcp::{
    ErrorData, Json, RoleServer, ServerHandler, ServiceExt,
    handler::server::{
        router::tool::{ToolRoute, ToolRouter},
        wrapper::Parameters,
    },
    model::{CallToolResult, ContentBlock, JsonObject, ProgressNotificationParam, Tool},
    service::RequestContext,
    tool, tool_handler, tool_router,
    transport::{
        StreamableHttpServerConfig, StreamableHttpService, io::stdio_pipes,
        streamable_http_server::session::local::LocalSessionManager,
    },
};
use servers::{Echo, serve_http};

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let args = ServerArgs::parse();
    let mut router = Server::tool_router();
    for tool in fixtures::generated_tools(args.tools) {
        let schema: JsonObject = serde_json::from_str(&tool.input_schema)?;
        router.add_route(ToolRoute::new(Tool::new(tool.name, tool.description, schema), |_: &Server| ()));
    }
    let server = Server { router: Arc::new(router) };

    if let Some(address) = args.http {
        let config = StreamableHttpServerConfig::default().with_json_response(true);
        let sessions = Arc::new(LocalSessionManager::default());
        let service = StreamableHttpService::new(move || Ok(server.clone()), sessions, config);
        return serve_http(address, TowerToHyperService::new(service)).await;
    }
    server.serve(stdio_pipes()).await?.waiting().await?;
    Ok(())
}

#[derive(Clone)]
struct Server {
    /// Built once: by default rmcp builds it again for every request.
    router: Arc<ToolRouter<Self>>,
}

#[tool_router]
impl Server {
    /// Returns its text.
    #[tool]
    fn echo(&self, Parameters(echo): Parameters<Echo>) -> String {
        echo.text
    }

    /// Returns a hundred records.
    #[tool]
    fn rows(&self) -> Json<fixtures::Rows> {
        Json(fixtures::ROWS.clone())
    }

    /// Returns an image.
    #[tool]
    fn image(&self) -> CallToolResult {
        let data = base64_simd::STANDARD.encode_to_string(&*fixtures::IMAGE);
        CallToolResult::success(vec![ContentBlock::image(data, fixtures::IMAGE_TYPE)])
    }

    /// Reports progress, then returns.
    #[tool]
    async fn progress(&self, context: RequestContext<RoleServer>) -> Result<String, ErrorData> {
        if let Some(token) = context.meta.get_progress_token() {
            for step in 1..=fixtures::PROGRESS_EVENTS {
                let event = ProgressNotificationParam::new(token.clone(), step.into())
                    .with_total(fixtures::PROGRESS_EVENTS.into());
                let sent = context.peer.notify_progress(event).await;
                sent.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
            }
        }
        Ok(fixtures::PROGRESS_TEXT.to_owned())
    }
}

#[tool_handler(router = self.router)]
impl ServerHandler for Server {}
