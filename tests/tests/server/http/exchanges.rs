//! One request and its reply, under 2026-07-28.

use std::time::Duration;

use mcpwire::http::HttpOptions;
use mcpwire::prelude::*;
use mcpwire_tests::messages::*;
use serde_json::json;

use super::{Client, FOR_EVER, greeting};
use crate::fixture::server;
use crate::middleware::{TRACEPARENT, trace};

#[tokio::test]
async fn a_reply_is_json_unless_there_is_something_to_stream() {
    for client in Client::of(server()).await.over_both_versions() {
        assert_eq!(text(&client.post(&greeting()).await.json().await), "hi");
        let mut counting = call(1, "count", json!({"steps": [1]}));
        assert_eq!(text(&client.post(&counting).await.json().await), "counted");

        counting["params"]["_meta"]["progressToken"] = 1.into();
        let mut stream = client.post(&counting).await;
        assert_eq!(stream.event().await.unwrap()["method"], "notifications/progress");
        assert_eq!(text(&stream.event().await.unwrap()), "counted");
        assert_eq!(stream.event().await, None);
        assert_eq!(
            text(&client.with("accept", "application/json").post(&counting).await.json().await),
            "counted"
        );
    }
}

#[tokio::test]
async fn a_pending_reply_becomes_a_stream_with_comments_and_closing_it_cancels() {
    let client = Client::limited(|limits| limits.keep_alive = Duration::from_millis(20)).await;
    for client in client.over_both_versions() {
        let mut stream = client.post(&call(1, "sleep", json!({ "ms": FOR_EVER }))).await;
        for _ in 0..3 {
            assert_eq!(stream.block().await.unwrap(), ":\n\n");
        }
        assert_eq!(client.post(&cancel(1)).await.status, 202);
        client.until_running(1).await;
        drop(stream);
        client.until_running(0).await;
    }
}

#[tokio::test]
async fn headers_paths_and_bodies_may_be_spelt_in_any_usual_way() {
    let client = Client::of(server()).await;
    for client in [
        client.with("accept", ""),
        client.with("accept", "*/*"),
        client.with("accept", "text/html, Application/JSON;q=0.9"),
        client.with("content-type", "APPLICATION/json ; charset=UTF-8"),
        client.with("mcp-name", "=?base64?ZWNobw==?="),
        client.with("transfer-encoding", "chunked"),
        Client { path: "/mcp/", ..client.clone() },
        Client { path: "/mcp?from=test", ..client.clone() },
    ] {
        assert_eq!(text(&client.post(&greeting()).await.json().await), "hi", "{:?}", client.headers);
    }
    let mut stream = client.with("accept", "text/event-stream").post(&greeting()).await;
    assert_eq!(text(&stream.event().await.unwrap()), "hi");
    let saved = format!("\u{feff}{:#}\n", greeting()).replace('\n', "\r\n");
    assert_eq!(text(&client.send("POST", &greeting(), saved).await.json().await), "hi");
}

#[tokio::test]
async fn a_wrong_request_gets_its_status_and_a_json_rpc_error() {
    let client = Client::of(server()).await;
    let listen = modern(1, "subscriptions/listen", json!({"notifications": {}}));
    for (client, message, status, code) in [
        (client.with("mcp-name", "add"), greeting(), 400, -32020),
        (client.with("mcp-name", ""), greeting(), 400, -32020),
        (client.with("mcp-method", "prompts/get"), greeting(), 400, -32020),
        (client.with("mcp-protocol-version", LEGACY[2]), greeting(), 400, -32020),
        (client.with("mcp-name", "echo").with("mcp-name", "add"), greeting(), 400, -32600),
        (client.clone(), modern(1, "tools/juggle", json!({})), 404, -32601),
        (client.clone(), call(1, "nobody", json!({})), 200, -32602),
        (client.clone(), legacy(1, "tools/list", json!({})), 400, -32602),
        (client.clone(), json!([greeting()]), 400, -32600),
        (client.with("content-type", "text/plain"), greeting(), 415, -32600),
        (client.with("content-encoding", "gzip"), greeting(), 415, -32600),
        (client.with("accept", "text/html"), greeting(), 406, -32600),
        (client.with("accept", "application/json"), listen, 406, -32600),
        (Client { path: "/sse", ..client.clone() }, greeting(), 404, -32600),
    ] {
        let response = client.post(&message).await;
        assert_eq!(response.status, status, "{message} {:?}", client.headers);
        assert_error(&response.json().await, code, "");
    }
    for method in ["GET", "DELETE", "PUT"] {
        assert_eq!(client.bodiless(method).await.status, 405);
    }
}

