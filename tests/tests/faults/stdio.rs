//! Load and faults on the standard streams.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, IsTerminal, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{ChildStdin, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use mcpwire_tests::messages::*;
use serde_json::{Value, json};

use crate::process::{PATIENCE, Process, eventually, scaled};

#[test]
fn pipelined_calls_each_get_one_whole_reply() {
    let (mut server, calls) = (Piped::start("--max-queued 1000000"), scaled(20_000, 1_000_000));
    let baseline = server.number("tasks");
    let request = |id: usize| match id % 4 {
        0 => call(id, "wait", json!({"text": nonce(id), "ms": id % 3})),
        _ => echo(id),
    };
    thread::scope(|scope| {
        scope.spawn(|| write_all(&mut server.input, (0..calls).map(request)));
        assert_ledger(&server.lines, calls);
    });
    server.process.assert_peak_below(50);
    eventually("the tasks end", || server.number("tasks") == baseline);
    server.finish();
}

#[test]
fn intake_stalls_while_the_client_does_not_read() {
    let (mut server, calls, sent) = (Piped::start(""), scaled(20_000, 200_000), AtomicUsize::new(0));
    thread::scope(|scope| {
        let counted = (0..calls).inspect(|id| sent.store(*id, Ordering::Relaxed));
        scope.spawn(|| write_all(&mut server.input, counted.map(echo)));
        server.process.assert_idles();
        let stalled_at = sent.load(Ordering::Relaxed);
        assert_ledger(&server.lines, calls);
        assert!(stalled_at < 10_000, "{stalled_at} calls were taken in");
    });
    server.process.assert_peak_below(50);
    server.finish();
}

#[test]
fn a_frame_may_arrive_in_any_pieces() {
    let mut server = Piped::start("");
    let line = format!("{}\r\n", call(1, "echo", json!({"text": "é🦀\n"})));
    for cut in 1..line.len() - 1 {
        // The reply to the call in front shows that the first piece has been read by itself.
        server.write([format!("{}\n", echo(0)).as_bytes(), &line.as_bytes()[..cut]].concat());
        assert_eq!(text(&server.next()), nonce(0));
        server.write(&line.as_bytes()[cut..]);
        assert_eq!(text(&server.next()), "é🦀\n");
    }
    let large = "x".repeat(scaled(2, 8) << 20);
    let line = format!("{}\n", call(1, "echo", json!({ "text": large })));
    line.as_bytes().chunks(64).for_each(|piece| server.write(piece));
    assert!(text(&server.next()) == large);
    server.finish();
}

