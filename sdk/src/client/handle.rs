//! The client, and the requests that it makes.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mcpwire_core::protocol::{LogLevel, Method, Revision, meta};
use mcpwire_core::write::Object;
use mcpwire_service::Service;
use mcpwire_service::upstream::Upstream;
use serde::Serialize;
use serde_json::Value;
use tokio::process::Command;
use tokio::sync::watch;

use super::{ClientBuilder, ClientError, Invocation, LinkError, callbacks, lists};
use crate::decode;
use crate::model::{
    CallToolResult, CompleteParams, CompleteResult, DiscoverResult, GetPromptResult, Implementation,
    ReadResourceResult,
};

/// A connection to one server. A clone shares it, and it closes when the last clone is dropped.
///
/// ```
/// use mcpwire::{Client, prelude::*, serde_json::json};
///
/// /// Adds two integers.
/// #[tool]
/// fn add(a: i32, b: i32) -> i32 {
///     a.saturating_add(b)
/// }
///
/// # #[tokio::main] async fn main() -> mcpwire::Result<()> {
/// let client = Client::in_process(Server::new("sums", "1.0.0").tool(add)).await?;
/// assert_eq!(client.call_tool("add", json!({"a": 2, "b": 3})).await?.text(), "5");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client(pub(super) Arc<Connection>);

pub(super) struct Connection {
    pub(super) upstream: Upstream,
    pub(super) callbacks: Arc<callbacks::Callbacks>,
    /// The members of `_meta` that every request has.
    pub(super) meta: Vec<u8>,
    pub(super) settings: Settings,
    pub(super) mirrors: lists::Mirrors,
    /// Each `tasks/cancel` that is on its way holds a receiver.
    pub(super) cancelling: watch::Sender<()>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub(super) timeout: Duration,
    pub(super) max_timeout: Duration,
    pub(super) max_pages: usize,
    pub(super) follows_tasks: bool,
}

impl Client {
    /// Starts on a client with callbacks or settings of its own.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// Runs a server as a child process. See [`ClientBuilder::spawn`].
    pub async fn spawn(command: impl Into<Command>) -> Result<Self, ClientError> {
        Self::builder().spawn(command).await
    }

    /// Connects to the server at a URL.
    #[cfg(feature = "http-client")]
    pub async fn connect(target: impl Into<super::HttpTarget>) -> Result<Self, ClientError> {
        Self::builder().connect(target).await
    }

    /// Connects to a server in this process. See [`ClientBuilder::in_process`].
    pub async fn in_process(service: impl Service) -> Result<Self, ClientError> {
        Self::builder().in_process(service).await
    }

    /// Calls a tool. `arguments` is anything that serialises to an object, or `()` for none.
    ///
    /// A tool that fails gives a result with [`is_error`](CallToolResult::is_error), not an `Err`. If the
    /// server answers with a task, that is followed to its end.
    pub fn call_tool(&self, name: &str, arguments: impl Serialize) -> Invocation<'_, CallToolResult> {
        Invocation::with_arguments(self, Method::CallTool, name, &arguments)
    }

    /// Fills in a prompt. `arguments` is anything that serialises to an object of strings, or `()`.
    pub fn get_prompt(&self, name: &str, arguments: impl Serialize) -> Invocation<'_, GetPromptResult> {
        Invocation::with_arguments(self, Method::GetPrompt, name, &arguments)
    }

    /// Reads a resource.
    pub fn read_resource(&self, uri: &str) -> Invocation<'_, ReadResourceResult> {
        Invocation::new(self, Method::ReadResource.name(), |params| {
            params.string("uri", uri);
            Ok(None)
        })
    }

    /// Asks for values for an argument of a prompt or a resource template.
    pub fn complete(&self, params: &CompleteParams) -> Invocation<'_, CompleteResult> {
        Invocation::with_params(self, Method::Complete.name(), params)
    }

    /// Makes any request. `params` is anything that serialises to an object, or `()`. The client adds the
    /// protocol's own members to its `_meta`.
    pub fn request(&self, method: &str, params: impl Serialize) -> Invocation<'_, Value> {
        Invocation::with_params(self, method, &params)
    }

    /// The revision that the server speaks.
    pub fn revision(&self) -> Revision {
        self.0.upstream.revision()
    }

    /// The capabilities and instructions that the server gave when the client connected.
    pub fn discovery(&self) -> Result<DiscoverResult, ClientError> {
        decode::value(self.0.upstream.discovery().json()).map_err(ClientError::Decode)
    }

    /// The name and version that the server gives for itself. Nothing verifies them.
    pub fn server_info(&self) -> Option<Implementation> {
        decode::value(self.0.upstream.discovery().json().get("_meta")?.get(meta::SERVER_INFO)?).ok()
    }

    /// Says that the callback for roots would now answer differently.
    pub fn roots_changed(&self) {
        self.0.upstream.roots_changed();
    }

    /// The connection as a [`Service`].
    pub fn upstream(&self) -> &Upstream {
        &self.0.upstream
    }

    /// Waits until the connection is over, and says why.
    pub async fn closed(&self) -> LinkError {
        self.0.upstream.closed().await
    }

    /// Fails the calls in flight, and waits until a child has ended or a session is deleted. Without this,
    /// a child that is still running when the runtime shuts down is killed. The tasks of calls that were
    /// dropped are cancelled first.
    pub async fn close(&self) {
        self.0.cancelling.closed().await;
        self.0.upstream.close().await;
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("revision", &self.revision()).finish_non_exhaustive()
    }
}

pub(super) fn meta_members(capabilities: &[u8], log_level: Option<LogLevel>) -> Vec<u8> {
    let mut text = Vec::new();
    let mut object = Object::new(&mut text);
    object
        .string(meta::PROTOCOL_VERSION, Revision::LATEST.name())
        .raw(meta::CLIENT_CAPABILITIES, capabilities);
    if let Some(level) = log_level {
        object.string(meta::LOG_LEVEL, level.name());
    }
    drop(object);
    text[1..text.len() - 1].to_vec()
}
