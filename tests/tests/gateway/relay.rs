//! What passes through, and the hook.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use mcpwire::http::HttpOptions;
use mcpwire::http::call::HttpTarget;
use mcpwire::{Client, ErrorCode, Method, RpcError};
use mcpwire_core::Json;
use mcpwire_gateway::Decision;
use mcpwire_service::{Principal, Reply};
use serde_json::json;

use crate::fixtures::{
    ERAS, User, listing, offering, reply, saying, scripted, serve, serve_with, start, text,
};

#[tokio::test]
async fn arguments_results_and_unknown_members_pass_byte_for_byte() {
    const ODD: &str = r#"{"z": 18446744073709551616123, "a":"\ud800\/", "n":1.0E2}"#;
    for era in ERAS {
        let received = Arc::new(Mutex::new(String::new()));
        let kept = received.clone();
        let url = serve(scripted(move |request| {
            if request.method() == Some(Method::ListTools) {
                return reply(listing(&["t"]));
            }
            *kept.lock().unwrap() = request.frame().json().to_string();
            let result =
                format!(r#"{{"content":[],"structuredContent":{ODD},"w":{ODD},"resultType":"complete"}}"#);
            Reply::new(result.into_bytes()).into()
        }));
        let gateway = start(json!({"s": {"url": url.await, "protocolVersion": era.name()}}), json!({}));
        let params = format!(r#"{{"name":"s__t","arguments":{ODD},"y":{ODD},"_meta":{{"z":{ODD}}}}}"#);
        let sent = format!(r#"{{"jsonrpc":"2.0","id":"a","method":"tools/call","params":{params}}}"#);
        let reply = User::local(&gateway).send(sent).outcome().await.unwrap();

        let (received, result) = (received.lock().unwrap(), reply.result().json().unwrap());
        let expected = format!(r#"{{"name":"t","arguments":{ODD},"y":{ODD},"_meta":{{"z":{ODD}"#);
        assert!(received.contains(&expected), "{received}");
        assert_eq!(
            result.pick(["structuredContent", "w"]).map(|json| json.map(Json::as_str)),
            [Some(ODD); 2]
        );
    }
}

#[tokio::test]
async fn a_callers_credentials_stay_at_the_gateway() {
    let url = serve(scripted(|request| match request.method() {
        Some(Method::ListTools) => reply(listing(&["t"])),
        _ => saying(&format!("{:?}", ["authorization", "cookie", "x-key"].map(|name| request.header(name)))),
    }));
    let gateway = start(json!({"s": {"url": url.await, "headers": {"X-Key": "operator"}}}), json!({}));
    let options = HttpOptions::default().authenticate(|token: &str| Some(Principal::new(token, [""; 0])));
    let target = HttpTarget::new(serve_with(gateway, options).await).bearer("ada").header("Cookie", "a=b");
    let client = Client::connect(target).await.unwrap();
    assert_eq!(client.call_tool("s__t", ()).await.unwrap().text(), r#"[None, None, Some("operator")]"#);
}

#[tokio::test]
async fn a_header_mismatch_refreshes_the_servers_tools() {
    let mirrored = Arc::new(AtomicBool::new(false));
    let is_mirrored = mirrored.clone();
    let url = serve(scripted(move |request| {
        let mut list = listing(&["t"]);
        if is_mirrored.load(Relaxed) {
            list["tools"][0]["inputSchema"]["properties"] =
                json!({"at": {"type": "string", "x-mcp-header": "At"}});
        }
        match (request.method(), request.header("mcp-param-at")) {
            (Some(Method::ListTools), _) => reply(list),
            (_, Some(at)) => saying(at),
            (_, None) => RpcError::new(ErrorCode::HEADER_MISMATCH, "no header").into(),
        }
    }));
    let user = User::local(&start(json!({"s": {"url": url.await}}), json!({})));
    user.tools().await;
    mirrored.store(true, Relaxed);
    assert_eq!(user.call("s__t", json!({"at": "eu"})).await["code"], -32020);
    user.tools().await;
    assert_eq!(text(&user.call("s__t", json!({"at": "eu"})).await), "eu");
}

#[tokio::test]
async fn the_hook_allows_refuses_and_reroutes_within_the_policy() {
    let servers = json!({"s": {"url": serve(offering("s", &["a", "b", "c"])).await}});
    let gateway = start(servers, json!({"policy": {"deny": ["c"]}})).hook(|request| {
        match request.params().name().map(|name| name.decode()).as_deref() {
            Some("s__b") => Decision::Refuse(RpcError::invalid_params("Not today")),
            Some(old @ ("b" | "c")) => Decision::Reroute(format!("s__{old}")),
            _ => Decision::Allow,
        }
    });
    let user = User::local(&gateway);
    assert_eq!(
        [user.text("s__a").await, user.text("s__b").await, user.text("b").await],
        ["s a", "Not today", "s b"]
    );
    assert!(user.text("c").await.starts_with("Unknown tool"));
}
