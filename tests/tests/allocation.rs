//! A small call, from its bytes to those of its reply, allocates once at most.

use bytes::Bytes;
use mcpwire::prelude::*;
use mcpwire_core::Frame;
use mcpwire_service::driver::{Driver, Output, Session, SessionKind};
use mcpwire_service::{Caller, Limits};
use mcpwire_tests::messages::{call, initialize, legacy, text, tool};
use serde_json::{Value, json};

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

fn assert_allocates_at_most_once(handshake: Option<&Value>, request: &Value) {
    let driver = Driver::new(Server::new("counted", "1").tool(prefix), Limits::default());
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
