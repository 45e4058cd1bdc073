//! Tools that need nothing from the client.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use mcpwire::ToolDef;
use mcpwire::model::{Resource, ResourceContents, Tool};
use mcpwire::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::media::{PNG, WAV};

pub(crate) fn add(server: Server) -> Server {
    server
        .state(Cancellations::default())
        .tool(test_simple_text)
        .tool(test_image_content)
        .tool(test_audio_content)
        .tool(test_embedded_resource)
        .tool(test_multiple_content_types)
        .tool(test_error_handling)
        .tool(test_tool_with_logging)
        .tool(test_tool_with_logging().describe(|tool| tool.name = "test_logging_tool".into()))
        .tool(test_tool_with_progress)
        .tool(test_reconnection)
        .tool(test_custom_headers)
        .tool(with_full_schema())
        .tool(resource_link)
        .tool(structured_object)
        .tool(structured_array)
        .tool(wait_for_cancellation)
        .tool(count_cancellations)
}

/// Returns a text.
#[tool(read_only, inline, title = "Simple text", icon = "https://example.com/text.png")]
fn test_simple_text() -> &'static str {
    "This is a simple text response for testing."
}

/// Returns an image.
#[tool(read_only, inline)]
fn test_image_content() -> Content {
    Content::image(PNG, "image/png")
}

/// Returns a sound.
#[tool(read_only, inline)]
fn test_audio_content() -> Content {
    Content::audio(WAV, "audio/wav")
}

/// Returns the contents of a resource.
#[tool(read_only, inline)]
fn test_embedded_resource() -> Content {
    let text = ResourceContents::text("test://embedded-resource", "This is an embedded resource content.");
    Content::embed(text.with_mime_type("text/plain"))
}

/// Returns a text, an image and the contents of a resource.
#[tool(read_only, inline)]
fn test_multiple_content_types() -> Vec<Content> {
    let data = ResourceContents::text("test://mixed-content-resource", r#"{"test":"data","value":123}"#);
    vec![
        Content::text("Multiple content types test:"),
        Content::image(PNG, "image/png"),
        Content::embed(data.with_mime_type("application/json")),
    ]
}

/// Always fails.
#[tool(read_only, inline)]
fn test_error_handling() -> mcpwire::Result<()> {
    Err(Error::new("This tool intentionally returns an error for testing"))
}

/// Logs three messages as it works.
#[tool(read_only)]
async fn test_tool_with_logging(context: &Context) -> &'static str {
    for message in ["Tool execution started", "Tool processing data", "Tool execution completed"] {
        context.log(LogLevel::Info, message);
        sleep(STEP).await;
    }
    "Logged three messages"
}

/// Reports its progress three times.
#[tool(read_only)]
async fn test_tool_with_progress(context: &Context) -> &'static str {
    for percent in [0.0, 50.0, 100.0] {
        context.progress_with_message(percent, Some(100.0), "Working");
        sleep(STEP).await;
    }
    "Reported progress three times"
}

/// Answers after a pause.
#[tool(read_only)]
async fn test_reconnection() -> &'static str {
    sleep(STEP).await;
    "Answered after a pause"
}

/// Returns an argument that is repeated in an HTTP header.
#[tool(read_only, inline)]
fn test_custom_headers(#[header("Region")] region: &str) -> &str {
    region
}

fn with_full_schema() -> ToolDef {
    let text = json!({ "type": "string" });
    let needs = |name: &str| json!({ "required": [name] });
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {
            "address": { "$anchor": "addressDef", "type": "object", "properties": { "street": text, "city": text } },
        },
        "properties": {
            "name": text,
            "address": { "$ref": "#/$defs/address" },
            "contactMethod": { "type": "string", "enum": ["phone", "email"] },
            "phone": text,
            "email": text,
        },
        "allOf": [{ "anyOf": [needs("phone"), needs("email")] }],
        "if": { "properties": { "contactMethod": { "const": "phone" } }, "required": ["contactMethod"] },
        "then": needs("phone"),
        "else": needs("email"),
        "additionalProperties": false,
    });
    ToolDef::new(Tool::new("json_schema_2020_12_tool", schema), async |_, contact: Value| contact)
        .describe(|tool| tool.description = Some("Tool with JSON Schema 2020-12 features".into()))
}

/// Returns a link to a resource.
#[tool(read_only, inline)]
fn resource_link() -> Content {
    Content::link(Resource::new("test://static-text", "static_text"))
}

#[derive(Serialize, JsonSchema)]
struct Point {
    x: i32,
    y: i32,
}

/// Returns a point.
#[tool(read_only, inline)]
fn structured_object() -> Structured<Point> {
    Structured(Point { x: 1, y: 2 })
}

/// Returns a list of points.
#[tool(read_only, inline)]
fn structured_array() -> Structured<Vec<Point>> {
    Structured(vec![Point { x: 1, y: 2 }, Point { x: 3, y: 4 }])
}

#[derive(Default)]
struct Cancellations(AtomicU32);

/// Reports progress once, to show that it runs, and then waits until it is cancelled.
#[tool]
async fn wait_for_cancellation(cancellations: State<Cancellations>, context: &Context) {
    struct CountOnDrop(State<Cancellations>);

    impl Drop for CountOnDrop {
        fn drop(&mut self) {
            let Cancellations(count) = &*self.0;
            count.fetch_add(1, Ordering::Relaxed);
        }
    }

    let _guard = CountOnDrop(cancellations);
    context.progress(0.0, None);
    std::future::pending().await
}

/// Says how many calls of wait_for_cancellation have been stopped.
#[tool(read_only, inline)]
fn count_cancellations(cancellations: State<Cancellations>) -> u32 {
    let Cancellations(count) = &*cancellations;
    count.load(Ordering::Relaxed)
}

const STEP: Duration = Duration::from_millis(50);
