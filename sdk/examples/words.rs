//! The smallest server: one tool, on stdio.

use mcpwire::prelude::*;

/// Counts the words in a text.
#[tool(read_only)]
fn count_words(text: &str, min_length: Option<usize>) -> usize {
    text.split_whitespace().filter(|word| word.len() >= min_length.unwrap_or(1)).count()
}

#[tokio::main]
async fn main() -> mcpwire::Result<()> {
    Server::new("words", "1.0.0").tool(count_words).serve_stdio().await
}
