//! The audit log, metrics, readiness and reloading.

use mcpwire::service::Call;
use mcpwire_gateway::{Config, Gateway};
use serde_json::{Value, json};

use crate::fixtures::{User, config, eventually, exists, metric, offering, puppet, scripted, start, text};

#[tokio::test]
async fn each_call_is_logged_and_counted_once() {
    for with_arguments in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("audit.jsonl");
        let settings = json!({"auditLog": log, "auditArguments": with_arguments, "policy": {"deny": "env"}});
        let gateway = start(json!({"p": puppet(json!({}))}), settings);
        let ada = User::named(&gateway, "ada\nlovelace", &[]);
        for tool in ["p__echo", "p__env", "made\nup"] {
            ada.call(tool, json!({"text": "s3cret"})).await;
        }
        ada.request("resources/read", json!({"uri": "db://me:passw0rd@host/a?key=s3cret"})).await;
        let running = ada.hang().await;
        running.abort();
        running.await.unwrap_err();
        gateway.shutdown().await;

        let written = std::fs::read_to_string(log).unwrap();
        let lines: Vec<Value> = written.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let lines: Vec<_> = lines.iter().filter(|line| line["event"] == "end").collect();
        let outcomes: Vec<_> = lines.iter().map(|line| &line["outcome"]).collect();
        assert_eq!(outcomes, ["ok", "denied", "invalid", "invalid", "ok", "cancelled"]);
        assert_eq!(
            ["principal", "name", "server"].map(|key| &lines[0][key]),
            ["ada\nlovelace", "p__echo", "p"]
        );
        assert!(lines[0]["durationMs"].as_f64().unwrap() > 0.0);
        assert_eq!((written.contains("s3cret"), written.contains("passw0rd")), (with_arguments, false));

        assert_eq!(
            metric(&gateway, r#"calls_total{server="p",method="tools/call",outcome="ok",tool="echo"}"#),
            1
        );
        assert_eq!(
            metric(&gateway, r#"calls_total{server="",method="tools/call",outcome="invalid",tool=""}"#),
            1
        );
        assert!(["ada", "made"].iter().all(|word| !gateway.metrics().contains(word)));
        assert_eq!(metric(&gateway, r#"upstream_instances{server="p"}"#), 0);
        assert!(
            !gateway
                .metrics()
                .lines()
                .any(|line| line.contains("_upstream_") && line.contains(r#"server="""#))
        );
    }
}

#[tokio::test]
async fn it_is_ready_once_each_server_has_answered_or_failed() {
    let gateway = start(json!({"p": puppet(json!({})), "broken": {"command": "false"}}), json!({}));
    gateway.warm_up();
    assert!(!gateway.is_ready());
    eventually(async || gateway.is_ready()).await;
    assert_eq!(metric(&gateway, r#"upstream_instances{server="p"}"#), 1);
    gateway.shutdown().await;
}

#[tokio::test(start_paused = true)]
async fn requests_that_wait_for_a_first_list_follow_a_reload() {
    let silent = scripted(|_| Call::future(std::future::pending()));
    let gateway = Gateway::start(Config::default().with_service("s", silent)).unwrap();
    let (user, began) = (User::local(&gateway), tokio::time::Instant::now());
    let reload =
        async { gateway.reload(Config::default().with_service("s", offering("new", &["a"]))).unwrap() };
    let (called, listed, ()) = tokio::join!(biased; user.text("s__a"), user.tools(), reload);
    assert!(called.contains("new"), "{called}");
    assert_eq!(listed, ["s__a"]);
    assert_eq!(began.elapsed().as_secs(), 0);
}

#[tokio::test]
async fn a_reload_keeps_what_is_unchanged_and_drops_no_call() {
    let servers = |version: u8| {
        let changed = puppet(json!({"env": {"VERSION": version}}));
        json!({"same": puppet(json!({})), "p": changed, "q": changed})
    };
    let gateway = start(servers(1), json!({}));
    let user = User::local(&gateway);
    let [same, p, q] = [user.text("same__pid").await, user.text("p__pid").await, user.text("q__pid").await];
    let asked = user.call("q__ask", json!({})).await;
    user.text("p__doze").await;

    let reload = async {
        gateway.reload(config(servers(2), json!({"policy": {"deny": "env"}}))).unwrap();
        assert_ne!(user.text("p__pid").await, p);
    };
    let (running, ()) = tokio::join!(biased; user.text("p__pid"), reload);
    assert_eq!(running, p);
    assert_eq!(text(&user.answer("q__ask", json!({}), &asked, json!({"action": "accept"})).await), q);
    assert_eq!(user.text("same__pid").await, same);
    eventually(async || !exists(&p) && !exists(&q)).await;

    gateway.reload(config(json!({}), json!({"policy": {"dney": []}}))).unwrap_err();
    assert_eq!(user.text("same__pid").await, same);
    assert!(user.text("same__env").await.starts_with("Unknown tool"));
    gateway.shutdown().await;
}
