//! An upstream as a service, as a gateway uses it.

use std::sync::atomic::Ordering;
use std::time::Duration;

use mcpwire::client::Change;
use mcpwire::model::SubscriptionFilter;
use mcpwire::{LogLevel, Revision};
use mcpwire_core::Frame;
use mcpwire_service::upstream::{Upstream, UpstreamOptions};
use mcpwire_service::{Call, Caller, Event, Principal, Request, Service};
use serde_json::{Value, json};
use tokio::join;

use crate::fixtures::{Script, connect, discovery, obliging, response, serve_http, server, soon, ways};

async fn upstream(service: impl Service, revision: Revision, http: bool) -> Upstream {
    let options = UpstreamOptions::default().revision(revision);
    if http {
        return mcpwire::http::call::connect(serve_http(service).await, options).await.unwrap();
    }
    let ((input, replies), (requests, output)) = (tokio::io::duplex(4096), tokio::io::duplex(4096));
    tokio::spawn(mcpwire::stdio::serve_stream(
        service,
        Default::default(),
        requests,
        replies,
        std::future::pending(),
    ));
    mcpwire::stdio::connect_stream(input, output, options).await.unwrap()
}

async fn scripted_legacy() -> (Script, Upstream) {
    let (mut script, input, output) = Script::new();
    let options = UpstreamOptions::default().without_probe();
    let (upstream, hello) =
        join!(mcpwire::stdio::connect_stream(input, output, options), script.shake_hands());
    assert_eq!(hello["params"]["capabilities"].get("roots"), None);
    (script, upstream.unwrap())
}

