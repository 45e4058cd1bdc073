//! Everything that is not a plain reply, from each era to each.

use mcpwire::client::Change;
use mcpwire::model::{CreateMessageResult, ElicitResult, Root, SubscriptionFilter};
use mcpwire::{Client, LogLevel, Revision};
use mcpwire_gateway::Gateway;
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc};

use crate::fixtures::{ERAS, User, config, eventually, puppet, serve, soon, start, text};

const WATCHED: &str = "test://watched-resource";

fn fixtures(era: Revision, roots: bool) -> Value {
    let command = env!("CARGO_BIN_EXE_conformance-server");
    json!({"c": {"command": command, "prefix": "", "protocolVersion": era.name(), "roots": roots}})
}

/// Runs `check` for each pair of eras, with the caller on a stream and over HTTP.
async fn each_way(check: impl AsyncFn(&Client, &Gateway, &mut mpsc::UnboundedReceiver<Value>, Revision)) {
    for (front, back) in ERAS.into_iter().flat_map(|front| ERAS.map(|back| (front, back))) {
        for http in [false, true] {
            println!("{front} to {back}, HTTP: {http}");
            let (gateway, (logged, mut logs)) =
                (start(fixtures(back, false), json!({})), mpsc::unbounded_channel());
            let form = || {
                ElicitResult::accept(
                    serde_json::from_value(json!({"name": "Ada", "color": "green"})).unwrap(),
                )
            };
            let builder = Client::builder()
                .revision(front)
                .on_log(LogLevel::Info, move |log| _ = logged.send(log.data))
                .on_elicitation(move |_| async move { Ok(form()) })
                .on_sampling(|_| async { Ok(CreateMessageResult::new("model", "Paris")) })
                .on_roots(|| async { Ok(vec![Root::new("file:///mine")]) });
            let client = match http {
                true => builder.connect(serve(gateway.clone()).await).await,
                false => builder.in_process(gateway.clone()).await,
            };
            check(&client.unwrap(), &gateway, &mut logs, back).await;
            gateway.shutdown().await;
        }
    }
}

async fn said(client: &Client, tool: &str) -> String {
    client.call_tool(tool, ()).await.unwrap().text()
}

#[tokio::test]
async fn progress_logs_and_cancellation_pass() {
    each_way(async |client, _, logs, _| {
        let mut steps = Vec::new();
        client.call_tool("test_tool_with_progress", ()).on_progress(|step| steps.extend(step.progress.as_f64())).await.unwrap();
        assert_eq!(steps, [0.0, 50.0, 100.0]);
        said(client, "test_tool_with_logging").await;
        assert_eq!(logs.len(), 3);

        let started = Notify::new();
        tokio::select! {
            end = client.call_tool("wait_for_cancellation", ()).on_progress(|_| started.notify_one()) => panic!("{end:?}"),
            () = started.notified() => {}
        }
        eventually(async || said(client, "count_cancellations").await == "1").await;
    })
    .await;
}

#[tokio::test]
async fn questions_pass_and_roots_only_if_switched_on() {
    each_way(async |client, gateway, _, back| {
        assert_eq!(said(client, "test_input_required_result_multi_round").await, "Ada likes green");
        assert_eq!(said(client, "test_input_required_result_sampling").await, "Paris");
        let roots = "test_input_required_result_list_roots";
        assert!(client.call_tool(roots, ()).await.ok().is_none_or(|result| result.is_error()));
        gateway.reload(config(fixtures(back, true), json!({}))).unwrap();
        assert_eq!(said(client, roots).await, "Roots: file:///mine");
    })
    .await;
}

