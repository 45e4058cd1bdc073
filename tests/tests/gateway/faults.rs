//! Many callers, and children that misbehave. `MCPWIRE_FULL=1` runs these at full size.

use std::time::Duration;

use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::fixtures::{PUPPET, User, eventually, exists, metric, puppet, serve, sized, soon, start, text};

/// The messages that answer a pretty-printed call of `p__echo`.
async fn post(url: &str, id: &Value, nonce: &str) -> Vec<Value> {
    let meta = json!({
        "progressToken": id,
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({"name": "p__echo", "arguments": {"text": nonce}, "_meta": meta});
    let body = format!("{:#}", json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}));
    let host = url.split('/').nth(2).unwrap();
    let request = http::Request::post("/mcp")
        .header("host", host)
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream")
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", "tools/call")
        .header("mcp-name", "p__echo");
    let socket = hyper_util::rt::TokioIo::new(tokio::net::TcpStream::connect(host).await.unwrap());
    let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await.unwrap();
    tokio::spawn(connection);
    let response =
        sender.send_request(request.body(Full::new(bytes::Bytes::from(body))).unwrap()).await.unwrap();
    let events = String::from_utf8(response.collect().await.unwrap().to_bytes().into()).unwrap();
    events
        .lines()
        .filter_map(|line| line.strip_prefix("data:"))
        .map(|json| serde_json::from_str(json).unwrap())
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_crosses_between_callers_who_use_the_same_ids() {
    let gateway = start(json!({"p": puppet(json!({"shared": true}))}), json!({}));
    let (url, mut callers) = (serve(gateway.clone()).await, JoinSet::new());
    for caller in 0..sized(40, 200) {
        let url = url.clone();
        callers.spawn(async move {
            for round in 0..sized(4, 20) {
                let id = if (caller + round) % 2 == 0 { json!(1) } else { json!("1") };
                let nonce = format!("{caller}/{round}");
                let [progress, reply] = post(&url, &id, &nonce).await.try_into().unwrap();
                assert_eq!(progress["params"], json!({"progressToken": id, "progress": 1, "message": nonce}));
                assert_eq!((&reply["id"], text(&reply["result"])), (&id, &nonce[..]));
            }
        });
    }
    soon(callers.join_all()).await;
    gateway.shutdown().await;
}

#[tokio::test]
async fn a_child_that_dies_mid_line_fails_its_calls_and_restarts() {
    for heir in [false, true] {
        let gateway = start(json!({"p": puppet(json!({}))}), json!({}));
        let (user, mut pending) = (User::local(&gateway), Vec::new());
        let (process, tools) = (user.text("p__pid").await, user.tools().await);
        for _ in 0..sized(10, 500) {
            pending.push(user.hang().await);
        }
        let began = Instant::now();
        assert!(text(&user.call("p__die", json!({"heir": heir})).await).contains("may have run"));
        for call in pending {
            assert!(text(&call.await.unwrap()).contains("may have run"));
        }
        assert!(began.elapsed() < Duration::from_secs(10));
        assert_eq!(user.tools().await, tools);
        eventually(async || user.text("p__pid").await.parse::<u32>().is_ok()).await;
        assert_eq!((&user.text("p__seen").await[..], exists(&process)), ("", false));
        gateway.shutdown().await;
    }
}

#[tokio::test]
async fn a_child_that_stops_reading_holds_up_only_its_own_calls() {
    let gateway = start(json!({"p": puppet(json!({})), "other": puppet(json!({}))}), json!({}));
    let (user, mut calls) = (User::local(&gateway), JoinSet::new());
    user.tools().await;
    assert_eq!(user.text("p__doze").await.len(), 1 << 20);
    for number in 0..sized(8, 100) {
        let (user, sent) = (user.clone(), format!("{number:04}").repeat(sized(1 << 15, 1 << 17)));
        calls.spawn(async move { assert!(text(&user.call("p__echo", json!({"text": sent})).await) == sent) });
    }
    assert!(exists(&user.text("other__pid").await));
    assert!(!calls.is_empty() && calls.try_join_next().is_none());
    calls.join_all().await;
    gateway.shutdown().await;
}

#[tokio::test]
async fn a_childs_strays_are_dropped() {
    let gateway = start(json!({"p": puppet(json!({}))}), json!({}));
    let user = User::local(&gateway);
    let process = user.text("p__pid").await;
    for bytes in [100, sized(1, 64) << 20] {
        assert_eq!(text(&user.call("p__noise", json!({"bytes": bytes})).await), "first");
        assert_eq!(user.text("p__pid").await, process);
    }
    gateway.shutdown().await;
}

#[tokio::test]
async fn a_child_that_crashes_or_never_answers_is_started_once_at_a_time() {
    let folder = tempfile::tempdir().unwrap();
    let shell = |script: &str| json!({"command": "sh", "args": ["-c", script], "cwd": folder.path()});
    let (crash, mute) =
        (shell("echo $$ >>crash; exit 1"), shell("echo $$ >>mute; while read -r _; do :; done"));
    let servers = json!({"crash": crash, "mute": mute, "p": puppet(json!({"shared": true}))});
    let (gateway, began, mut callers) = (start(servers, json!({})), Instant::now(), JoinSet::new());
    for caller in 0..sized(50, 500) {
        let user = User::named(&gateway, &caller.to_string(), &[]);
        callers.spawn(async move {
            for _ in 0..5 {
                let refusal = user.text("crash__t").await;
                assert!(refusal.contains("retry in"), "{refusal}");
                assert!(exists(&user.text("p__pid").await));
                sleep(Duration::from_millis(200)).await;
            }
        });
    }
    callers.join_all().await;
    // The pause starts at a tenth of a second and doubles.
    let most = (began.elapsed().as_millis() / 100).ilog2() + 2;
    assert!((2..=most.into()).contains(&metric(&gateway, r#"upstream_starts_total{server="crash"}"#)));
    assert_eq!(metric(&gateway, r#"upstream_starts_total{server="mute"}"#), 1);
    gateway.shutdown().await;
    for file in ["crash", "mute"] {
        assert!(!std::fs::read_to_string(folder.path().join(file)).unwrap().lines().any(exists), "{file}");
    }
}

#[tokio::test]
async fn shutdown_ends_a_child_that_ignores_the_end_of_input_and_sigterm() {
    let folder = tempfile::tempdir().unwrap();
    let script = r#"trap '' TERM; echo $$ >id; "$0"; exec sleep 60"#;
    let gateway = start(
        json!({"p": {"command": "sh", "args": ["-c", script, PUPPET], "cwd": folder.path()}}),
        json!({}),
    );
    let inner = User::local(&gateway).text("p__pid").await;
    let began = Instant::now();
    gateway.shutdown().await;
    assert!(began.elapsed() < Duration::from_secs(20));
    assert!(!exists(&inner) && !exists(&std::fs::read_to_string(folder.path().join("id")).unwrap()));
}
