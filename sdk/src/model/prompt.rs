//! Listing and filling in prompts.

use std::collections::BTreeMap;

use super::object::object;
use super::{Content, JsonObject, Role};

object! {
    /// A template for messages, which a person picks and fills in.
    #[derive(Default)]
    pub struct Prompt {
        ..named,
        /// What can be filled in.
        pub arguments: Option<Vec<PromptArgument>>,
        ..icons,
        ..meta,
    }
}

impl Prompt {
    /// A prompt with no arguments.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

object! {
    /// One blank in a prompt.
    #[derive(Default)]
    pub struct PromptArgument {
        ..named,
        /// Whether it must be given.
        pub required: Option<bool>,
    }
}

object! {
    /// One message of a filled-in prompt.
    pub struct PromptMessage {
        /// Who says it.
        pub role: Role,
        /// What is said.
        pub content: Content,
    }
}

impl PromptMessage {
    /// A message from the person.
    pub fn user(content: impl Into<Content>) -> Self {
        Self { role: Role::User, content: content.into(), extra: JsonObject::new() }
    }

    /// A message from the model.
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self { role: Role::Assistant, ..Self::user(content) }
    }
}

object! {
    /// The result of `prompts/list`.
    #[derive(Default)]
    pub struct ListPromptsResult {
        /// The prompts on this page.
        pub prompts: Vec<Prompt>,
        ..page,
    }
}

object! {
    /// The parameters of `prompts/get`.
    #[derive(Default)]
    pub struct GetPromptParams {
        /// The prompt to fill in.
        pub name: String,
        /// The values of its arguments.
        pub arguments: Option<BTreeMap<String, String>>,
        ..retryable,
    }
}

object! {
    /// The result of `prompts/get`.
    #[derive(Default)]
    pub struct GetPromptResult {
        /// What the messages are for.
        pub description: Option<String>,
        /// The messages, in order.
        pub messages: Vec<PromptMessage>,
        ..result,
    }
}
