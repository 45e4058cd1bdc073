//! What a server says that it is, and which lists it has.

use console::style;
use mcpwire::{Client, ClientError, ErrorCode};

use crate::terminal;

/// The server's name, version and revision.
pub(super) fn heading(client: &Client) -> String {
    let name =
        client.server_info().map(|info| terminal::excerpt(&format!("{} {}", info.name, info.version), 100));
    format!(
        "{} (MCP {})",
        style(name.as_deref().unwrap_or("A server with no name")).bold(),
        client.revision().name()
    )
}

/// The list, or none if the server does not have it. Many declare resources and know no templates.
pub(super) async fn offered<T>(
    declared: bool,
    list: impl Future<Output = Result<Vec<T>, ClientError>>,
) -> Result<Vec<T>, ClientError> {
    if !declared {
        return Ok(Vec::new());
    }
    match list.await {
        Err(ClientError::Rpc(error)) if error.code() == ErrorCode::METHOD_NOT_FOUND => Ok(Vec::new()),
        listed => listed,
    }
}

/// "; did you mean ...?", if one of `names` is close.
pub(super) fn suggestion<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> String {
    let likeness = |name: &'a str| (strsim::jaro_winkler(&typed.to_lowercase(), &name.to_lowercase()), name);
    let closest = names.map(likeness).filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
    closest.map(|(_, name)| format!("; did you mean {name:?}?")).unwrap_or_default()
}
