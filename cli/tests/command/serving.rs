//! A serving command's log, limits and admin address.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::{MCPWIRE, feed, run};

fn request(method: &str, mut params: Value) -> String {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string() + "\n"
}

/// A gateway on stdio, in front of the demo.
struct Running {
    child: Child,
    log: BufReader<ChildStderr>,
    admin: String,
    config: tempfile::NamedTempFile,
}

impl Running {
    fn start(filter: &str) -> Self {
        Self::with(filter, json!({}))
    }

    fn with(filter: &str, settings: Value) -> Self {
        let config = tempfile::NamedTempFile::new().unwrap();
        let servers =
            json!({"servers": {"demo": {"command": MCPWIRE, "args": ["demo"]}}, "gateway": settings});
        std::fs::write(&config, servers.to_string()).unwrap();
        let mut command = Command::new(MCPWIRE);
        command.args(["gateway", "--admin", "0", "--config"]).arg(config.path()).env("MCPWIRE_LOG", filter);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap());
        let said =
            log.by_ref().lines().map(Result::unwrap).find(|line| line.starts_with("Metrics at")).unwrap();
        Self { admin: said.split('/').nth(2).unwrap().into(), child, log, config }
    }

    fn ask(&mut self, request: &str) -> String {
        self.child.stdin.as_mut().unwrap().write_all(request.as_bytes()).unwrap();
        BufReader::new(self.child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap()
    }

    fn get(&self, path: &str) -> String {
        let (mut socket, mut response) = (TcpStream::connect(&self.admin).unwrap(), String::new());
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        socket.write_all(format!("GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n").as_bytes()).unwrap();
        socket.read_to_string(&mut response).unwrap();
        response
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = (self.child.kill(), self.child.wait());
    }
}

#[test]
fn a_log_that_nobody_reads_stops_nothing_and_lost_audit_events_fail_the_exit() {
    let mut gateway = Running::start("info");
    // Far more than a pipe holds.
    for _ in 0..1000 {
        assert!(gateway.ask(&request("tools/call", json!({"name": "x".repeat(200)}))).contains("error"));
    }
    assert!(
        gateway
            .ask(&request("tools/call", json!({"name": "demo__add", "arguments": {"a": 40, "b": 2}})))
            .contains("42")
    );
    assert!(gateway.get("/healthz").ends_with("\r\n\r\nok\n"));
    assert!(gateway.get("/readyz").starts_with("HTTP/1.1 200"));
    let metrics = gateway.get("/metrics");
    assert!(metrics.contains("mcpwire_log_dropped_total{kind=\"audit\"} 0") && metrics.ends_with("# EOF\n"));
    let _open = gateway.child.stdin.take();
    kill_process(Pid::from_child(&gateway.child), Signal::TERM).unwrap();
    assert_eq!(gateway.child.wait().unwrap().code(), Some(1));
}

