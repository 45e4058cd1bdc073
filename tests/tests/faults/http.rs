//! Load and faults on HTTP connections.

use std::io::{ErrorKind, Read};
use std::net::Shutdown;

use mcpwire_tests::messages::*;
use serde_json::{Value, json};

use crate::rig::*;

#[test]
fn silent_and_dripping_connections_are_closed() {
    let starts =
        ["".into(), "POST /mcp HTTP/1.1\r\nx-slow: ".into(), post_head(&greeting(), "content-length: 99999")];
    Served::start("--timeout 2000").endure_rounds(100, |server| {
        let begin = |start| {
            let mut connection = server.connect();
            connection.write(start).unwrap();
            connection.socket().set_nonblocking(true).unwrap();
            (connection, start)
        };
        let mut open: Vec<(_, &String)> = starts.iter().cycle().take(scaled(60, 1000)).map(begin).collect();
        eventually("all are closed", || {
            server.assert_serves();
            open.retain_mut(|(connection, start)| {
                _ = connection.write(if start.is_empty() { "" } else { " " });
                let read = connection.stream.read(&mut [0; 1024]);
                read.map_or_else(|error| error.kind() == ErrorKind::WouldBlock, |read| read > 0)
            });
            std::thread::sleep(std::time::Duration::from_millis(100));
            open.is_empty()
        });
    });
}

#[test]
fn no_body_takes_more_memory_than_the_limits_allow() {
    let (limit, budget, senders) = (scaled(1, 32) << 20, scaled(8, 512) << 20, scaled(32, 64));
    let (nearly_all, chunk) = (" ".repeat(limit - 1), format!("10000\r\n{}\r\n", " ".repeat(1 << 16)));
    let mut server = Served::start(&format!("--max-message {limit} --max-buffered {budget}"));
    let begin = |server: &Served, framing: &str| {
        let mut connection = server.connect();
        connection.write(post_head(&greeting(), framing)).unwrap();
        connection
    };
    server.endure_rounds(50 + 2 * (budget >> 20), |server| {
        assert_eq!(begin(server, "content-length: 1000000000000").head().status(), 413);
        let mut endless = begin(server, "transfer-encoding: chunked");
        let is_cut_off = (0..(limit >> 16) + 4096).any(|_| endless.write(&chunk).is_err());
        assert!(is_cut_off, "an endless body is still read");

        let before = server.vitals().bytes;
        let announcement = format!("content-length: {limit}");
        let mut connections: Vec<_> = (0..senders).map(|_| begin(server, &announcement)).collect();
        connections.iter_mut().for_each(|connection| connection.write(" ").unwrap());
        server.process.assert_idles();
        let reserved = server.vitals().bytes.saturating_sub(before);
        assert!(reserved < senders << 16, "{reserved} bytes are reserved for bodies that are only announced");

        connections.iter_mut().for_each(|connection| _ = connection.write(&nearly_all[1..]));
        server.process.assert_idles();
        server.assert_serves();
    });
    let large = &nearly_all[999..];
    assert!(text(&server.connect().call("echo", json!({ "text": large }))) == large);
}

/// No comment is due on a quiet stream, whose write would reveal the disconnect.
const QUIET: &str = "--keep-alive 3600000 --timeout 3000";

#[test]
fn every_kind_of_disconnect_cancels_the_call() {
    Served::start(QUIET).endure_rounds(50, |server| {
        disconnect_in_every_way(server, "wait", |server| server.vitals().running);
    });
}

#[test]
fn every_kind_of_disconnect_cancels_the_call_upstream_too() {
    let remote = Served::start("--keep-alive 3600000 --timeout 3600000");
    let mut gateway = Served::gateway(
        QUIET,
        json!({
            "remote": {"url": format!("http://{}/mcp", remote.address), "shared": true},
            "child": {"command": env!("CARGO_BIN_EXE_fault-server"), "shared": true},
        }),
    );
    let running = |gateway: &mut Served, upstream: &str| {
        let reply = gateway.connect().call(&format!("{upstream}__vitals"), json!({}));
        serde_json::from_str::<mcpwire_tests::vitals::Vitals>(text(&reply)).unwrap().running
    };
    assert_eq!(["remote", "child"].map(|upstream| running(&mut gateway, upstream)), [0, 0]);
    gateway.endure_rounds(60, |gateway| {
        for upstream in ["remote", "child"] {
            disconnect_in_every_way(gateway, &format!("{upstream}__wait"), |gateway| {
                running(gateway, upstream)
            });
        }
    });
}

