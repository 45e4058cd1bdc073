//! What a listing says about a tool, in a form that every host accepts.

use std::collections::HashMap;

use mcpwire::ToolDef;
use mcpwire::model::Tool;
use mcpwire::prelude::*;
use mcpwire_tests::messages::*;
use mcpwire_tests::peer::Peer;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Deserialize, Serialize, JsonSchema)]
struct Point {
    x: f64,
    label: Option<String>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
enum Colour {
    Red,
    Blue,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Tree {
    children: Vec<Tree>,
}

#[tokio::test]
async fn comments_options_and_the_signature_make_the_listing() {
    /// Finds things.
    ///
    /// Quickly.
    #[tool(
        name = "find.all",
        title = "Find",
        read_only,
        open_world = false,
        icon = "https://example.com/i.png"
    )]
    fn find(
        /// What to find.
        #[header("Query")]
        _query: &str,
        _limit: Option<u32>,
        _context: &Context,
    ) {
    }
    let properties = json!({
        "query": {"type": "string", "description": "What to find.", "x-mcp-header": "Query"},
        "limit": {"type": "integer", "minimum": 0},
    });
    let expected = json!({
        "name": "find.all", "title": "Find", "description": "Finds things.\n\nQuickly.",
        "icons": [{"src": "https://example.com/i.png"}],
        "annotations": {"readOnlyHint": true, "openWorldHint": false},
        "inputSchema": {"type": "object", "properties": properties, "required": ["query"]},
    });
    assert_eq!(listing(find()).await, expected);
}

#[tokio::test]
async fn a_tool_without_arguments_still_has_properties() {
    #[tool]
    fn bare() {}
    assert_eq!(listing(bare()).await["inputSchema"], json!({"type": "object", "properties": {}}));
}

#[tokio::test]
async fn generated_schemas_have_nothing_that_hosts_choke_on() {
    #[tool]
    fn varied(
        _from: Point,
        _to: Option<Point>,
        _colour: Option<Colour>,
        _anything: Value,
        _gaps: Vec<Option<i32>>,
        _named: HashMap<String, Value>,
    ) {
    }
    fn assert_plain(schema: &Value) {
        assert!(
            ["$ref", "$defs", "$schema", "format"].iter().all(|key| schema.get(key).is_none()),
            "{schema}"
        );
        assert!(schema != true && !schema["type"].is_array(), "{schema}");
        assert!(schema["type"] != "object" || schema["properties"].is_object(), "{schema}");
        schema.as_object().into_iter().flat_map(|object| object.values()).for_each(assert_plain);
        schema.as_array().into_iter().flatten().for_each(assert_plain);
    }
    let schema = &listing(varied()).await["inputSchema"];
    assert_plain(schema);
    assert_eq!(schema["properties"]["anything"], json!({}));
    assert_eq!(schema["properties"]["to"], schema["properties"]["from"]);
    assert_eq!(schema["properties"]["colour"], json!({"type": "string", "enum": ["Red", "Blue"]}));

    let arguments =
        json!({"from": {"x": 1, "label": null}, "anything": null, "gaps": [null, "1"], "named": {}});
    let reply = Peer::new(Server::new("s", "1").tool(varied)).call("varied", arguments).await;
    assert_eq!(reply["result"]["content"], json!([]));
}

#[tokio::test]
async fn a_recursive_type_keeps_a_reference_that_resolves() {
    #[tool]
    fn climb(_tree: Tree) {}
    let validator = jsonschema::validator_for(&listing(climb()).await["inputSchema"]).unwrap();
    assert!(validator.is_valid(&json!({"tree": {"children": [{"children": []}]}})));
    assert!(!validator.is_valid(&json!({"tree": {"children": [{"children": [1]}]}})));
}

#[test]
fn a_combinator_at_the_root_is_refused() {
    #[derive(Deserialize, JsonSchema)]
    enum Shape {
        Dot {},
        Line {},
    }
    #[tool]
    fn draw(#[serde(flatten)] _shape: Shape) {}
    let refusal = Server::new("s", "1").handle().add_tool(draw).unwrap_err();
    assert!(refusal.to_string().contains("a parameter of its own"), "{refusal}");
}

#[tokio::test]
async fn a_supplied_schema_is_listed_unchanged_and_enforced() {
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object",
        "properties": {"a": {"type": ["integer", "null"], "format": "int32"}},
        "oneOf": [{"required": ["a"]}, {"required": ["b"]}],
    });
    let supplied = || ToolDef::new(Tool::new("supplied", schema.clone()), async |_, _: Value| "ran");
    assert_eq!(listing(supplied()).await["inputSchema"], schema);
    let mut peer = Peer::new(Server::new("s", "1").tool(supplied()));
    assert_eq!(text(&peer.call("supplied", r#"{"b":1}"#).await), "ran");
    assert!(tool_error(&peer.call("supplied", "{}").await).contains("required"));
}

async fn listing(tool: ToolDef) -> Value {
    Peer::new(Server::new("s", "1").tool(tool)).ask("tools/list", json!({})).await["result"]["tools"][0]
        .take()
}
