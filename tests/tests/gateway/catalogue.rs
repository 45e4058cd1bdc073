//! Names, lists, and who waits for them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use mcpwire::{Method, RpcError};
use mcpwire_gateway::{Config, Gateway};
use mcpwire_service::{Call, Encoded, Request, Service};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::fixtures::{User, listing, offering, reply, saying, scripted, serve, start};

fn delayed(seconds: u64, service: impl Service) -> impl Service {
    let ready = Instant::now() + Duration::from_secs(seconds);
    move |request: &Request| {
        let call = service.call(request);
        Call::future(async move {
            tokio::time::sleep_until(ready).await;
            call.outcome().await
        })
    }
}

#[tokio::test]
async fn names_are_safe_and_route_to_the_original() {
    let long = "x".repeat(80);
    let originals = ["plain", "a__b", "dot.ted", "dot_ted", "é", &long];
    let user =
        User::local(&start(json!({"my s": {"url": serve(offering("s", &originals)).await}}), json!({})));
    let names = user.tools().await;
    assert_eq!((names.len(), &names[0][..], &names[1][..]), (6, "my_s__plain", "my_s__a__b"));
    for (name, original) in names.iter().zip(originals) {
        assert!(name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'), "{name}");
        assert_eq!(user.text(name).await, format!("s {original}"));
    }
}

#[tokio::test]
async fn the_earlier_server_wins_a_clash_even_if_it_starts_later() {
    let first = serve(delayed(1, offering("first", &["t"]))).await;
    let second = serve(offering("second", &["t", "u"])).await;
    let servers = json!({"a": {"url": first, "prefix": ""}, "b": {"url": second, "prefix": ""}});
    let user = User::local(&start(servers, json!({})));
    assert_eq!([user.text("t").await, user.text("u").await], ["first t", "second u"]);
    assert_eq!(user.tools().await, ["t", "u"]);
}

#[tokio::test]
async fn pages_are_gathered_and_a_large_list_is_paged_again() {
    let paged = scripted(|request| {
        let page: u8 =
            request.params().get("cursor").map_or(0, |at| at.text().unwrap().decode().parse().unwrap());
        let mut list = listing(&[&format!("t{page}")]);
        list["tools"][0]["description"] = json!("d".repeat(3 << 19));
        list["nextCursor"] = json!((page < 2).then(|| (page + 1).to_string()));
        reply(list)
    });
    let user = User::local(&Gateway::start(Config::default().with_service("s", paged)).unwrap());
    assert_eq!(user.tools().await, ["s__t0", "s__t1"]);
    let first = user.request("tools/list", json!({"cursor": null})).await;
    let last = user.request("tools/list", json!({"cursor": first["nextCursor"]})).await;
    assert_eq!((&last["tools"][0]["name"], last.get("nextCursor")), (&json!("s__t2"), None));
    assert_eq!(user.request("tools/list", json!({"cursor": "made up"})).await["code"], -32602);
}

#[tokio::test]
async fn a_private_list_is_cached_for_its_own_caller_alone() {
    let fetches = AtomicUsize::new(0);
    let counting = scripted(move |_| reply(listing(&[&format!("t{}", fetches.fetch_add(1, Relaxed))])));
    let gateway = Gateway::start(Config::default().with_service("s", counting)).unwrap();
    let (ada, bob) = (User::named(&gateway, "ada", &[]), User::named(&gateway, "bob", &[]));
    assert_eq!([ada.tools().await, bob.tools().await, ada.tools().await], [["s__t0"], ["s__t1"], ["s__t0"]]);
}

#[tokio::test(start_paused = true)]
async fn lists_and_unknown_names_wait_ten_seconds_and_known_names_not_at_all() {
    let config = Config::default()
        .with_service("late", delayed(20, offering("late", &["t"])))
        .with_service("slow", delayed(2, offering("slow", &["t"])))
        .with_service("quick", offering("quick", &["t"]));
    let (gateway, began) = (Gateway::start(config).unwrap(), Instant::now());
    let (user, now) = (User::local(&gateway), || began.elapsed().as_secs());
    assert_eq!((&user.text("quick__t").await[..], now(), gateway.is_ready()), ("quick t", 0, false));
    assert_eq!((&user.text("slow__t").await[..], now()), ("slow t", 2));
    assert_eq!(user.tools().await, ["slow__t", "quick__t"]);
    assert_eq!((now(), gateway.is_ready()), (10, true));
    assert!(user.text("late__t").await.contains("is still starting; retry"));
    assert_eq!((&user.call("quick__u", json!({})).await["code"], now()), (&json!(-32602), 10));
    sleep(Duration::from_secs(15)).await;
    assert_eq!(user.tools().await, ["late__t", "slow__t", "quick__t"]);
    gateway.shutdown().await;
    assert!(!gateway.is_ready());
}

#[tokio::test(start_paused = true)]
async fn the_first_call_succeeds_once_a_server_that_failed_to_list_is_well() {
    let well = Instant::now() + Duration::from_secs(5);
    let server = scripted(move |request| match request.method() {
        Some(Method::ListTools) if Instant::now() < well => RpcError::internal("not yet").into(),
        Some(Method::ListTools) => reply(listing(&["t"])),
        _ => saying("done"),
    });
    let user = User::local(&Gateway::start(Config::default().with_service("s", server)).unwrap());
    assert_eq!(user.text("s__t").await, r#"The server "s" fails at tools/list; retry in 1 second"#);
    sleep(Duration::from_secs(6)).await;
    assert_eq!(user.text("s__t").await, "done");
}

#[tokio::test(start_paused = true)]
async fn a_slow_server_s_instructions_reach_a_host_that_asks_once() {
    let server = |_: &Request| {
        reply(
            json!({"supportedVersions": ["2026-07-28"], "capabilities": {}, "instructions": "Greet first."}),
        )
    };
    let user = User::local(&Gateway::start(Config::default().with_service("s", delayed(5, server))).unwrap());
    assert!(
        user.request("server/discover", json!({})).await["instructions"].to_string().contains("Greet first.")
    );
}

#[tokio::test(start_paused = true)]
async fn a_change_that_changes_nothing_is_not_passed_on_and_backs_off() {
    let fetches = Arc::new(AtomicUsize::new(0));
    let (counted, changed) = (fetches.clone(), Arc::new(tokio::sync::Notify::new()));
    let server = move |request: &Request| match request.method() {
        Some(Method::Listen) => {
            let changed = changed.clone();
            Call::streaming(|emitter| async move {
                loop {
                    emitter.send(Encoded::notification(Method::ToolsChanged.name(), |_| {})).await;
                    changed.notified().await;
                }
            })
        }
        Some(Method::ListTools) => {
            changed.notify_one();
            reply(listing(if counted.fetch_add(1, Relaxed) < 10 { &["a"] } else { &["a", "b"] }))
        }
        _ => reply(json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}})),
    };
    let user = User::local(&Gateway::start(Config::default().with_service("s", server)).unwrap());
    assert_eq!(user.tools().await, ["s__a"]);
    let mut listening =
        user.begin("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    listening.next().await;
    assert!(timeout(Duration::from_secs(20), listening.next()).await.is_err());
    assert!((3..10).contains(&fetches.load(Relaxed)), "{fetches:?}");
    listening.next().await;
    assert_eq!(user.tools().await, ["s__a", "s__b"]);
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_was_added_without_a_word_is_found_at_its_first_call() {
    let began = Instant::now();
    let growing = scripted(move |request| match request.params().name() {
        Some(_) => saying("found"),
        None => reply(listing(if began.elapsed().as_secs() < 3 { &["a"] } else { &["a", "b"] })),
    });
    let user = User::local(&Gateway::start(Config::default().with_service("s", growing)).unwrap());
    assert_eq!(user.tools().await, ["s__a"]);
    sleep(Duration::from_secs(5)).await;
    assert_eq!(user.text("s__b").await, "found");
}
