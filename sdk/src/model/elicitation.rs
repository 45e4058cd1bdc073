//! A server asking the person for something.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::JsonObject;
use super::object::object;

object! {
    /// The parameters of `elicitation/create`, in either mode.
    #[derive(Default)]
    pub struct ElicitParams {
        /// How to ask. Absent means a form.
        pub mode: Option<ElicitMode>,
        /// Tells the person what is wanted and why.
        pub message: String,
        /// For a form, its JSON Schema: an object with no nested objects.
        pub requested_schema: Option<Value>,
        /// In URL mode, the page to visit.
        pub url: Option<String>,
        ..meta,
    }
}

impl ElicitParams {
    /// Asks the person to fill in a form. Secrets must be asked for with [`ElicitParams::url`] instead.
    pub fn form(message: impl Into<String>, schema: impl Into<Value>) -> Self {
        Self { requested_schema: Some(schema.into()), ..Self::asking(ElicitMode::Form, message.into()) }
    }

    /// Asks the person to visit a page, so that what they enter does not pass through the client.
    pub fn url(message: impl Into<String>, url: impl Into<String>) -> Self {
        Self { url: Some(url.into()), ..Self::asking(ElicitMode::Url, message.into()) }
    }

    fn asking(mode: ElicitMode, message: String) -> Self {
        Self { mode: Some(mode), message, ..Self::default() }
    }
}

/// How a person is asked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ElicitMode {
    /// With a form that the client shows.
    #[default]
    Form,
    /// On a web page.
    Url,
}

object! {
    /// The result of `elicitation/create`.
    pub struct ElicitResult {
        /// What the person did.
        pub action: ElicitAction,
        /// What they entered, if they accepted a form.
        pub content: Option<JsonObject>,
        ..meta,
    }
}

impl ElicitResult {
    /// The person submitted a form with these values.
    pub fn accept(content: JsonObject) -> Self {
        Self { content: Some(content), ..ElicitAction::Accept.into() }
    }

    /// The person submitted a form with the fields of `values`, which is a struct, a map or a `json!` object.
    ///
    /// ```
    /// use mcpwire::{model::ElicitResult, serde_json::json};
    ///
    /// let answer = ElicitResult::accept_with(json!({"guests": 2}))?;
    /// assert_eq!(answer.content.unwrap()["guests"], 2);
    /// assert!(ElicitResult::accept_with(2).is_err());
    /// # Ok::<(), mcpwire::Error>(())
    /// ```
    pub fn accept_with(values: impl Serialize) -> crate::Result<Self> {
        match serde_json::to_value(values)? {
            Value::Object(content) => Ok(Self::accept(content)),
            _ => Err(crate::Error::new("The values of a form must be a struct or a JSON object")),
        }
    }

    /// The person said no.
    pub fn decline() -> Self {
        ElicitAction::Decline.into()
    }

    /// The person closed the question without choosing.
    pub fn cancel() -> Self {
        ElicitAction::Cancel.into()
    }
}

/// An answer with no content, which is also how a URL is accepted.
impl From<ElicitAction> for ElicitResult {
    fn from(action: ElicitAction) -> Self {
        Self { action, content: None, meta: None, extra: JsonObject::new() }
    }
}

/// What a person did when asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ElicitAction {
    /// Submitted the form, or agreed to visit the page.
    Accept,
    /// Said no.
    Decline,
    /// Closed the question without choosing.
    Cancel,
}
