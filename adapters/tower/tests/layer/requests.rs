//! What passes, and what is refused.

use mcpwire_tower::{Call, RpcError};
use serde_json::json;

use super::*;

const NAMED: &[(&str, &str)] = &[("mcp-method", "tools/call"), ("mcp-name", "echo")];
const SIZES: [usize; 5] = [1, 2, 7, 64, 1 << 20];

fn denying(name: &'static str) -> InspectLayer {
    InspectLayer::new().allow(move |call, _| {
        if call.name() == Some(name) { Err(RpcError::invalid_params("No")) } else { Ok(()) }
    })
}

#[track_caller]
fn assert_passes(exchange: Exchange, text: &str) -> Call {
    assert_eq!(exchange.status, 200, "{}", exchange.answer);
    let Received { mut head, body, has_ended } = exchange.upstream.unwrap();
    assert_eq!((str::from_utf8(&body).unwrap(), has_ended), (text, true));
    head.extensions.remove().unwrap()
}

/// The inner service must have seen neither the end of the body nor a whole JSON value.
#[track_caller]
fn assert_refused(exchange: &Exchange, status: u16, code: i64) {
    assert_eq!(
        (exchange.status, &exchange.answer["error"]["code"]),
        (status, &json!(code)),
        "{}",
        exchange.answer
    );
    if let Some(Received { body, has_ended, .. }) = &exchange.upstream {
        let first = serde_json::Deserializer::from_slice(body).into_iter::<Value>().next();
        assert!(!has_ended && !matches!(first, Some(Ok(_))), "{}", String::from_utf8_lossy(body));
    }
}

#[test]
fn a_call_passes_unchanged_however_it_is_cut_and_wherever_its_name_is() {
    let sorted = r#"{"id":7,"params":{"arguments":{"name":"x"},"name":"\u0065cho"},"method":"tools/call","jsonrpc":"2.0"}"#;
    for text in [CALL, sorted, &format!(" {CALL} \r\n")] {
        for (headers, size) in
            [NAMED, &NAMED[..1], &NAMED[1..], &[]].into_iter().flat_map(|h| SIZES.map(|s| (h, s)))
        {
            let call = assert_passes(exchange(&denying("x"), post(headers, text, size)), text);
            assert_eq!((call.method(), call.name()), (Some("tools/call"), Some("echo")));
        }
    }
}

#[test]
fn the_call_has_the_revision_of_the_header_or_the_offer() {
    let offer = r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}"#;
    for (headers, text, revision) in [
        (&[][..], offer, Some("2025-06-18")),
        (&[("mcp-protocol-version", "2025-11-25")], CALL, Some("2025-11-25")),
        (&[], CALL, None),
    ] {
        assert_eq!(
            assert_passes(exchange(&InspectLayer::new(), post(headers, text, 1)), text).revision(),
            revision
        );
    }
}

#[test]
fn a_name_in_base64_is_decoded_for_the_rule() {
    let headers = [NAMED[0], ("mcp-name", "=?base64?ZWNobw==?=")];
    assert_refused(&exchange(&denying("echo"), post(&headers, CALL, 1)), 200, -32602);
}

