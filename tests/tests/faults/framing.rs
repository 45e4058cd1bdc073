//! Frames that arrive in pieces, or are too large.

use std::io::BufRead;
use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use mcpwire_core::framing::{LineFramer, SseFramer};
use mcpwire_tests::messages::*;
use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};

use crate::rig::*;

#[test]
fn a_line_may_arrive_in_any_pieces() {
    let (mut server, large) = (Piped::start(""), "x".repeat(scaled(128, 8192) << 10));
    let [short_line, long_line] =
        [AWKWARD, &large].map(|text| format!("{}\r\n", call(1, "echo", json!({ "text": text }))));
    server.endure_rounds(scaled(50, 150), |server| {
        for (first, second) in (1..short_line.len() - 1).map(|cut| short_line.as_bytes().split_at(cut)) {
            // The reply to the call in front shows that the first piece has been read by itself.
            server.write([format!("{}\n", numbered_echo(0)).as_bytes(), first].concat());
            assert_ledger(&server.lines, 1);
            server.write(second);
            assert_eq!(text(&server.next()), AWKWARD);
        }
        long_line.as_bytes().chunks(64).for_each(|piece| server.write(piece));
        assert!(text(&server.next()) == large);
    });
    server.finish();
}

#[test]
fn an_event_may_arrive_in_any_pieces() {
    let upstream = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", upstream.local_addr().unwrap());
    thread::spawn(move || {
        for socket in upstream.incoming() {
            thread::spawn(|| answer_in_pieces(socket.unwrap().into()));
        }
    });
    let mut gateway = Served::gateway("", json!({"u": {"url": url, "shared": true}}));
    let large = "x".repeat(scaled(128, 8192) << 10);
    gateway.connect().assert_echoes("u__echo");
    gateway.endure_rounds(scaled(60, 200), |gateway| {
        for (sent, piece) in [(AWKWARD, 1), (&large, 64)] {
            assert!(text(&gateway.connect().call("u__echo", json!({"text": sent, "piece": piece}))) == sent);
        }
    });
}

/// If each piece cost as much as all before it, one frame would take 128 times as long as 128 that add up to it.
#[test]
fn a_frame_in_pieces_costs_no_more_for_being_large() {
    fn lines(stream: &[u8]) -> usize {
        let (mut framer, mut total) = (LineFramer::new(usize::MAX), 0);
        for mut piece in stream.chunks(64) {
            while let Some(line) = framer.next(&mut piece) {
                total += line.unwrap().len();
            }
        }
        total
    }
    fn events(stream: &[u8]) -> usize {
        let (mut framer, mut total) = (SseFramer::new(usize::MAX), 0);
        for mut piece in stream.chunks(64) {
            while let Some(event) = framer.next(&mut piece) {
                total += event.data.unwrap().len();
            }
        }
        total
    }
    let (size, own_time) = (8 << 20, || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap());
    for (field, frame) in [("", lines as fn(&[u8]) -> usize), ("data: ", events)] {
        let [many, one] = [128, 1].map(|frames| {
            let stream = format!("{field}{}\n\n", "x".repeat(size / frames)).repeat(frames);
            let cost = || {
                let start = own_time();
                assert_eq!(frame(stream.as_bytes()), size);
                own_time() - start
            };
            cost().min(cost()).min(cost())
        });
        assert!(one < many * 30, "{one:?} of processor time against {many:?}");
    }
}

#[test]
fn a_frame_over_the_limit_gets_one_error_and_the_next_is_served() {
    let limit = scaled(1, 32) << 20;
    let mut server = Piped::start(&format!("--max-message {limit}"));
    let start =
        format!(r#"{{"jsonrpc":"2.0","method":"tools/call","params":{},"#, numbered_echo(0)["params"]);
    let frame = |size: usize| format!("{start}{}\"id\":0}}\n", " ".repeat(size - start.len() - 7));
    server.endure(40 + 3 * (limit >> 20), |server, length| {
        for size in [limit - 1, limit] {
            server.write(frame(size));
            assert_ledger(&server.lines, 1);
        }
        server.write(frame(limit + 1));
        let refusal = server.next();
        assert_eq!(refusal["id"], 0);
        assert_error(&refusal, -32600, "max_message");
        server.assert_serves();

        let mebibyte = vec![b'x'; 1 << 20];
        (0..length * scaled(6, 103)).for_each(|_| server.write(&mebibyte));
        server.write("\n");
        assert_error(&server.next(), -32600, "max_message");
    });
    server.finish();
}

/// A relayed call has no timeout, so only the id at the end of the reply can end it.
#[test]
fn an_oversized_reply_fails_its_caller_and_the_next_is_served() {
    let mut gateway = Served::gateway("", json!({"p": puppet()}));
    gateway.endure(150, |gateway, length| {
        let mut caller = gateway.connect();
        let child = caller.call("p__pid", json!({}));
        let reply = caller.call("p__oversized", json!({"mebibytes": 32 + length * scaled(1, 100)}));
        assert_error(&reply, -32603, "(max_message); the request may have run");
        assert_eq!(text(&caller.call("p__pid", json!({}))), text(&child));
    });
}

/// A 2026-07-28 server whose one tool echoes. Each piece is a chunk, which the reader gets by itself.
fn answer_in_pieces(mut client: Connection) {
    if client.stream.fill_buf().is_ok_and(<[u8]>::is_empty) {
        return;
    }
    let head = client.head();
    let [request]: [Value; 1] = client.body(&head).try_into().unwrap();
    let arguments = &request["params"]["arguments"];
    let mut result = match request["method"].as_str().unwrap() {
        "server/discover" => json!({"supportedVersions": [MODERN], "capabilities": {"tools": {}}}),
        "tools/list" => json!({"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]}),
        _ => json!({"content": [{"type": "text", "text": arguments["text"]}]}),
    };
    result["resultType"] = "complete".into();
    let event = format!("data: {}\r\n\r\n", json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
    let head = "content-type: text/event-stream\r\ntransfer-encoding: chunked\r\nconnection: close";
    let mut response = format!("HTTP/1.1 200 OK\r\n{head}\r\n\r\n").into_bytes();
    for piece in event.as_bytes().chunks(arguments["piece"].as_u64().unwrap_or(64) as usize).chain([&[][..]])
    {
        response.extend([format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat());
    }
    _ = client.write(response);
}

const AWKWARD: &str = "é🦀\n";
