//! One API for both eras, on a stream and over HTTP.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcpwire::client::{Cause, Change};
use mcpwire::model::{ElicitResult, SubscriptionFilter};
use mcpwire::{Client, ClientError, LogLevel, Primitive, Revision};
use serde_json::json;

use crate::fixtures::{ERAS, connect, obliging, server, soon, ways};

#[tokio::test]
async fn typed_calls_and_raw_views_work_in_every_revision() {
    for (&revision, http) in Revision::ALL.iter().flat_map(|revision| [(revision, false), (revision, true)]) {
        let client = connect(Client::builder().revision(revision), server().0, http).await;
        assert_eq!((client.revision(), &*client.server_info().unwrap().name), (revision, "fixture"));
        assert_eq!(client.list_tools().await.unwrap().len(), 5);
        for text in ["é\n".into(), "x\"".repeat(400_000)] {
            assert_eq!(client.call_tool("echo", json!({"text": text})).await.unwrap().text(), text);
        }
        let raw = client.read_resource("note://one").raw().await.unwrap();
        assert!(raw.json().get("contents").unwrap().as_str().contains("a note"));
        let prompt = client.get_prompt("greet", json!({"name": "Ada"})).await.unwrap();
        assert_eq!(prompt.messages[0].content.as_text(), Some("Greet Ada"));
        assert!(matches!(client.call_tool("none", ()).await, Err(ClientError::Rpc(_))));
        assert!(matches!(client.call_tool("echo", [1]).await, Err(ClientError::Encode(_))));
        soon(client.close()).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_calls_each_get_their_own_reply() {
    for (revision, http) in ways() {
        let client = connect(Client::builder().revision(revision), server().0, http).await;
        let mut callers = tokio::task::JoinSet::new();
        for (caller, client) in std::iter::repeat_n(client, 32).enumerate() {
            callers.spawn(async move {
                for text in (0..20).map(|call| format!("{caller}-{call} ").repeat(call * 200)) {
                    assert_eq!(client.call_tool("echo", json!({"text": text})).await.unwrap().text(), text);
                }
            });
        }
        soon(callers.join_all()).await;
    }
}

#[tokio::test]
async fn progress_logs_and_input_reach_their_callbacks() {
    for (revision, http) in ways() {
        let (logs, mut steps) = (Arc::new(Mutex::new(Vec::new())), Vec::new());
        let kept = logs.clone();
        let builder = obliging().on_log(LogLevel::Warning, move |log| kept.lock().unwrap().push(log.data));
        let client = connect(builder.revision(revision), server().0, http).await;
        let call = client.call_tool("steps", json!({"pause_ms": 60}));
        call.on_progress(|step| steps.push(step.progress.to_string())).await.unwrap();
        assert_eq!(steps, ["1", "2", "3"]);
        assert_eq!(*logs.lock().unwrap(), ["loud"]);
        assert_eq!(client.call_tool("interview", ()).await.unwrap().text(), "\"Ada\" sampled");
        assert_eq!(client.call_tool("where_am_i", ()).await.unwrap().text(), "file:///work");
    }
}

#[tokio::test]
async fn dropping_a_call_cancels_it() {
    for (revision, http) in ways() {
        let (server, seen) = server();
        let client = connect(Client::builder().revision(revision), server, http).await;
        tokio::select! {
            outcome = client.call_tool("hang", ()) => panic!("{outcome:?}"),
            () = seen.started.notified() => {}
        }
        soon(seen.cancelled.notified()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_wait_is_restarted_by_progress_paused_by_input_and_capped() {
    for revision in ERAS {
        let (server, seen) = server();
        let builder = obliging().revision(revision).max_timeout(Duration::from_secs(160));
        let slow = builder.on_elicitation(|_| async {
            tokio::time::sleep(Duration::from_secs(100)).await;
            Ok(ElicitResult::decline())
        });
        let client = connect(slow, server, false).await;
        let error = client.call_tool("hang", ()).await.unwrap_err();
        assert!(matches!(error.link_cause(), Some(Cause::Timeout("timeout"))) && !error.is_retry_safe());
        soon(seen.cancelled.notified()).await;
        assert_eq!(client.call_tool("steps", json!({"pause_ms": 50_000})).await.unwrap().text(), "done");
        assert_eq!(client.call_tool("interview", ()).await.unwrap().text(), "null sampled");
        let error = client.call_tool("steps", json!({"pause_ms": 59_000})).await.unwrap_err();
        assert!(matches!(error.link_cause(), Some(Cause::Timeout("max_timeout"))), "{error}");
    }
}

#[tokio::test]
async fn subscriptions_hear_of_lists_and_resources() {
    for (revision, http) in ways() {
        let server = server().0;
        let handle = server.handle();
        let client = connect(Client::builder().revision(revision), server, http).await;
        let mut filter = SubscriptionFilter::default();
        (filter.tools_list_changed, filter.resource_subscriptions) =
            (Some(true), Some(vec!["note://one".into()]));
        let mut changes = client.listen(&filter).await.unwrap();
        assert_eq!(changes.accepted(), &filter);
        handle.list_changed(Primitive::Prompts);
        handle.list_changed(Primitive::Tools);
        assert_eq!(soon(changes.next()).await.unwrap(), Some(Change::Tools));
        handle.resource_updated("note://one");
        assert_eq!(soon(changes.next()).await.unwrap(), Some(Change::Resource("note://one".into())));
        client.close().await;
        assert!(matches!(changes.next().await.unwrap_err().link_cause(), Some(Cause::Closed)));
    }
}
