//! `bench`. Only what no machine's speed can change is asserted.

use serde_json::json;

use crate::harness::{DEMO, run};

#[test]
fn counts_every_call_once() {
    let figures = run("bench add a=1 b=2 --calls 200 --json", DEMO).json();
    assert_eq!((&figures["calls"], &figures["errors"]), (&json!(200), &json!(0)));
    let bars = figures["histogram"].as_array().unwrap();
    assert_eq!(bars.iter().flat_map(|bar| bar["calls"].as_u64()).sum::<u64>(), 200);
    run("bench sleep ms=5 --duration 0.2", DEMO).says(0, &["Throughput", "p50", "p99.9", "█"]);
}

#[test]
fn counts_errors_by_kind() {
    run("bench add a=1 --calls 7", DEMO).says(1, &["7 failed", "7 × the tool reported an error"]);
}

#[test]
fn a_fixed_rate_sends_its_share() {
    let figures = run("bench echo text=hi --rate 50 --duration 1s --json", DEMO).json();
    assert_eq!(figures["calls"].as_u64().unwrap() + figures["unsent"].as_u64().unwrap(), 50);
    assert!(figures["seconds"].as_f64().unwrap() >= 0.98, "{figures}");
}

#[test]
fn a_fixed_rate_counts_the_wait_to_be_sent() {
    // The tenth call is due after 9 ms, and cannot end before 500 ms.
    let figures = run("bench sleep ms=50 --rate 1000 --concurrency 1 --calls 10 --json", DEMO).json();
    assert!(figures["latencyMs"]["max"].as_f64().unwrap() >= 490.0, "{figures}");
    run("bench sleep ms=200 --rate 1000 --concurrency 1 --duration 100ms", DEMO).says(0, &["never sent"]);
}
