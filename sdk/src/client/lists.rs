//! Whole lists, page after page.

use std::collections::HashMap;
use std::sync::Arc;

use mcpwire_core::protocol::{Method, Mirror, RpcError};
use mcpwire_core::{Cursor, Json};
use mcpwire_service::Request;
use mcpwire_service::sync::RwLock;
use mcpwire_service::upstream::{EndlessList, Pagination};
use serde::de::{DeserializeOwned, Error};

use super::{Client, ClientError, Invocation, RawResult};
use crate::decode;
use crate::model::{Prompt, Resource, ResourceTemplate, Tool};

/// The mirrored arguments of the tools that have any, as of the last listing.
#[derive(Default)]
pub(super) struct Mirrors(RwLock<HashMap<String, Arc<[Mirror]>>>);

impl Mirrors {
    pub(super) fn of(&self, request: &Request) -> Option<Arc<[Mirror]>> {
        let name = request.params().name().filter(|_| request.method() == Some(Method::CallTool))?;
        self.0.read().get(&*name.decode()).cloned()
    }
}

/// An entry that cannot be decoded is logged and left out, so that it does not hide the others.
impl Client {
    /// All tools. Where arguments are repeated in HTTP headers, a tool with an invalid `x-mcp-header` is
    /// left out too.
    pub async fn list_tools(&self) -> Result<Vec<Tool>, ClientError> {
        let (pages, mut mirrored) = (self.pages(Method::ListTools).await?, HashMap::new());
        let mirrors_arguments = self.upstream().mirrors_arguments();
        let tools = entries(&pages, "tools", |tool: &Tool, mut entry| {
            if mirrors_arguments
                && let Some(schema) = entry.value().and_then(|entry| entry.get("inputSchema"))
            {
                let mirrors = Mirror::find_all(schema).map_err(Error::custom)?;
                mirrored.extend((!mirrors.is_empty()).then(|| (tool.name.clone(), mirrors.into())));
            }
            Ok(())
        });
        *self.0.mirrors.0.write() = mirrored;
        Ok(tools)
    }

    /// All prompts.
    pub async fn list_prompts(&self) -> Result<Vec<Prompt>, ClientError> {
        self.list(Method::ListPrompts, "prompts").await
    }

    /// All resources.
    pub async fn list_resources(&self) -> Result<Vec<Resource>, ClientError> {
        self.list(Method::ListResources, "resources").await
    }

    /// All resource templates.
    pub async fn list_resource_templates(&self) -> Result<Vec<ResourceTemplate>, ClientError> {
        self.list(Method::ListResourceTemplates, "resourceTemplates").await
    }

    /// Every page of a list, as the server wrote it. A cursor that repeats ends the list. It fails past
    /// `max_pages`, or once the pages together are larger than four times `max_message`.
    pub async fn pages(&self, method: Method) -> Result<Vec<RawResult>, ClientError> {
        let max_size = self.upstream().limits().max_message.saturating_mul(4);
        let (mut pages, mut pagination) = (Vec::new(), Pagination::new(self.0.settings.max_pages, max_size));
        loop {
            let page = Invocation::<()>::new(self, method.name(), |params| {
                pagination.write_cursor(params);
                Ok(None)
            });
            let page = page.raw().await?;
            let has_more = pagination.advance(page.json());
            // A server that ignores the cursor gives the same page again.
            let is_same = |earlier: &RawResult| earlier.json().as_bytes() == page.json().as_bytes();
            if has_more != Err(EndlessList::RepeatedCursor) || !pages.iter().any(is_same) {
                pages.push(page);
            }
            let problem = match has_more {
                Ok(true) => continue,
                Ok(false) | Err(EndlessList::RepeatedCursor) => return Ok(pages),
                Err(problem @ EndlessList::Pages(_)) => format!("{problem} (max_pages)"),
                Err(problem @ EndlessList::Size(_)) => format!("{problem} (four times max_message)"),
            };
            return Err(ClientError::EndlessList(problem));
        }
    }

    async fn list<T: DeserializeOwned>(&self, method: Method, key: &str) -> Result<Vec<T>, ClientError> {
        Ok(entries(&self.pages(method).await?, key, |_, _| Ok(())))
    }
}

/// The entries that can be decoded and that pass `check`, which also gets a cursor before the entry's text.
fn entries<T: DeserializeOwned>(
    pages: &[RawResult],
    key: &str,
    mut check: impl FnMut(&T, Cursor<'_>) -> serde_json::Result<()>,
) -> Vec<T> {
    let mut all = Vec::new();
    for page in pages {
        decode::elements(page.json(), key, |entry, mut start| {
            let error = match entry {
                Ok(entry) => match check(&entry, start.clone()) {
                    Ok(()) => return all.push(entry),
                    Err(error) => error,
                },
                Err(error) => error,
            };
            let name = start.value().and_then(|entry| entry.get("name")).and_then(Json::text);
            let name = name.map(|name| RpcError::quote(&name.decode()));
            tracing::warn!(name, problem = ?error.to_string(), "left an entry out of the list of {key}");
        });
    }
    all
}
