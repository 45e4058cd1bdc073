//! A notebook in memory, with tools, resources and a prompt.

use std::collections::BTreeMap;

use mcpwire::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::RwLock;

/// Texts by title.
type Notes = RwLock<BTreeMap<String, String>>;

#[derive(Serialize, JsonSchema)]
struct Hit {
    title: String,
    /// The first line that matches.
    line: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Length {
    Short,
    Detailed,
}

/// Saves a note. One with the same title is replaced.
#[tool(title = "Save a note", idempotent, open_world = false)]
async fn save_note(
    /// Letters, digits and dashes.
    #[schemars(pattern("^[A-Za-z0-9-]+$"), length(max = 80))]
    title: String,
    text: String,
    notes: State<Notes>,
    context: &Context,
) -> String {
    let uri = format!("notes://note/{title}");
    notes.write().await.insert(title, text);
    context.server().resource_updated(&uri);
    context.server().resource_updated("notes://titles");
    format!("Saved as {uri}")
}

/// Finds the notes that contain a text.
#[tool(read_only, open_world = false)]
async fn search_notes(query: &str, notes: State<Notes>) -> Structured<Vec<Hit>> {
    let hit = |(title, text): (&String, &String)| {
        let line = text.lines().find(|line| line.contains(query))?;
        Some(Hit { title: title.clone(), line: line.to_owned() })
    };
    Structured(notes.read().await.iter().filter_map(hit).collect())
}

/// The titles of all notes.
#[resource("notes://titles", mime_type = "application/json")]
async fn titles(notes: State<Notes>) -> Structured<Vec<String>> {
    Structured(notes.read().await.keys().cloned().collect())
}

/// The text of one note.
#[resource("notes://note/{title}", mime_type = "text/markdown")]
async fn note(title: &str, notes: State<Notes>) -> Option<String> {
    notes.read().await.get(title).cloned()
}

/// Asks for a summary of a note.
#[prompt]
async fn summarise(title: &str, length: Option<Length>, notes: State<Notes>) -> mcpwire::Result<String> {
    let notes = notes.read().await;
    let text = notes.get(title).ok_or_else(|| Error::new(format!("There is no note {title:?}")))?;
    let wish = if let Some(Length::Detailed) = length { "in detail" } else { "in one sentence" };
    Ok(format!("Summarise this note {wish}:\n\n{}", mcpwire::truncate(text, 20_000)))
}

async fn matching_titles(
    context: Context,
    params: mcpwire::model::CompleteParams,
) -> mcpwire::Result<Vec<String>> {
    let notes = context.state::<Notes>()?;
    Ok(notes.read().await.keys().filter(|title| title.starts_with(&params.argument.value)).cloned().collect())
}

#[tokio::main]
async fn main() -> mcpwire::Result<()> {
    let first = ("welcome".to_owned(), "Save a note with the save_note tool.".to_owned());
    Server::new("notes", "1.0.0")
        .instructions("A notebook. Search before you save, so that you do not replace a note by accident.")
        .state(Notes::new(BTreeMap::from([first])))
        .tool(save_note)
        .tool(search_notes)
        .resource(titles)
        .resource(note().complete("title", matching_titles))
        .prompt(summarise().complete("title", matching_titles))
        .serve_stdio()
        .await
}
