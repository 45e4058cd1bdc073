//! mcpwire's server for the benchmarks, written as a user would write it.

use std::collections::BTreeMap;

use clap::Parser;
use mcpwire::Primitive;
use mcpwire::http::{HttpLimits, HttpOptions};
use mcpwire::model::Tool;
use mcpwire::prelude::*;
use mcpwire_benches::command_line::ServerArgs;
use mcpwire_benches::fixtures::{self, Rows};

#[derive(Parser)]
struct Args {
    #[command(flatten)]
    usual: ServerArgs,
    /// Add `sum` and `touch`, which only the scaling suite calls, and make room for its connections.
    #[arg(long)]
    scaling: bool,
}

/// Returns the text.
#[tool(inline)]
fn echo(text: &str) -> &str {
    text
}

/// Returns a hundred records.
#[tool]
async fn rows() -> Structured<Rows> {
    Structured(fixtures::ROWS.clone())
}

/// Returns an image.
#[tool]
async fn image() -> Content {
    Content::image(&*fixtures::IMAGE, fixtures::IMAGE_TYPE)
}

/// Reports progress.
#[tool]
async fn progress(context: &Context) -> &'static str {
    for step in 1..=fixtures::PROGRESS_EVENTS {
        context.progress(step.into(), Some(fixtures::PROGRESS_EVENTS.into()));
    }
    fixtures::PROGRESS_TEXT
}

/// Tells the subscribers of a resource that it has changed.
#[tool(inline)]
fn touch(uri: &str, context: &Context) {
    context.server().resource_updated(uri);
}

/// A tool that adds up any number of arguments.
fn sum() -> ToolDef {
    let schema = serde_json::json!({"type": "object", "additionalProperties": {"type": "integer"}});
    ToolDef::new(Tool::new("sum", schema), async |_, terms: BTreeMap<String, u64>| {
        terms.values().sum::<u64>()
    })
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> mcpwire::Result<()> {
    let Args { usual: arguments, scaling } = Args::parse();
    let mut server = Server::new("bench-server", "1.0.0").tool(echo).tool(rows).tool(image).tool(progress);
    if scaling {
        let mut limits = HttpLimits::default();
        limits.max_connections *= 2;
        server = server.tool(sum()).tool(touch).will_offer(Primitive::Resources);
        server = server.http(HttpOptions::default().limits(limits));
    }
    for generated in fixtures::generated_tools(arguments.tools) {
        let schema: serde_json::Value = serde_json::from_str(&generated.input_schema)?;
        let tool = Tool { description: Some(generated.description), ..Tool::new(generated.name, schema) };
        server = server.tool(ToolDef::new(tool, async |_, arguments: serde_json::Value| arguments));
    }
    match arguments.http {
        Some(address) => server.serve_http(address).await,
        None => server.serve_stdio().await,
    }
}
