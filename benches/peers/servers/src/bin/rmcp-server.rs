//! Every workload, on rmcp.

use std::{fs, sync::Arc};

use clap::Parser;
use hyper_util::service::TowerToHyperService;
use mcpwire_benches::{
    command_line::ServerArgs,
    fixtures::{self, Rows, Trees, Vector},
};
use rmcp::{
    ErrorData, Json, RoleServer, ServerHandler, ServiceExt,
    handler::server::{
        router::{
            prompt::PromptRouter,
            tool::{ToolRoute, ToolRouter},
        },
        wrapper::Parameters,
    },
    model::*,
    prompt, prompt_handler, prompt_router,
    service::RequestContext,
    tool, tool_handler, tool_router,
    transport::{
        StreamableHttpServerConfig, StreamableHttpService, io::stdio_pipes,
        streamable_http_server::session::local::LocalSessionManager,
    },
};
use serde_json::Value;
use servers::{Echo, runtime, serve_http};

fn main() -> anyhow::Result<()> {
    let args = ServerArgs::parse();
    runtime(&args)?.block_on(serve(args))
}

async fn serve(args: ServerArgs) -> anyhow::Result<()> {
    let mut router = Server::tool_router();
    for tool in fixtures::generated_tools(args.tools) {
        let schema: JsonObject = serde_json::from_str(&tool.input_schema)?;
        router.add_route(ToolRoute::new(Tool::new(tool.name, tool.description, schema), |_: &Server| ()));
    }
    if let Some(file) = args.listed {
        router = ToolRouter::new();
        for tool in serde_json::from_slice::<Vec<Tool>>(&fs::read(file)?)? {
            router.add_route(ToolRoute::new(tool, |_: &Server| ()));
        }
    }
    if let Some(file) = args.result {
        let mut result: CallToolResult = serde_json::from_slice(&fs::read(file)?)?;
        // The recording is of a revision that has no such member.
        result.result_type = CallToolResult::success(Vec::new()).result_type;
        let tool = Tool::new(
            "recorded",
            "Returns what another server did.",
            object(serde_json::json!({"type": "object"})),
        );
        let result = &*Box::leak(Box::new(result));
        router.add_route(ToolRoute::new(tool, move |_: &Server| result.clone()));
    }
    let server = Server { router: Arc::new(router), prompts: Arc::new(Server::prompt_router()) };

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
    prompts: Arc<PromptRouter<Self>>,
}

#[tool_router]
impl Server {
    /// Returns its text.
    #[tool]
    fn echo(&self, Parameters(echo): Parameters<Echo>) -> String {
        echo.text
    }

    /// Returns its text.
    #[tool]
    async fn echo_async(&self, Parameters(echo): Parameters<Echo>) -> String {
        echo.text
    }

    /// Returns its text.
    #[tool]
    fn echo_plain(&self, Parameters(echo): Parameters<Echo>) -> String {
        echo.text
    }

    /// Counts the words in a text.
    #[tool]
    fn count_words(&self, Parameters(Counted { text, min_length }): Parameters<Counted>) -> String {
        text.split_whitespace().filter(|word| word.len() >= min_length.unwrap_or(1)).count().to_string()
    }

    /// Blocks, and returns its text.
    #[tool]
    fn block_plain(&self, Parameters(echo): Parameters<Echo>) -> String {
        fixtures::after_blocking(echo.text)
    }

    /// Blocks, and returns its text.
    #[tool]
    async fn block_async(&self, Parameters(echo): Parameters<Echo>) -> String {
        fixtures::after_blocking(echo.text)
    }

    /// Returns the records.
    #[tool]
    fn keep_rows(&self, Parameters(rows): Parameters<Rows>) -> Json<Rows> {
        Json(rows)
    }

    /// Returns the embedding.
    #[tool]
    fn keep_vector(&self, Parameters(vector): Parameters<Vector>) -> Json<Vector> {
        Json(vector)
    }

    /// Returns the documents.
    #[tool]
    fn keep_trees(&self, Parameters(trees): Parameters<Trees<Value>>) -> Json<Trees<Value>> {
        Json(trees)
    }

    /// Returns a hundred records.
    #[tool]
    fn query(&self) -> Json<Rows> {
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

#[derive(schemars::JsonSchema, serde::Deserialize)]
struct Counted {
    text: String,
    min_length: Option<usize>,
}

#[derive(schemars::JsonSchema, serde::Deserialize)]
struct Titled {
    title: String,
}

#[prompt_router]
impl Server {
    /// Asks for a summary of a note.
    #[prompt]
    async fn summarise(&self, Parameters(note): Parameters<Titled>) -> Vec<PromptMessage> {
        vec![PromptMessage::new_text(Role::User, fixtures::note(&note.title))]
    }
}

#[tool_handler(router = self.router)]
#[prompt_handler(router = self.prompts)]
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let offers = ServerCapabilities::builder().enable_tools().enable_prompts().enable_resources();
        ServerConfig::new(offers.enable_completions().build())
    }

    // rmcp leaves the matching of templates to the handler.
    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let title = request.uri.strip_prefix("notes://note/");
        let text = fixtures::note(title.ok_or_else(|| ErrorData::resource_not_found("no such note", None))?);
        Ok(ReadResourceResult::new(vec![ResourceContents::text(text, request.uri)]).into())
    }

    async fn complete(
        &self,
        request: CompleteRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CompleteResult, ErrorData> {
        let titles = CompletionInfo::with_all_values(fixtures::titles(&request.argument.value));
        Ok(CompleteResult::new(titles.map_err(|error| ErrorData::internal_error(error, None))?))
    }
}
