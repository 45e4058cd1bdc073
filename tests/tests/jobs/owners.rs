//! Whose a job is, and idempotency keys.

use std::time::{Duration, SystemTime};

use mcpwire::http::Listener;
use mcpwire::{Client, Principal};
use serde_json::json;

use crate::fixture::*;

#[tokio::test]
async fn anothers_job_is_answered_for_as_one_that_does_not_exist() {
    let gate = Gate::new();
    let server = server(&gate, |_| {});
    let users = [
        User::named(&server, "ada"),
        User::named(&server, "local"),
        User::local(&server),
        User::anonymous(&server),
    ];
    for (at, owner) in users.iter().enumerate() {
        let (id, nobodys) = (owner.start("wait", json!({})).await, "0".repeat(32));
        for (_, other) in users.iter().enumerate().filter(|(other, _)| *other != at) {
            for verb in ["get", "update", "cancel"] {
                let answer = other.task(verb, &id).await;
                assert_eq!((&answer["code"], &answer), (&json!(-32602), &other.task(verb, &nobodys).await));
            }
            for tool in ["job_status", "extend_job", "stop_job"] {
                refuses(&other.job(tool, &id).await, &["no job with this handle"]);
            }
            assert!(!text(&other.call("list_jobs", json!({})).await).contains(&id));
        }
        gate.let_one_pass();
        assert_eq!(owner.settled(&id).await["status"], "completed");
    }
}

#[tokio::test]
async fn over_http_an_anonymous_caller_has_only_its_handle() {
    let gate = Gate::new();
    let listener =
        Listener::bind("127.0.0.1:0", server(&gate, |_| {}).into_endpoint().unwrap()).await.unwrap();
    let url = listener.url();
    tokio::spawn(listener.serve(std::future::pending()));
    let client = Client::connect(&url).await.unwrap();
    let call = async |tool, arguments| json!(client.call_tool(tool, arguments).await.unwrap());
    let id = handle(&call("wait_polled", json!({})).await);
    says(&call("job_status", json!({"job": id})).await, &["is running"]);
    refuses(&call("list_jobs", json!({})).await, &["authenticated"]);
    refuses(
        &call("wait_polled", json!({"idempotency_key": "1"})).await,
        &["authenticated", "without the key"],
    );
    gate.holds(1).await;
}

#[tokio::test]
async fn a_repeated_start_gives_the_first_job() {
    let gate = Gate::new();
    let server = server(&gate, |limits| limits.max_running = 1);
    let (ada, bob) = (User::named(&server, "ada"), User::named(&server, "bob"));
    let id = ada.start("wait_polled", json!({"label": "a", "more": 1, "idempotency_key": "k"})).await;
    let reordered = json!({"idempotency_key": "k", "more": 1, "label": "a"});
    let again = ada.call("wait_polled", reordered.clone()).await;
    says(&again, &["started earlier", &id]);
    for (tool, label) in [("wait_polled", "b"), ("spin_polled", "a")] {
        let other = json!({"label": label, "more": 1, "idempotency_key": "k"});
        refuses(&ada.call(tool, other).await, &["other arguments", "new key"]);
    }
    refuses(&ada.call("wait_polled", json!({"idempotency_key": "k".repeat(129)})).await, &["128 bytes"]);
    gate.let_one_pass();
    ada.ended(&id).await;
    says(&ada.call("wait_polled", reordered.clone()).await, &[&id, "It has ended"]);
    assert_eq!(gate.entered(), 1);
    assert_ne!(bob.start("wait_polled", reordered).await, id);

    let task = json!({"name": "wait", "_meta": {"mcpwire/idempotencyKey": "t"}});
    assert_eq!(
        handle(&ada.ask("tools/call", task.clone()).await),
        handle(&ada.ask("tools/call", task).await)
    );
}

#[tokio::test]
async fn a_result_needs_the_scope_that_its_tool_did() {
    let server = server(&Gate::new(), |_| {});
    let (admin, narrowed) =
        (User::of(&server, &Principal::new("ada", ["admin"])), User::named(&server, "ada"));
    let id = admin.start("guarded", json!({})).await;
    assert_eq!(text(&admin.settled(&id).await["result"]), "classified");
    says(&narrowed.task("get", &id).await, &["scope admin"]);
    says(&narrowed.job("job_status", &id).await, &["scope admin"]);
}

#[tokio::test]
async fn revoking_a_key_stops_its_jobs() {
    let gate = Gate::new();
    let (server, key) = (server(&gate, |_| {}), Principal::new("ada", [""; 0]));
    let id = User::of(&server, &key).start("wait", json!({})).await;
    gate.holds(1).await;
    key.end();
    gate.holds(0).await;
    says(&User::named(&server, "ada").ended(&id).await, &["has stopped", "revoked", "first part"]);
}

#[tokio::test]
async fn a_job_outlives_a_token_that_merely_expires() {
    let gate = Gate::new();
    let server = server(&gate, |_| {});
    let token = Principal::until("ada", [""; 0], Some(SystemTime::now() + Duration::from_millis(50)));
    let id = User::of(&server, &token).start("wait", json!({})).await;
    token.ended().await;
    tokio::time::sleep(Duration::from_millis(50)).await;
    gate.let_one_pass();
    assert_eq!(User::named(&server, "ada").settled(&id).await["status"], "completed");
}