#[test]
fn the_status_shows_what_a_reload_has_broken() {
    let mut gateway = Running::start("warn");
    assert!(gateway.ask(&request("tools/list", json!({}))).contains("demo__add"));
    let mut reload = |text: &str, outcome: &str| {
        std::fs::write(&gateway.config, text).unwrap();
        kill_process(Pid::from_child(&gateway.child), Signal::HUP).unwrap();
        assert!(gateway.log.by_ref().lines().any(|line| line.unwrap().starts_with(outcome)));
        gateway.get("/status")
    };
    let status = reload("{", "Kept the old config");
    assert!(status.contains("a reload has failed") && status.contains(r#""tools":3"#), "{status}");
    let status = reload(r#"{"servers": {"demo": {"comand": "x"}}}"#, "Reloaded");
    assert!(!status.contains("a reload has failed") && status.contains(r#""tools":0"#), "{status}");
}

#[test]
fn a_reload_that_hangs_stops_neither_calls_nor_probes_nor_the_exit() {
    let mut gateway = Running::start("warn");
    let (path, pid) = (gateway.config.path().to_owned(), Pid::from_child(&gateway.child));
    std::fs::remove_file(&path).unwrap();
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    kill_process(pid, Signal::HUP).unwrap();
    // This returns once the gateway has opened the other end, whose read then never ends.
    let _silent = std::fs::File::options().write(true).open(&path).unwrap();
    let call = request("tools/call", json!({"name": "demo__add", "arguments": {"a": 40, "b": 2}}));
    assert!(gateway.ask(&call).contains("42"));
    assert!(gateway.get("/healthz").starts_with("HTTP/1.1 200"));
    let _open = gateway.child.stdin.take();
    kill_process(pid, Signal::TERM).unwrap();
    assert!(gateway.child.wait().unwrap().success());
}

#[cfg(target_os = "linux")]
#[test]
fn readiness_names_an_audit_log_that_cannot_be_written() {
    let mut gateway = Running::with("warn", json!({"auditLog": "/dev/full"}));
    let call = request("tools/call", json!({"name": "demo__add", "arguments": {"a": 40, "b": 2}}));
    assert!(gateway.ask(&call).contains("audit log"));
    let answer = gateway.get("/readyz");
    assert!(
        answer.starts_with("HTTP/1.1 503") && answer.contains("the audit log cannot be written"),
        "{answer}"
    );
    assert!(gateway.get("/healthz").starts_with("HTTP/1.1 200"));
}

#[test]
fn no_level_of_the_log_shows_the_secrets_of_a_uri() {
    let (mut gateway, uri) = (Running::start("trace"), "db://ada:secret@base/table?key=secret");
    gateway.ask(&request("resources/read", json!({"uri": uri})));
    gateway.ask(&request("tools/call", json!({"name": uri})));
    gateway.ask(&request(uri, json!({})));
    drop(gateway.child.stdin.take());
    let mut log = String::new();
    gateway.log.read_to_string(&mut log).unwrap();
    assert!(log.contains("db://base/table") && !log.contains("secret"), "{log}");
    assert!(gateway.child.wait().unwrap().success());

    let traced = run("read --trace", &[uri, "--", MCPWIRE, "demo"]);
    let sent = traced.err.lines().find(|line| line.contains("resources/read")).unwrap();
    assert!(sent.contains("db://ada:***@base/table?***\""), "{sent}");
    assert!(!traced.err.contains("secret"), "{traced:?}");
}

#[test]
fn no_error_shows_the_secrets_of_a_url() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = listener.local_addr().unwrap();
    drop(listener);
    for (words, scheme) in [
        ("list --url", "http"),
        ("list --url", "ftp"),
        ("list --trace --url", "http"),
        ("login --no-browser --url", "http"),
        ("keys list --store", "redis"),
        ("keys list --store", "postgres"),
        ("demo --http", "http"),
        ("demo --http 0 --auth oauth --resource http://127.0.0.1/mcp --issuer", "http"),
    ] {
        let ran = run(words, &[&format!("{scheme}://ada:hunter2@{closed}/0?key=hunter2")]);
        assert!(ran.err.contains("mcpwire:") && !ran.err.contains("hunter2"), "{words}: {ran:?}");
    }
}

#[test]
fn a_repeated_warning_is_skipped_and_counted() {
    let ran =
        feed("demo", &[], "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":1,\"error\":1}\n".repeat(300).as_bytes());
    let shown = ran.err.matches("dropped a message").count();
    let skipped =
        ran.err.lines().filter_map(|line| line.strip_prefix("mcpwire: skipped ")?.split(' ').next());
    let skipped: usize = skipped.map(|count| count.parse::<usize>().unwrap()).sum();
    assert!(skipped > 0 && shown + skipped == 300, "{ran:?}");
}

#[test]
fn a_limit_that_a_refusal_names_has_a_flag() {
    let call = request("tools/call", json!({"name": "echo", "arguments": {"text": "x".repeat(3000)}}));
    feed("demo --max-message 2KiB", &[], call.as_bytes()).says(0, &["max_message"]);
    feed("demo --max-message 4kB", &[], call.as_bytes()).says(0, &["\"result\""]);
    run("demo --max-message 0", &[]).says(2, &["such as 64MiB"]);
    run("demo --http 0 --max-buffered 48Mi", &[]).says(1, &["at least twice --max-message"]);
}
