//! Running calls: cancellation, progress, panics, and the caps on how many run.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use bytes::Bytes;
use mcpwire::prelude::*;
use mcpwire_core::Frame;
use mcpwire_service::{Caller, Request, Service};
use mcpwire_tests::messages::*;
use mcpwire_tests::peer::Peer;
use serde_json::json;
use tokio::time::Instant;

use crate::fixture::{limited, server};

#[tokio::test(start_paused = true)]
async fn a_slow_call_delays_no_other_and_stops_when_cancelled() {
    for revision in ERAS {
        let mut peer = Peer::under(revision, server()).await;
        peer.send(peer.request(0, "tools/call", tool("sleep", json!({"ms": 5000})))).await;
        peer.send(cancel("0")).await;
        assert_eq!(text(&peer.call("running", "{}").await), "1");
        peer.send(cancel(0)).await;
        tokio::time::sleep(Duration::from_millis(1)).await;
        assert_eq!(text(&peer.call("running", "{}").await), "0");
        peer.assert_silent().await;
    }
}

#[tokio::test(start_paused = true)]
async fn progress_only_rises_and_only_comes_when_asked_for() {
    for revision in ERAS {
        let mut peer = Peer::under(revision, server()).await;
        let mut params = tool("count", json!({"steps": [1, 1, 0.5, 2.5]}));
        assert_eq!(text(&peer.ask("tools/call", params.clone()).await), "counted");

        params["_meta"] = json!({"progressToken": "t"});
        peer.send(peer.request(1, "tools/call", params)).await;
        for progress in [1.0, 2.5] {
            let params = &peer.next().await["params"];
            assert_eq!((params["progress"].as_f64(), params["total"].as_f64()), (Some(progress), Some(10.0)));
            assert_eq!((&params["progressToken"], &params["message"]), (&json!("t"), &json!("counting")));
        }
        assert_eq!(text(&peer.next().await), "counted");
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_follows_a_reply_or_a_cancellation() {
    #[tool]
    async fn lingering(ms: u64, context: Context) {
        context.progress(1.0, None);
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_secs(1)).await;
            context.progress(2.0, None);
        });
        tokio::time::sleep(Duration::from_millis(ms)).await;
    }
    for revision in ERAS {
        let mut peer = Peer::under(revision, server().tool(lingering)).await;
        let params =
            |ms| json!({"name": "lingering", "arguments": {"ms": ms}, "_meta": {"progressToken": 1}});
        assert_eq!(peer.ask("tools/call", params(1)).await["method"], "notifications/progress");
        assert_eq!(peer.next().await["id"], 1);
        assert_eq!(peer.ask("tools/call", params(5000)).await["method"], "notifications/progress");
        peer.send(cancel(1)).await;
        peer.assert_silent().await;
    }
}

