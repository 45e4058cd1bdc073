//! Lists: pages, caching, changes while serving, and entries that depend on the caller.

use std::time::Duration;

use mcpwire::ToolDef;
use mcpwire::model::{CacheScope, Tool};
use mcpwire::prelude::*;
use mcpwire_tests::messages::*;
use mcpwire_tests::peer::Peer;
use serde_json::{Value, json};

#[tokio::test]
async fn pages_keep_their_order_and_cursors_outlive_changes() {
    let server = offering(&["e", "d", "c", "b", "a"]).page_size(2);
    let (handle, mut peer) = (server.handle(), Peer::new(server));
    let first = peer.ask("tools/list", json!({})).await;
    assert_eq!(names(&first), ["e", "d"]);
    assert!(handle.remove_tool("e") && handle.remove_tool("c"));
    let second = peer.ask("tools/list", json!({"cursor": first["result"]["nextCursor"]})).await;
    assert_eq!((names(&second), second["result"].get("nextCursor")), (vec!["b", "a"], None));
    assert_error(&peer.ask("tools/list", json!({"cursor": "elsewhere"})).await, -32602, "cursor");
}

#[tokio::test]
async fn lists_are_private_and_fresh_unless_the_author_says_otherwise() {
    let cached = |server: Server| server.cache_lists(Duration::from_secs(60), CacheScope::Public);
    for (revision, server, expected) in [
        (MODERN, offering(&["a"]), json!([0, "private", "complete"])),
        (MODERN, cached(offering(&["a"])), json!([60_000, "public", "complete"])),
        (
            MODERN,
            cached(offering(&[]).tool(named("a", "").visible_if(|_| true))),
            json!([60_000, "private", "complete"]),
        ),
        (LEGACY[3], cached(offering(&["a"])), json!([null, null, null])),
    ] {
        let result = &Peer::under(revision, server).await.ask("tools/list", json!({})).await["result"];
        assert_eq!(json!([result["ttlMs"], result["cacheScope"], result["resultType"]]), expected);
    }
}

#[tokio::test]
async fn tools_are_added_replaced_and_removed_while_serving() {
    let server = offering(&["a", "b"]);
    let (handle, mut peer) = (server.handle(), Peer::new(server));
    assert_eq!(names(&peer.ask("tools/list", json!({})).await), ["a", "b"]);
    handle.add_tool(named("c", "new")).unwrap();
    handle.add_tool(named("a", "replaced")).unwrap();
    assert!(handle.remove_tool("b") && !handle.remove_tool("b"));

    assert_eq!(names(&peer.ask("tools/list", json!({})).await), ["a", "c"]);
    assert_eq!(text(&peer.call("a", "{}").await), "replaced");
    assert_eq!(text(&peer.call("c", "{}").await), "new");
    assert_error(&peer.call("b", "{}").await, -32602, "Unknown tool");
}

#[tokio::test]
async fn a_hidden_tool_does_not_exist() {
    let server =
        offering(&["open"]).tool(named("old", "seen").visible_if(|request| request.session().is_some()));
    let mut admitted = Peer::under(LEGACY[3], server.clone()).await;
    assert_eq!(names(&admitted.ask("tools/list", json!({})).await), ["open", "old"]);
    assert_eq!(text(&admitted.call("old", "{}").await), "seen");
    let mut other = Peer::new(server);
    assert_eq!(names(&other.ask("tools/list", json!({})).await), ["open"]);
    assert_error(&other.call("old", "{}").await, -32602, "Unknown tool");
}

#[test]
fn an_invalid_definition_is_refused_with_the_reason() {
    for (name, schema, reason) in [
        ("two words", json!({"type": "object"}), "a name has"),
        ("t", json!({"type": "array"}), "object"),
        ("t", json!({"type": "object", "properties": {"a": {"pattern": "("}}}), "invalid"),
        ("t", json!({"type": "object", "properties": {"a": {"$ref": "urn:elsewhere"}}}), "invalid"),
    ] {
        let added =
            offering(&[]).handle().add_tool(ToolDef::new(Tool::new(name, schema), async |_, _: Value| ()));
        assert!(added.unwrap_err().to_string().contains(reason), "{reason}");
    }
}

#[test]
#[should_panic = "added to the server twice"]
fn a_name_may_be_used_once() {
    drop(offering(&["a", "a"]));
}

fn named(name: &str, answer: &'static str) -> ToolDef {
    ToolDef::new(Tool::new(name, json!({"type": "object"})), move |_, _: Value| async move { answer })
}

fn offering(names: &[&str]) -> Server {
    names.iter().map(|name| named(name, "")).fold(Server::new("s", "1"), Server::tool)
}

fn names(reply: &Value) -> Vec<&str> {
    reply["result"]["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}
