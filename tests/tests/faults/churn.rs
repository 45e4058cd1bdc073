//! Everything that comes and goes in a gateway, for a long time.

use std::thread;
use std::time::{Duration, Instant};

use mcpwire_tests::messages::*;
use serde_json::json;

use crate::rig::*;

/// At full size, a minute warms the process up and ten more follow.
#[test]
fn memory_returns_to_its_warm_baseline_after_churn() {
    let (limit, pace) = (scaled(256 << 10, 32 << 20), Duration::from_secs(scaled(0, 5) as u64));
    let servers = json!({"own": {"command": PUPPET}, "all": puppet()});
    let mut gateway = Served::gateway(&format!("--max-message {limit}"), servers);
    // The rest of the frame is its envelope, which the gateway makes longer.
    let large = "x".repeat(limit - 1024);
    let (cycles, mut resident) = (scaled(2, 12), Vec::new());
    let [warm, last] = gateway.endure(scaled(60, 400), |gateway, length| {
        for _ in 0..length * cycles {
            let next = Instant::now() + pace;
            churn(gateway, &large);
            thread::sleep(next.saturating_duration_since(Instant::now()));
            resident.push(gateway.process.resident());
        }
    });
    assert!(last.bytes <= warm.bytes + warm.bytes / 10);

    // The allocator keeps freed memory after one cycle and returns it after another, so one look says little.
    println!("resident after each cycle: {resident:?}");
    resident[..cycles].sort_unstable();
    let (baseline, lowest) = (resident[cycles / 2], *resident[10 * cycles..].iter().min().unwrap());
    // With no pause between cycles, the children of several are still being stopped.
    assert!(lowest <= baseline + baseline / 10 + scaled(8 << 20, 0));
}

fn churn(gateway: &Served, large: &str) {
    let mut connections: Vec<_> = (0..scaled(10, 100)).map(|_| gateway.connect()).collect();
    connections.iter_mut().for_each(|connection| connection.assert_echoes("all__echo"));
    assert!(text(&connections[0].call("all__echo", json!({ "text": large }))) == large);
    let _listening = gateway.connect().subscribed_to(&[]);

    let mut sessions = [(); 4].map(|()| gateway.connect().in_new_session());
    sessions.iter_mut().for_each(|session| session.assert_echoes("own__echo"));
    assert_error(&sessions[0].call("own__die", json!({})), -32603, "may have run");
    eventually("the child restarts", || sessions[0].call("own__pid", json!({}))["result"]["isError"] != true);
    sessions.iter_mut().for_each(|session| session.manage_session("DELETE"));
}
