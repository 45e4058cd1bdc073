//! Suggesting values for the arguments of prompts and resource templates.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::JsonObject;
use super::object::object;

object! {
    /// The parameters of `completion/complete`.
    pub struct CompleteParams {
        /// What the argument belongs to.
        #[serde(rename = "ref")]
        pub reference: Reference,
        /// The argument being typed.
        pub argument: CompletionArgument,
        /// What else has been filled in.
        pub context: Option<CompletionContext>,
        ..meta,
    }
}

impl CompleteParams {
    /// Asks how to finish `value`, typed so far for the argument called `name`.
    pub fn new(reference: Reference, name: impl Into<String>, value: impl Into<String>) -> Self {
        let argument =
            CompletionArgument { name: name.into(), value: value.into(), extra: JsonObject::new() };
        Self { reference, argument, context: None, meta: None, extra: JsonObject::new() }
    }
}

/// Something with arguments to complete.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
#[non_exhaustive]
pub enum Reference {
    /// A prompt.
    #[serde(rename = "ref/prompt")]
    Prompt {
        /// The prompt's name.
        name: String,
        /// The name to show to people.
        #[serde(skip_serializing_if = "Option::is_none")]
        title: Option<String>,
        /// Members that have no field of their own.
        #[serde(flatten)]
        extra: JsonObject,
    },
    /// A resource or a resource template.
    #[serde(rename = "ref/resource")]
    Resource {
        /// The URI or the URI template.
        uri: String,
        /// Members that have no field of their own.
        #[serde(flatten)]
        extra: JsonObject,
    },
}

impl Reference {
    /// The prompt called `name`.
    pub fn prompt(name: impl Into<String>) -> Self {
        Self::Prompt { name: name.into(), title: None, extra: JsonObject::new() }
    }

    /// The resource or template with this URI or URI template.
    pub fn resource(uri: impl Into<String>) -> Self {
        Self::Resource { uri: uri.into(), extra: JsonObject::new() }
    }
}

object! {
    /// An argument that is being typed.
    #[derive(Default)]
    pub struct CompletionArgument {
        /// The argument's name.
        pub name: String,
        /// What has been typed so far.
        pub value: String,
    }
}

object! {
    /// What is already known when an argument is completed.
    #[derive(Default)]
    pub struct CompletionContext {
        /// The values of the other arguments.
        pub arguments: Option<BTreeMap<String, String>>,
    }
}

object! {
    /// The result of `completion/complete`.
    #[derive(Default)]
    pub struct CompleteResult {
        /// The suggestions.
        pub completion: Completion,
        ..result,
    }
}

object! {
    /// Suggested values for an argument.
    #[derive(Default)]
    pub struct Completion {
        /// The suggestions. The protocol allows at most 100.
        pub values: Vec<String>,
        /// How many there are in all.
        pub total: Option<Number>,
        /// Whether some were left out.
        pub has_more: Option<bool>,
    }
}
