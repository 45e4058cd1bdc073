//! A store that is restarted, unreachable or full: access fails closed, and no acknowledged write is lost.

use std::process::Stdio;

use mcpwire::Store;
use mcpwire::auth::keys::{Grant, Keys};
use mcpwire::auth::server::Access;
use mcpwire::service::store::StoreError;
use mcpwire::service::store::{Change, Heard};
use mcpwire::service::{Authenticate, Denial};
use mcpwire_gateway::{Config, Gateway};
use mcpwire_tests::places::ValkeyServer;
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Command;

use crate::{Ear, eventually, message, put, value};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs valkey-server or redis-server"]
async fn a_server_that_is_killed_amid_writes_keeps_those_that_it_acknowledged() {
    let mut server = ValkeyServer::start();
    let (store, other) = (open(&server).await, open(&server).await);
    let (access, key) = guarded(&store).await;
    let mut ear = Ear::on(&other, "news");
    for round in 0..mcpwire_tests::scaled(2, 20) {
        let writing = tokio::spawn(write_until_refused(store.scoped(&round.to_string()), "kept".into()));
        eventually(async || value(&store.scoped(&round.to_string()), "20").await.is_some()).await;
        server.kill();
        let acknowledged = writing.await.unwrap();
        eventually(async || verdict(&access, &key).await == Err(Denial::Unavailable)).await;

        server.start_again();
        eventually(async || verdict(&access, &key).await.is_ok()).await;
        assert_eq!(ear.next().await, Heard::Missed);
        assert_all_there(&other.scoped(&round.to_string()), acknowledged).await;
        store.deliver("news", b"back").await.unwrap();
        assert_eq!(ear.next().await, message("back"));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs valkey-server or redis-server"]
async fn a_gateway_is_not_ready_while_its_store_is_gone() {
    let mut server = ValkeyServer::start();
    let config =
        Config::parse(r#"{"mcpServers": {}}"#).unwrap().with_service("s", mcpwire::Server::new("s", "1"));
    let gateway = Gateway::start(config).unwrap().store(open(&server).await);
    eventually(async || gateway.is_ready()).await;
    server.kill();
    eventually(async || gateway.readiness().is_err_and(|why| why.contains("the store"))).await;
    server.start_again();
    eventually(async || gateway.is_ready()).await;
}

#[tokio::test]
#[ignore = "needs valkey-server or redis-server"]
async fn a_server_that_hangs_fails_requests_and_is_used_again_when_it_wakes() {
    let server = ValkeyServer::start();
    let (store, process) = (open(&server).await, Pid::from_raw(server.id() as i32).unwrap());
    let (access, key) = guarded(&store).await;
    kill_process(process, Signal::STOP).unwrap();
    assert!(store.read("any").await.unwrap_err().to_string().contains("does not answer"));
    assert_eq!(verdict(&access, &key).await, Err(Denial::Unavailable));
    kill_process(process, Signal::CONT).unwrap();
    eventually(async || verdict(&access, &key).await.is_ok()).await;
}

#[tokio::test]
#[ignore = "needs valkey-server or redis-server"]
async fn a_full_server_refuses_writes_and_still_revokes() {
    let server = ValkeyServer::start();
    let store = open(&server).await;
    let (access, key) = guarded(&store).await;
    server.command("CONFIG SET maxmemory 8mb");
    let acknowledged = write_until_refused(store.clone(), "x".repeat(100_000)).await;
    assert!((10..100).contains(&acknowledged), "{acknowledged}");
    server.command("CONFIG SET maxmemory 1mb");
    assert!(store.commit(vec![put("more", "1")]).await.unwrap_err().to_string().contains("OOM"));
    assert_all_there(&open(&server).await, acknowledged).await;
    assert_eq!(verdict(&access, &key).await, Ok(()));
    Keys::new(store.clone()).revoke("ada").await.unwrap();
    eventually(async || verdict(&access, &key).await == Err(Denial::InvalidToken)).await;
    assert!(store.commit(vec![Change::delete("0")]).await.unwrap());
}

#[tokio::test]
#[ignore = "needs valkey-server or redis-server"]
async fn a_server_that_comes_back_empty_admits_nobody() {
    let server = ValkeyServer::start();
    let (access, key) = guarded(&open(&server).await).await;
    server.command("FLUSHALL");
    Keys::new(open(&server).await).create("bob", Grant::default()).await.unwrap();
    eventually(async || verdict(&access, &key).await == Err(Denial::InvalidToken)).await;
}

#[tokio::test]
async fn a_full_disk_refuses_writes_and_keeps_the_earlier_ones() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    let filler = Command::new("sh")
        .args(["-c", r#"trap '' XFSZ; ulimit -f 4096; exec "$@""#, "sh", env!("CARGO_BIN_EXE_store-filler")])
        .arg(&path)
        .stdin(Stdio::null())
        .output();
    let acknowledged = String::from_utf8(filler.await.unwrap().stdout).unwrap().lines().count();
    assert!((5..100).contains(&acknowledged), "{acknowledged}");
    assert_all_there(&mcpwire::store::open(&path).await.unwrap(), acknowledged).await;
}

#[tokio::test]
#[ignore = "needs valkey-server or redis-server"]
async fn a_refusal_names_the_cause_and_never_the_password() {
    let server = ValkeyServer::start();
    server.command("SET mcpwire:format 99");
    assert!(matches!(
        mcpwire::store::open(server.url()).await,
        Err(StoreError::NewerFormat { found: 99, .. })
    ));
    assert!(server.command("DBSIZE").starts_with(":1\r\n"));

    server.command("DEL mcpwire:format\r\nCONFIG SET requirepass right");
    assert!(mcpwire::store::open(server.url() + "?pass=right").await.is_ok());
    let places = [
        (server.url() + "?pass=hunter2", "password"),
        ("postgres://ada:hunter2@localhost/db".into(), "redis://HOST:PORT"),
        ("localhost:6379".into(), "redis://HOST:PORT"),
        ("redis://:hunter2@localhost/first".into(), "database"),
        ("redis://:hunter2@a/b#c@localhost".into(), "percent-encode"),
    ];
    for (place, words) in places {
        let error = mcpwire::store::open(place).await.unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
    }
}

async fn open(server: &ValkeyServer) -> Store {
    mcpwire::store::open(server.url()).await.unwrap()
}

/// A guard, and the key `ada` that it admits.
async fn guarded(store: &Store) -> (Access, String) {
    let keys = Keys::new(store.clone());
    let key = keys.create("ada", Grant::default()).await.unwrap().expose().to_owned();
    (Access::default().keys(keys).await.unwrap(), key)
}

async fn verdict(access: &Access, key: &str) -> Result<(), Denial> {
    access.authenticate(key).verdict().await.map(drop)
}

/// Writes under the keys 0, 1, 2 and so on, and gives the number of writes that were acknowledged.
async fn write_until_refused(store: Store, text: String) -> usize {
    let mut written = 0;
    while store.commit(vec![put(&written.to_string(), &text)]).await.is_ok() {
        written += 1;
        assert!(written * text.len() < 100 << 20, "the store refuses nothing");
    }
    written
}

async fn assert_all_there(store: &Store, count: usize) {
    let keys: Vec<_> = (0..count).map(|number| number.to_string()).collect();
    assert_eq!(store.read_many(&keys).await.unwrap().iter().flatten().count(), count);
}
