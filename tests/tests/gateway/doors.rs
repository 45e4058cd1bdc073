//! The policy guards all that a server offers, and no caller gets another's rights.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use mcpwire::Method;
use mcpwire::http::call::{Challenge, Credentials, CredentialsFuture};
use mcpwire_gateway::{Config, Decision, Gateway};
use mcpwire_service::{Call, Event, Filter, Request, Service};
use serde_json::{Value, json};

use crate::fixtures::{
    Log, User, config, eventually, listing, metric, offering, puppet, reply, saying, scripted, serve, soon,
    start, text,
};

/// A server with one of everything. A subscriber hears at once of both resources, asked for or not.
fn vault(subscriptions: Arc<AtomicUsize>) -> impl Service {
    move |request: &Request| match request.method().unwrap() {
        Method::Discover => reply(json!({
            "supportedVersions": ["2026-07-28"],
            "capabilities": {"tools": {}, "prompts": {}, "resources": {"subscribe": true}, "completions": {}},
            "instructions": "The combination is 1234",
        })),
        Method::ListTools => reply(listing(&["open"])),
        Method::ListPrompts => reply(json!({"prompts": [{"name": "hint"}]})),
        Method::ListResources => {
            reply(json!({"resources": [{"uri": "v://gold", "name": "g"}, {"uri": "v://dust", "name": "d"}]}))
        }
        Method::ListResourceTemplates => {
            reply(json!({"resourceTemplates": [{"uriTemplate": "v://box/{n}", "name": "b"}]}))
        }
        Method::Listen => {
            let (filter, id) = (Filter::of(request).unwrap(), request.view().id().json().as_bytes().to_vec());
            subscriptions.fetch_add(usize::from(filter.resources.is_some()), Relaxed);
            Call::streaming(|emitter| async move {
                emitter.send(filter.acknowledgement(&id)).await;
                for uri in ["v://gold", "v://dust"] {
                    let update = Filter::notification(&id, Method::ResourceUpdated, |params| {
                        _ = params.string("uri", uri)
                    });
                    emitter.send(update).await;
                }
                std::future::pending().await
            })
        }
        _ => reply(json!({"served": true})),
    }
}

/// The doors of the vault `v` that open for `user`.
async fn open_doors(user: &User) -> Vec<&'static str> {
    let complete = |reference: Value| json!({"ref": reference, "argument": {"name": "n", "value": ""}});
    let mut open = Vec::new();
    for (door, method, params, sign) in [
        ("tools", "tools/list", json!({}), "v__open"),
        ("instructions", "server/discover", json!({}), "1234"),
        ("prompts", "prompts/list", json!({}), "v__hint"),
        ("prompt", "prompts/get", json!({"name": "v__hint"}), "served"),
        (
            "complete prompt",
            "completion/complete",
            complete(json!({"type": "ref/prompt", "name": "v__hint"})),
            "served",
        ),
        ("resources", "resources/list", json!({}), "v://gold"),
        ("listed", "resources/read", json!({"uri": "v://gold"}), "served"),
        ("unlisted", "resources/read", json!({"uri": "v://other"}), "served"),
        ("templates", "resources/templates/list", json!({}), "v://box"),
        ("templated", "resources/read", json!({"uri": "v://box/1"}), "served"),
        (
            "complete template",
            "completion/complete",
            complete(json!({"type": "ref/resource", "uri": "v://box/{n}"})),
            "served",
        ),
    ] {
        open.extend(user.request(method, params).await.to_string().contains(sign).then_some(door));
    }
    open
}

/// A subscription that has been acknowledged.
async fn subscribe(user: &User, uris: &[&str]) -> Call {
    let mut call =
        user.begin("subscriptions/listen", json!({"notifications": {"resourceSubscriptions": uris}}));
    assert!(next_message(&mut call).await.contains("acknowledged"));
    call
}

async fn next_message(call: &mut Call) -> String {
    match soon(call.next()).await {
        Event::Message(message) => String::from_utf8(message.as_ref().to_vec()).unwrap(),
        Event::Done(outcome) => panic!("it ended with {outcome:?}"),
    }
}

