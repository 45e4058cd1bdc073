//! Deny, ask, allow, validation and the cap on calls.

use mcpwire::Client;
use mcpwire::model::ElicitResult;
use mcpwire_gateway::Gateway;
use serde_json::json;

use crate::fixtures::{
    ERAS, User, config, eventually, listing, offering, puppet, reply, saying, scripted, serve, start, text,
};

#[tokio::test]
async fn deny_comes_before_ask_and_ask_before_allow() {
    let url = serve(offering("s", &["read", "read_secret", "read_mail", "write", "other"])).await;
    let allow = json!(["s__read*", {"tools": "s__write", "withScope": "write"}]);
    let policy = json!({"deny": ["*_secret"], "ask": ["s__read_*"], "allow": allow});
    let gateway = start(json!({"s": {"url": url}}), json!({"policy": policy}));
    let (reader, writer) = (User::named(&gateway, "ada", &[]), User::named(&gateway, "ada", &["write"]));
    assert_eq!(writer.tools().await, ["s__read", "s__read_mail", "s__write"]);
    assert_eq!(reader.tools().await, ["s__read", "s__read_mail"]);
    assert_eq!([reader.text("s__read").await, writer.text("s__write").await], ["s read", "s write"]);
    assert_eq!(reader.call("s__read_mail", json!({})).await["resultType"], "input_required");
    let absent = reader.text("s__absent").await;
    for denied in ["s__read_secret", "s__write", "s__other"] {
        assert_eq!(reader.text(denied).await, absent.replace("s__absent", denied));
    }
}

#[tokio::test]
async fn a_slip_in_a_policy_is_an_error() {
    for (entry, settings, expected) in [
        (json!({"policy": {"denny": ["a"]}}), json!({}), "policy.denny: unknown key"),
        (json!({"polcy": {"deny": ["a"]}}), json!({}), "did you mean \"policy\""),
        (json!({"Policy": {"deny": ["a"]}}), json!({}), "did you mean \"policy\""),
        (json!({"deny": ["a"]}), json!({}), "belongs inside \"policy\""),
        (json!({"maxconcurrent": 1}), json!({}), "did you mean \"maxConcurrent\""),
        (json!({}), json!({"policies": {}}), "gateway.policies: unknown key"),
        (json!({}), json!({"policy": {"allow": [{"tools": "*", "scope": "a"}]}}), "scope: unknown key"),
        (json!({}), json!({"policy": {"deny": [{"tool": "*"}]}}), "a rule needs \"tools\""),
        (json!({}), json!({"policy": {"ask": true}}), "[\"*\"] for all"),
        (json!({}), json!({"policy": {"deny": "a, b"}}), "as a list"),
        (json!({}), json!({"policy": {"validate": "yes"}}), "true or false"),
    ] {
        let error = Gateway::start(config(json!({"p": puppet(entry)}), settings)).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn an_approval_is_for_one_caller_and_its_arguments() {
    let url = serve(offering("s", &["t"])).await;
    let gateway = start(json!({"s": {"url": url, "policy": {"ask": "t"}}}), json!({}));
    let (ada, mut bob) = (User::named(&gateway, "ada", &[]), User::named(&gateway, "bob", &[]));
    let (arguments, yes) = (json!({"path": "a"}), json!({"action": "accept", "content": {"approve": true}}));
    let asked = ada.call("s__t", arguments.clone()).await;
    assert_eq!(text(&ada.answer("s__t", arguments.clone(), &asked, yes.clone()).await), "s t");
    assert_eq!(ada.answer("s__t", json!({"path": "b"}), &asked, yes.clone()).await["code"], -32602);
    assert_eq!(bob.answer("s__t", arguments.clone(), &asked, yes.clone()).await["code"], -32602);
    for no in [json!({"action": "decline"}), json!({"action": "accept", "content": {"approve": false}})] {
        assert!(text(&ada.answer("s__t", arguments.clone(), &asked, no).await).contains("did not approve"));
    }
    let unasked =
        ada.request("tools/call", json!({"name": "s__t", "inputResponses": {"approval": yes}})).await;
    assert_eq!(unasked["resultType"], "input_required");
    bob.capabilities = json!({});
    assert!(bob.text("s__t").await.contains("this client cannot ask"));
}

#[tokio::test]
async fn an_approved_call_goes_on_to_the_servers_own_question_in_either_era() {
    let gateway = start(json!({"p": puppet(json!({"policy": {"ask": "ask"}}))}), json!({}));
    for era in ERAS {
        let (asked, questions) = tokio::sync::mpsc::unbounded_channel();
        let builder = Client::builder().revision(era).on_elicitation(move |_| {
            _ = asked.send(());
            async { Ok(ElicitResult::accept(serde_json::from_value(json!({"approve": true})).unwrap())) }
        });
        let client = builder.in_process(gateway.clone()).await.unwrap();
        let answer = client.call_tool("p__ask", ()).await.unwrap().text();
        assert_eq!((answer, questions.len()), (User::local(&gateway).text("p__pid").await, 2));
    }
    gateway.shutdown().await;
}

#[tokio::test]
async fn arguments_are_validated_only_where_that_is_asked_for() {
    let mut list = listing(&["t"]);
    list["tools"][0]["inputSchema"]["properties"] = json!({"count": {"type": "integer"}});
    let url = serve(scripted(move |request| match request.params().name() {
        Some(_) => saying("ran"),
        None => reply(list.clone()),
    }))
    .await;
    let servers = json!({"lax": {"url": url}, "strict": {"url": url, "policy": {"validate": true}}});
    let user = User::local(&start(servers, json!({})));
    assert_eq!(text(&user.call("lax__t", json!({"count": "many"})).await), "ran");
    assert_eq!(text(&user.call("strict__t", json!({"count": 1})).await), "ran");
    let refusal = user.call("strict__t", json!({"count": "many"})).await;
    assert!(refusal["isError"] == true && text(&refusal).contains("count"), "{refusal}");
}

#[tokio::test]
async fn the_cap_turns_new_calls_away_but_not_an_answer() {
    let gateway = start(json!({"p": puppet(json!({"maxConcurrent": 1}))}), json!({}));
    let (ada, bob) = (User::named(&gateway, "ada", &[]), User::named(&gateway, "bob", &[]));
    let (process, asked) = (ada.text("p__pid").await, ada.call("p__ask", json!({})).await);
    let running = bob.hang().await;
    let refusal = ada.call("p__pid", json!({})).await;
    assert!(refusal["isError"] == true && text(&refusal).contains("(maxConcurrent); retry in "), "{refusal}");
    assert_eq!(text(&ada.answer("p__ask", json!({}), &asked, json!({"action": "accept"})).await), process);
    running.abort();
    eventually(async || ada.text("p__pid").await == process).await;
    gateway.shutdown().await;
}
