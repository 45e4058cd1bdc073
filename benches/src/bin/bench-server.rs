//! mcpwire's server for the benchmarks, written as a user would write it.

use clap::Parser;
use mcpwire::model::Tool;
use mcpwire::prelude::*;
use mcpwire_benches::command_line::ServerArgs;
use mcpwire_benches::fixtures::{self, Rows};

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

#[tokio::main(flavor = "current_thread")]
async fn main() -> mcpwire::Result<()> {
    let arguments = ServerArgs::parse();
    let mut server = Server::new("bench-server", "1.0.0").tool(echo).tool(rows).tool(image).tool(progress);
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
