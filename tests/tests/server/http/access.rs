//! Who gets in.

use std::io::ErrorKind;
use std::net::Ipv4Addr;

use mcpwire::Principal;
use mcpwire::http::{HttpOptions, Listener};
use mcpwire_tests::messages::*;
use serde_json::json;

use super::{Client, greeting};
use crate::asking::{ask_age, retry};
use crate::fixture::server;

#[tokio::test]
async fn by_default_only_this_machines_names_and_pages_get_in() {
    let client = Client::of(server()).await;
    for (name, value, status) in [
        ("origin", "http://localhost:5173", 200),
        ("origin", "https://[::1]", 200),
        ("origin", "null", 403),
        ("origin", "https://site.example", 403),
        ("origin", "http://localhost.site.example", 403),
        ("host", "LOCALHOST:1", 200),
        ("host", "[::1]:80", 200),
        ("host", "site.example", 403),
        ("host", "127.0.0.1.site.example", 403),
    ] {
        assert_eq!(client.with(name, value).post(&greeting()).await.status, status, "{value}");
    }
}

#[tokio::test]
async fn an_allowed_origin_is_answered_with_cors_headers() {
    let options =
        HttpOptions::default().allow_origin("https://App.example:443/").allow_host("mcp.example:8443");
    let client = Client::of(server().http(options)).await.with("host", "mcp.example");
    let page = client.with("origin", "https://app.example");

    let preflight = page.with("access-control-request-headers", "mcp-param-x").bodiless("OPTIONS").await;
    assert_eq!((preflight.status, preflight.header("access-control-allow-headers")), (204, "mcp-param-x"));
    for response in [preflight, page.post(&greeting()).await, page.bodiless("PUT").await] {
        assert_eq!(response.header("access-control-allow-origin"), "https://app.example");
        assert!(response.header("access-control-expose-headers").contains("mcp-session-id"));
    }
    let other = client.with("origin", "http://app.example").bodiless("OPTIONS").await;
    assert_eq!((other.status, other.header("access-control-allow-origin")), (403, ""));
}

#[tokio::test]
async fn every_request_needs_a_valid_token() {
    let client = guarded().await;
    for (authorization, status, challenge) in [
        ("", 401, "Bearer"),
        ("Basic key-a", 401, "Bearer"),
        ("Bearer wrong", 401, r#"Bearer error="invalid_token""#),
        ("bearer  key-a", 200, ""),
    ] {
        let response = client.with("authorization", authorization).post(&greeting()).await;
        assert_eq!((response.status, response.header("www-authenticate")), (status, challenge));
    }
    assert_eq!(client.bodiless("GET").await.status, 401);
    assert_eq!(client.bodiless("OPTIONS").await.status, 204);
}

#[tokio::test]
async fn sessions_and_request_state_belong_to_their_principal() {
    let client = guarded().await;
    let [owner, other] = ["Bearer key-a", "Bearer key-b"].map(|token| client.with("authorization", token));
    let opened = owner.post(&initialize(LEGACY[3], &json!({}))).await;
    for (client, status) in [(&other, 404), (&owner, 200)] {
        assert_eq!(
            client.with("mcp-session-id", opened.header("mcp-session-id")).bodiless("DELETE").await.status,
            status
        );
    }

    let mut asking = call(1, "ask_age", json!({}));
    assert_eq!(owner.post(&asking).await.status, 400);
    asking["params"]["_meta"][CAPABILITIES] = json!({"elicitation": {}});
    let state = owner.post(&asking).await.json().await["result"]["requestState"].take();
    let retry = modern(2, "tools/call", retry("ask_age", &json!({}), state.as_str().unwrap()));
    assert_error(&other.post(&retry).await.json().await, -32602, "not issued");
    assert_eq!(text(&owner.post(&retry).await.json().await), "30");
}

/// The port is taken, so an attempt to bind would fail with another error, and could open nothing.
#[tokio::test]
async fn an_open_address_without_authentication_is_refused_before_binding() {
    let taken = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = (Ipv4Addr::UNSPECIFIED, taken.local_addr().unwrap().port());
    let refusal = Listener::bind(address, server().into_endpoint().unwrap()).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::PermissionDenied);
    assert!(refusal.to_string().contains("nothing authenticates callers"), "{refusal}");
}

async fn guarded() -> Client {
    let keys = |token: &str| Some(Principal::new(token.strip_prefix("key-")?, ["all"]));
    Client::of(server().tool(ask_age).http(HttpOptions::default().authenticate(keys))).await
}
