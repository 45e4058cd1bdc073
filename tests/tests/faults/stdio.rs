//! Load and faults on the standard streams.

use std::fs::File;
use std::io::{IsTerminal, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use mcpwire_tests::messages::*;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use serde_json::{Value, json};

use crate::rig::*;

#[test]
fn pipelined_calls_each_get_one_whole_reply() {
    let request = |id: usize| {
        let mut request = numbered_echo(id);
        if id.is_multiple_of(4) {
            request["params"]["name"] = "wait".into();
            request["params"]["arguments"]["ms"] = (id % 3).into();
        }
        request
    };
    let mut server = Piped::start("--max-queued 1000000");
    server.endure(50, |server, length| {
        let calls = length * scaled(2000, 100_000);
        thread::scope(|scope| {
            scope.spawn(|| write_all(&mut server.input, (0..calls).map(request)));
            assert_ledger(&server.lines, calls);
        });
    });
    server.finish();
}

#[test]
fn intake_stalls_while_the_client_does_not_read() {
    let mut server = Piped::start("");
    server.endure(50, |server, length| {
        let (calls, sent) = (length * scaled(2000, 20_000), AtomicUsize::new(0));
        thread::scope(|scope| {
            let counted = (0..calls).inspect(|id| sent.store(*id, Ordering::Relaxed));
            scope.spawn(|| write_all(&mut server.input, counted.map(numbered_echo)));
            let mut stalled_at = 0;
            eventually("the writer gets no further", || {
                server.process.assert_idles();
                let before = std::mem::replace(&mut stalled_at, sent.load(Ordering::Relaxed));
                before > 0 && before == stalled_at
            });
            assert_ledger(&server.lines, calls);
            assert!(stalled_at < 10_000, "{stalled_at} calls were taken in");
        });
    });
    server.finish();
}

#[test]
fn at_the_end_of_input_what_can_finish_does() {
    let mut server = Piped::start("--drain 3000");
    server.send(&call(1, "wait", json!({"text": "done", "ms": 100})));
    server.send(&stuck(2));
    server.send(&call(3, "block_until_cancelled", json!({})));
    server.write(&numbered_echo(4).to_string()[..30]);
    let [half, done, stuck, blocked] = server.close().try_into().unwrap();
    assert_error(&half, -32700, "");
    assert_eq!((&done["id"], text(&done)), (&json!(1), "done"));
    for (id, reply) in [(2, stuck), (3, blocked)] {
        assert_eq!(reply["id"], id);
        assert_error(&reply, -32603, "drain_at_end_of_input");
    }
}

#[test]
fn the_end_of_input_is_seen_behind_a_full_queue_of_stuck_calls() {
    let caps = if scaled(0, 1) == 0 { "--max-in-flight 10 --max-queued 100000" } else { "" };
    let (mut server, calls) =
        (Piped::start(&format!("{caps} --full-queue-pause 200 --drain 200")), scaled(100, 5100));
    write_all(&mut server.input, (0..calls).map(stuck));
    let replies = server.close();
    assert!(replies.iter().map(|reply| reply["id"].clone()).eq((0..calls).map(Value::from)));
    assert_error(&replies[0], -32603, "drain_at_end_of_input");
    assert_error(&replies[calls - 1], -32603, "max_queued");
}

#[test]
fn output_that_closes_mid_reply_ends_the_process() {
    let large = "x".repeat(2 << 20);
    for request in
        [call(1, "echo", json!({ "text": large })), call(1, "wait", json!({"text": large, "ms": 20}))]
    {
        let mut process = Process::start("--drain 3600000", Stdio::piped(), Stdio::piped());
        write_all(process.child.stdin.as_mut().unwrap(), [stuck(0), request]);
        process.child.stdout.take().unwrap().read_exact(&mut [0; 100]).unwrap();
        process.assert_exits_cleanly();
    }
}

#[test]
fn cancelling_stuck_calls_gives_their_slots_back() {
    let cap = scaled(64, 1024);
    let mut server = Piped::start(&format!("--max-in-flight {cap}"));
    server.endure_rounds(50, |server| {
        write_all(&mut server.input, (1..cap).map(stuck));
        server.await_running(cap - 1);
        write_all(&mut server.input, [stuck(cap), numbered_echo(0)]);
        server.process.assert_idles();
        assert!(server.lines.try_recv().is_err(), "a call ran past the cap");
        write_all(&mut server.input, (1..=cap).map(cancel));
        assert_ledger(&server.lines, 1);
        server.await_running(0);
    });
    server.finish();
}

/// A reply may cross its cancellation. It may not come after the reply to something sent behind that.
#[test]
fn no_late_reply_lands_on_a_reused_id() {
    let mut server = Piped::start("");
    server.endure(50, |server, length| {
        for round in 0..length * scaled(30, 1000) {
            let [old, new] = [nonce(), nonce()];
            server.send(&call(1, "wait", json!({"text": old, "ms": 0})));
            thread::sleep(Duration::from_micros(round as u64 % 20 * 100));
            write_all(&mut server.input, [cancel(1), cancel("unknown"), numbered_echo(2)]);
            let mut reply = server.next();
            if reply["id"] == 1 {
                assert_eq!(text(&reply), old);
                reply = server.next();
            }
            assert_eq!(reply["id"], 2);
            server.send(&call(1, "wait", json!({"text": new, "ms": 1})));
            let reply = server.next();
            assert_eq!((&reply["id"], text(&reply)), (&json!(1), &new[..]));
        }
    });
    server.finish();
}

#[test]
fn a_misbehaving_handler_harms_no_neighbour() {
    let mut server = Piped::start("");
    server.endure(50, |server, length| {
        server.send(&call("blocked", "block_until_cancelled", json!({})));
        server.await_running(1);
        for _ in 0..length * scaled(10, 1000) {
            assert_error(&server.call("crash", json!({})), -32603, "panicked");
            assert_eq!(text(&server.call("print", json!({}))), "printed");
            assert!(tool_error(&server.call("half_encoded", json!({}))).contains("broke halfway"));
            server.assert_serves();
        }
        server.send(&cancel("blocked"));
        server.await_running(0);
    });
    server.finish();
}

/// The program reads to the end of its input. If that were the open stream, it would never return.
#[test]
fn a_subprocess_neither_consumes_nor_corrupts_the_stream() {
    let mut server = Piped::start("");
    server.send(&call(50, "subprocess", json!({})));
    write_all(&mut server.input, (0..50).map(numbered_echo));
    let replies = server.close();
    assert!(replies.iter().map(|reply| reply["id"].clone()).eq((0..=50).map(Value::from)));
    assert_eq!(text(&replies[50]), "true");
}

#[test]
fn a_socket_pair_serves_as_both_streams() {
    for non_blocking in [false, true] {
        let (ours, theirs) = UnixStream::pair().unwrap();
        theirs.set_nonblocking(non_blocking).unwrap();
        let process = Process::start("", OwnedFd::from(theirs.try_clone().unwrap()), OwnedFd::from(theirs));
        let end = || ours.shutdown(std::net::Shutdown::Write).unwrap();
        assert_the_usual_replies(process, &ours, ours.try_clone().unwrap(), end);
    }
}

#[test]
fn a_terminal_serves_as_input() {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let keyboard = File::from(openpt(flags).unwrap());
    unlockpt(&keyboard).unwrap();
    let terminal = ioctl_tiocgptpeer(&keyboard, flags).unwrap();
    assert!(terminal.is_terminal());
    let mut process = Process::start("", terminal, Stdio::piped());
    // A terminal echoes what is typed, and that has to go somewhere.
    let mut screen = keyboard.try_clone().unwrap();
    thread::spawn(move || std::io::copy(&mut screen, &mut std::io::sink()));
    let (output, control_d) = (process.child.stdout.take().unwrap(), || (&keyboard).write_all(&[4]).unwrap());
    assert_the_usual_replies(process, &keyboard, output, control_d);
}

#[test]
fn files_serve_as_both_streams() {
    let folder = tempfile::tempdir().unwrap();
    let [input, output] = ["in", "out"].map(|name| folder.path().join(name));
    write_all(File::create(&input).unwrap(), (0..USUAL_CALLS).map(numbered_echo));
    Process::start("", File::open(input).unwrap(), File::create(&output).unwrap()).assert_exits_cleanly();
    let lines = lines_of(File::open(output).unwrap());
    assert_ledger(&lines, USUAL_CALLS);
    assert_eq!(lines.recv().ok(), None);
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

fn assert_the_usual_replies(
    mut process: Process,
    input: impl Write + Send,
    output: impl Read + Send + 'static,
    end_input: impl FnOnce(),
) {
    let lines = lines_of(output);
    thread::scope(|scope| {
        scope.spawn(|| write_all(input, (0..USUAL_CALLS).map(numbered_echo)));
        assert_ledger(&lines, USUAL_CALLS);
    });
    process.assert_idles();
    end_input();
    process.assert_exits_cleanly();
    assert_eq!(lines.recv().ok(), None);
}

fn stuck(id: usize) -> Value {
    call(id, "wait", json!({"text": ""}))
}

const USUAL_CALLS: usize = 3000;
