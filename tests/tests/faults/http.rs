//! Load and faults on HTTP connections.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use mcpwire_tests::messages::*;
use serde_json::{Value, json};

use crate::process::{PATIENCE, Process, eventually, scaled};

#[test]
fn silent_and_dripping_connections_are_closed() {
    let server = Served::start("--timeout 2000");
    let starts =
        ["".into(), "POST /mcp HTTP/1.1\r\nx-slow: ".into(), post_head(&greeting(), "content-length: 99999")];
    let mut open: Vec<_> =
        (0..scaled(150, 1000)).map(|index| (server.connect(), &starts[index % 3])).collect();
    for (connection, start) in &mut open {
        _ = connection.write(&start);
        connection.0.get_ref().set_nonblocking(true).unwrap();
    }
    eventually("all are closed", || {
        server.assert_serves();
        open.retain_mut(|(connection, start)| {
            _ = connection.write(if start.is_empty() { "" } else { " " });
            connection
                .0
                .read(&mut [0; 1024])
                .map_or_else(|error| error.kind() == ErrorKind::WouldBlock, |read| read > 0)
        });
        open.is_empty()
    });
    server.assert_clean();
}

#[test]
fn no_body_takes_more_memory_than_the_limits_allow() {
    let (limit, budget) = (scaled(1, 32) << 20, scaled(8, 512) << 20);
    let server = Served::start(&format!("--max-message {limit} --max-buffered {budget}"));
    let begin = |framing: &str| {
        let mut connection = server.connect();
        connection.write(post_head(&greeting(), framing)).unwrap();
        connection
    };
    assert_eq!(begin("content-length: 1000000000000").head().status, 413);

    let mut senders: Vec<_> = (0..200).map(|_| begin(&format!("content-length: {limit}"))).collect();
    server.process.assert_idles();
    server.process.assert_peak_below(50);

    let (mut endless, chunk) =
        (begin("transfer-encoding: chunked"), format!("10000\r\n{}\r\n", " ".repeat(1 << 16)));
    assert!(
        (0..(limit >> 16) + 4096).any(|_| endless.write(&chunk).is_err()),
        "an endless body is still read"
    );

    let nearly_all = " ".repeat(limit - 1);
    senders.iter_mut().take(scaled(200, 64)).for_each(|sender| _ = sender.write(&nearly_all));
    server.assert_serves();
    server.process.assert_peak_below(50 + 2 * (budget >> 20));
    drop(senders);
    server.assert_clean();
    assert!(
        text(&server.connect().ask(&call(1, "echo", json!({"text": &nearly_all[999..]})), "")).len()
            > limit / 2
    );
}

