//! Around handlers: middleware, trace context and spans.

use std::sync::{Arc, Mutex};

use mcpwire::RpcError;
use mcpwire::prelude::*;
use mcpwire_service::Service;
use mcpwire_tests::messages::*;
use mcpwire_tests::peer::Peer;
use serde_json::json;

use crate::fixture::server;

pub(crate) const TRACEPARENT: &str = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01";

#[tool]
pub(crate) fn trace(context: &Context) -> String {
    context
        .trace_context()
        .map_or("none".into(), |trace| format!("{} {:?}", trace.traceparent, trace.baggage))
}

#[tokio::test]
async fn middleware_nests_in_the_order_of_adding() {
    let order = Arc::new(Mutex::new(String::new()));
    let server = [('(', ')'), ('[', ']')].into_iter().fold(server(), |server, (open, close)| {
        let order = order.clone();
        server.middleware(move |request, next| {
            let order = order.clone();
            order.lock().unwrap().push(open);
            next.call(request).map(move |outcome| outcome.inspect(|_| order.lock().unwrap().push(close)))
        })
    });
    assert_eq!(text(&Peer::new(server).call("sleep", r#"{"ms":1}"#).await), "1");
    assert_eq!(*order.lock().unwrap(), "([])");
}

#[tokio::test]
async fn middleware_refuses_rewrites_or_panics_alike_in_both_eras() {
    let server = server().middleware(|request, next| match request.params().name() {
        Some(name) if name == "add" => RpcError::invalid_params("switched off").into(),
        Some(name) if name == "sleep" => panic!("in middleware"),
        Some(_) => {
            next.call(&request.with_params(&["name"], |params| _ = params.string("name", "echo")).unwrap())
        }
        None => next.call(request),
    });
    for revision in ERAS {
        let mut peer = Peer::under(revision, server.clone()).await;
        assert_error(&peer.call("add", "{}").await, -32602, "switched off");
        assert_error(&peer.call("sleep", "{}").await, -32603, "panicked");
        assert_eq!(text(&peer.call("alias", r#"{"text":"hi"}"#).await), "hi");
    }
}

#[tokio::test]
async fn only_a_well_formed_trace_context_is_passed_on() {
    let mut peer = Peer::new(server().tool(trace));
    for (meta, expected) in [
        (json!({"traceparent": TRACEPARENT, "baggage": "k=v"}), format!(r#"{TRACEPARENT} Some("k=v")"#)),
        (json!({"traceparent": TRACEPARENT, "baggage": "k=v\r\nx: y"}), format!("{TRACEPARENT} None")),
        (json!({"traceparent": TRACEPARENT.replace("0123456789abcdef", &"0".repeat(16))}), "none".into()),
        (json!({}), "none".into()),
    ] {
        assert_eq!(text(&peer.ask("tools/call", json!({"name": "trace", "_meta": meta})).await), expected);
    }
}

#[tokio::test]
async fn a_handlers_events_are_in_the_span_of_its_request() {
    #[tool]
    async fn noted() {
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        tracing::info!("after waiting");
    }
    let log = tempfile::NamedTempFile::new().unwrap();
    // With one subscriber only, `tracing` would let another test's thread decide that the span is unwanted.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let subscriber = tracing_subscriber::fmt().with_ansi(false).with_writer(log.reopen().unwrap()).finish();
    let _default = tracing::subscriber::set_default(subscriber);
    Peer::new(server().tool(noted)).call("noted", "{}").await;

    let log = std::fs::read_to_string(log).unwrap();
    let line = log.lines().find(|line| line.ends_with("after waiting")).unwrap();
    assert!(["request{", "tools/call", "noted", MODERN].iter().all(|part| line.contains(part)), "{line}");
}
