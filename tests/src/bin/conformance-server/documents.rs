//! Resources and prompts.

use mcpwire::model::{CompleteParams, ResourceContents};
use mcpwire::prelude::*;
use serde_json::{Value, json};

use crate::media::{PNG, WAV};

pub(crate) fn add(server: Server) -> Server {
    server
        .resource(static_text)
        .resource(static_binary)
        .resource(data_by_id)
        .prompt(test_simple_prompt)
        .prompt(test_prompt_with_arguments().complete("arg1", matching_words))
        .prompt(test_prompt_with_embedded_resource)
        .prompt(test_prompt_with_image)
        .prompt(prompt_with_audio)
}

/// A text that never changes.
#[resource("test://static-text", mime_type = "text/plain", title = "Static text", inline)]
fn static_text() -> &'static str {
    "This is the content of the static text resource."
}

/// An image that never changes.
#[resource("test://static-binary", mime_type = "image/png", inline)]
fn static_binary() -> &'static [u8] {
    PNG
}

/// Data made from an id.
#[resource("test://template/{id}/data", mime_type = "application/json", inline)]
fn data_by_id(id: &str) -> Structured<Value> {
    Structured(json!({ "id": id, "templateTest": true, "data": format!("Data for ID: {id}") }))
}

/// A prompt with no arguments.
#[prompt(inline)]
fn test_simple_prompt() -> &'static str {
    "This is a simple prompt for testing."
}

/// A prompt that quotes its arguments.
#[prompt(inline)]
fn test_prompt_with_arguments(
    /// First test argument
    arg1: &str,
    /// Second test argument
    arg2: &str,
) -> String {
    format!("Prompt with arguments: arg1='{arg1}', arg2='{arg2}'")
}

async fn matching_words(_: Context, params: CompleteParams) -> mcpwire::Result<Vec<String>> {
    let words = ["paris", "park", "party", "test"].into_iter();
    Ok(words.filter(|word| word.starts_with(&params.argument.value)).map(str::to_owned).collect())
}

/// A prompt with the contents of a resource.
#[prompt(inline)]
fn test_prompt_with_embedded_resource(
    /// URI of the resource to embed
    #[serde(rename = "resourceUri")]
    uri: &str,
) -> Vec<PromptMessage> {
    let text = ResourceContents::text(uri, "Embedded resource content for testing.");
    vec![
        PromptMessage::user(Content::embed(text.with_mime_type("text/plain"))),
        PromptMessage::user("Please process the embedded resource above."),
    ]
}

/// A prompt with an image.
#[prompt(inline)]
fn test_prompt_with_image() -> Vec<PromptMessage> {
    vec![
        PromptMessage::user(Content::image(PNG, "image/png")),
        PromptMessage::user("Please analyze the image above."),
    ]
}

/// A prompt with a sound.
#[prompt(inline)]
fn prompt_with_audio() -> Content {
    Content::audio(WAV, "audio/wav")
}