#[test]
fn every_kind_of_disconnect_cancels_the_call() {
    let server = Served::start("");
    let mut connections = Vec::new();
    for (reset, streaming, stray) in (0..8).map(|bits| (bits & 1 != 0, bits & 2 != 0, bits & 4 != 0)) {
        let (mut connection, mut request) = (server.connect(), call(1, "wait", json!({"text": ""})));
        if streaming {
            request["params"]["_meta"]["progressToken"] = 1.into();
        }
        // Closing a socket with unread bytes resets it.
        if reset {
            connection.post(&greeting(), "");
            connection.0.get_ref().peek(&mut [0]).unwrap();
        }
        connection.post(&request, "");
        eventually("the call runs", || server.number("running") == connections.len() + 1);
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
    assert_eq!(server.number("running"), 8);
    let (reset, finished): (Vec<_>, Vec<_>) = connections.into_iter().partition(|(_, reset)| *reset);
    finished
        .iter()
        .for_each(|(connection, _)| connection.0.get_ref().shutdown(std::net::Shutdown::Write).unwrap());
    drop(reset);
    // Sooner than the first comment on a quiet stream, whose write would reveal a reset.
    let start = std::time::Instant::now();
    eventually("the calls are cancelled", || server.number("running") == 0);
    assert!(start.elapsed() < Duration::from_secs(12));
    server.assert_clean();
}

#[test]
fn only_the_readers_that_stall_are_closed() {
    let server = Served::start("--timeout 3000");
    let (small, large) = ("a://small", format!("a://{}", "x".repeat(60_000)));
    let subscribe = |uri: &str| {
        let mut connection = server.connect();
        connection.post(
            &modern(1, "subscriptions/listen", json!({"notifications": {"resourceSubscriptions": [uri]}})),
            "",
        );
        connection.head();
        connection.lines().find(|line| line.starts_with("data: ")).unwrap();
        connection
    };
    let mut readers: Vec<_> = (0..scaled(50, 999)).map(|_| subscribe(small)).collect();
    let (_stalled, mut flooded) = (subscribe(&large), server.connect());
    let mut flood = call(1, "flood", json!({}));
    flood["params"]["_meta"]["progressToken"] = 1.into();
    flooded.post(&flood, "");
    flooded.head();

    let mut publisher = server.connect();
    (0..300).for_each(|_| _ = publisher.ask(&call(1, "touch", json!({ "uri": large })), ""));
    drop(publisher);
    eventually("the stalled two are closed", || {
        server.connect().ask(&call(1, "touch", json!({ "uri": small })), "");
        readers.iter_mut().for_each(|reader| assert_eq!(reader.event()["params"]["uri"], small));
        thread::sleep(Duration::from_millis(50));
        server.process.descriptors() == server.descriptors + readers.len()
    });
    server.process.assert_peak_below(scaled(60, 120));
    drop(readers);
    server.assert_clean();
}

#[test]
fn past_the_connection_cap_callers_are_told_to_retry() {
    let cap = scaled(50, 10_000);
    let server = Served::start(&format!("--max-connections {cap} --timeout 3600000"));
    let mut held: Vec<_> = (0..cap).map(|_| server.connect()).collect();
    let mut extra = server.connect();
    extra.post(&greeting(), "");
    let head = extra.head();
    assert_eq!((head.status, head.get("retry-after")), (503, "1"));
    assert_error(&extra.body(&head), -32603, "max_connections");
    assert_eq!(text(&held[0].ask(&greeting(), "")), "hi");
    drop(held);
    server.assert_clean();
}

#[test]
fn out_of_descriptors_the_server_waits_and_then_resumes() {
    let server = Served::start("--timeout 3600000");
    server.process.limit_descriptors(server.descriptors + 20);
    let mut held: Vec<_> = (0..scaled(60, 1000)).map(|_| server.connect()).collect();
    eventually("the descriptors run out", || server.process.descriptors() >= server.descriptors + 20);
    server.process.assert_idles();
    assert_eq!(text(&held[0].ask(&greeting(), "")), "hi");
    drop(held);
    server.assert_clean();
}

#[test]
fn sigterm_lets_calls_finish_ends_streams_and_waits_for_no_idle_connection() {
    let mut server = Served::start("--drain 3600000 --timeout 3600000");
    let [_silent, mut half, mut used, mut running, mut modern_stream, mut legacy_stream, mut large] =
        [(); 7].map(|()| server.connect());
    half.write("POST /m").unwrap();
    let session = used.open_session();
    legacy_stream.write(format!("GET /mcp HTTP/1.1\r\nhost: localhost{session}\r\n\r\n")).unwrap();
    assert_eq!(legacy_stream.head().status, 200);
    modern_stream.post(&modern(1, "subscriptions/listen", json!({"notifications": {}})), "");
    modern_stream.head();
    modern_stream.event();
    large.post(&call(1, "repeat", json!({"text": "x", "times": 8 << 20})), "");
    let large_head = large.head();
    running.post(&call(1, "wait", json!({"text": "done", "ms": 1500})), "");
    eventually("the call runs", || server.number("running") == 1);

    server.process.terminate();
    assert_eq!(modern_stream.event()["result"]["resultType"], "complete");
    let mut rest = String::new();
    legacy_stream.0.read_to_string(&mut rest).unwrap();
    assert!(rest.ends_with("0\r\n\r\n"), "the stream broke off: {rest:?}");
    let head = running.head();
    assert_eq!(text(&running.body(&head)), "done");
    assert_eq!(text(&large.body(&large_head)).len(), 8 << 20);
    server.process.assert_exits_cleanly();
}

#[test]
fn sessions_in_use_survive_a_flood_of_abandoned_ones() {
    let cap = scaled(1000, 100_000);
    let server = Served::start(&format!("--max-sessions {cap} --timeout 3600000"));
    let (mut connection, mut stream) = (server.connect(), server.connect());
    let [abandoned, used, listening] = [(); 3].map(|()| connection.open_session());
    stream.write(format!("GET /mcp HTTP/1.1\r\nhost: localhost{listening}\r\n\r\n")).unwrap();
    stream.head();
    let ping = legacy(1, "ping", json!({}));
    for opened in 0..2 * cap {
        connection.open_session();
        if opened % (cap / 4) == 0 {
            assert_eq!(connection.ask(&ping, &used)["result"], json!({}));
        }
    }
    assert_eq!(connection.ask(&ping, &listening)["result"], json!({}));
    assert_error(&connection.ask(&ping, &abandoned), -32600, "session has ended");
    server.process.assert_peak_below(scaled(50, 250));
    drop((connection, stream));
    server.assert_clean();
}

struct Served {
    process: Process,
    address: SocketAddr,
    /// How many are open with no connection.
    descriptors: usize,
}

impl Served {
    fn start(options: &str) -> Self {
        let mut process = Process::start(&format!("--http {options}"), Stdio::null(), Stdio::piped());
        let address = BufReader::new(process.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { descriptors: process.descriptors(), address: address.parse().unwrap(), process }
    }

    fn connect(&self) -> Connection {
        let socket = TcpStream::connect(self.address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        Connection(BufReader::new(socket))
    }

    fn number(&self, name: &str) -> usize {
        text(&self.connect().ask(&call(1, name, json!({})), "")).parse().unwrap()
    }

    fn assert_serves(&self) {
        assert_eq!(text(&self.connect().ask(&greeting(), "")), "hi");
    }

    /// The one task that is left is that of the connection which asks.
    fn assert_clean(&self) {
        eventually("the descriptors are closed", || self.process.descriptors() == self.descriptors);
        self.process.assert_idles();
        eventually("the tasks end", || self.number("tasks") == 1 && self.number("running") == 0);
    }
}

/// HTTP/1.1 by hand, so that a test decides about every byte.
struct Connection(BufReader<TcpStream>);

struct Head {
    status: u16,
    lines: Vec<String>,
}

impl Connection {
    fn write(&mut self, bytes: impl AsRef<[u8]>) -> std::io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())
    }

    /// Each header in `more` has its line break in front.
    fn post(&mut self, message: &Value, more: &str) {
        let body = message.to_string();
        self.write(post_head(message, &format!("content-length: {}{more}", body.len())) + &body).unwrap();
    }

    fn ask(&mut self, message: &Value, more: &str) -> Value {
        self.post(message, more);
        let head = self.head();
        self.body(&head)
    }

    /// Returns the header that names the session.
    fn open_session(&mut self) -> String {
        self.post(&initialize(LEGACY[3], &json!({})), "");
        let head = self.head();
        self.body(&head);
        format!("\r\nmcp-session-id: {}", head.get("mcp-session-id"))
    }

    fn head(&mut self) -> Head {
        let lines: Vec<_> = self.lines().take_while(|line| !line.is_empty()).collect();
        Head { status: lines[0].split(' ').nth(1).unwrap().parse().unwrap(), lines }
    }

    fn body(&mut self, head: &Head) -> Value {
        let mut body = vec![0; head.get("content-length").parse().unwrap()];
        self.0.read_exact(&mut body).unwrap();
        serde_json::from_slice(&body).unwrap()
    }

    /// The next event. The size of a chunk stands on a line of its own, and falls inside only large events.
    fn event(&mut self) -> Value {
        let data = self.lines().find(|line| line.starts_with("data: ")).unwrap();
        serde_json::from_str(&data["data: ".len()..]).unwrap()
    }

    fn lines(&mut self) -> impl Iterator<Item = String> {
        (&mut self.0).lines().map(Result::unwrap)
    }
}

impl Head {
    fn get(&self, name: &str) -> &str {
        self.lines.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap()
    }
}

fn greeting() -> Value {
    call(1, "echo", json!({"text": "hi"}))
}
