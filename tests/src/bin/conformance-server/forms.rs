//! Tools that show every kind of field that a form may have.

use mcpwire::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub(crate) fn add(server: Server) -> Server {
    server.tool(test_elicitation).tool(test_elicitation_sep1034_defaults).tool(test_elicitation_sep1330_enums)
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Account {
    /// User's response
    username: String,
    /// User's email address
    email: String,
}

/// Shows the user a message and a form.
#[tool(inline)]
fn test_elicitation(message: &str, context: &Context) -> mcpwire::Result<String> {
    report("User response", context.elicit::<Account>("account", message).or_rerun()?)
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Profile {
    name: String,
    age: u8,
    score: f64,
    status: Status,
    verified: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Status {
    Active,
    Inactive,
    Pending,
}

impl Default for Profile {
    fn default() -> Self {
        Self { name: "John Doe".into(), age: 30, score: 95.5, status: Status::Active, verified: true }
    }
}

/// Shows a form whose fields all have defaults.
#[tool(inline)]
fn test_elicitation_sep1034_defaults(context: &Context) -> mcpwire::Result<String> {
    report("Elicitation completed", context.elicit::<Profile>("profile", "Check your profile").or_rerun()?)
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Choices {
    untitled_single: Option<Untitled>,
    titled_single: Option<Titled>,
    #[schemars(extend("enum" = ["opt1", "opt2", "opt3"]))]
    #[schemars(extend("enumNames" = ["Option One", "Option Two", "Option Three"]))]
    legacy_enum: Option<String>,
    untitled_multi: Option<Vec<Untitled>>,
    titled_multi: Option<Vec<Titled>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Untitled {
    Option1,
    Option2,
    Option3,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Titled {
    /// First Option
    Value1,
    /// Second Option
    Value2,
    /// Third Option
    Value3,
}

/// Shows a form with each kind of choice.
#[tool(inline)]
fn test_elicitation_sep1330_enums(context: &Context) -> mcpwire::Result<String> {
    report("Elicitation completed", context.elicit::<Choices>("choices", "Make your choices").or_rerun()?)
}

fn report(heading: &str, answer: Answer<impl Serialize>) -> mcpwire::Result<String> {
    let (action, content) = match answer {
        Answer::Accepted(form) => ("accept", serde_json::to_value(form)?),
        Answer::Declined => ("decline", json!({})),
        Answer::Cancelled => ("cancel", json!({})),
    };
    Ok(format!("{heading}: action={action}, content={content}"))
}
