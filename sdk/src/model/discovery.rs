//! What each side supports.

use super::JsonObject;
use super::object::object;

object! {
    /// The result of `server/discover`.
    #[derive(Default)]
    pub struct DiscoverResult {
        /// The revisions of the protocol that the server speaks.
        pub supported_versions: Vec<String>,
        /// What it offers.
        pub capabilities: ServerCapabilities,
        /// Advice for a model on how to use the server.
        pub instructions: Option<String>,
        ..cacheable,
    }
}

object! {
    /// What a server offers: each field that is `Some`, even if empty.
    #[derive(Default)]
    pub struct ServerCapabilities {
        /// Tools.
        pub tools: Option<ListCapability>,
        /// Prompts.
        pub prompts: Option<ListCapability>,
        /// Resources.
        pub resources: Option<ResourcesCapability>,
        /// Suggestions for arguments.
        pub completions: Option<JsonObject>,
        /// Log messages.
        pub logging: Option<JsonObject>,
        /// The settings of each supported extension, by its identifier.
        pub extensions: Option<JsonObject>,
        /// Features outside the specification, by name.
        pub experimental: Option<JsonObject>,
    }
}

object! {
    /// Support for a list of tools, prompts or roots.
    #[derive(Default)]
    pub struct ListCapability {
        /// Whether changes to the list are announced. For roots, only legacy revisions have this.
        pub list_changed: Option<bool>,
    }
}

object! {
    /// A server's support for resources.
    #[derive(Default)]
    pub struct ResourcesCapability {
        /// Whether a client can watch single resources.
        pub subscribe: Option<bool>,
        /// Whether changes to the list are announced.
        pub list_changed: Option<bool>,
    }
}

object! {
    /// What a client can be asked for: each field that is `Some`, even if empty.
    #[derive(Default)]
    pub struct ClientCapabilities {
        /// Answers from the person.
        pub elicitation: Option<ElicitationCapability>,
        /// Messages from a model.
        pub sampling: Option<SamplingCapability>,
        /// Its roots.
        pub roots: Option<ListCapability>,
        /// The settings of each supported extension, by its identifier.
        pub extensions: Option<JsonObject>,
        /// Features outside the specification, by name.
        pub experimental: Option<JsonObject>,
    }
}

object! {
    /// The modes in which a client can ask the person. Naming neither means forms only.
    #[derive(Default)]
    pub struct ElicitationCapability {
        /// It can show a form.
        pub form: Option<JsonObject>,
        /// It can send the person to a page.
        pub url: Option<JsonObject>,
    }
}

object! {
    /// The optional parts of sampling that a client supports.
    #[derive(Default)]
    pub struct SamplingCapability {
        /// It honours `includeContext`.
        pub context: Option<JsonObject>,
        /// It honours `tools` and `toolChoice`.
        pub tools: Option<JsonObject>,
    }
}

object! {
    /// The `data` of error -32022: the server does not speak the revision that was asked for.
    #[derive(Default)]
    pub struct UnsupportedVersionData {
        /// The revisions that it does speak.
        pub supported: Vec<String>,
        /// The revision that was asked for.
        pub requested: String,
    }
}

object! {
    /// The `data` of error -32021: the request needs something that the client did not declare.
    #[derive(Default)]
    pub struct MissingCapabilityData {
        /// What the client would have to declare.
        pub required_capabilities: ClientCapabilities,
    }
}
