//! Change notifications and log messages.

use mcpwire::Primitive;
use mcpwire::prelude::*;
use mcpwire_service::{Event, Request, Service};
use mcpwire_tests::messages::*;
use mcpwire_tests::peer::Peer;
use serde_json::{Value, json};

use crate::fixture::server;

#[resource("a://secret")]
fn secret() -> &'static str {
    "secret"
}

#[tool(inline)]
fn chatty(context: &Context) {
    [LogLevel::Debug, LogLevel::Info, LogLevel::Error].into_iter().for_each(|level| context.log(level, [1]));
}

#[tokio::test(start_paused = true)]
async fn a_subscription_hears_what_it_asked_for_until_it_is_cancelled() {
    let server = server().will_offer(Primitive::Resources);
    let (handle, mut peer) = (server.handle(), Peer::new(server));
    let wanted =
        json!({"toolsListChanged": true, "promptsListChanged": true, "resourceSubscriptions": ["a://1"]});
    let agreed = peer.ask("subscriptions/listen", json!({ "notifications": wanted })).await;
    assert_eq!(agreed["method"], "notifications/subscriptions/acknowledged");
    assert_eq!(
        agreed["params"]["notifications"],
        json!({"toolsListChanged": true, "resourceSubscriptions": ["a://1"]})
    );

    handle.list_changed(Primitive::Resources);
    handle.resource_updated("a://2");
    handle.resource_updated("a://1");
    handle.remove_tool("echo");
    let tag = json!({SUBSCRIPTION: 1});
    assert_eq!(peer.next().await, notification(UPDATED, json!({"uri": "a://1", "_meta": tag})));
    assert_eq!(peer.next().await, notification(TOOLS_CHANGED, json!({ "_meta": tag })));

    peer.send(cancel(1)).await;
    peer.call("running", "{}").await;
    handle.resource_updated("a://1");
    peer.assert_silent().await;
}

#[tokio::test]
async fn the_end_of_input_ends_a_subscription_with_its_result() {
    let mut peer = Peer::new(server());
    assert_error(&peer.ask("subscriptions/listen", json!({})).await, -32602, "notifications");
    peer.ask("subscriptions/listen", json!({"notifications": {}})).await;
    peer.close().await;
    assert_eq!(peer.next().await["result"], json!({"resultType": "complete", "_meta": {SUBSCRIPTION: 1}}));
    assert_eq!(peer.line().await, None);
}

#[tokio::test(start_paused = true)]
async fn a_legacy_client_hears_of_lists_and_of_the_resources_that_it_subscribed_to() {
    for revision in LEGACY {
        let server = server().will_offer(Primitive::Resources);
        let (handle, mut peer) = (server.handle(), Peer::under(revision, server).await);
        for _ in 0..2 {
            assert_eq!(peer.ask("resources/subscribe", json!({"uri": "a://1"})).await["result"], json!({}));
        }
        handle.resource_updated("a://1");
        assert_eq!(peer.next().await, notification(UPDATED, json!({"uri": "a://1"})));
        handle.remove_tool("echo");
        assert_eq!(peer.next().await, notification(TOOLS_CHANGED, json!({})));

        assert_eq!(peer.ask("resources/unsubscribe", json!({"uri": "a://1"})).await["result"], json!({}));
        handle.resource_updated("a://1");
        peer.assert_silent().await;
    }
}

#[tokio::test(start_paused = true)]
async fn changes_of_a_hidden_resource_are_hidden_too() {
    let server = server().resource(secret().visible_if(|_| false));
    let (handle, mut peer) = (server.handle(), Peer::new(server));
    peer.ask("subscriptions/listen", json!({"notifications": {"resourceSubscriptions": ["a://secret"]}}))
        .await;
    handle.resource_updated("a://secret");
    peer.assert_silent().await;
}

#[tokio::test]
async fn a_subscriber_that_has_missed_a_change_is_ended_although_changes_go_on() {
    let server = server();
    let listen = Request::new("subscriptions/listen", |params| {
        params.object("notifications").boolean("toolsListChanged", true);
    });
    let (handle, mut call, changes) = (server.handle(), server.call(&listen.unwrap()), 50_000);
    (0..changes).for_each(|_| handle.list_changed(Primitive::Tools));
    for _ in 0..changes {
        match call.next().await {
            Event::Message(_) => handle.list_changed(Primitive::Tools),
            Event::Done(outcome) => return assert!(outcome.is_ok()),
        }
    }
    panic!("the subscription went on past a gap");
}

#[tokio::test]
async fn a_modern_request_names_its_own_log_level() {
    let mut peer = Peer::new(server().tool(chatty));
    let at = |level| json!({"io.modelcontextprotocol/logLevel": level});
    assert_eq!(logged(&mut peer, at("info")).await, ["info", "error"]);
    assert_eq!(logged(&mut peer, json!({})).await, [""; 0]);
    assert_error(
        &peer.ask("tools/call", json!({"name": "chatty", "_meta": at("loud")})).await,
        -32602,
        "logLevel",
    );
}

#[tokio::test]
async fn a_legacy_session_keeps_its_log_level() {
    let mut peer = Peer::under(LEGACY[3], server().tool(chatty)).await;
    assert_eq!(logged(&mut peer, json!({})).await, ["info", "error"]);
    assert_eq!(peer.ask("logging/setLevel", json!({"level": "warning"})).await["result"], json!({}));
    assert_error(&peer.ask("logging/setLevel", json!({"level": "loud"})).await, -32602, "level");
    assert_eq!(logged(&mut peer, json!({})).await, ["error"]);
}

async fn logged(peer: &mut Peer, meta: Value) -> Vec<Value> {
    let (mut message, mut levels) =
        (peer.ask("tools/call", json!({"name": "chatty", "_meta": meta})).await, Vec::new());
    while message["method"] == "notifications/message" {
        assert_eq!(message["params"]["data"], json!([1]));
        levels.push(message["params"]["level"].take());
        message = peer.next().await;
    }
    assert_eq!(message["result"]["content"], json!([]));
    levels
}

const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
const UPDATED: &str = "notifications/resources/updated";
const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