#[tokio::test]
async fn a_caller_who_may_use_no_tool_finds_every_door_shut() {
    for rule in [json!({"tools": "v__open"}), json!({"tools": "*"}), json!({"servers": "v"})] {
        let (mut rule, subscriptions) = (rule, Arc::<AtomicUsize>::default());
        rule["withoutScope"] = json!("vault");
        let url = serve(vault(subscriptions.clone())).await;
        let gateway = start(json!({"v": {"url": url}}), json!({"policy": {"deny": [rule]}}));
        let (ada, eve) = (User::named(&gateway, "ada", &["vault"]), User::named(&gateway, "eve", &[]));
        assert_eq!(open_doors(&ada).await.len(), 11, "{rule}");
        assert_eq!(open_doors(&eve).await, [""; 0], "{rule}");
        let _hers = subscribe(&eve, &["v://gold"]).await;
        assert_eq!(subscriptions.load(Relaxed), 0, "{rule}");
        assert!(next_message(&mut subscribe(&ada, &["v://gold"]).await).await.contains("v://gold"));
    }
}

#[tokio::test]
async fn rules_name_prompts_and_resources() {
    let url = serve(vault(Arc::default())).await;
    let user = |policy: Value| User::local(&start(json!({"v": {"url": url, "policy": policy}}), json!({})));
    let prompts_only = user(json!({"allow": [{"prompts": "hint"}]}));
    assert_eq!(open_doors(&prompts_only).await, ["prompts", "prompt", "complete prompt"]);

    let no_gold = user(json!({"deny": [{"resources": ["v://gold", "v://box/*"]}, {"prompts": "*"}]}));
    assert_eq!(open_doors(&no_gold).await, ["tools", "instructions", "unlisted"]);
    let mut updates = subscribe(&no_gold, &["v://gold", "v://dust"]).await;
    assert!(next_message(&mut updates).await.contains("v://dust"));

    let asking = user(json!({"ask": [{"resources": "v://gold"}]}));
    assert_eq!(
        asking.request("resources/read", json!({"uri": "v://gold"})).await["resultType"],
        "input_required"
    );
}