#[test]
fn a_frame_over_the_limit_gets_one_error_and_the_next_is_served() {
    let limit = scaled(1, 32) << 20;
    let mut server = Piped::start(&format!("--max-message {limit}"));
    let params = &echo(7)["params"];
    for size in [limit - 1, limit, limit + 1] {
        let start = format!(r#"{{"jsonrpc":"2.0","method":"tools/call","params":{params},"#);
        server.write(format!("{start}{}\"id\":7}}\n", " ".repeat(size - start.len() - 7)));
        let reply = server.next();
        assert_eq!(reply["id"], 7);
        if size > limit {
            assert_error(&reply, -32600, "max_message")
        } else {
            assert_eq!(text(&reply), nonce(7))
        }
    }
    let mebibyte = vec![b'x'; 1 << 20];
    (0..scaled(64, 1024)).for_each(|_| server.write(&mebibyte));
    server.write("\n");
    assert_error(&server.next(), -32600, "max_message");
    server.process.assert_peak_below(40 + 3 * (limit >> 20));
    server.finish();
}

#[test]
fn at_the_end_of_input_what_can_finish_does() {
    let mut server = Piped::start("--drain 2000");
    server.send(&call(1, "wait", json!({"text": "done", "ms": 100})));
    server.send(&call(2, "wait", json!({"text": "stuck"})));
    server.send(&call(3, "block_until_cancelled", json!({})));
    server.write(&echo(4).to_string()[..30]);
    drop(server.input);
    let mut replies: Vec<_> = (0..4).map(|_| receive(&server.lines)).collect();
    replies.sort_by_key(|reply| reply["id"].as_u64());
    assert_error(&replies[0], -32700, "");
    assert_eq!(text(&replies[1]), "done");
    replies[2..].iter().for_each(|reply| assert_error(reply, -32603, "drain_at_end_of_input"));
    server.process.assert_exits_cleanly();
}

#[test]
fn output_that_closes_mid_reply_ends_the_process() {
    let large = "x".repeat(2 << 20);
    for request in
        [call(1, "echo", json!({ "text": large })), call(1, "wait", json!({"text": large, "ms": 20}))]
    {
        let mut process = Process::start("--drain 3600000", Stdio::piped(), Stdio::piped());
        write_all(process.0.stdin.as_mut().unwrap(), [call(0, "wait", json!({"text": ""})), request]);
        process.0.stdout.take().unwrap().read_exact(&mut [0; 100]).unwrap();
        process.assert_exits_cleanly();
    }
}

#[test]
fn cancelling_stuck_calls_gives_their_slots_back() {
    let cap = scaled(64, 1024);
    let mut server = Piped::start(&format!("--max-in-flight {cap}"));
    let baseline = server.number("tasks");
    for _ in 0..3 {
        (1..cap).for_each(|id| server.send(&call(id, "wait", json!({"text": ""}))));
        eventually("the calls run", || server.number("running") == cap - 1);
        server.send(&call(cap, "wait", json!({"text": ""})));
        server.send(&echo(0));
        (1..=cap).for_each(|id| server.send(&cancel(id)));
        assert_eq!(text(&server.next()), nonce(0));
        eventually("the calls end", || server.number("running") == 0 && server.number("tasks") == baseline);
    }
    server.finish();
}

/// A reply may cross its cancellation. It may not come after the reply to something sent behind that.
#[test]
fn no_late_reply_lands_on_a_reused_id() {
    let mut server = Piped::start("");
    for round in 0..scaled(300, 10_000) {
        server.send(&call(1, "wait", json!({"text": "old", "ms": 0})));
        thread::sleep(std::time::Duration::from_micros(round as u64 % 20 * 100));
        write_all(&mut server.input, [cancel(1), cancel("unknown"), echo(2)]);
        if server.next()["id"] == 1 {
            assert_eq!(server.next()["id"], 2);
        }
        server.send(&call(1, "wait", json!({"text": nonce(round), "ms": 1})));
        assert_eq!(text(&server.next()), nonce(round));
    }
    server.finish();
}

#[test]
fn a_misbehaving_handler_harms_no_neighbour() {
    let mut server = Piped::start("");
    server.send(&call("blocked", "block_until_cancelled", json!({})));
    eventually("the handler blocks", || server.number("running") == 1);
    for _ in 0..scaled(10, 1000) {
        assert_error(&server.call("crash"), -32603, "panicked");
        assert_eq!(text(&server.call("print")), "printed");
        assert!(tool_error(&server.call("half_encoded")).contains("broke halfway"));
    }
    server.send(&cancel("blocked"));
    eventually("the handler sees its cancellation", || server.number("running") == 0);
    server.finish();
}

/// The program reads to the end of its input. If that were the open stream, it would never return.
#[test]
fn a_subprocess_neither_consumes_nor_corrupts_the_stream() {
    let mut server = Piped::start("");
    server.send(&call(0, "subprocess", json!({})));
    (1..50).for_each(|id| server.send(&echo(id)));
    for reply in (0..50).map(|_| server.next()) {
        let id = reply["id"].as_u64().unwrap() as usize;
        assert_eq!(text(&reply), if id == 0 { "true".into() } else { nonce(id) });
    }
    server.finish();
}

#[test]
fn a_socket_pair_serves_as_both_streams() {
    for non_blocking in [false, true] {
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        theirs.set_nonblocking(non_blocking).unwrap();
        let mut process =
            Process::start("", OwnedFd::from(theirs.try_clone().unwrap()), OwnedFd::from(theirs));
        let lines = lines_of(ours.try_clone().unwrap());
        thread::scope(|scope| {
            scope.spawn(|| write_all(&mut ours, (0..3000).map(echo)));
            assert_ledger(&lines, 3000);
        });
        process.assert_idles();
        ours.shutdown(std::net::Shutdown::Write).unwrap();
        process.assert_exits_cleanly();
    }
}

#[test]
fn files_serve_as_both_streams() {
    let folder = tempfile::tempdir().unwrap();
    let [input, output] = ["in", "out"].map(|name| folder.path().join(name));
    write_all(File::create(&input).unwrap(), (0..3000).map(echo));
    Process::start("", File::open(input).unwrap(), File::create(&output).unwrap()).assert_exits_cleanly();
    assert_ledger(&lines_of(File::open(output).unwrap()), 3000);
}

/// A new terminal echoes, so the server reads back from it whatever is typed here.
#[test]
fn a_terminal_serves_as_input() {
    let mut terminal = fs::OpenOptions::new().read(true).write(true).open("/dev/ptmx").unwrap();
    assert!(terminal.is_terminal());
    let mut process = Process::start("", terminal.try_clone().unwrap(), Stdio::piped());
    write_all(&mut terminal, (0..3).map(echo));
    assert_ledger(&lines_of(process.0.stdout.take().unwrap()), 3);
    process.terminate();
    process.assert_exits_cleanly();
}

#[test]
fn sigterm_lets_calls_finish_and_ends_subscriptions() {
    let mut server = Piped::start("--drain 3600000");
    server.send(&call(1, "wait", json!({"text": "done", "ms": 500})));
    server.send(&modern(2, "subscriptions/listen", json!({"notifications": {}})));
    let mut messages = vec![server.next()];
    server.process.terminate();
    messages.extend([server.next(), server.next()]);
    messages.sort_by_key(|message| message["id"].as_u64());
    assert_eq!((text(&messages[1]), &messages[2]["result"]["resultType"]), ("done", &json!("complete")));
    server.process.assert_exits_cleanly();
}

struct Piped {
    process: Process,
    input: ChildStdin,
    lines: Receiver<String>,
}

impl Piped {
    fn start(options: &str) -> Self {
        let mut process = Process::start(options, Stdio::piped(), Stdio::piped());
        let (input, lines) = (process.0.stdin.take().unwrap(), lines_of(process.0.stdout.take().unwrap()));
        let mut server = Self { process, input, lines };
        assert_eq!(server.number("running"), 0);
        server
    }

    fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.input.write_all(bytes.as_ref()).unwrap();
    }

    fn send(&mut self, message: &Value) {
        self.write(format!("{message}\n"));
    }

    fn next(&self) -> Value {
        receive(&self.lines)
    }

    fn call(&mut self, name: &str) -> Value {
        self.send(&call(name, name, json!({})));
        let reply = self.next();
        assert_eq!(reply["id"], name, "{reply}");
        reply
    }

    fn number(&mut self, name: &str) -> usize {
        text(&self.call(name)).parse().unwrap()
    }

    /// The server still answers, idles, has nothing more to say, and exits with its input.
    fn finish(mut self) {
        assert_eq!(self.number("running"), 0);
        self.process.assert_idles();
        drop(self.input);
        self.process.assert_exits_cleanly();
        assert_eq!(self.lines.recv().ok(), None);
    }
}

