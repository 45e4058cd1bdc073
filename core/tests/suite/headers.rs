//! The standard headers of 2026-07-28, and the encoding of their values.

use mcpwire_core::protocol::headers::{self, Mirrored};
use mcpwire_core::protocol::{ErrorCode, meta};
use proptest::prelude::*;
use serde_json::json;

use crate::generate::{seeded, text};
use crate::oracles::mirror::check_encoding;
use crate::with_request;

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn any_text_survives_a_header(text in text()) {
        check_encoding(&text);
    }
}

#[test]
fn only_what_a_header_cannot_carry_is_encoded() {
    for plain in ["", "eu north", "file:///a?b=c", "=?BASE64?YQ==?=", "=?base64?YQ=="] {
        assert_eq!(headers::encode(plain), plain);
        check_encoding(plain);
    }
    for (text, base64) in
        [("é", "w6k="), (" a", "IGE="), ("a\r\n", "YQ0K"), ("=?base64?=", "PT9iYXNlNjQ/PQ==")]
    {
        assert_eq!(headers::encode(text), format!("=?base64?{base64}?="));
        check_encoding(text);
    }
}

#[test]
fn a_forbidden_byte_or_broken_base64_decodes_to_nothing() {
    for header in ["é", "a\n", "\u{7f}", "=?base64?YQ?=", "=?base64?Y!==?=", "=?base64?/w==?="] {
        assert_eq!(headers::decode(header.as_bytes()), None, "{header:?}");
    }
}

/// Why a request about the tool `t` or the resource `file:///é` is refused with these headers.
fn refusal(method: &str, sent: [Option<&str>; 3]) -> Option<String> {
    let [version, method_header, name] = sent.map(|header| header.map(str::as_bytes));
    let params = json!({"name": "t", "uri": "file:///é", "_meta": {meta::PROTOCOL_VERSION: "2026-07-28"}});
    let mirrored = Mirrored { version, method: method_header, name };
    let error = with_request(method, &params, |request| mirrored.check(request)).err()?;
    assert_eq!(error.code(), ErrorCode(-32020));
    Some(error.message().to_owned())
}

#[test]
fn headers_that_repeat_the_body_are_accepted() {
    for (method, name) in [
        ("tools/call", Some("t")),
        ("prompts/get", Some("=?base64?dA==?=")),
        ("resources/read", Some("=?base64?ZmlsZTovLy/DqQ==?=")),
        ("tools/list", None),
    ] {
        assert_eq!(refusal(method, [Some("2026-07-28"), Some(method), name]), None);
    }
}

#[test]
fn a_missing_or_different_header_is_refused_by_name() {
    let wrong = [("MCP-Protocol-Version", "2025-11-25"), ("Mcp-Method", "Tools/Call"), ("Mcp-Name", "T")];
    for (index, (name, other)) in wrong.into_iter().enumerate() {
        for (value, problem) in [(None, "is missing"), (Some(other), "does not match the body")] {
            let mut sent = ["2026-07-28", "tools/call", "t"].map(Some);
            sent[index] = value;
            assert_eq!(refusal("tools/call", sent), Some(format!("Header mismatch: {name} {problem}")));
        }
    }
}

#[test]
fn a_header_with_a_forbidden_byte_is_refused_even_if_the_body_has_it_too() {
    let version = Some("2026-07-28");
    assert!(refusal("resources/read", [version, Some("resources/read"), Some("file:///é")]).is_some());
    assert!(refusal("é", [version, Some("é"), None]).is_some());
}

#[test]
fn the_method_is_never_encoded() {
    assert!(refusal("a", [Some("2026-07-28"), Some("=?base64?YQ==?="), None]).is_some());
}