#[test]
fn no_bad_message_arrives_whole() {
    let open = &CALL[..CALL.len() - 2];
    for (headers, text, code) in [
        (NAMED, CALL.replace("echo", "delete"), -32020),
        (NAMED, CALL.replace("tools/call", "prompts/get"), -32020),
        (NAMED, RESULT.to_owned(), -32020),
        (&[], format!(r#"{open},"name":"delete"}}}}"#), -32600),
        (&[], format!(r#"{open},"Name":"delete"}}}}"#), -32600),
        (&[], format!(r#"{open}}},"method":"ping"}}"#), -32600),
        (&[], r#"{"jsonrpc":"2.0","id":1,"result":{},"method":"tools/call"}"#.to_owned(), -32600),
        (&[], format!("{CALL}  {CALL}"), -32700),
        (&[], open.to_owned(), -32700),
        (&[], String::new(), -32700),
        (NAMED, r#""text""#.to_owned(), -32600),
        (&[], format!("[{CALL}]"), -32600),
    ] {
        for size in SIZES {
            assert_refused(&exchange(&InspectLayer::new(), post(headers, &text, size)), 400, code);
        }
    }
}

#[test]
fn a_cut_message_does_not_fill_its_declared_length() {
    let text = &CALL[..CALL.len() - 1];
    let refused =
        exchange(&InspectLayer::new(), post(&[("content-length", &text.len().to_string())], text, 8));
    assert_refused(&refused, 400, -32700);
    assert!(refused.upstream.unwrap().body.len() < text.len());
}

#[test]
fn headers_that_could_hide_a_call_are_refused_at_once() {
    for (headers, status, code) in [
        (&[("content-encoding", "gzip")][..], 415, -32600),
        (&[("content-encoding", "identity"), ("content-encoding", "br")], 415, -32600),
        (&[("content-type", "application/json; Charset=\"UTF-7\"")], 415, -32600),
        (&[("mcp-name", "echo"), ("mcp-name", "delete")], 400, -32020),
        (&[("mcp-name", "=?base64?!?=")], 400, -32020),
        (&[("content-length", "33554433")], 413, -32600),
    ] {
        let refused = exchange(&InspectLayer::new(), post(headers, CALL, 1));
        assert_refused(&refused, status, code);
        assert!(refused.upstream.is_none());
    }
    let harmless =
        [("content-encoding", "Identity"), ("content-type", "application/json;charset=\"UTF-8\"; v=1")];
    assert_passes(exchange(&InspectLayer::new(), post(&harmless, CALL, 9)), CALL);
}

#[test]
fn a_rule_answers_with_the_id_even_if_that_comes_last() {
    let text =
        r#"{"method":"tools/call","params":{"name":"echo","arguments":{}},"jsonrpc":"2.0","id":"last"}"#;
    for (headers, size) in [(NAMED, 1), (&[], 1), (&[], 1000)] {
        let refused = exchange(&denying("echo"), post(headers, text, size));
        assert_eq!(
            refused.answer,
            json!({"jsonrpc": "2.0", "id": "last", "error": {"code": -32602, "message": "No"}})
        );
        assert!(refused.status == 200 && refused.upstream.is_none());
    }
}

#[test]
fn a_call_without_an_id_does_not_escape_the_rule() {
    assert_refused(&exchange(&denying("echo"), post(&[], &CALL.replace(r#""id":7,"#, ""), 3)), 403, -32602);
}

#[test]
fn a_second_rule_does_not_replace_the_first() {
    let layer = denying("echo").allow(|_, _| Ok(()));
    assert_refused(&exchange(&layer, post(&[], CALL, 9)), 200, -32602);
}

#[test]
fn other_http_methods_meet_the_rule_and_may_have_no_body() {
    let layer = InspectLayer::new().allow(|_, request| match request.headers.contains_key("x-key") {
        true => Ok(()),
        false => Err(RpcError::invalid_request("No key")),
    });
    let headers = [("x-key", "1"), ("upgrade", "websocket"), NAMED[0], NAMED[1]];
    for method in ["GET", "DELETE", "OPTIONS", "PUT", "post"] {
        let passed = exchange(&layer, request(method, &headers, Chunks::of([])));
        assert!(!passed.upstream.as_ref().unwrap().head.headers.contains_key("upgrade"));
        assert_eq!(assert_passes(passed, ""), Call::default());
        assert_refused(&exchange(&layer, request(method, &[], Chunks::of([]))), 403, -32600);

        let refused = exchange(&layer, request(method, &headers, Chunks::of([Bytes::new(), CALL.into()])));
        assert_refused(&refused, 400, -32600);
        assert!(refused.upstream.is_none());
    }
    assert_refused(&exchange(&layer, request("CONNECT", &headers, Chunks::of([]))), 400, -32600);
}

#[test]
fn each_message_of_an_allowed_batch_meets_the_rule() {
    let text = format!("[{CALL},{}]", CALL.replace("echo", "delete"));
    for size in SIZES {
        let call = assert_passes(exchange(&denying("x").batches(true), post(&[], &text, size)), &text);
        assert!(call.is_batch() && call.method().is_none() && call.name().is_none());
        let refused = exchange(&denying("delete").batches(true), post(&[], &text, size));
        assert_refused(&refused, 403, -32602);
        assert!(refused.answer["id"].is_null(), "{}", refused.answer);
    }
}

#[test]
fn each_limit_names_itself() {
    let padding = "x".repeat(1000);
    let late = format!(
        r#"{{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{{"arguments":{{"a":"{padding}"}},"name":"echo"}}}}"#
    );
    let short_sighted = InspectLayer::new().max_lookahead(500);
    for (layer, text, cause) in [
        (&short_sighted, &late, "max_lookahead"),
        (&InspectLayer::new().max_message(500), &late, "max_message"),
        (&InspectLayer::new(), &format!("{CALL}{}", " ".repeat(4097)), "follow the message"),
    ] {
        let refused = exchange(layer, post(&[], text, 100));
        assert_refused(&refused, 413, -32600);
        assert!(refused.answer["error"]["message"].as_str().unwrap().contains(cause), "{}", refused.answer);
    }

    // Neither a call that its headers name nor a client's response has to be kept.
    assert_passes(exchange(&short_sighted, post(NAMED, &late, 100)), &late);
    let response = format!(r#"{{"jsonrpc":"2.0","result":{{"text":"{padding}"}},"id":1}}"#);
    assert_passes(exchange(&short_sighted, post(&[], &response, 100)), &response);
}

#[test]
fn trailers_follow_the_whole_message() {
    let trailers = http::HeaderMap::from_iter([(http::header::ETAG, "1".parse().unwrap())]);
    let frames = [Frame::data(CALL.into()), Frame::trailers(trailers.clone())];
    let inner = Inner(move |request: Request<RequestBody<Chunks>>| {
        let body = now(request.into_body().collect()).unwrap();
        assert_eq!(body.trailers(), Some(&trailers));
        assert_eq!(body.to_bytes(), CALL);
        Ok(reply(202, "", ""))
    });
    let sent = request("POST", &[], Chunks(Box::new(frames.into_iter())));
    assert_eq!(now(InspectLayer::new().layer(inner).call(sent)).unwrap().status(), 202);
}
