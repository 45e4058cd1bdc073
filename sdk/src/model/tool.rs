//! Listing and calling tools.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::content::joined_text;
use super::object::object;
use super::{Content, JsonObject, LazyValue};

object! {
    /// A function that a server offers to a model.
    pub struct Tool {
        ..named,
        /// The JSON Schema of the arguments, which are an object.
        pub input_schema: LazyValue,
        /// The JSON Schema of [`CallToolResult::structured_content`].
        pub output_schema: Option<LazyValue>,
        /// Hints on how the tool behaves.
        pub annotations: Option<ToolAnnotations>,
        ..icons,
        ..meta,
    }
}

impl Tool {
    /// A tool whose arguments follow `input_schema`.
    pub fn new(name: impl Into<String>, input_schema: impl Into<Value>) -> Self {
        Self {
            name: name.into(),
            title: None,
            description: None,
            input_schema: input_schema.into().into(),
            output_schema: None,
            annotations: None,
            icons: None,
            meta: None,
            extra: JsonObject::new(),
        }
    }
}

object! {
    /// What a server claims about a tool. Trust it no more than the server.
    #[derive(Default)]
    pub struct ToolAnnotations {
        /// The name to show if [`Tool::title`] is absent.
        pub title: Option<String>,
        /// The tool changes nothing. Absent means `false`.
        pub read_only_hint: Option<bool>,
        /// Its changes may overwrite or delete. Absent means `true`.
        pub destructive_hint: Option<bool>,
        /// Repeating a call changes nothing further. Absent means `false`.
        pub idempotent_hint: Option<bool>,
        /// It deals with an unbounded outside world, such as the web. Absent means `true`.
        pub open_world_hint: Option<bool>,
    }
}

object! {
    /// The result of `tools/list`.
    #[derive(Default)]
    pub struct ListToolsResult {
        /// The tools on this page.
        pub tools: Vec<Tool>,
        ..page,
    }
}

object! {
    /// The parameters of `tools/call`.
    #[derive(Default)]
    pub struct CallToolParams {
        /// The tool to call.
        pub name: String,
        /// Its arguments.
        pub arguments: Option<JsonObject>,
        ..retryable,
    }
}

object! {
    /// The result of `tools/call`.
    #[derive(Default)]
    pub struct CallToolResult {
        /// The outcome, for a model to read. Empty if the server sent structured content alone.
        #[serde(default)]
        pub content: Vec<Content>,
        /// The outcome as data. `Some` of `null` is a tool that returned `null`.
        #[serde(default, deserialize_with = "super::member::nullable")]
        pub structured_content: Option<LazyValue>,
        /// Whether the tool failed. Absent means `false`.
        pub is_error: Option<bool>,
        ..result,
    }
}

impl CallToolResult {
    /// A success made of these blocks.
    pub fn new(content: Vec<Content>) -> Self {
        Self { content, ..Self::default() }
    }

    /// A failure, explained so that the model can try again.
    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: Some(true), ..Self::new(vec![Content::text(text)]) }
    }

    /// The text blocks, joined with line breaks.
    pub fn text(&self) -> String {
        joined_text(self.content.iter())
    }

    /// Reads the structured content as a `T`. It fails with the tool's own message if the tool failed, and also if
    /// there is no structured content or it is not a `T`.
    ///
    /// Before 2026-07-28, servers send a value that is not an object as `{"result": ...}`. If the content is not
    /// a `T` as it stands, the value inside is read.
    ///
    /// ```
    /// use mcpwire::{model::CallToolResult, serde_json::json};
    ///
    /// let mut result = CallToolResult::default();
    /// for sent in [json!([2, 3]), json!({"result": [2, 3]})] {
    ///     result.structured_content = Some(sent.into());
    ///     assert_eq!(result.decode::<Vec<u8>>()?, [2, 3]);
    /// }
    /// assert!(result.decode::<String>().is_err());
    /// result.structured_content = Some(json!({}).into());
    /// assert!(result.decode::<Option<u8>>().is_err());
    ///
    /// let failure = CallToolResult::error("No such note").decode::<Vec<u8>>();
    /// assert_eq!(failure.unwrap_err().to_string(), "No such note");
    /// # Ok::<(), mcpwire::Error>(())
    /// ```
    pub fn decode<T: DeserializeOwned>(&self) -> crate::Result<T> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Wrapped<T> {
            result: T,
        }
        if self.is_error() {
            return Err(crate::Error::new(self.text()));
        }
        let content =
            self.structured_content.as_ref().ok_or("The tool's result has no structured content")?;
        content.decode().or_else(|error| match content.decode() {
            Ok(Wrapped { result }) if content.get("result").is_some() => Ok(result),
            _ => Err(error.into()),
        })
    }

    /// Whether the tool failed.
    pub fn is_error(&self) -> bool {
        self.is_error == Some(true)
    }
}
