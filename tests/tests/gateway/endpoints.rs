//! One server alone, at `/mcp/NAME` or through a bridge.

use mcpwire::http::HttpOptions;
use mcpwire::{Client, Method, RpcError};
use mcpwire_gateway::{Bridge, Gateway};
use mcpwire_service::{Request, Service};
use serde_json::json;

use crate::fixtures::{ERAS, User, listing, reply, saying, serve, serve_with, start, text};

/// A server that answers any method that MCP does not define with its name.
fn notes() -> impl Service {
    |request: &Request| match request.method() {
        Some(Method::Discover) => reply(json!({
            "supportedVersions": ["2026-07-28"],
            "capabilities": {"tools": {}, "extensions": {"example/undo": {}}},
            "instructions": "Be brief.",
            "_meta": {"io.modelcontextprotocol/serverInfo": {"name": "notes", "version": "2"}},
        })),
        Some(Method::ListTools) => reply(listing(&["add note", "purge"])),
        Some(Method::CallTool) => saying(&request.params().name().unwrap().decode()),
        Some(_) => RpcError::method_not_found(request.view().method_name()).into(),
        None => saying(&request.view().method_name().decode()),
    }
}

fn at(user: &User, endpoint: &str) -> User {
    let mut user = user.clone();
    user.caller.endpoint = Some(endpoint.into());
    user
}

#[tokio::test]
async fn a_server_is_served_alone_under_its_own_names_and_the_same_policy() {
    let (url, folder) = (serve(notes()).await, tempfile::tempdir().unwrap());
    let servers =
        json!({"my notes": {"url": url}, "other": {"url": url}, "gone": {"command": "mcpwire-missing"}});
    let audit = folder.path().join("audit.jsonl");
    let gateway = start(servers, json!({"policy": {"deny": "my_notes__purge"}, "auditLog": audit}));
    let named = gateway.clone();
    let url =
        serve_with(gateway.clone(), HttpOptions::default().endpoints(move |name| named.has_server(name)))
            .await;
    for revision in ERAS {
        let connect = |name: &str| Client::builder().revision(revision).connect(format!("{url}/{name}"));
        let client = connect("my%20notes/").await.unwrap();
        let discovery = serde_json::to_value(client.discovery().unwrap()).unwrap();
        assert_eq!(discovery["capabilities"], json!({"tools": {}, "extensions": {"example/undo": {}}}));
        assert_eq!(
            (&discovery["instructions"], &client.server_info().unwrap().name[..]),
            (&json!("Be brief."), "notes")
        );
        let tools = client.list_tools().await.unwrap();
        assert_eq!(tools.iter().map(|tool| &tool.name).collect::<Vec<_>>(), ["add note"]);
        client.call_tool("add note", json!({})).await.unwrap();
        for name in ["purge", "other__purge"] {
            assert!(
                client.call_tool(name, json!({})).await.unwrap_err().to_string().contains("Unknown tool")
            );
        }
        assert!(connect("gone").await.unwrap_err().to_string().contains("Waiting will not help"));
        assert!(connect("nothing").await.is_err());
    }
    gateway.shutdown().await;
    assert!(std::fs::read_to_string(audit).unwrap().contains(r#""name":"add note","server":"my notes""#));
}

#[tokio::test]
async fn unknown_methods_pass_only_where_the_entry_says_so_and_no_rule_restricts_the_caller() {
    let url = serve(notes()).await;
    let servers = json!({"open": {"url": url, "passUnknownMethods": true}, "shut": {"url": url}});
    let gateway = start(servers, json!({"policy": {"deny": {"tools": "purge", "withScope": "guest"}}}));
    let (ada, guest) = (User::named(&gateway, "ada", &[]), User::named(&gateway, "bob", &["guest"]));
    assert_eq!(text(&at(&ada, "open").request("example/undo", json!({})).await), "example/undo");
    for (user, method) in [
        (ada.clone(), "example/undo"),
        (at(&ada, "shut"), "example/undo"),
        (at(&guest, "open"), "example/undo"),
        (at(&ada, "open"), "Tools/Call"),
        (at(&ada, "open"), "/tools/call"),
        (at(&ada, "open"), "tasks/result"),
    ] {
        assert_eq!(user.request(method, json!({})).await["code"], -32601, "{method}");
    }
}

#[tokio::test]
async fn a_method_that_does_not_pass_is_in_the_audit_log() {
    let folder = tempfile::tempdir().unwrap();
    let audit = folder.path().join("audit.jsonl");
    let gateway = start(json!({"shut": {"url": serve(notes()).await}}), json!({"auditLog": audit}));
    let ada = User::named(&gateway, "ada", &[]);
    at(&ada, "shut").request("example/undo", json!({})).await;
    ada.request("db://ada:s3cret@host/a", json!({})).await;
    gateway.shutdown().await;
    let written = std::fs::read_to_string(audit).unwrap();
    for part in [
        r#""method":"example/undo","server":"shut","outcome":"denied""#,
        "passUnknownMethods",
        r#""method":"db://host/a","outcome":"invalid""#,
    ] {
        assert!(written.contains(part), "no {part} in {written}");
    }
}

#[tokio::test]
async fn an_approval_holds_only_at_its_own_endpoint() {
    let url = serve(notes()).await;
    let user =
        User::local(&start(json!({"a": {"url": url}, "b": {"url": url}}), json!({"policy": {"ask": "*"}})));
    let (asked, yes) = (
        at(&user, "a").call("purge", json!({})).await,
        json!({"action": "accept", "content": {"approve": true}}),
    );
    assert_eq!(at(&user, "b").answer("purge", json!({}), &asked, yes.clone()).await["code"], -32602);
    assert_eq!(text(&at(&user, "a").answer("purge", json!({}), &asked, yes).await), "purge");
}

#[tokio::test]
async fn a_bridge_serves_its_one_server_as_it_is() {
    let user = User::local(&Gateway::start(Bridge::url(&serve(notes()).await, []).unwrap().into()).unwrap());
    assert_eq!(user.tools().await, ["add note", "purge"]);
    assert_eq!(user.request("server/discover", json!({})).await["instructions"], "Be brief.");
    assert_eq!(text(&user.request("example/undo", json!({})).await), "example/undo");
}
