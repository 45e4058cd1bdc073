//! Legacy sessions.

use std::time::Duration;

use mcpwire_tests::messages::*;
use serde_json::{Value, json};

use super::{Client, FOR_EVER};
use crate::asking::{age, ask_age};
use crate::fixture::{limited, server};

#[tokio::test]
async fn a_session_lasts_from_initialize_to_delete() {
    for client in Client::of(server()).await.over_both_versions() {
        for revision in LEGACY {
            let session = client.session(revision).await;
            assert_eq!(session.post(&notification("notifications/initialized", json!({}))).await.status, 202);
            let sum = session.post(&legacy(1, "tools/call", tool("add", json!({"a": 1, "b": 2})))).await;
            assert_eq!(text(&sum.json().await), "3");
            assert_eq!(session.post(&legacy(1, "tools/juggle", json!({}))).await.status, 200);
            assert_eq!(session.bodiless("DELETE").await.status, 200);
            assert_eq!(ping(&session).await, 404);
        }
        assert_eq!(ping(&client.with("mcp-session-id", "never-issued")).await, 404);
    }
}

#[tokio::test]
async fn changes_go_to_the_newest_get_stream() {
    let server = server();
    let (handle, session) = (server.handle(), Client::of(server).await.session(LEGACY[3]).await);
    let (mut old, mut new) = (session.bodiless("GET").await, session.bodiless("GET").await);
    assert_eq!(old.event().await, None);
    handle.remove_tool("echo");
    assert_eq!(new.event().await.unwrap()["method"], "notifications/tools/list_changed");
    session.bodiless("DELETE").await;
    assert_eq!(new.event().await, None);
}

#[tokio::test]
async fn a_question_comes_on_the_stream_of_its_call() {
    let session = Client::of(server().tool(ask_age)).await.session(LEGACY[3]).await;
    let asking = legacy(1, "tools/call", tool("ask_age", json!({})));
    let mut stream = session.post(&asking).await;
    let answer = json!({"jsonrpc": "2.0", "id": stream.event().await.unwrap()["id"], "result": age(9)});
    assert_eq!(session.post(&answer).await.status, 202);
    assert_eq!(text(&stream.event().await.unwrap()), "9");

    let unreachable = session.with("accept", "application/json").post(&asking).await;
    assert!(tool_error(&unreachable.json().await).contains("elicitation"));
}

#[tokio::test]
async fn a_batch_that_waits_is_still_json() {
    let session = Client::of(server()).await.session(LEGACY[1]).await.with("accept", "application/json");
    assert_eq!(text(&session.post(&json!([sleep(20)])).await.json().await[0]), "20");
}

#[tokio::test]
async fn a_cancelled_post_ends_as_an_empty_stream() {
    let session = Client::of(server()).await.session(LEGACY[3]).await;
    let cancelling = async {
        session.until_running(1).await;
        session.post(&cancel(1)).await;
    };
    let stuck = sleep(FOR_EVER);
    let (mut stream, ()) = tokio::join!(session.post(&stuck), cancelling);
    assert_eq!((stream.status, stream.event().await), (200, None));
}

#[tokio::test]
async fn a_call_outlives_its_connection_but_not_its_session() {
    let session = Client::of(server()).await.session(LEGACY[3]).await;
    abandon(&session).await;
    tokio::time::sleep(Duration::from_millis(200)).await;
    session.until_running(1).await;
    session.bodiless("DELETE").await;
    session.until_running(0).await;
}

#[tokio::test]
async fn an_abandoned_call_is_cancelled_in_the_end() {
    let client = Client::of(limited(|limits| limits.abandoned_call = Duration::from_millis(50))).await;
    abandon(&client.session(LEGACY[3]).await).await;
    client.until_running(0).await;
}

#[tokio::test]
async fn the_longest_idle_session_makes_room() {
    let client = Client::limited(|limits| limits.max_sessions = 3).await;
    let listening = client.session(LEGACY[3]).await;
    let _stream = listening.bodiless("GET").await;
    let (used, idle) = (client.session(LEGACY[3]).await, client.session(LEGACY[3]).await);
    ping(&used).await;
    client.session(LEGACY[3]).await;
    assert_eq!([ping(&listening).await, ping(&used).await, ping(&idle).await], [200, 200, 404]);
}

#[tokio::test]
async fn an_idle_session_expires() {
    let session = Client::limited(|limits| limits.session_idle = Duration::from_millis(20))
        .await
        .session(LEGACY[3])
        .await;
    tokio::time::sleep(Duration::from_millis(40)).await;
    assert_eq!(ping(&session).await, 404);
}

/// Starts a call that never ends, and disconnects.
async fn abandon(session: &Client) {
    let (body, mut socket) = (sleep(FOR_EVER).to_string(), session.connect().await);
    let id = &session.headers[0].1;
    let head = format!("content-length: {}\r\nmcp-session-id: {id}", body.len());
    super::write_post(&mut socket, &Value::Null, &head, &body).await;
    session.until_running(1).await;
}

pub(super) async fn ping(session: &Client) -> u16 {
    session.post(&legacy(1, "ping", json!({}))).await.status
}

pub(super) fn sleep(ms: u64) -> Value {
    legacy(1, "tools/call", tool("sleep", json!({ "ms": ms })))
}
