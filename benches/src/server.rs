//! mcpwire's server for the benchmarks, written as a user would write it.

use mcpwire::model::CompleteParams;
use mcpwire::prelude::*;
use serde_json::Value;

use crate::fixtures::{self, Row, Rows, Trees, Vector};
use crate::hot_paths::echo;

/// A server with the tools that [`fixtures`] describes.
pub fn server() -> Server {
    Server::new("bench-server", "1.0.0")
        .tool(echo)
        .tool(echo_async)
        .tool(echo_plain)
        .tool(echo_reporting)
        .tool(save)
        .tool(keep_rows)
        .tool(keep_vector)
        .tool(keep_trees)
        .tool(query)
        .tool(image)
        .tool(progress)
}

/// Adds the resource and the prompt.
pub fn with_notes(server: Server) -> Server {
    let complete = async |_, params: CompleteParams| Ok(fixtures::titles(&params.argument.value));
    server.resource(note).prompt(summarise().complete("title", complete))
}

/// Adds the tools that block.
pub fn with_blockers(server: Server) -> Server {
    server.tool(block_plain).tool(block_inline).tool(block_async)
}

/// Blocks, and returns the text.
#[tool]
fn block_plain(text: String) -> String {
    fixtures::after_blocking(text)
}

/// Blocks, and returns the text.
#[tool(inline)]
fn block_inline(text: String) -> String {
    fixtures::after_blocking(text)
}

/// Blocks, and returns the text.
#[tool]
async fn block_async(text: String) -> String {
    fixtures::after_blocking(text)
}

/// Returns the text.
#[tool]
async fn echo_async(text: String) -> String {
    text
}

/// Returns the text.
#[tool]
fn echo_plain(text: String) -> String {
    text
}

/// Reports progress once, and returns the text.
#[tool]
async fn echo_reporting(text: String, context: &Context) -> String {
    context.progress(1.0, Some(1.0));
    text
}

/// Takes a file, and returns its text.
#[tool(inline)]
fn save(path: &str, text: String) -> String {
    std::hint::black_box(path);
    text
}

/// Returns the records.
#[tool]
async fn keep_rows(rows: Vec<Row>) -> Structured<Rows> {
    Structured(Rows { rows })
}

/// Returns the embedding.
#[tool]
async fn keep_vector(vector: Vec<f64>) -> Structured<Vector> {
    Structured(Vector { vector })
}

/// Returns the documents.
#[tool]
async fn keep_trees(trees: Vec<Value>) -> Structured<Trees<Value>> {
    Structured(Trees { trees })
}

/// Returns a hundred records.
#[tool]
async fn query() -> Structured<Rows> {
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

/// The text of one note.
#[resource("notes://note/{title}", mime_type = "text/plain")]
async fn note(title: &str) -> String {
    fixtures::note(title)
}

/// Asks for a summary of a note.
#[prompt]
async fn summarise(title: &str) -> String {
    fixtures::note(title)
}