/// Reads no further ahead than a few lines, so a test that stops receiving stops reading.
fn lines_of(stream: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = sync_channel(64);
    thread::spawn(move || {
        BufReader::new(stream).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    lines
}

fn receive(lines: &Receiver<String>) -> Value {
    serde_json::from_str(&lines.recv_timeout(PATIENCE).unwrap()).unwrap()
}

fn write_all(stream: impl Write, messages: impl IntoIterator<Item = Value>) {
    let mut stream = BufWriter::new(stream);
    messages.into_iter().for_each(|message| writeln!(stream, "{message}").unwrap());
    stream.flush().unwrap();
}

/// Each of the first `calls` ids is answered once, with its own nonce.
fn assert_ledger(lines: &Receiver<String>, calls: usize) {
    let mut answered = vec![false; calls];
    for reply in (0..calls).map(|_| receive(lines)) {
        let id = reply["id"].as_u64().unwrap() as usize;
        assert_eq!(text(&reply), nonce(id));
        assert!(!std::mem::replace(&mut answered[id], true), "{id} was answered twice");
    }
}

fn echo(id: usize) -> Value {
    call(id, "echo", json!({"text": nonce(id)}))
}

fn nonce(id: usize) -> String {
    format!("{:x}", id.wrapping_mul(0x9E37_79B9))
}
