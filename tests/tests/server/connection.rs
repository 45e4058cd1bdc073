//! Eras, handshakes, and lines as real clients write them.

use std::time::Duration;

use mcpwire::prelude::*;
use mcpwire_tests::messages::*;
use mcpwire_tests::peer::Peer;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};
use tokio::time::{Instant, sleep};

use crate::fixture::{limited, server};

#[tokio::test]
async fn discovery_says_what_is_registered() {
    let reply = Peer::new(server().instructions("Be brief")).ask("server/discover", json!({})).await;
    let result = &reply["result"];
    assert_eq!(result["supportedVersions"], json!([MODERN, LEGACY[3], LEGACY[2], LEGACY[1], LEGACY[0]]));
    assert_eq!(result["capabilities"], json!({"tools": {"listChanged": true}, "logging": {}}));
    assert_eq!(result["instructions"], "Be brief");
    assert_eq!(
        result["_meta"]["io.modelcontextprotocol/serverInfo"],
        json!({"name": "test", "version": "1.2"})
    );

    let mut empty = Peer::new(Server::new("empty", "1"));
    assert_eq!(empty.ask("server/discover", json!({})).await["result"]["capabilities"], json!({}));
    assert_error(&empty.ask("prompts/list", json!({})).await, -32601, "prompts/list");
}

