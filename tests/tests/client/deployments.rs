//! HTTP as proxies and load balancers leave it: compressed, with cookies, foreign events and `Retry-After`.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use mcpwire::client::{Cause, HttpTarget};
use mcpwire::http::call::connect;
use mcpwire::{Client, Limits};
use mcpwire_service::Request;
use mcpwire_service::upstream::UpstreamOptions;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::join;

use crate::fixtures::{discovery, response, soon};
use crate::site::{Mock, Site, Visit, said};

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// Answers with the `Cookie` header of the request, and sets the cookie that the request names.
fn tell_cookies(visit: &Visit) -> Option<crate::site::Said> {
    let set = visit.body["params"]["set"].as_str().map(|cookie| format!("\r\nset-cookie: {cookie}"));
    said(
        &format!("200 OK{}", set.unwrap_or_default()),
        response(&visit.body, json!({"got": visit.header("cookie")})),
    )
}

#[tokio::test]
async fn a_gzipped_reply_is_decoded_within_the_size_limit() {
    for is_stream in [false, true] {
        let mock = Mock::start(move |visit| {
            assert_eq!(visit.header("accept-encoding"), Some("identity"));
            let Some(size) = visit.body["params"]["size"].as_u64() else { return visit.as_modern("") };
            let text = response(&visit.body, json!({"text": "x".repeat(size as usize)})).to_string();
            let (kind, text) = if is_stream {
                ("text/event-stream", format!("data: {text}\n\n"))
            } else {
                ("application/json", text)
            };
            // A body may consist of several gzip members.
            let body = [gzip(&text[..20]), gzip(&text[20..])].concat();
            Some((format!("200 OK\r\ncontent-type: {kind}\r\ncontent-encoding: GZIP"), body))
        });
        let mut limits = Limits::default();
        limits.max_message = 1 << 20;
        let client = Client::builder().limits(limits).connect(mock.await.url).await.unwrap();
        let error = client.request("x", json!({"size": 4 << 20})).await.unwrap_err();
        assert!(matches!(error.link_cause(), Some(Cause::TooLarge(_))), "{error}");
        for size in [0, 40_000, 1_000_000] {
            assert_eq!(client.request("x", json!({"size": size})).await.unwrap()["text"], "x".repeat(size));
        }
    }
}

#[tokio::test]
async fn a_coding_that_is_broken_or_unknown_is_named_and_one_that_is_none_is_ignored() {
    for (coding, cut, says) in
        [("gzip", 4, "gzipped response cannot be read"), ("br", 0, "with br"), ("utf-8", 0, "")]
    {
        let mock = Mock::start(move |visit| {
            let (head, mut body) = visit.as_modern("")?;
            if visit.method() != "x" {
                return Some((head, body));
            } else if coding == "gzip" {
                body = gzip(str::from_utf8(&body).unwrap());
            }
            Some((format!("{head}\r\ncontent-encoding: {coding}"), body[..body.len() - cut].to_vec()))
        });
        let client = Client::connect(mock.await.url).await.unwrap();
        let error = client.request("x", ()).await.err();
        if let Some(mcpwire::ClientError::Link(error)) = error.as_ref().filter(|_| coding == "br") {
            assert_eq!(error.summary(), "compressed its response with br instead of gzip");
        }
        let problem = error.map(|error| error.to_string()).unwrap_or_default();
        assert!(problem.contains(says) && problem.is_empty() == says.is_empty(), "{problem}");
    }
}

#[tokio::test]
async fn events_that_are_not_ours_are_skipped_and_a_gzipped_one_does_not_wait_for_the_next() {
    let mut site = Site::new().await;
    let (client, ()) =
        join!(Client::connect(site.url.clone()), async { site.next().await.result("", discovery()).await });
    let client = client.unwrap();
    let (outcome, _open) = join!(soon(client.request("x", ())), async {
        let mut visit = site.next().await;
        visit
            .write("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-encoding: gzip\r\n\r\n")
            .await;
        let [wrong, right] = [false, true].map(|is_right| response(&visit.body, json!({"right": is_right})));
        let foreign =
            ": hi\n\nevent: ping\ndata: {}\n\ndata: [DONE]\n\ndata: {\"id\":\"e\",\"type\":\"beat\"}\n\n";
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        write!(encoder, "{foreign}event: other\ndata: {wrong}\n\ndata: {right}\n\n").unwrap();
        encoder.flush().unwrap();
        for byte in encoder.get_ref() {
            _ = visit.socket.write_all(&[*byte]).await;
            tokio::task::yield_now().await;
        }
        visit
    });
    assert_eq!(outcome.unwrap(), json!({"right": true}));
}