#[test]
fn only_the_readers_that_stall_are_closed() {
    let (uris, large) = (["a://1", "a://2", "a://3"], format!("a://{}", "x".repeat(60_000)));
    let mut server = Served::start("--timeout 3000");
    let touch = |server: &Served, uri: &str, times: usize| {
        assert_eq!(server.connect().call("touch", json!({"uri": uri, "times": times}))["error"], Value::Null);
    };
    server.endure(scaled(60, 120), |server, length| {
        let mut readers: Vec<_> =
            (0..scaled(50, 999)).map(|_| server.connect().subscribed_to(&uris)).collect();
        let mut news = uris.into_iter().cycle();
        let mut publish = |server: &Served| {
            let uri = news.next().unwrap();
            touch(server, uri, 1);
            readers.iter_mut().for_each(|reader| assert_eq!(reader.event().unwrap()["params"]["uri"], uri));
        };
        let tasks = server.vitals().tasks;
        let mut stalled = server.connect().subscribed_to(&[&uris[..], &[&large]].concat());
        let (mut flooded, mut flood) = (server.connect(), call(1, "flood", json!({})));
        flood["params"]["_meta"]["progressToken"] = 1.into();
        flooded.post(&flood);
        flooded.head();
        // Each burst is as much as a subscriber may leave unread, and three overfill the kernel's buffers too.
        for _ in 0..3 * length {
            touch(server, &large, 65);
            publish(server);
        }
        eventually("the stalled two are closed", || {
            publish(server);
            std::thread::sleep(std::time::Duration::from_millis(100));
            let vitals = server.vitals();
            vitals.tasks <= tasks && vitals.running == 0
        });
        for closed in [&mut stalled, &mut flooded] {
            let rest = std::io::copy(&mut closed.stream, &mut std::io::sink());
            assert!(rest.err().is_none_or(|error| error.kind() == ErrorKind::ConnectionReset));
        }
        publish(server);
    });
}

#[test]
fn past_the_connection_cap_callers_are_told_to_retry() {
    let cap = scaled(50, 10_000);
    let mut server = Served::start(&format!("--max-connections {cap} --timeout 3600000"));
    server.endure_rounds(50 + cap * 24 / 1024, |server| {
        let before = server.process.descriptors();
        let mut held: Vec<_> = (0..cap).map(|_| server.connect()).collect();
        let mut extra = server.connect();
        extra.post(&greeting());
        let head = extra.head();
        assert_eq!((head.status(), head.get("retry-after")), (503, Some("1")));
        assert_error(&extra.body(&head)[0], -32603, "max_connections");
        server.process.assert_idles();
        held[0].assert_echoes("echo");
        drop(held);
        eventually("the connections are closed", || server.process.descriptors() <= before);
        server.process.assert_idles();
        server.assert_serves();
    });
}

#[test]
fn out_of_descriptors_the_server_waits_and_then_resumes() {
    let (mut server, most) = (Served::start("--timeout 3600000"), scaled(40, 1024));
    server.process.limit_descriptors(most);
    server.endure_rounds(50, |server| {
        let mut held: Vec<_> = (0..2 * most).map(|_| server.connect()).collect();
        eventually("the descriptors run out", || server.process.descriptors() >= most);
        server.process.assert_idles();
        held[0].assert_echoes("echo");
        drop(held);
        server.assert_serves();
    });
}

