//! What the operator and a caller are told of a server that is down.

use mcpwire::http::{Endpoint, HttpOptions, Listener};
use mcpwire_gateway::{Audience, Gateway};
use mcpwire_service::Reply;
use serde_json::{Value, json};

use crate::fixtures::{User, eventually, listing, metric, offering, puppet, reply, scripted, serve, start};

fn status(gateway: &Gateway) -> Value {
    serde_json::from_str(&gateway.status()).unwrap()
}

#[tokio::test]
async fn a_server_that_cannot_start_is_down_with_its_cause_and_the_others_run() {
    let servers = json!({
        "p": puppet(json!({})),
        "missing": {"command": "mcpwire-missing"},
        "unset": {"command": "x", "env": {"KEY": "${MCPWIRE_UNSET}"}},
        "crashing": {"command": "sh", "args": ["-c", "echo s3cret >&2; exit 3"]},
    });
    let gateway = start(servers, json!({}));
    assert_eq!(gateway.survey(Audience::Authenticated).await.why_empty(), None);
    let user = User::named(&gateway, "ada", &[]);
    user.text("p__pid").await;
    for (name, cause) in
        [("missing", "mcpwire-missing"), ("unset", "MCPWIRE_UNSET"), ("crashing", "exit status: 3")]
    {
        let server = &status(&gateway)["servers"][name];
        assert!(
            server["state"] == "down" && server["lastError"]["message"].to_string().contains(cause),
            "{server}"
        );
        eventually(async || user.text(&format!("{name}__a")).await.ends_with("Waiting will not help")).await;
    }
    let up = &status(&gateway)["servers"]["p"];
    assert_eq!(
        [&up["state"], &up["tools"], &up["calls"], &up["lastError"]],
        [&json!("up"), &json!(11), &json!({"ok": 1}), &json!(null)]
    );
    assert!(gateway.is_ready() && !gateway.status().contains("s3cret"));
    gateway.shutdown().await;
}

#[tokio::test]
async fn it_is_not_ready_while_its_only_server_cannot_be_reached() {
    let listen = async |address| {
        let endpoint = Endpoint::new(offering("s", &["a"]), Default::default(), HttpOptions::default());
        Listener::bind(address, endpoint).await.unwrap()
    };
    let listener = listen("127.0.0.1:0".parse::<std::net::SocketAddr>().unwrap()).await;
    let (address, gateway) = (listener.local_addr(), start(json!({"s": {"url": listener.url()}}), json!({})));
    let (user, (stop, stopped)) = (User::local(&gateway), tokio::sync::oneshot::channel::<()>());
    let serving = tokio::spawn(listener.serve(async { _ = stopped.await }));
    assert_eq!(user.text("s__a").await, "s a");
    drop(stop);
    serving.await.unwrap();
    user.text("s__a").await;
    eventually(async || gateway.readiness().is_err_and(|why| why.starts_with("every server is down"))).await;

    tokio::spawn(listen(address).await.serve(std::future::pending()));
    eventually(async || gateway.is_ready()).await;
    assert_eq!(status(&gateway)["servers"]["s"]["state"], "up");
}

#[tokio::test]
async fn a_survey_says_why_nothing_is_offered() {
    let url = serve(offering("s", &["a"])).await;
    for (audience, policy, why) in [
        (Audience::Anonymous, json!({}), r#"only servers that are "shared""#),
        (Audience::Local, json!({"allow": {"tools": "*", "withScope": "staff"}}), "no rule in the gateway's"),
        (Audience::Authenticated, json!({"deny": "a"}), "denied (gateway.policy.deny)"),
    ] {
        let gateway = start(json!({"s": {"url": url}}), json!({"policy": policy}));
        let reason = gateway.survey(audience).await.why_empty().unwrap();
        assert!(reason.contains(why), "{reason}");
    }
}

#[tokio::test]
async fn a_server_s_first_tools_have_labels_of_their_own() {
    let names: Vec<_> = (0..300).map(|number| format!("t{number}")).collect();
    let url = serve(offering("s", &names.iter().map(String::as_str).collect::<Vec<_>>())).await;
    let gateway = start(json!({"s": {"url": url}}), json!({}));
    for name in &names {
        User::local(&gateway).text(&format!("s__{name}")).await;
    }
    let calls = |tool| {
        metric(
            &gateway,
            &format!(r#"calls_total{{server="s",method="tools/call",outcome="ok",tool="{tool}"}}"#),
        )
    };
    assert_eq!([calls("t0"), calls("t255"), calls("")], [1, 1, 44]);
}

#[tokio::test]
async fn a_caller_is_told_of_an_unknown_result_type() {
    let server = scripted(|request| match request.params().name() {
        Some(_) => Reply::new(br#"{"resultType":"deferred","content":[]}"#.to_vec()).into(),
        None => reply(listing(&["a"])),
    });
    let gateway = start(json!({"s": {"url": serve(server).await}}), json!({}));
    let told = User::local(&gateway).text("s__a").await;
    assert!(told.contains("sent a result with an unknown resultType"), "{told}");
}

#[tokio::test]
async fn a_rule_is_not_blamed_for_a_server_that_is_down_and_a_missing_prefix_is_named() {
    let servers =
        json!({"s": {"url": serve(offering("s", &["a"])).await}, "gone": {"command": "mcpwire-missing"}});
    let allow = json!(["s__*", "a", "gone__b", {"servers": "gone", "tools": "*", "where": {"path": "*.md"}}]);
    let survey = start(servers, json!({"policy": {"allow": allow}})).survey(Audience::Operator).await;
    let [warning] = &survey.warnings[..] else { panic!("{survey:?}") };
    assert!(warning.contains(r#""a" matches no tool"#) && warning.ends_with("SERVER__NAME"), "{warning}");
}