#[tokio::test]
async fn no_child_starts_for_a_caller_who_is_shut_out() {
    let policy = json!({"allow": [{"tools": "*", "withScope": "staff"}]});
    let gateway = start(json!({"v": puppet(json!({}))}), json!({"policy": policy}));
    let eve = User::named(&gateway, "eve", &[]);
    assert_eq!(open_doors(&eve).await, [""; 0]);
    assert!(eve.text("v__pid").await.starts_with("Unknown tool"));
    let _subscription = subscribe(&eve, &["v://gold"]).await;
    assert_eq!(metric(&gateway, r#"upstream_starts_total{server="v"}"#), 0);
}

#[tokio::test]
async fn ambiguous_keys_are_refused_wherever_arguments_decide() {
    let mut list = listing(&["t"]);
    list["tools"][0]["inputSchema"]["properties"] = json!({"path": {"type": "string"}});
    let url = serve(scripted(move |request| match request.params().name() {
        Some(_) => saying("ran"),
        None => reply(list.clone()),
    }))
    .await;
    let with = |policy: Value| start(json!({"s": {"url": url, "policy": policy}}), json!({}));
    let gateways = [
        (with(json!({"ask": "t"})), true),
        (with(json!({"validate": true})), true),
        (with(json!({})).hook(|_| Decision::Allow), true),
        (with(json!({})), false),
    ];
    let padded = format!(r#"{{"path":"a","pad":"{}","path":"b"}}"#, "x".repeat(100_000));
    for (gateway, decides) in gateways {
        for arguments in
            [r#"{"path":"a","path":"b"}"#, r#"{"PATH":"b"}"#, r#"{"o":[{"k":1,"\u004b":2}]}"#, &padded]
        {
            let params = format!(r#"{{"name":"s__t","arguments":{arguments}}}"#);
            let call = User::local(&gateway)
                .send(format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#));
            let result: Value =
                serde_json::from_slice(soon(call.outcome()).await.unwrap().result().as_ref()).unwrap();
            assert!(text(&result).contains(if decides { "key" } else { "ran" }), "{result}");
        }
    }
}

#[tokio::test]
async fn no_approval_is_asked_for_arguments_that_it_cannot_show() {
    let url = serve(offering("s", &["drop"])).await;
    let user = User::local(&start(json!({"s": {"url": url}}), json!({"policy": {"ask": ["drop"]}})));
    for arguments in [json!(["users"]), json!(r#"{"table":"users"}"#), json!(1)] {
        let result = user.call("s__drop", arguments).await;
        assert!(text(&result).contains("must be an object"), "{result}");
    }
    assert_eq!(user.call("s__drop", Value::Null).await["resultType"], "input_required");
}

#[tokio::test]
async fn a_server_that_is_shut_to_all_does_not_hold_back_the_warning_of_a_pattern() {
    let url = serve(offering("s", &["read"])).await;
    for policy in [json!({"allow": ["file__*"]}), json!({"deny": [{"servers": "db"}, "file__*"]})] {
        let log = Log::start();
        let servers = json!({"files": {"url": url}, "db": {"url": url}});
        let user = User::local(&start(servers, json!({"policy": policy})));
        for method in ["tools/list", "prompts/list", "resources/list", "tools/list"] {
            user.request(method, json!({})).await;
        }
        assert!(log.text().contains("\"file__*\" matches no tool"), "{policy} {}", log.text());
    }
}

#[tokio::test]
async fn a_pattern_that_matches_nothing_is_logged_once_also_while_a_server_is_down() {
    let url = serve(offering("s", &["delete", "read"])).await;
    for servers in [json!({"s": {"url": url}}), json!({"s": {"url": url}, "down": {"command": "false"}})] {
        let log = Log::start();
        let user = User::local(&start(servers, json!({"policy": {"deny": ["delet", "read"]}})));
        for method in ["tools/list", "prompts/list", "resources/list", "tools/list"] {
            user.request(method, json!({})).await;
        }
        assert_eq!(log.text().matches("matches no").count(), 1, "{}", log.text());
        assert!(log.text().contains("\"delet\" matches no tool"));
    }
}

#[tokio::test]
async fn a_service_in_this_process_sees_the_real_caller() {
    let service = scripted(|request| match request.params().name() {
        None => reply(listing(&["t"])),
        Some(_) => match request.caller().require_scopes(&["admin".into()]) {
            Ok(()) => saying(request.principal().map_or("local", |principal| principal.id())),
            Err(error) => error.into(),
        },
    });
    let gateway = Gateway::start(Config::default().with_service("s", service)).unwrap();
    let mut stranger = User::local(&gateway);
    stranger.caller.remote = true;
    assert_eq!(User::named(&gateway, "ada", &["admin"]).text("s__t").await, "ada");
    assert_eq!(User::local(&gateway).text("s__t").await, "local");
    for user in [User::named(&gateway, "eve", &[]), stranger] {
        assert_eq!(user.text("s__t").await, "This needs the scope admin");
    }
}

struct Login;

impl Credentials for Login {
    fn token(&self) -> CredentialsFuture<'_, Option<String>> {
        Box::pin(async { Ok(Some("mine".into())) })
    }

    fn refused<'a>(&'a self, _: Challenge<'a>) -> CredentialsFuture<'a, bool> {
        Box::pin(async { Ok(false) })
    }
}

#[tokio::test]
async fn a_login_serves_only_the_local_user_unless_it_is_shared() {
    let url = serve(scripted(|request| match request.params().name() {
        Some(_) => saying(request.header("authorization").unwrap_or("none")),
        None => reply(listing(&["t"])),
    }))
    .await;
    let servers = json!({"own": {"url": url, "shared": true}, "lent": {"url": url, "shared": true, "shareLogin": true}});
    let gateway =
        Gateway::start(config(servers, json!({})).with_credentials(|_| Some(Arc::new(Login)))).unwrap();
    let mut stranger = User::local(&gateway);
    stranger.caller.remote = true;
    assert_eq!(User::local(&gateway).text("own__t").await, "Bearer mine");
    for user in [User::named(&gateway, "bob", &[]), stranger] {
        assert_eq!([user.text("own__t").await, user.text("lent__t").await], ["none", "Bearer mine"]);
    }
}

#[tokio::test]
async fn a_gateway_that_is_dropped_lets_go_of_its_credentials() {
    let url = serve(scripted(|request| match request.params().name() {
        Some(_) => saying("done"),
        None => reply(listing(&["t"])),
    }))
    .await;
    let login = Arc::new(Login);
    let kept = Arc::downgrade(&login);
    let config =
        config(json!({"own": {"url": url}}), json!({})).with_credentials(move |_| Some(login.clone()));
    let gateway = Gateway::start(config).unwrap();
    assert_eq!(User::local(&gateway).text("own__t").await, "done");
    gateway.shutdown().await;
    drop(gateway);
    eventually(async || kept.strong_count() == 0).await;
}
