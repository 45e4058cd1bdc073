//! Which revision a request is served under, and what a client must have declared.

use mcpwire_core::protocol::{
    Admission, Capability, Connection, ErrorCode, Method, Revision, RpcError, meta,
};
use serde_json::{Value, json};

use crate::with_request;

const LEGACY: &[Revision] = Revision::ALL.split_at(4).0;

fn admit(connection: Connection, method: &str, params: &Value) -> Result<Admission, ErrorCode> {
    with_request(method, params, |request| connection.admit(request)).map_err(|error| error.code())
}

fn under(version: impl Into<Value>) -> Value {
    json!({"_meta": {meta::PROTOCOL_VERSION: version.into(), meta::CLIENT_CAPABILITIES: {}}})
}

#[test]
fn a_stateless_request_is_served_with_or_without_a_handshake() {
    for connection in LEGACY.iter().copied().map(Connection::agreed).chain([Connection::default()]) {
        assert_eq!(admit(connection, "tools/list", &under("2026-07-28")), Ok(Admission::Stateless));
    }
}

#[test]
fn the_handshake_takes_a_legacy_offer_and_counters_any_other() {
    let offer =
        |version: Value| admit(Connection::default(), "initialize", &json!({"protocolVersion": version}));
    for &revision in LEGACY {
        assert_eq!(offer(revision.name().into()), Ok(Admission::Handshake(revision)));
    }
    for other in ["2026-07-28", "1999-01-01"] {
        assert_eq!(offer(other.into()), Ok(Admission::Handshake(Revision::V2025_11_25)));
    }
    assert_eq!(offer(1.into()), Err(ErrorCode::INVALID_PARAMS));
}

#[test]
fn before_the_handshake_only_a_ping_is_served_as_legacy() {
    for params in [json!({}), under("2025-11-25")] {
        assert_eq!(
            admit(Connection::default(), "ping", &params),
            Ok(Admission::Legacy(Revision::V2025_11_25))
        );
        assert_eq!(admit(Connection::default(), "tools/list", &params), Err(ErrorCode::INVALID_PARAMS));
    }
}

#[test]
fn each_era_has_its_own_methods() {
    for (method, legacy, stateless) in [
        ("tools/call", true, true),
        ("completion/complete", true, true),
        ("acme/sum", true, true),
        ("ping", true, false),
        ("logging/setLevel", true, false),
        ("resources/subscribe", true, false),
        ("server/discover", false, true),
        ("subscriptions/listen", false, true),
        ("roots/list", false, false),
        ("notifications/cancelled", false, false),
    ] {
        let expected =
            |served: bool, admission| served.then_some(admission).ok_or(ErrorCode::METHOD_NOT_FOUND);
        for &revision in LEGACY {
            let admitted = admit(Connection::agreed(revision), method, &json!({}));
            assert_eq!(admitted, expected(legacy, Admission::Legacy(revision)), "{method}");
        }
        let admitted = admit(Connection::default(), method, &under("2026-07-28"));
        assert_eq!(admitted, expected(stateless, Admission::Stateless), "{method}");
    }
}

#[test]
fn an_unknown_version_is_refused_with_the_supported_ones() {
    let refusal = with_request("tools/list", &under("2099"), |request| Connection::default().admit(request));
    let error = refusal.unwrap_err();
    assert_eq!(error.code(), ErrorCode(-32022));
    let supported = ["2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
    assert_eq!(
        error.data().unwrap().as_str(),
        json!({"supported": supported, "requested": "2099"}).to_string()
    );
}

#[test]
fn malformed_meta_is_refused_by_its_key() {
    for (key, value) in [
        (meta::PROTOCOL_VERSION, json!(2026)),
        (meta::CLIENT_CAPABILITIES, json!(null)),
        (meta::CLIENT_CAPABILITIES, json!([])),
        (meta::LOG_LEVEL, json!("loud")),
    ] {
        let mut params = under("2026-07-28");
        params["_meta"][key] = value;
        let error =
            with_request("tools/list", &params, |request| Connection::default().admit(request)).unwrap_err();
        assert!(error.code() == ErrorCode::INVALID_PARAMS && error.message().contains(key), "{error}");
    }
}

#[test]
fn only_2025_03_26_has_batches() {
    assert_eq!(Connection::default().admit_batch().unwrap_err().code(), ErrorCode::INVALID_REQUEST);
    for &revision in LEGACY {
        assert_eq!(Connection::agreed(revision).admit_batch().is_ok(), revision == Revision::V2025_03_26);
    }
}

#[test]
fn an_input_request_needs_the_capability_for_what_it_uses() {
    for (method, params, needed) in [
        (Method::Elicit, "{}", Some(Capability::FormElicitation)),
        (Method::Elicit, r#"{"mode":"url"}"#, Some(Capability::UrlElicitation)),
        (Method::CreateMessage, r#"{"tools":null,"toolChoice":null}"#, Some(Capability::Sampling)),
        (Method::CreateMessage, r#"{"tools":[]}"#, Some(Capability::SamplingWithTools)),
        (Method::ListRoots, "{}", Some(Capability::Roots)),
        (Method::Ping, "{}", None),
    ] {
        assert_eq!(Capability::needed_by(method, crate::json(params)), needed, "{params}");
    }
}

#[test]
fn a_capability_is_declared_by_what_its_refusal_asks_for_and_by_little_else() {
    use Capability::*;
    let all = [FormElicitation, UrlElicitation, Sampling, SamplingWithTools, Roots];
    for needed in all {
        let error = RpcError::missing_capability(needed);
        assert!(needed.is_declared_in(error.data().unwrap().get("requiredCapabilities").unwrap()));
    }
    for (declared, expected) in [
        (r#"{"roots":null}"#, &[][..]),
        (r#"{"elicitation":{},"sampling":{}}"#, &[FormElicitation, Sampling]),
        (r#"{"elicitation":{"url":{}}}"#, &[UrlElicitation]),
    ] {
        let found: Vec<_> = all.into_iter().filter(|one| one.is_declared_in(crate::json(declared))).collect();
        assert_eq!(found, expected);
    }
}