#[tokio::test]
async fn a_client_returns_cookies_beside_its_own_and_another_client_does_not() {
    let mock =
        Mock::start(|visit| if visit.method() == "x" { tell_cookies(visit) } else { visit.as_modern("") })
            .await;
    let target = HttpTarget::new(&mock.url).header("Cookie", "own=1; node=old");
    let (client, other) = (Client::connect(target).await.unwrap(), Client::connect(&mock.url).await.unwrap());
    for (set, got) in [
        ("node=a; Path=/; HttpOnly", "own=1; node=old"),
        ("far=1; Path=/elsewhere", "own=1; node=a"),
        ("node=b", "own=1; node=a"),
        ("node=; Max-Age=0", "own=1; node=b"),
        ("node=c", "own=1; node=old"),
    ] {
        assert_eq!(client.request("x", json!({"set": set})).await.unwrap()["got"], got);
    }
    assert_eq!(other.request("x", ()).await.unwrap()["got"], Value::Null);
    for index in 0..60 {
        other.request("x", json!({"set": format!("c{index}=1")})).await.unwrap();
    }
    assert_eq!(other.request("x", ()).await.unwrap()["got"].as_str().unwrap().split("; ").count(), 50);
}

#[tokio::test]
async fn an_upstream_that_callers_may_share_returns_only_the_cookies_of_its_session() {
    for (is_modern, expected) in
        [(true, [Value::Null, Value::Null]), (false, [json!("node=a"), json!("node=a")])]
    {
        let mock = Mock::start(move |visit| match visit.method() {
            "x" => tell_cookies(visit),
            _ if is_modern => visit.as_modern("\r\nset-cookie: node=a"),
            "initialize" => visit.as_legacy("\r\nset-cookie: node=a\r\nmcp-session-id: one"),
            _ => visit.as_legacy(""),
        });
        let upstream = connect(mock.await.url, UpstreamOptions::default()).await.unwrap();
        let mut got = Vec::new();
        for set in ["user=ada", "node=b", "user=bob"] {
            let request = Request::new("x", |params| _ = params.string("set", set)).unwrap();
            let reply = upstream.relay(&request, None, &[]).outcome().await.unwrap();
            got.push(serde_json::from_slice::<Value>(reply.result().as_ref()).unwrap()["got"].take());
        }
        assert_eq!(got[1..], expected);
    }
}

#[tokio::test]
async fn retry_after_reaches_the_caller_of_a_relay() {
    for (header, seconds) in [("7", 7), ("1.5", 2), ("Sun, 06 Nov 1994 08:49:37 GMT", 0)] {
        let mock = Mock::start(move |visit| match visit.method() {
            "x" => said(&format!("429 Slow\r\nretry-after: {header}"), ""),
            _ => visit.as_modern(""),
        });
        let upstream = connect(mock.await.url, UpstreamOptions::default()).await.unwrap();
        let error =
            upstream.relay(&Request::new("x", |_| {}).unwrap(), None, &[]).outcome().await.unwrap_err();
        assert!(
            error.message().ends_with(&format!("429; the request did not run; retry in {seconds} seconds")),
            "{error}"
        );
        assert_eq!(error.data().unwrap().as_str(), format!(r#"{{"retryAfterSeconds":{seconds}}}"#));
    }
}

#[tokio::test]
async fn a_body_is_read_as_what_it_is_and_needs_no_blank_line_at_its_end() {
    for (kind, before, after) in [
        ("text/event-stream", "", ""),
        ("text/event-stream", "data: ", "\n"),
        ("text/event-stream", "data: ", ""),
        ("application/json", "event: message\ndata: ", "\n\n"),
        ("text/plain", "data: ", ""),
    ] {
        let mock = Mock::start(move |visit| {
            let body = String::from_utf8(visit.as_modern("")?.1).unwrap();
            said(&format!("200 OK\r\ncontent-type: {kind}"), format!("{before}{body}{after}"))
        });
        Client::connect(mock.await.url).await.unwrap().call_tool("t", ()).await.unwrap();
    }
}

#[tokio::test]
async fn an_endpoint_that_lacks_the_proxys_prefix_is_named() {
    let mut site = Site::new().await;
    let (client, _stream) = join!(Client::connect(format!("{}/api/sse", site.url)), async {
        site.next().await.send("405 No", "").await;
        site.next().await.send("405 No", "").await;
        let stream = site.next().await.events("event: endpoint\ndata: /messages?key=secret\n\n").await;
        site.next().await.send("404 No", "").await;
        stream
    });
    let error = client.unwrap_err().to_string();
    assert!(error.contains(r#""/messages", which answers 404"#), "{error}");
}

#[tokio::test]
async fn a_secret_that_an_error_echoes_is_masked() {
    for (status, is_response) in [("403 No", false), ("500 Oops", false), ("500 Oops", true)] {
        let mock = Mock::start(move |visit| {
            let token = visit.header("authorization")?.strip_prefix("Bearer ")?;
            let echo = format!("bad {token} and {}", visit.header("x-key")?);
            let body = if is_response {
                visit.error(-1, &echo).to_string().replace('/', r"\/")
            } else {
                echo.clone()
            };
            said(&format!("{status}\r\nwww-authenticate: Bearer error_description=\"{echo}\""), body)
        });
        let target = HttpTarget::new(mock.await.url).bearer("hush/token").header("X-Key", "hush-2");
        let shown = format!("{:?}", Client::connect(target).await.unwrap_err());
        assert!(shown.contains("bad *** and ***") && !shown.contains("hush"), "{shown}");
    }
}