#[tokio::test]
async fn a_panic_fails_one_call_and_keeps_its_message_private() {
    #[tool(inline)]
    fn in_place() {
        panic!("secret");
    }
    #[tool]
    fn on_the_pool() {
        panic!("secret");
    }
    #[tool]
    async fn after_waiting() {
        tokio::time::sleep(Duration::from_millis(1)).await;
        panic!("secret");
    }
    for revision in ERAS {
        let mut peer =
            Peer::under(revision, server().tool(in_place).tool(on_the_pool).tool(after_waiting)).await;
        for name in ["in_place", "on_the_pool", "after_waiting"] {
            let error = &peer.call(name, "{}").await["error"];
            assert_eq!(error, &json!({"code": -32603, "message": "The handler panicked"}));
            assert_eq!(text(&peer.call("echo", r#"{"text":"on"}"#).await), "on");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn calls_past_either_cap_wait_their_turn() {
    for server in
        [limited(|limits| limits.max_in_flight = 2), limited(|limits| limits.max_in_flight_total = 2)]
    {
        let (mut peer, start) = (Peer::new(server), Instant::now());
        for id in 0..7 {
            peer.send(call(id, "sleep", json!({"ms": 1000}))).await;
        }
        peer.send(cancel(4)).await;
        for finished in 0..6 {
            assert_ne!(peer.next().await["id"], 4);
            assert_eq!(start.elapsed().as_secs(), finished / 2 + 1);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_pauses_reading_and_loses_nothing() {
    let mut peer = Peer::new(limited(|limits| (limits.max_in_flight, limits.max_queued) = (1, 1)));
    for id in 0..20 {
        peer.send(call(id, "sleep", json!({"ms": 10}))).await;
    }
    for _ in 0..20 {
        assert_eq!(text(&peer.next().await), "10");
    }
}

#[tokio::test(start_paused = true)]
async fn a_queue_that_stays_full_refuses_calls_and_lets_cancellations_through() {
    let mut peer = Peer::new(limited(|limits| (limits.max_in_flight, limits.max_queued) = (1, 1)));
    for _ in 0..2 {
        let start = tokio::time::Instant::now();
        for id in 0..4 {
            peer.send(call(id, "sleep", json!({"ms": u32::MAX}))).await;
        }
        for id in 2..4 {
            let refusal = peer.next().await;
            assert_eq!((&refusal["id"], start.elapsed().as_secs()), (&json!(id), 30));
            assert_error(&refusal, -32603, "max_queued");
        }
        peer.send(format!("{}\n{}", cancel(1), cancel(0))).await;
        peer.assert_silent().await;
        assert_eq!(text(&peer.call("running", "{}").await), "0");
    }
}

#[tokio::test(start_paused = true)]
async fn a_queue_that_is_full_because_the_client_does_not_read_refuses_nothing() {
    #[tool]
    async fn large() -> String {
        tokio::time::sleep(Duration::from_millis(1)).await;
        "x".repeat(300_000)
    }
    let mut peer =
        Peer::new(limited(|limits| (limits.max_in_flight, limits.max_queued) = (1, 1)).tool(large));
    for id in 0..12 {
        peer.send(call(id, "large", json!({}))).await;
    }
    tokio::time::sleep(Duration::from_secs(100)).await;
    for _ in 0..12 {
        assert_eq!(text(&peer.next().await).len(), 300_000);
    }
}

#[tokio::test]
async fn cancelled_calls_do_not_pile_up_behind_busy_threads() {
    #[tool]
    fn gated(gate: State<Mutex<mpsc::Receiver<()>>>) {
        _ = gate.lock().unwrap().recv();
    }
    struct Counted(String, #[expect(dead_code)] Arc<()>);
    impl AsRef<[u8]> for Counted {
        fn as_ref(&self) -> &[u8] {
            self.0.as_bytes()
        }
    }
    let ((_open, gate), held) = (mpsc::channel::<()>(), Arc::new(()));
    let server = Server::new("gated", "1").tool(gated).state(Mutex::new(gate)).blocking_threads(1);
    let start = || {
        let bytes = Bytes::from_owner(Counted(call(1, "gated", json!({})).to_string(), held.clone()));
        let mut call =
            server.call(&Request::from_frame(Frame::parse(bytes).unwrap(), Caller::default()).unwrap());
        assert!(call.settle().is_none());
        call
    };
    let _stuck = start();
    (0..100).for_each(|_| drop(start()));
    assert!(Arc::strong_count(&held) <= 3, "{} requests are held", Arc::strong_count(&held) - 1);
}

#[tokio::test]
async fn more_blocking_calls_than_threads_are_all_answered() {
    #[tool]
    fn plain() -> bool {
        true
    }
    let mut peer = Peer::new(server().tool(plain).blocking_threads(2));
    for id in 0..200 {
        peer.send(call(id, "plain", json!({}))).await;
    }
    for _ in 0..200 {
        assert_eq!(text(&peer.next().await), "true");
    }
}

#[tokio::test]
async fn missing_state_is_reported_before_serving() {
    #[tool]
    fn needy(number: State<u32>) -> u32 {
        *number
    }
    let served = server().tool(needy).serve_stream(tokio::io::empty(), tokio::io::sink()).await;
    assert!(served.unwrap_err().to_string().contains("State<u32>"));
}