#[tokio::test]
async fn a_value_that_nothing_reads_must_still_be_json() {
    let client = Client::of(server()).await;
    let valid =
        ["-0.0e-0", "1E400", r#""\udead""#, r#"{"":0,"":0}"#, "[ [ ] , { } ]"].map(|value| (value, 200));
    let invalid = ["01", "1.", "+1", "NaN", "[1,]", "{1:1}", r#""\x""#, "\"\t\"", "'a'", "tru"]
        .map(|value| (value, 400));
    for (value, status) in valid.into_iter().chain(invalid) {
        let body = greeting().to_string().replace(r#""_meta":{"#, &format!(r#""_meta":{{"unread":{value},"#));
        let response = client.send("POST", &greeting(), body).await;
        assert_eq!(response.status, status, "{value}");
        assert_eq!(response.json().await["error"]["code"] == -32700, status == 400, "{value}");
    }
}

#[tokio::test]
async fn callers_with_one_id_get_their_own_replies() {
    let (client, mut callers) = (Client::of(server()).await, tokio::task::JoinSet::new());
    for ms in 0..50 {
        let client = client.clone();
        callers.spawn(async move {
            assert_eq!(
                text(&client.post(&call(1, "sleep", json!({ "ms": ms }))).await.json().await),
                ms.to_string()
            );
        });
    }
    callers.join_all().await;
}

#[tokio::test]
async fn a_handler_sees_headers_and_a_mirrored_argument_must_agree() {
    #[tool]
    fn locate(#[header("Region")] region: &str, context: &Context) -> String {
        format!("{region} {:?}", context.header("X-Tenant"))
    }
    let client = Client::of(server().tool(locate).tool(trace)).await.with("x-tenant", "t");
    let locate = call(1, "locate", json!({"region": "north"}));
    assert_eq!(
        text(&client.with("mcp-param-region", "north").post(&locate).await.json().await),
        r#"north Some("t")"#
    );
    for region in ["", "south"] {
        let response = client.with("mcp-param-region", region).post(&locate).await;
        assert_eq!(response.status, 400);
        assert_error(&response.json().await, -32020, "");
    }
    let traced = client.with("traceparent", TRACEPARENT).post(&call(1, "trace", json!({}))).await;
    assert_eq!(text(&traced.json().await), format!("{TRACEPARENT} None"));
}

#[tokio::test]
async fn the_path_can_be_chosen() {
    let client = Client::of(server().http(HttpOptions::default().path("api/v1/"))).await;
    assert_error(&client.post(&greeting()).await.json().await, -32600, "/api/v1");
    assert_eq!(Client { path: "/api/v1", ..client }.post(&greeting()).await.status, 200);
}

#[tokio::test]
async fn an_endpoint_mounts_in_axum_takes_its_principal_and_drains() {
    #[tool]
    fn whoami(context: &Context) -> &str {
        context.principal().map_or("nobody", mcpwire::Principal::id)
    }
    let endpoint = server().tool(whoami).into_endpoint().unwrap();
    let signed_in = axum::Extension(mcpwire::Principal::new("user", ["read"]));
    let router = axum::Router::new().route_service("/inner", endpoint.clone()).layer(signed_in);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = Client { path: "/inner", ..Client::at(listener.local_addr().unwrap()) };
    tokio::spawn(axum::serve(listener, router).into_future());

    assert_eq!(text(&client.post(&call(1, "whoami", json!({}))).await.json().await), "user");
    let mut stream = client.post(&modern(1, "subscriptions/listen", json!({"notifications": {}}))).await;
    stream.event().await.unwrap();
    endpoint.drain().await;
    assert_eq!(stream.event().await.unwrap()["result"]["resultType"], "complete");
}