fn request(principal: &str, method: &str, mut params: Value) -> Request {
    params["_meta"] = json!({"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}});
    let text = json!({"jsonrpc": "2.0", "id": "mine", "method": method, "params": params}).to_string();
    let mut caller = Caller::default();
    caller.principal = Some(Principal::new(principal, [""; 0]));
    Request::from_frame(Frame::parse(text.into()).unwrap(), caller).unwrap()
}

async fn result(call: Call) -> Value {
    serde_json::from_slice(call.outcome().await.unwrap().result().as_ref()).unwrap()
}

fn question() -> Value {
    json!({"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": {"message": "?"}})
}

#[tokio::test]
async fn every_era_and_transport_reaches_every_other() {
    for ((front, front_http), (back, back_http)) in
        ways().flat_map(|front| ways().map(move |back| (front, back)))
    {
        let ((server, seen), (logged, mut logs)) = (server(), tokio::sync::mpsc::unbounded_channel());
        let handle = server.handle();
        let builder =
            obliging().revision(front).on_log(LogLevel::Warning, move |log| _ = logged.send(log.data));
        let client = connect(builder, upstream(server, back, back_http).await, front_http).await;
        assert_eq!(client.list_tools().await.unwrap().len(), 5);

        let mut steps = 0;
        client.call_tool("steps", json!({"pause_ms": 60})).on_progress(|_| steps += 1).await.unwrap();
        assert_eq!((steps, logs.try_recv().unwrap(), logs.len()), (3, json!("loud"), 0));
        assert_eq!(client.call_tool("interview", ()).await.unwrap().text(), "\"Ada\" sampled");
        assert_eq!(seen.finished.load(Ordering::Relaxed), 1);
        assert!(client.call_tool("where_am_i", ()).await.ok().is_none_or(|result| result.is_error()));

        let uris = Some(vec!["note://one".into()]);
        let filter = SubscriptionFilter { resource_subscriptions: uris, ..Default::default() };
        let mut changes = client.listen(&filter).await.unwrap();
        handle.resource_updated("note://one");
        assert_eq!(soon(changes.next()).await.unwrap(), Some(Change::Resource("note://one".into())));

        tokio::select! {
            outcome = client.call_tool("hang", ()) => panic!("{outcome:?}"),
            () = seen.started.notified() => {}
        }
        soon(seen.cancelled.notified()).await;
    }
}

#[tokio::test]
async fn all_but_the_protocols_own_fields_pass_byte_for_byte() {
    let (mut script, input, output) = Script::new();
    let connecting = mcpwire::stdio::connect_stream(input, output, UpstreamOptions::default());
    let (upstream, _) = join!(connecting, script.answer("server/discover", discovery()));
    let odd = r#"{"z": 18446744073709551616, "a":"\ud800", "n":1.0E2}"#;
    let sent = format!(
        r#"{{"x":{odd},"jsonrpc":"2.0","id":"a","method":"tools/call","params":{{"name":"s__t","arguments":{odd},
        "_meta":{{"y":{odd},"progressToken":"p"}}}}}}"#
    );
    let request = Request::from_frame(Frame::parse(sent.into()).unwrap(), Caller::default()).unwrap();
    let mut call = upstream.unwrap().relay(&request, Some("t"), &[]);
    let line = script.line().await;
    assert!(line.matches(odd).count() == 3 && line.contains(r#""name":"t""#), "{line}");
    assert!(line.contains(r#""id":2,"#) && line.contains(r#""progressToken":2,"#), "{line}");
    let progress = |token| {
        format!(
            r#"{{"jsonrpc":"2.0","method":"notifications/progress","params":{{"progressToken":{token}}}}}"#
        )
    };
    script.write(progress("2")).await;
    script.write(format!(r#"{{"jsonrpc":"2.0","id":2,"result":{odd}}}"#)).await;
    assert!(
        matches!(call.next().await, Event::Message(message) if message.as_ref() == progress("\"p\"").as_bytes())
    );
    assert_eq!(call.outcome().await.unwrap().result().as_ref(), odd.as_bytes());
}

#[tokio::test(start_paused = true)]
async fn a_parked_call_resumes_once_for_its_own_principal_and_expires() {
    let (mut script, upstream) = scripted_legacy().await;
    let call = |principal, params| upstream.call(&request(principal, "tools/call", params));
    for abandoned in [false, true] {
        let (asked, live) = join!(result(call("ada", json!({"name": "t"}))), async {
            let live = script.expect("tools/call").await;
            script.write(question()).await;
            live
        });
        let answers = json!({"input-0": {"action": "decline"}});
        let retry =
            |name| json!({"name": name, "requestState": asked["requestState"], "inputResponses": answers});
        assert!(call("eve", retry("t")).outcome().await.is_err());
        assert!(call("ada", retry("other")).outcome().await.is_err());
        if abandoned {
            tokio::time::sleep(Duration::from_secs(601)).await;
            assert!(script.read().await["error"].is_object());
            assert_eq!(script.expect("notifications/cancelled").await["params"]["requestId"], live["id"]);
        } else {
            let (done, ()) = join!(result(call("ada", retry("t"))), async {
                assert_eq!(script.read().await, response(&question(), json!({"action": "decline"})));
                script.write(response(&live, json!({"content": []}))).await;
            });
            assert_eq!(done, json!({"content": [], "resultType": "complete"}));
        }
        assert!(call("ada", retry("t")).outcome().await.is_err());
    }
}

#[tokio::test]
async fn a_request_that_may_belong_to_another_call_is_refused() {
    let (mut script, upstream) = scripted_legacy().await;
    let mut calls =
        ["ada", "eve"].map(|who| Some(upstream.call(&request(who, "tools/call", json!({"name": "t"})))));
    for call in calls.iter_mut().flatten() {
        assert!(call.settle().is_none());
        script.expect("tools/call").await;
    }
    script.write(question()).await;
    assert!(script.read().await["error"].is_object());

    // This question crosses the cancellation of the call that asked it.
    calls[0] = None;
    script.write(question()).await;
    script.expect("notifications/cancelled").await;
    script.expect("ping").await;
    assert!(script.read().await["error"].is_object());
}

#[tokio::test]
async fn listeners_share_one_legacy_subscription() {
    let (mut script, upstream) = scripted_legacy().await;
    let listen = request(
        "ada",
        "subscriptions/listen",
        json!({"notifications": {"resourceSubscriptions": ["a://b"]}}),
    );
    let (mut first, mut second) = (upstream.call(&listen), upstream.call(&listen));
    join!(first.next(), second.next(), script.answer("resources/subscribe", json!({})));
    drop(first);
    script.write(json!({"jsonrpc": "2.0", "method": "notifications/resources/updated", "params": {"uri": "a://b"}})).await;
    let Event::Message(update) = second.next().await else { panic!("the subscription ended") };
    assert!(update.json().unwrap().as_str().contains(r#"subscriptionId":"mine""#));
    script.write(json!({"jsonrpc": "2.0", "id": "p", "method": "ping"})).await;
    assert_eq!(script.read().await["id"], "p");
    drop(second);
    script.expect("resources/unsubscribe").await;
}