#[test]
fn sigterm_lets_calls_finish_ends_streams_and_waits_for_no_idle_connection() {
    let mut server = Served::start("--drain 3600000 --timeout 3600000");
    let [_silent, mut half, mut used, mut running, mut large] = [(); 5].map(|()| server.connect());
    half.write("POST /m").unwrap();
    used.assert_echoes("echo");
    let mut legacy_stream = server.connect().in_new_session();
    legacy_stream.manage_session("GET");
    let mut streams: Vec<_> = (0..scaled(10, 1000)).map(|_| server.connect().subscribed_to(&[])).collect();
    large.post(&call(1, "repeat", json!({"text": "x", "times": 8 << 20})));
    let large_head = large.head();
    let mut request = call(1, "wait", json!({"text": "done", "ms": 1500}));
    request["params"]["_meta"]["progressToken"] = 1.into();
    running.post(&request);
    let running_head = running.head();

    server.process.terminate();
    for stream in &mut streams {
        assert_eq!(stream.event().unwrap()["result"]["resultType"], "complete");
        assert_eq!(stream.event(), None);
    }
    assert_eq!(legacy_stream.event(), None);
    let [_progress, reply] = running.body(&running_head).try_into().unwrap();
    assert_eq!(text(&reply), "done");
    assert_eq!(text(&large.body(&large_head)[0]).len(), 8 << 20);
    server.process.assert_exits_cleanly();
}

#[test]
fn sessions_in_use_survive_a_flood_of_abandoned_ones() {
    let (cap, batch) = (scaled(500, 100_000), 50);
    let mut server = Served::start(&format!("--max-sessions {cap} --timeout 3600000"));
    let handshake = initialize(LEGACY[3], &json!({}));
    let body = handshake.to_string();
    let handshakes =
        (post_head(&handshake, &format!("content-length: {}", body.len())) + &body).repeat(batch);
    server.endure(scaled(50, 250), |server, length| {
        let [mut abandoned, mut used, mut listening] = [(); 3].map(|()| server.connect().in_new_session());
        let (mut flood, mut stream) = (server.connect(), server.connect());
        stream.session.clone_from(&listening.session);
        stream.manage_session("GET");
        for opened in (0..length * 2 * cap).step_by(batch) {
            flood.write(&handshakes).unwrap();
            for _ in 0..batch {
                let head = flood.head();
                assert!(head.get("mcp-session-id").is_some());
                assert_eq!(flood.body(&head)[0]["result"]["protocolVersion"], LEGACY[3]);
            }
            if opened.is_multiple_of(cap / 2) {
                used.assert_echoes("echo");
            }
        }
        used.assert_echoes("echo");
        listening.assert_echoes("echo");
        abandoned.post(&legacy(1, "ping", json!({})));
        assert_eq!(abandoned.head().status(), 404);
    });
}

/// By FIN and by RST, before the headers and mid-stream, with and without a stray byte behind the request.
fn disconnect_in_every_way(server: &mut Served, tool: &str, running: impl Fn(&mut Served) -> usize) {
    let mut connections = Vec::new();
    for (reset, streaming, stray) in (0..8).map(|bits| (bits & 1 != 0, bits & 2 != 0, bits & 4 != 0)) {
        let (mut connection, mut request) = (server.connect(), call(1, tool, json!({"text": ""})));
        if streaming {
            request["params"]["_meta"]["progressToken"] = 1.into();
        }
        // Closing a socket with unread bytes resets it.
        if reset {
            connection.post(&call(0, "vitals", json!({})));
            connection.socket().peek(&mut [0]).unwrap();
        }
        connection.post(&request);
        eventually("the call runs", || running(server) == connections.len() + 1);
        if streaming && !reset {
            connection.head();
            connection.event();
        }
        if stray {
            connection.write("\n").unwrap();
        }
        connections.push((connection, reset));
    }
    server.process.assert_idles();
    assert_eq!(running(server), 8);
    connections.retain(|(_, reset)| !reset);
    connections.iter().for_each(|(connection, _)| connection.socket().shutdown(Shutdown::Write).unwrap());
    eventually("the calls are cancelled", || running(server) == 0);
}

fn greeting() -> Value {
    call(1, "echo", json!({"text": "hi"}))
}
