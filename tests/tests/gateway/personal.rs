//! Each caller is itself upstream: its id, its secrets and its exchanged token.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use axum::routing::post;
use mcpwire::auth::secrets::{self, SecretKey, Secrets};
use mcpwire::{Principal, Store};
use mcpwire_gateway::{Audience, Finding, Gateway};
use mcpwire_service::Service;
use serde_json::{Value, json};

use crate::fixtures::{
    ERAS, Log, User, config, eventually, exists, listing, reply, saying, scripted, serve, start, text,
};

/// A server that tells each caller its headers, and has a tool that is named after `X-User`.
fn mirror() -> impl Service {
    scripted(|request| {
        let [user, token] = ["x-user", "authorization"].map(|name| request.header(name).unwrap_or("-"));
        match request.params().name() {
            Some(_) => saying(&format!("{user} {token}")),
            None => reply(listing(&["who", &format!("of_{user}")])),
        }
    })
}

/// A child whose one tool gives its process id and its variable `KEY`, which it also writes to standard error.
fn child(env: Value) -> Value {
    let script = r#"echo "the key is $KEY" >&2; echo "using $KEY"; while read -r line; do
        id=${line#*\"id\":}; id=${id%%[,\}]*}
        case $line in
        *server/discover*) result='"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}' ;;
        *tools/list*) result='"tools":[{"name":"who","inputSchema":{}}]' ;;
        *tools/call*) result="\"content\":[{\"type\":\"text\",\"text\":\"$$ $KEY\"}]" ;;
        *) echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"error\":{\"code\":-32601,\"message\":\"no\"}}"; continue ;;
        esac
        echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":{$result,\"resultType\":\"complete\"}}"
    done"#;
    json!({"command": "sh", "args": ["-c", "eval \"$SCRIPT\""], "env": env, "envFile": env_file(script)})
}

/// Nothing is expanded in an `envFile`.
fn env_file(script: &str) -> std::path::PathBuf {
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("personal-child.env");
    let file = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    std::fs::write(&file, format!("SCRIPT=`\n{script}\n`")).unwrap();
    file.persist(&path).unwrap();
    path
}

async fn with_secrets(servers: Value, settings: Value) -> (Gateway, Store, Secrets) {
    let store = Store::memory();
    let secrets = Secrets::open(&store, SecretKey::new(&"k".repeat(32)).unwrap()).await.unwrap();
    (start(servers, settings).secrets(secrets.clone()), store, secrets)
}

#[tokio::test]
async fn each_caller_has_its_own_headers_and_lists() {
    let headers = json!({"X-User": "${caller:id}", "Authorization": "Bearer ${secret:TOKEN}"});
    for revision in ERAS {
        let entry = json!({"url": serve(mirror()).await, "headers": headers, "shared": true, "protocolVersion": revision.name()});
        let (gateway, store, secrets) = with_secrets(json!({"s": entry}), json!({})).await;
        let [ada, bob] = ["ada", "bob"].map(|name| User::named(&gateway, name, &[]));
        secrets.set("ada", "TOKEN", "one").await.unwrap();
        assert_eq!(ada.text("s__who").await, "ada Bearer one");

        let missing = bob.text("s__who").await;
        assert!(
            missing.contains("mcpwire secrets set TOKEN") && missing.ends_with("Waiting will not help"),
            "{missing}"
        );
        assert!(bob.tools().await.is_empty());
        assert!(
            bob.request("server/discover", json!({})).await["instructions"]
                .to_string()
                .contains("secrets set TOKEN")
        );
        assert!(gateway.is_ready());

        secrets.set("bob", "TOKEN", "two").await.unwrap();
        eventually(async || bob.text("s__who").await == "bob Bearer two").await;
        assert_eq!(
            [ada.tools().await, bob.tools().await],
            [["s__who", "s__of_ada"], ["s__who", "s__of_bob"]]
        );
        secrets.set("ada", "TOKEN", "three").await.unwrap();
        eventually(async || ada.text("s__who").await == "ada Bearer three").await;
        secrets::delete(&store, "ada", "TOKEN").await.unwrap();
        eventually(async || ada.text("s__who").await.contains("is not set")).await;
        assert_eq!(bob.text("s__who").await, "bob Bearer two");

        let mut anonymous = User::local(&gateway);
        anonymous.caller.remote = true;
        assert!(anonymous.text("s__who").await.starts_with("Unknown tool"));
        gateway.shutdown().await;
    }
}

