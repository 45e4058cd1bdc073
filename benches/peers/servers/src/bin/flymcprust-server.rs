//! Every workload, on flymcprust.

use std::{fs, io, os::fd::AsFd, sync::OnceLock};

use clap::Parser;
use flymcprust::{
    IntoToolResult, ToolDef,
    prelude::*,
    spec::{CallToolResult, ContentBlock, ImageContent, Tool},
    transport::{http::StreamableHttpService, stdio::serve_io},
};
use hyper_util::service::TowerToHyperService;
use mcpwire_benches::{
    command_line::ServerArgs,
    fixtures::{self, Row, Rows, Trees, Vector},
};
use serde_json::{Value, json};
use servers::{runtime, serve_http};
use tokio::net::unix::pipe;

fn main() -> anyhow::Result<()> {
    let args = ServerArgs::parse();
    runtime(&args)?.block_on(async {
        let server = server(&args)?;
        if let Some(address) = args.http {
            return serve_http(address, TowerToHyperService::new(StreamableHttpService::new(server))).await;
        }
        // `serve_stdio` would hand each read and write to a thread of tokio's blocking pool.
        let input = pipe::Receiver::from_owned_fd(io::stdin().as_fd().try_clone_to_owned()?)?;
        let output = pipe::Sender::from_owned_fd(io::stdout().as_fd().try_clone_to_owned()?)?;
        Ok(serve_io(server, input, output).await?)
    })
}

fn server(args: &ServerArgs) -> anyhow::Result<Server> {
    // The limit on calls is also the length of stdio's queue, and progress events that do not fit are dropped.
    let mut server = Server::builder("bench", "1.0.0")
        .include_server_info(false)
        .max_json_depth(128)
        .max_concurrent_calls(1 << 16);
    let listed = |tool| ToolDef::new(tool, |_, _| Ok(Box::pin(async { ().into_tool_result() })));
    if let Some(file) = &args.listed {
        let tools: Vec<Tool> = serde_json::from_slice(&fs::read(file)?)?;
        return Ok(tools.into_iter().fold(server, |server, tool| server.tool_def(listed(tool))).build()?);
    }
    for tool in fixtures::generated_tools(args.tools) {
        let schema: Value = serde_json::from_str(&tool.input_schema)?;
        let tool = json!({"name": tool.name, "description": tool.description, "inputSchema": schema});
        server = server.tool_def(listed(serde_json::from_value(tool)?));
    }
    if let Some(file) = &args.result {
        let mut result: Value = serde_json::from_slice(&fs::read(file)?)?;
        // The recording is of a revision that has no such member.
        result["resultType"] = "complete".into();
        _ = RECORDED.set(serde_json::from_value(result)?);
        server = server.tool::<recorded>();
    }
    Ok(server
        .tool::<echo>()
        .tool::<echo_async>()
        .tool::<echo_plain>()
        .tool::<count_words>()
        .tool::<block_plain>()
        .tool::<block_async>()
        .tool::<keep_rows>()
        .tool::<keep_vector>()
        .tool::<keep_trees>()
        .tool::<query>()
        .tool::<image>()
        .tool::<progress>()
        .resource::<note>()
        .prompt::<summarise>()
        .build()?)
}

/// Returns its text.
#[tool]
fn echo(text: String) -> String {
    text
}

/// Returns its text.
#[tool]
async fn echo_async(text: String) -> String {
    text
}

/// Returns its text.
#[tool]
fn echo_plain(text: String) -> String {
    text
}

/// Counts the words in a text.
#[tool]
fn count_words(text: String, min_length: Option<usize>) -> usize {
    text.split_whitespace().filter(|word| word.len() >= min_length.unwrap_or(1)).count()
}

/// Blocks, and returns its text.
#[tool]
fn block_plain(text: String) -> String {
    fixtures::after_blocking(text)
}

/// Blocks, and returns its text.
#[tool]
async fn block_async(text: String) -> String {
    fixtures::after_blocking(text)
}

/// Returns the records.
#[tool]
fn keep_rows(rows: Vec<Row>) -> Json<Rows> {
    Json(Rows { rows })
}

/// Returns the embedding.
#[tool]
fn keep_vector(vector: Vec<f64>) -> Json<Vector> {
    Json(Vector { vector })
}

/// Returns the documents.
#[tool]
fn keep_trees(trees: Vec<Value>) -> Json<Trees<Value>> {
    Json(Trees { trees })
}

/// Returns a hundred records.
#[tool]
fn query() -> Json<Rows> {
    Json(fixtures::ROWS.clone())
}

/// Returns an image.
#[tool]
fn image() -> ContentBlock {
    let data = base64_simd::STANDARD.encode_to_string(&*fixtures::IMAGE);
    ImageContent::new(data, fixtures::IMAGE_TYPE.to_owned()).into()
}

/// Reports progress, then returns.
#[tool]
fn progress(ctx: Ctx) -> &'static str {
    for step in 1..=fixtures::PROGRESS_EVENTS {
        ctx.progress(f64::from(step), f64::from(fixtures::PROGRESS_EVENTS));
    }
    fixtures::PROGRESS_TEXT
}

/// Returns what another server did.
#[tool]
fn recorded() -> Result<CallToolResult, ToolError> {
    RECORDED.get().cloned().ok_or_else(ToolError::not_found)
}

/// A note.
#[resource(template = "notes://note/{title}")]
fn note(title: String) -> String {
    fixtures::note(&title)
}

/// Asks for a summary of a note.
#[prompt]
fn summarise(#[complete(fixtures::titles)] title: String) -> String {
    fixtures::note(&title)
}

static RECORDED: OnceLock<CallToolResult> = OnceLock::new();
