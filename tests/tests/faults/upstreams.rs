//! A gateway whose HTTP upstream sends replies of unknown length, or stalls in the middle of them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use mcpwire_tests::messages::*;
use serde_json::{Value, json};

use crate::rig::*;

/// Requests are released only by their replies, and a reply that has a part of its memory only by the rest.
#[test]
fn replies_of_unknown_length_wait_neither_for_requests_nor_for_each_other() {
    let setup = Setup { tools: Tools::Remote, version: Version::Http2 };
    let gateway = setup.start(&format!("--max-message {} --max-buffered {}", 2 << 20, 16 << 20));
    let mut client = setup.client(&gateway, "one");
    for (padding, reply) in [(200_000, 50_000), (0, 1_200_000)] {
        let arguments = json!({"padding": "x".repeat(padding), "times": reply, "ms": 500});
        let mut request = call(1, "up__stream", arguments);
        request["params"]["_meta"]["progressToken"] = 1.into();
        let sent = (0..if padding > 0 { 40 } else { 12 }).map(|_| client.send(&request)).collect();
        let (served, refused): (Vec<_>, Vec<_>) =
            client.read_all(sent).into_iter().partition(|received| received.status == 200);
        refused.iter().for_each(|refused| refused.assert_over_share("max_buffered"));
        assert!(served.len() >= 10, "{} were served", served.len());
        served.iter().for_each(|served| assert_eq!(text(served.messages.last().unwrap()).len(), reply));
    }
}

#[test]
fn an_upstream_that_stalls_in_large_replies_holds_little_memory_and_not_for_long() {
    let (upstream, remote) = (TcpListener::bind("127.0.0.1:0").unwrap(), Served::start(""));
    let url = |address| json!({"url": format!("http://{address}/mcp"), "shared": true});
    let servers = json!({"stuck": url(upstream.local_addr().unwrap()), "up": url(remote.address)});
    thread::spawn(move || {
        upstream.incoming().flatten().for_each(|socket| _ = thread::spawn(|| stall(socket)))
    });
    let gateway = Served::gateway("--queue-timeout 5000", servers);
    let mut client = Client::new(gateway.address, Version::Http2, "");
    let framings = ["content-length: 30000000", "connection: close"].into_iter().cycle().take(40);
    let stalled: Vec<_> =
        framings.map(|framing| client.send(&call(1, "stuck__t", json!({ "framing": framing })))).collect();
    gateway.process.assert_idles();
    let large = client.ask(&call(1, "up__repeat", json!({"text": "x", "times": 100_000})));
    assert_eq!(text(large.reply()).len(), 100_000);
    client.read_all(stalled).iter().for_each(|failed| assert_error(failed.reply(), -32603, "may have run"));
    assert!(gateway.process.log().contains("stalled in the middle"), "{}", gateway.process.log());
}

#[test]
fn calls_that_waited_for_their_server_leave_room_for_other_callers() {
    let (upstream, remote) = (TcpListener::bind("127.0.0.1:0").unwrap(), Served::start(""));
    let url = |address| json!({"url": format!("http://{address}/mcp"), "shared": true});
    let servers = json!({"stuck": url(upstream.local_addr().unwrap()), "up": url(remote.address)});
    let limits = "--keys --max-message 400000 --max-buffered 4000000 --queue-timeout 3000";
    let gateway = Served::gateway(limits, servers);
    let mut hog = Client::new(gateway.address, Version::Http2, "key-hog");
    let request = call(1, "stuck__t", json!({"framing": "content-length: 300001"}));
    let waiting: Vec<_> = (0..100).map(|_| hog.send(&request)).collect();
    gateway.process.assert_idles();
    thread::spawn(move || {
        upstream.incoming().flatten().for_each(|socket| _ = thread::spawn(|| stall(socket)))
    });
    gateway.process.assert_idles();
    gateway.assert_serves();
    let replies = hog.read_all(waiting);
    let unsent = replies.iter().filter(|one| one.reply().to_string().contains("did not run (max_buffered)"));
    assert!((50..100).contains(&unsent.count()));
}

/// A server that never ends its response to a call, whose argument is the header that frames that response.
fn stall(socket: TcpStream) -> Option<()> {
    let mut socket = BufReader::new(socket);
    loop {
        let head: Vec<_> =
            (&mut socket).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let mut body =
            vec![0; head.iter().find_map(|line| line.strip_prefix("content-length: "))?.parse().ok()?];
        socket.read_exact(&mut body).ok()?;
        let request: Value = serde_json::from_slice(&body).unwrap();
        let tools = json!([{"name": "t", "inputSchema": {"type": "object"}}]);
        let result = json!({"resultType": "complete", "supportedVersions": [MODERN], "capabilities": {"tools": {}}, "tools": tools});
        let reply = json!({"jsonrpc": "2.0", "id": request["id"], "result": result}).to_string();
        let (framing, body) = match request["params"]["arguments"]["framing"].as_str() {
            Some(framing) => (framing.to_owned(), " ".repeat(300_000)),
            None => (format!("content-length: {}", reply.len()), reply),
        };
        write!(
            socket.get_mut(),
            "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n{framing}\r\n\r\n{body}"
        )
        .ok()?;
    }
}
