//! The keys in `_meta` that MCP reserves, and those by which mcpwire's gateways and servers know each other.

/// The revision that a request is written in.
pub const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
/// What the sender of a request can do.
pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
/// The name and version of the sender of a request.
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
/// The name and version of the sender of a result.
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
/// The least severe log messages that a request asks for.
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
/// The `subscriptions/listen` request that a notification belongs to.
pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
/// The token under which a request asks for progress.
pub const PROGRESS_TOKEN: &str = "progressToken";
/// mcpwire's own, in a tool's listing: `true` if a gateway is to send [`CALLER`] with each call of it.
pub const PER_CALLER: &str = "mcpwire/perCaller";
/// mcpwire's own, in a request: a pseudonym of the gateway's caller, or [`ANONYMOUS_CALLER`].
pub const CALLER: &str = "mcpwire/caller";
/// The [`CALLER`] that stands for anyone.
pub const ANONYMOUS_CALLER: &str = "anonymous";