#[tokio::test]
async fn a_value_cannot_add_a_header() {
    let headers = json!({"X-User": "${caller:id}", "Authorization": "${secret:TOKEN}"});
    let servers = json!({"s": {"url": serve(mirror()).await, "headers": headers}});
    let (gateway, _, secrets) = with_secrets(servers, json!({})).await;
    for (id, secret) in [("ada", "a\r\nX-User: root"), ("bob\r\nX-Admin: 1", "b"), ("root ", "c")] {
        secrets.set(id, "TOKEN", secret).await.unwrap();
        let refusal = User::named(&gateway, id, &[]).text("s__who").await;
        assert!(refusal.contains("a header cannot hold") && !refusal.contains("X-"), "{refusal}");
    }
}

#[tokio::test]
async fn each_caller_has_a_child_with_its_own_secret_within_the_places_and_the_log_masks_it() {
    let log = Log::start();
    let servers = json!({"s": child(json!({"KEY": "${secret:KEY}"}))});
    let (gateway, _, secrets) = with_secrets(servers, json!({"maxInstances": 2})).await;
    let [ada, bob, eve] = ["ada", "bob", "eve"].map(|name| User::named(&gateway, name, &[]));
    for name in ["ada", "bob", "eve"] {
        secrets.set(name, "KEY", &format!("s3cret-{name}")).await.unwrap();
    }
    let [first, second] = [ada.text("s__who").await, bob.text("s__who").await];
    assert!(first.ends_with(" s3cret-ada") && second.ends_with(" s3cret-bob"), "{first} {second}");
    assert!(eve.text("s__who").await.contains("(maxInstances); retry in"));

    secrets.set("ada", "KEY", "s3cret-new").await.unwrap();
    eventually(async || !exists(first.split(' ').next().unwrap())).await;
    secrets.set("kim", "KEY", "s3cret-kim").await.unwrap();
    assert!(User::named(&gateway, "kim", &[]).text("s__who").await.contains("(maxInstances)"));
    eventually(async || ada.text("s__who").await.ends_with("s3cret-new")).await;
    assert_eq!(bob.text("s__who").await, second);
    gateway.shutdown().await;
    assert!(log.text().contains(r#"server="s" line="the key is ***""#) && !log.text().contains("s3cret"));
}

#[tokio::test]
async fn secrets_that_a_server_echoes_reach_neither_the_status_nor_the_log() {
    let log = Log::start();
    let echo = |request: &mcpwire_service::Request| -> mcpwire_service::Call {
        let headers = ["authorization", "x-key"].map(|name| request.header(name));
        mcpwire::RpcError::internal(format!("bad {headers:?}")).into()
    };
    let headers = json!({"Authorization": "Bearer ${secret:TOKEN}", "X-Key": "s3cret-of-the-operator"});
    let (gateway, _, secrets) =
        with_secrets(json!({"s": {"url": serve(echo).await, "headers": headers}}), json!({})).await;
    secrets.set("ada", "TOKEN", r#"s3cret"\ada"#).await.unwrap();
    assert!(User::named(&gateway, "ada", &[]).text("s__who").await.starts_with(r#"The server "s""#));
    let seen = gateway.status() + &log.text();
    assert!(seen.contains("***") && !seen.contains("s3cret"), "{seen}");
}

#[tokio::test]
async fn a_refused_credential_is_tried_again_only_for_a_call() {
    let tries = Arc::new(AtomicUsize::new(0));
    let counted = tries.clone();
    let refuse = move |_: &str| (counted.fetch_add(1, Relaxed), None::<Principal>).1;
    let url =
        crate::fixtures::serve_with(mirror(), mcpwire::http::HttpOptions::default().authenticate(refuse))
            .await;
    let entry = json!({"url": url, "headers": {"Authorization": "Bearer ${secret:TOKEN}"}});
    let (gateway, _, secrets) = with_secrets(json!({"s": entry}), json!({})).await;
    secrets.set("ada", "TOKEN", "wrong").await.unwrap();
    let ada = User::named(&gateway, "ada", &[]);
    assert!(ada.text("s__who").await.ends_with("refused access. Waiting will not help"));
    assert!(gateway.is_ready() && gateway.status().contains(r#""state":"failing""#), "{}", gateway.status());
    let pause = || tokio::time::sleep(std::time::Duration::from_secs(1));
    pause().await;
    let so_far = tries.load(Relaxed);
    pause().await;
    assert_eq!(tries.load(Relaxed), so_far);
    eventually(async || (ada.text("s__who").await, tries.load(Relaxed) > so_far).1).await;
}

#[tokio::test]
async fn a_credential_that_is_refused_on_a_live_connection_is_the_last_error() {
    let is_valid = Arc::new(AtomicBool::new(true));
    let seen = is_valid.clone();
    let check = move |token: &str| seen.load(Relaxed).then(|| Principal::new(token, ["a"]));
    let url =
        crate::fixtures::serve_with(mirror(), mcpwire::http::HttpOptions::default().authenticate(check))
            .await;
    let entry = json!({"url": url, "headers": {"Authorization": "Bearer ${caller:id}"}});
    let gateway = start(json!({"s": entry}), json!({}));
    let ada = User::named(&gateway, "ada", &[]);
    assert_eq!(ada.text("s__who").await, "- Bearer ada");
    assert!(gateway.status().contains(r#""lastError":null"#), "{}", gateway.status());
    is_valid.store(false, Relaxed);
    assert!(ada.text("s__who").await.contains("refused access"));
    assert!(
        gateway.is_ready() && gateway.status().contains("credentials (HTTP 401)"),
        "{}",
        gateway.status()
    );
}

#[tokio::test]
async fn a_pattern_is_judged_once_a_caller_has_listed_its_server() {
    let entry = json!({"url": serve(mirror()).await, "headers": {"X-User": "${caller:id}"}});
    let gateway = start(json!({"s": entry}), json!({"policy": {"deny": ["s__typo", "of_ada"]}}));
    gateway.survey(Audience::Authenticated).await;
    let survey = gateway.survey(Audience::Principal(Principal::new("ada", ["a"]))).await;
    assert_eq!(survey.warnings, [r#"the policy's pattern "s__typo" matches no tool"#]);
}

#[tokio::test]
async fn a_survey_finds_a_missing_program_without_a_caller() {
    let env = json!({"KEY": "${secret:KEY}"});
    let gateway =
        start(json!({"a": child(env.clone()), "b": {"command": "mcpwire-missing", "env": env}}), json!({}));
    let survey = gateway.survey(Audience::Authenticated).await;
    assert!(
        matches!(&survey.servers[..], [(_, Finding::NeedsCaller(_)), (_, Finding::Down(why))] if why.contains("mcpwire-missing")),
        "{survey:?}"
    );
    gateway.shutdown().await;
}

#[tokio::test]
async fn a_token_is_exchanged_once_for_each_caller_and_the_caller_s_own_stays_behind() {
    let exchanges = Arc::new(AtomicUsize::new(0));
    let counted = exchanges.clone();
    let issue = async move |form: String| {
        counted.fetch_add(1, Relaxed);
        let (_, subject) =
            url::form_urlencoded::parse(form.as_bytes()).find(|(key, _)| key == "subject_token").unwrap();
        let token = json!({"access_token": subject.replace("own", "exchanged"), "token_type": "Bearer", "expires_in": 3600});
        ([("content-type", "application/json")], token.to_string())
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}/token", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/token", post(issue))).into_future());

    let exchange =
        json!({"tokenEndpoint": endpoint, "clientId": "gateway", "clientSecret": "x", "audience": "s"});
    let gateway = start(json!({"s": {"url": serve(mirror()).await, "tokenExchange": exchange}}), json!({}));
    for name in ["ada", "bob", "ada", "bob"] {
        let mut user = User::local(&gateway);
        user.caller.principal = Some(Principal::new(name, ["a"]).with_token(&format!("own-{name}")));
        assert_eq!(user.text("s__who").await, format!("- Bearer exchanged-{name}"));
    }
    assert_eq!(exchanges.load(Relaxed), 2);
    let refusal = User::named(&gateway, "key:bot:1", &[]).call("s__who", json!({})).await;
    assert!(
        text(&refusal).contains("token") && text(&refusal).ends_with("Waiting will not help"),
        "{refusal}"
    );
}

#[tokio::test]
async fn an_entry_that_could_not_keep_callers_apart_is_refused() {
    let exchange = json!({"issuer": "https://login.example", "clientId": "a", "clientSecret": "b"});
    for (entry, problem) in [
        (json!({"command": "x", "shared": true, "env": {"A": "${caller:id}"}}), "one process for all"),
        (json!({"command": "x", "shared": true, "env": {"A": "x${secret:B}"}}), "one process for all"),
        (json!({"command": "x", "tokenExchange": exchange}), r#"needs a server with a "url""#),
        (
            json!({"url": "http://a", "headers": {"authorization": "a"}, "tokenExchange": exchange}),
            "give either",
        ),
    ] {
        let error = Gateway::start(config(json!({"s": entry}), json!({}))).unwrap_err().to_string();
        assert!(error.contains(problem), "{error}");
    }
}