#[tokio::test]
async fn each_legacy_revision_is_served_beside_the_modern_one() {
    for revision in LEGACY {
        let mut peer = Peer::under(revision, server()).await;
        let sum = peer.call("add", r#"{"a":20,"b":22}"#).await;
        assert_eq!(sum["result"], json!({"content": [{"type": "text", "text": "42"}]}));
        assert_eq!(peer.ask("ping", json!({})).await["result"], json!({}));
        assert_eq!(peer.exchange(greeting()).await["result"]["resultType"], "complete");
    }
}

#[tokio::test]
async fn a_client_may_probe_then_offer_an_unknown_revision_and_skip_initialized() {
    let mut peer = Peer::new(server().instructions("Be brief"));
    peer.ask("server/discover", json!({})).await;
    assert_eq!(peer.exchange(legacy(1, "ping", json!({}))).await["result"], json!({}));
    for offer in ["2099-09-09", LEGACY[0]] {
        let result = &peer.exchange(initialize(offer, &json!({}))).await["result"];
        assert_eq!(result["protocolVersion"], "2025-11-25");
        assert_eq!(
            (&result["serverInfo"]["name"], &result["instructions"]),
            (&json!("test"), &json!("Be brief"))
        );
    }
    for params in ["", r#","params":null"#, r#","params":[]"#, r#","params":{"cursor":null}"#] {
        let reply =
            peer.exchange(format!(r#"{{"id":2,"jsonrpc":"2.0","method":"tools/list"{params}}}"#)).await;
        assert_eq!(reply["result"]["tools"][0]["name"], "echo", "{reply}");
    }
}

#[tokio::test]
async fn an_id_returns_byte_for_byte() {
    let mut peer = Peer::new(server());
    for id in ["0", "-5", r#""0""#, r#""\"\u0041""#, "9007199254740993", "123456789012345678901234567890123"]
    {
        for request in [greeting(), call(1, "sleep", json!({"ms": 1})).to_string()] {
            peer.send(request.replace(r#""id":1"#, &format!(r#""id":{id}"#))).await;
            assert!(peer.line().await.unwrap().contains(&format!(r#""id":{id},"#)), "{id}");
        }
    }
}

#[tokio::test]
async fn spelling_and_surroundings_make_no_difference() {
    let (mut peer, line) = (Peer::new(server()), greeting());
    for written in [
        format!("\u{feff}{line}\n"),
        format!("{line}\r\n"),
        format!("\r\n\t\n\n\t {line}  \n"),
        line.replace('/', r"\/") + "\n",
        line.replace("params", r"p\u0061rams").replace("echo", r"ech\u006f") + "\n",
    ] {
        peer.write(&written).await;
        assert_eq!(text(&peer.next().await), "hi", "{written}");
    }
}

#[tokio::test]
async fn an_unreadable_line_gets_an_error_without_an_id() {
    let (mut peer, line) = (Peer::new(server()), greeting());
    let bad_byte =
        line.replace("hi", "~").bytes().map(|byte| if byte == b'~' { 0xC0 } else { byte }).collect();
    let deep = line.replace(r#""hi""#, &("[".repeat(50_000) + &"]".repeat(50_000)));
    for broken in [b"Listening".to_vec(), line[..40].into(), bad_byte, deep.into()] {
        peer.write(broken).await;
        let reply = peer.exchange("").await;
        assert_error(&reply, -32700, "Parse error");
        assert_eq!(reply.get("id"), None);
        assert_eq!(text(&peer.exchange(&line).await), "hi");
    }
}

#[tokio::test(start_paused = true)]
async fn complaints_about_broken_lines_are_capped() {
    let mut peer = Peer::new(server());
    peer.write("noise\n".repeat(1000)).await;
    for _ in 0..100 {
        assert_error(&peer.next().await, -32700, "");
    }
    peer.assert_silent().await;
    assert_error(&peer.exchange("noise").await, -32700, "");
}

#[tokio::test]
async fn a_request_that_breaks_a_rule_gets_that_rules_error() {
    let (mut peer, line) = (Peer::new(server()), greeting());
    for (request, code) in [
        (line.replace(r#""id":1"#, r#""id":null"#), -32600),
        (line.replace("2.0", "2"), -32600),
        (line.replace(r#""id":1"#, r#""id":1,"method":"ping""#), -32600),
        (line.replace(r#""name""#, r#""name":"add","name""#), -32600),
        (line.replace(r#""name""#, r#""NAME":"add","name""#), -32600),
        ("[]".into(), -32600),
        (line.replace("tools/call", "tools/juggle"), -32601),
        (modern(1, "ping", json!({})).to_string(), -32601),
        (line.replace("echo", "nobody"), -32602),
        (line.replace(r#"{"text":"hi"}"#, "7"), -32602),
        (line.replace(CAPABILITIES, "other"), -32602),
        (legacy(1, "tools/list", json!({})).to_string(), -32602),
        (line.replace(MODERN, "2099-09-09"), -32022),
    ] {
        assert_eq!(peer.exchange(&request).await["error"]["code"], code, "{request}");
    }
    assert_eq!(text(&peer.exchange(line).await), "hi");
}

#[tokio::test(start_paused = true)]
async fn notifications_and_responses_are_never_answered() {
    for revision in ERAS {
        let mut peer = Peer::under(revision, server()).await;
        peer.send(notification("notifications/novel", json!({}))).await;
        peer.send(notification("tools/call", tool("echo", json!({"text": "hi"})))).await;
        peer.send(cancel("nobody")).await;
        peer.send(json!({"jsonrpc": "2.0", "id": 5, "result": {}})).await;
        peer.send(json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32700, "message": "?"}})).await;
        peer.assert_silent().await;
    }
}

#[tokio::test]
async fn the_limits_on_size_and_depth_can_be_lowered() {
    let mut peer = Peer::new(limited(|limits| (limits.max_message, limits.max_depth) = (400, 8)));
    let reply = peer.call("echo", json!({"text": "x".repeat(400)})).await;
    assert_error(&reply, -32600, "max_message");
    assert_eq!(reply["id"], 1);
    assert_error(&peer.call("echo", "[[[[[[[[]]]]]]]]").await, -32700, "");
}

#[tokio::test(start_paused = true)]
async fn at_the_end_of_input_calls_get_thirty_seconds() {
    let (mut peer, start) = (Peer::new(server()), Instant::now());
    peer.send(call(2, "sleep", json!({"ms": 29_000}))).await;
    peer.send(call(3, "sleep", json!({"ms": 31_000}))).await;
    peer.write(greeting()).await;
    peer.close().await;
    assert_eq!(text(&peer.next().await), "hi");
    assert_eq!(text(&peer.next().await), "29000");
    assert_error(&peer.next().await, -32603, "drain_at_end_of_input");
    assert_eq!(peer.line().await, None);
    assert_eq!(start.elapsed().as_secs(), 30);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_is_half_written_at_shutdown_is_finished() {
    let ((mut input, read), (write, mut output)) = (duplex(1024), duplex(16));
    let shutdown = sleep(Duration::from_secs(1));
    tokio::spawn(mcpwire::stdio::serve_stream(server(), mcpwire::Limits::default(), read, write, shutdown));
    input.write_all((greeting() + "\n").as_bytes()).await.unwrap();
    sleep(Duration::from_secs(2)).await;
    let mut written = Vec::new();
    output.read_to_end(&mut written).await.unwrap();
    assert_eq!(text(&serde_json::from_slice::<Value>(&written).unwrap()), "hi");
}

fn greeting() -> String {
    call(1, "echo", json!({"text": "hi"})).to_string()
}