#[tokio::test]
async fn subscriptions_pass_and_move_to_a_server_that_a_reload_replaced() {
    each_way(async |client, gateway, _, back| {
        let uris = Some(vec![WATCHED.into()]);
        let filter = SubscriptionFilter { resource_subscriptions: uris, ..Default::default() };
        let mut updates = client.listen(&filter).await.unwrap();
        said(client, "update_watched_resource").await;
        assert_eq!(soon(updates.next()).await.unwrap(), Some(Change::Resource(WATCHED.into())));

        gateway.reload(config(fixtures(back, true), json!({}))).unwrap();
        tokio::select! {
            update = updates.next() => assert_eq!(update.unwrap(), Some(Change::Resource(WATCHED.into()))),
            () = eventually(async || { said(client, "update_watched_resource").await; false }) => {}
        }

        let filter = serde_json::from_value(json!({"toolsListChanged": true})).unwrap();
        let mut changes = client.listen(&filter).await.unwrap();
        said(client, "test_trigger_tool_change").await;
        assert!(soon(changes.next()).await.unwrap().is_some());
    })
    .await;
}

#[tokio::test]
async fn a_question_that_may_be_for_either_of_two_callers_is_refused() {
    let gateway = start(json!({"p": puppet(json!({"shared": true}))}), json!({}));
    let (ada, bob) = (User::named(&gateway, "ada", &[]), User::named(&gateway, "bob", &[]));
    let waiting = ada.hang().await;
    assert_eq!(bob.text("p__ask").await, "refused");
    assert!(!waiting.is_finished());
    gateway.shutdown().await;
}

#[tokio::test]
async fn an_unanswered_question_blocks_other_callers_questions_but_not_its_own_callers() {
    let gateway = start(json!({"p": puppet(json!({"shared": true}))}), json!({}));
    let (ada, bob) = (User::named(&gateway, "ada", &[]), User::named(&gateway, "bob", &[]));
    for _ in 0..3 {
        assert_eq!(ada.call("p__ask", json!({})).await["resultType"], "input_required");
    }
    assert_eq!(bob.text("p__ask").await, "refused");
    gateway.shutdown().await;
}

#[tokio::test]
async fn a_call_that_fails_for_want_of_a_capability_says_so_in_either_era() {
    for era in ERAS {
        let gateway = start(fixtures(era, false), json!({}));
        assert_eq!(User::local(&gateway).call("test_missing_capability", json!({})).await["code"], -32021);
        gateway.shutdown().await;
    }
}

#[tokio::test]
async fn only_the_caller_who_was_asked_can_answer_and_only_once() {
    let gateway = start(json!({"p": puppet(json!({"shared": true}))}), json!({}));
    let (ada, bob) = (User::named(&gateway, "ada", &[]), User::named(&gateway, "bob", &[]));
    let (process, asked) = (ada.text("p__pid").await, ada.call("p__ask", json!({})).await);
    let answer =
        async |user: &User| user.answer("p__ask", json!({}), &asked, json!({"action": "accept"})).await;
    assert_eq!(answer(&bob).await["code"], -32602);
    assert_eq!(text(&answer(&ada).await), process);
    assert_eq!(answer(&ada).await["code"], -32602);
    gateway.shutdown().await;
}

#[tokio::test]
async fn a_parked_call_ends_with_its_legacy_callers_call_or_session() {
    for closes in [false, true] {
        let gateway = start(json!({"p": puppet(json!({"shared": true}))}), json!({}));
        let (asked, mut questions) = mpsc::unbounded_channel();
        let builder = Client::builder().revision(Revision::LATEST_LEGACY).on_elicitation(move |_| {
            _ = asked.send(());
            std::future::pending()
        });
        let client = builder.connect(serve(gateway.clone()).await).await.unwrap();
        let mut call = Box::pin(async { client.call_tool("p__ask", ()).await });
        tokio::select! {
            end = &mut call => panic!("{end:?}"),
            _ = questions.recv() => {}
        }
        if closes {
            client.close().await
        } else {
            drop(call)
        }
        eventually(async || User::local(&gateway).text("p__seen").await == "refused cancelled").await;
        gateway.shutdown().await;
    }
}
