//! A small call, from its bytes to those of its reply, allocates once at most. A client's call and a relayed
//! one have budgets too, which cover the server in the same thread.

use bytes::Bytes;
use mcpwire::Client;
use mcpwire::prelude::*;
use mcpwire_core::Frame;
use mcpwire_gateway::{Config, Gateway};
use mcpwire_service::driver::{Driver, Output, Session, SessionKind};
use mcpwire_service::{Caller, Limits, Request, Service};
use mcpwire_tests::messages::{call, initialize, legacy, text, tool};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

#[tool(inline)]
fn prefix(text: &str, #[schemars(range(max = 100))] length: usize) -> &str {
    &text[..length]
}

#[test]
fn a_modern_call_allocates_at_most_once() {
    assert_allocates_at_most_once(None, &call(1, "prefix", json!({"text": "hello", "length": 4})));
}

#[test]
fn a_legacy_call_allocates_at_most_once() {
    let request = legacy(1, "tools/call", tool("prefix", json!({"text": "hello", "length": 4})));
    for revision in mcpwire_tests::messages::LEGACY {
        assert_allocates_at_most_once(Some(&initialize(revision, &json!({}))), &request);
    }
}

#[test]
fn a_clients_call_stays_within_its_budget() {
    let runtime = runtime();
    let client = runtime.block_on(Client::in_process(server())).unwrap();
    let arguments = json!({"text": "hello", "length": 4});
    let each = allocations_each(&runtime, async || {
        let result = client.call_tool("prefix", &arguments).await.unwrap();
        assert_eq!(result.content[0].as_text(), Some("hell"));
    });
    assert!(each <= 23, "{each}");
}

#[test]
fn a_relayed_call_stays_within_its_budget() {
    let runtime = runtime();
    let config = Config::parse(r#"{"mcpServers":{}}"#).unwrap().with_service("up", server());
    let gateway = runtime.block_on(async { Gateway::start(config) }).unwrap();
    let bytes = Bytes::from(call(1, "up__prefix", json!({"text": "hello", "length": 4})).to_string());
    let each = allocations_each(&runtime, async || {
        let request = Request::from_frame(Frame::parse(bytes.clone()).unwrap(), Caller::default()).unwrap();
        let reply = gateway.call(&request).outcome().await.unwrap();
        assert!(str::from_utf8(reply.result().as_ref()).unwrap().contains(r#""text":"hell""#));
    });
    assert!(each <= 10, "{each}");
}

/// One thread, because the counter sees no other.
fn runtime() -> Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

/// The mean over many warm calls, since queues allocate now and then.
fn allocations_each(runtime: &Runtime, call: impl AsyncFn()) -> u64 {
    const CALLS: u64 = 100;
    let calls = || {
        runtime.block_on(async {
            for _ in 0..CALLS {
                call().await;
            }
        })
    };
    calls();
    allocation_counter::measure(calls).count_total / CALLS
}

fn server() -> Server {
    Server::new("counted", "1").tool(prefix)
}

fn assert_allocates_at_most_once(handshake: Option<&Value>, request: &Value) {
    let driver = Driver::new(server(), Limits::default());
    let (session, mut out) = (Session::new(driver, SessionKind::Stream), Output::default());
    let mut receive = |bytes: Bytes| {
        out.clear();
        session.receive(Frame::parse(bytes).unwrap(), Caller::default(), &mut out);
    };
    if let Some(handshake) = handshake {
        receive(handshake.to_string().into());
    }
    let request = Bytes::from(request.to_string());
    receive(request.clone());

    let counted = allocation_counter::measure(|| receive(request.clone()));
    assert_eq!(text(&serde_json::from_slice(out.contiguous().unwrap()).unwrap()), "hell");
    assert!(counted.count_total <= 1, "{counted:?}");
}
