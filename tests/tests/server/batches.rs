//! Batches, which 2025-03-26 alone has.

use mcpwire_tests::messages::*;
use mcpwire_tests::peer::Peer;
use serde_json::{Value, json};

use crate::fixture::{limited, server};

#[tokio::test]
async fn other_revisions_refuse_a_batch() {
    for revision in [LEGACY[0], LEGACY[2], LEGACY[3], MODERN] {
        let mut peer = Peer::under(revision, server()).await;
        assert_error(&peer.exchange(json!([ping(1)])).await, -32600, "2025-03-26");
    }
}

#[tokio::test(start_paused = true)]
async fn responses_leave_as_one_array_whether_or_not_they_wait() {
    let mut peer = Peer::under(BATCHING, server()).await;
    let notice = notification("notifications/novel", json!({}));
    assert_eq!(ids(&peer.exchange(json!([ping(1), notice, ping(2)])).await), json!([1, 2]));
    assert_eq!(ids(&peer.exchange(json!([sleep(1, 50), ping(2), sleep(3, 10)])).await), json!([2, 3, 1]));
    peer.send(json!([notice, notice])).await;
    peer.assert_silent().await;
}

#[tokio::test]
async fn a_bad_element_fails_alone() {
    let replies = Peer::under(BATCHING, server()).await.exchange(json!([7, [ping(1)], ping(2)])).await;
    assert_error(&replies[0], -32600, "");
    assert_error(&replies[1], -32600, "");
    assert_eq!(replies[2]["result"], json!({}));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_element_is_left_out() {
    let mut peer = Peer::under(BATCHING, server()).await;
    peer.send(json!([sleep(1, 100_000), sleep(2, 10)])).await;
    assert_eq!(ids(&peer.exchange(cancel(1)).await), json!([2]));
}

#[tokio::test(start_paused = true)]
async fn progress_goes_ahead_of_the_array() {
    let mut counting = legacy(1, "tools/call", tool("count", json!({"steps": [1]})));
    counting["params"]["_meta"] = json!({"progressToken": "p"});
    let mut peer = Peer::under(BATCHING, server()).await;
    assert_eq!(peer.exchange(json!([counting])).await["method"], "notifications/progress");
    assert_eq!(text(&peer.next().await[0]), "counted");
}

#[tokio::test]
async fn a_batch_holds_no_more_than_may_be_in_flight() {
    let mut peer = Peer::under(BATCHING, limited(|limits| limits.max_in_flight = 2)).await;
    assert_error(&peer.exchange(json!([ping(1), ping(2), ping(3)])).await, -32600, "max_in_flight");
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_outlasts_the_drain_is_answered_with_errors() {
    let mut peer = Peer::under(BATCHING, server()).await;
    peer.send(json!([ping(1), sleep(2, 100_000)])).await;
    peer.close().await;
    assert_error(&peer.next().await[1], -32603, "drain_at_end_of_input");
}

fn ping(id: u8) -> Value {
    legacy(id, "ping", json!({}))
}

fn sleep(id: u8, ms: u32) -> Value {
    legacy(id, "tools/call", tool("sleep", json!({ "ms": ms })))
}

fn ids(replies: &Value) -> Value {
    replies.as_array().unwrap().iter().map(|reply| reply["id"].clone()).collect()
}

const BATCHING: &str = "2025-03-26";
