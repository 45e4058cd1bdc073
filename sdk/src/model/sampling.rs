//! A server asking the client's model for a message.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Number, Value};

use super::content::joined_text;
use super::member::typed;
use super::object::object;
use super::{Content, JsonObject, Role, Tool};

object! {
    /// The parameters of `sampling/createMessage`.
    pub struct CreateMessageParams {
        /// The conversation so far.
        pub messages: Vec<SamplingMessage>,
        /// The most tokens to generate.
        pub max_tokens: Number,
        /// What kind of model the server would like.
        pub model_preferences: Option<ModelPreferences>,
        /// A system prompt, which the client may change or drop.
        pub system_prompt: Option<String>,
        /// Whose context to add to the prompt: `none` (the default), `thisServer` or `allServers`.
        pub include_context: Option<String>,
        /// The sampling temperature.
        pub temperature: Option<Number>,
        /// Texts at which generation ends.
        pub stop_sequences: Option<Vec<String>>,
        /// Settings to pass on to the model's provider.
        pub metadata: Option<JsonObject>,
        /// Tools that the model may call.
        pub tools: Option<Vec<Tool>>,
        /// Whether it has to call one.
        pub tool_choice: Option<ToolChoice>,
        ..meta,
    }
}

impl CreateMessageParams {
    /// Asks for a reply to one message from the user.
    pub fn new(prompt: impl Into<Content>, max_tokens: u32) -> Self {
        Self {
            messages: vec![SamplingMessage::user(prompt)],
            max_tokens: max_tokens.into(),
            model_preferences: None,
            system_prompt: None,
            include_context: None,
            temperature: None,
            stop_sequences: None,
            metadata: None,
            tools: None,
            tool_choice: None,
            meta: None,
            extra: JsonObject::new(),
        }
    }
}

object! {
    /// The result of `sampling/createMessage`.
    pub struct CreateMessageResult {
        /// Who speaks.
        pub role: Role,
        /// What was generated.
        pub content: SamplingContent,
        /// The model that generated it.
        pub model: String,
        /// Why it ended: `endTurn`, `stopSequence`, `maxTokens`, `toolUse` or a provider's own reason.
        pub stop_reason: Option<String>,
        ..meta,
    }
}

impl CreateMessageResult {
    /// A reply of one block from `model`.
    pub fn new(model: impl Into<String>, content: impl Into<Content>) -> Self {
        let SamplingMessage { role, content, meta, extra } = SamplingMessage::assistant(content);
        Self { role, content, model: model.into(), stop_reason: None, meta, extra }
    }

    /// The text blocks, joined with line breaks.
    pub fn text(&self) -> String {
        self.content.text()
    }
}

object! {
    /// One turn of a conversation with a model.
    pub struct SamplingMessage {
        /// Who speaks.
        pub role: Role,
        /// What is said.
        pub content: SamplingContent,
        ..meta,
    }
}

impl SamplingMessage {
    /// A message of one block from the person.
    pub fn user(content: impl Into<Content>) -> Self {
        let content = SamplingContent::One(Box::new(SamplingBlock::Content(content.into())));
        Self { role: Role::User, content, meta: None, extra: JsonObject::new() }
    }

    /// A message of one block from the model.
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self { role: Role::Assistant, ..Self::user(content) }
    }
}

/// The blocks of a message, in the form in which they are sent.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum SamplingContent {
    /// A bare block, the only form before revision 2025-11-25.
    One(Box<SamplingBlock>),
    /// A list of blocks.
    Many(Vec<SamplingBlock>),
}

impl SamplingContent {
    /// The blocks, whichever the form.
    pub fn blocks(&self) -> &[SamplingBlock] {
        match self {
            Self::One(block) => std::slice::from_ref(block),
            Self::Many(blocks) => blocks,
        }
    }

    /// The text blocks, joined with line breaks.
    pub fn text(&self) -> String {
        joined_text(self.blocks().iter().filter_map(|block| match block {
            SamplingBlock::Content(content) => Some(content),
            _ => None,
        }))
    }
}

// An untagged derive would replace the reason why a block is wrong with "did not match any variant".
impl<'de> Deserialize<'de> for SamplingContent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            blocks @ Value::Array(_) => typed(blocks).map(Self::Many),
            block => typed(block).map(Self::One),
        }
    }
}

/// One block of a conversation with a model.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
#[non_exhaustive]
pub enum SamplingBlock {
    /// The model calls a tool.
    ToolUse(ToolUseContent),
    /// The outcome of such a call.
    ToolResult(ToolResultContent),
    /// Text, a picture, a sound or a block of unknown type.
    #[serde(untagged)]
    Content(Content),
}

impl<'de> Deserialize<'de> for SamplingBlock {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let untag = |mut members: JsonObject| {
            members.shift_remove("type");
            members
        };
        match Content::deserialize(deserializer)? {
            Content::Other(block) => match block.get("type").and_then(Value::as_str) {
                Some("tool_use") => typed(untag(block)).map(Self::ToolUse),
                Some("tool_result") => typed(untag(block)).map(Self::ToolResult),
                _ => Ok(Self::Content(Content::Other(block))),
            },
            content => Ok(Self::Content(content)),
        }
    }
}

object! {
    /// A model's call to a tool.
    #[derive(Default)]
    pub struct ToolUseContent {
        /// What the outcome quotes as its [`ToolResultContent::tool_use_id`].
        pub id: String,
        /// The tool to call.
        pub name: String,
        /// Its arguments.
        pub input: JsonObject,
        ..meta,
    }
}

object! {
    /// The outcome of a model's call to a tool.
    #[derive(Default)]
    pub struct ToolResultContent {
        /// The [`ToolUseContent::id`] of the call.
        pub tool_use_id: String,
        /// The outcome, for the model to read.
        pub content: Vec<Content>,
        /// The outcome as data. `Some(Value::Null)` is a tool that returned `null`.
        #[serde(default, deserialize_with = "super::member::nullable")]
        pub structured_content: Option<Value>,
        /// Whether the tool failed. Absent means `false`.
        pub is_error: Option<bool>,
        ..meta,
    }
}

object! {
    /// How freely a model may use tools.
    #[derive(Default)]
    pub struct ToolChoice {
        /// `auto` (the default), `required` or `none`.
        pub mode: Option<String>,
    }
}

object! {
    /// A server's advice on which model to pick.
    #[derive(Default)]
    pub struct ModelPreferences {
        /// Models to look for, best first.
        pub hints: Option<Vec<ModelHint>>,
        /// How much a low price matters, from 0 to 1.
        pub cost_priority: Option<Number>,
        /// How much a quick answer matters, from 0 to 1.
        pub speed_priority: Option<Number>,
        /// How much ability matters, from 0 to 1.
        pub intelligence_priority: Option<Number>,
    }
}

object! {
    /// A model to look for.
    #[derive(Default)]
    pub struct ModelHint {
        /// A part of the model's name.
        pub name: Option<String>,
    }
}
