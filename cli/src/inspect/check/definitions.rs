//! What hosts refuse or dislike in one definition.

use mcpwire::Schema;
use mcpwire::model::{Prompt, Resource, ResourceTemplate, Tool};
use mcpwire::wire::Json;
use mcpwire::wire::protocol::Mirror;
use serde_json::Value;

use super::Severity::{self, Error, Warning};
use crate::inspect::values::fields;

type Problems = Vec<(Severity, String)>;

pub(super) fn problems(kind: &str, entry: Json<'_>) -> Problems {
    let mut problems = Problems::new();
    let text = entry.as_str();
    let decoded = match kind {
        "tool" => serde_json::from_str(text).map(|decoded| tool(&decoded, entry, &mut problems)),
        "prompt" => serde_json::from_str::<Prompt>(text).map(drop),
        "resource" => serde_json::from_str::<Resource>(text).map(drop),
        _ => serde_json::from_str::<ResourceTemplate>(text).map(drop),
    };
    if let Err(error) = decoded {
        problems
            .push((Error, format!("it is malformed, which makes some hosts drop the whole list: {error}")));
    }
    if entry.get("description").and_then(Json::text).is_none_or(|text| text.decode().trim().is_empty()) {
        problems.push((Warning, "it has no description".into()));
    }
    problems
}

fn tool(tool: &Tool, entry: Json<'_>, problems: &mut Problems) {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    if !(1..=64).contains(&tool.name.len()) || !tool.name.bytes().all(is_plain) {
        problems.push((Warning, "some hosts take only names of 1 to 64 letters, digits, _ and -".into()));
    }
    for key in ["inputSchema", "outputSchema"] {
        if let Some(Err(error)) = entry.get(key).and_then(Json::non_null).map(Schema::parse) {
            problems.push((Error, format!("{key} is not a valid, self-contained JSON Schema: {error}")));
        }
    }
    if let Some(Err(error)) = entry.get("inputSchema").map(Mirror::find_all) {
        problems.push((Error, format!("HTTP clients must leave it out: {error}")));
    }
    let input = &tool.input_schema;
    if input["type"] != "object" {
        problems.push((Error, r#"inputSchema needs "type": "object""#.into()));
    } else if input.get("properties").is_none() {
        problems.push((Warning, r#"some hosts need "properties" in inputSchema, even if empty"#.into()));
    }
    for keyword in ["anyOf", "oneOf", "allOf"].into_iter().filter(|keyword| input.get(keyword).is_some()) {
        problems.push((Warning, format!("some hosts reject {keyword} at the root of inputSchema")));
    }
    let mut oddities = Vec::new();
    find_oddities(input, "inputSchema", &mut oddities);
    problems.extend(
        oddities
            .into_iter()
            .map(|(what, place)| (Warning, format!("some hosts reject {what}, as at {place}"))),
    );

    let undescribed =
        fields(input).filter(|field| field.schema["description"].as_str().is_none_or(str::is_empty));
    let undescribed: Vec<_> = undescribed.map(|field| field.name).collect();
    if !undescribed.is_empty() {
        problems.push((Warning, format!("arguments with no description: {}", undescribed.join(", "))));
    }
}

/// Notes the first place of each kind of oddity.
fn find_oddities(schema: &Value, place: &str, found: &mut Vec<(&'static str, String)>) {
    let is_numeric = schema["type"] == "integer" || schema["type"] == "number";
    let has_items = schema.get("items").or(schema.get("prefixItems")).is_some();
    let oddities = [
        (schema.is_boolean(), "true or false as a schema"),
        (schema.get("$ref").is_some(), "$ref"),
        (schema["type"].is_array(), "a list of types"),
        (schema["type"] == "array" && !has_items, "an array with no \"items\""),
        (is_numeric && schema.get("format").is_some(), "a \"format\" on a number"),
    ];
    for (_, what) in oddities.into_iter().filter(|(present, _)| *present) {
        if found.iter().all(|(other, _)| *other != what) {
            found.push((what, place.to_owned()));
        }
    }
    for (keyword, operand) in schema.as_object().into_iter().flatten() {
        match (keyword.as_str(), operand) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named
                    .iter()
                    .for_each(|(name, one)| find_oddities(one, &format!("{place}.{keyword}.{name}"), found));
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(all)) => {
                all.iter().for_each(|one| find_oddities(one, &format!("{place}.{keyword}"), found));
            }
            ("items" | "additionalProperties", Value::Object(_)) => {
                find_oddities(operand, &format!("{place}.{keyword}"), found);
            }
            _ => {}
        }
    }
}
