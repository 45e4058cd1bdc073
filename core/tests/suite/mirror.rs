//! Arguments that `x-mcp-header` repeats in headers.

use mcpwire_core::protocol::Mirror;
use proptest::prelude::*;

use crate::generate::{document, seeded, text};
use crate::json;
use crate::oracles::mirror::check_mirrors;

const SCHEMA: &str = r#"{"type":"object","properties":{
    "zone":{"type":["string","null"],"x-mcp-header":"Zone"},
    "job":{"properties":{"size":{"x-mcp-header":"Job-Size","type":"integer"}}}}}"#;
const ANNOTATED: &str = r#"{"type":"string","x-mcp-header":"A"}"#;

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_mirror_accepts_the_header_that_it_makes(zone in document(), size in document(), other in text()) {
        let arguments = format!(r#"{{"zone":{zone},"job":{{"size":{size}}}}}"#);
        check_mirrors(json(SCHEMA), json(&arguments), other.as_bytes());
    }
}

fn mirrors() -> [Mirror; 2] {
    Mirror::find_all(json(SCHEMA)).unwrap().try_into().unwrap()
}

fn problem(schema: &str) -> String {
    Mirror::find_all(json(schema)).expect_err(schema).to_string()
}

#[test]
fn values_are_found_by_their_path_and_written_as_text() {
    let [size, zone] = mirrors();
    assert_eq!([size.header(), zone.header()], ["mcp-param-job-size", "mcp-param-zone"]);
    assert_eq!(size.value(json(r#"{"size":1,"job":{"size":-4.0e1}}"#)).unwrap(), "-40");
    assert_eq!(zone.value(json(r#"{"zone":"\u00e9"}"#)).unwrap(), "=?base64?w6k=?=");
    assert_eq!(zone.value(json(r#"{"zone":false}"#)).unwrap(), "false");
}

#[test]
fn an_unset_argument_has_no_header() {
    let [_, zone] = mirrors();
    for arguments in ["{}", r#"{"zone":null}"#].map(json) {
        assert_eq!((zone.value(arguments), zone.check(arguments, None)), (None, Ok(())));
        assert!(zone.check(arguments, Some(b"null")).is_err());
    }
}

#[test]
fn integers_compare_by_value_and_strings_as_text() {
    let [size, zone] = mirrors();
    let arguments = json(r#"{"zone":"42","job":{"size":42}}"#);
    assert_eq!(size.check(arguments, Some(b"42.0")), Ok(()));
    for header in [Some(&b"42.5"[..]), Some(b"0x2a"), Some(b""), None] {
        assert!(size.check(arguments, header).is_err());
    }
    assert!(zone.check(arguments, Some(b"42.0")).is_err());
}

/// A proxy routes by the header, and the tool's parser may take either value.
#[test]
fn a_repeated_argument_matches_no_header() {
    let [size, _] = mirrors();
    for arguments in [
        r#"{"job":{"size":1,"size":2}}"#,
        r#"{"job":{"size":null,"\u0073ize":2}}"#,
        r#"{"job":{"size":1},"job":{"size":2}}"#,
        r#"{"job":{},"job":{"size":2}}"#,
    ] {
        for header in [Some(&b"1"[..]), Some(b"2"), None] {
            assert!(size.check(json(arguments), header).unwrap_err().message().contains("repeated"));
        }
        check_mirrors(json(SCHEMA), json(arguments), b"1");
    }
}

#[test]
fn the_name_must_be_a_token() {
    for name in [r#""""#, r#""a b""#, r#""a:b""#, r#""a\r\n""#, r#""é""#, "1", "null"] {
        let schema = format!(r#"{{"properties":{{"p":{{"type":"string","x-mcp-header":{name}}}}}}}"#);
        assert!(problem(&schema).ends_with("is not a valid header name"));
    }
}

#[test]
fn the_name_must_be_unique_in_any_case() {
    let schema = format!(r#"{{"properties":{{"p":{ANNOTATED},"q":{}}}}}"#, ANNOTATED.to_lowercase());
    assert!(problem(&schema).ends_with("is used twice"));
}

#[test]
fn a_parameter_has_one_annotation() {
    let schema = r#"{"properties":{"p":{"x-mcp-header":"A","x-mcp-header":"B","type":"string"}}}"#;
    assert!(problem(schema).ends_with("is the second on one parameter"));
}

#[test]
fn the_parameter_must_be_a_string_an_integer_or_a_boolean() {
    for kind in [r#""number""#, r#""object""#, r#"["null"]"#, r#"["string","array"]"#, "null"] {
        let schema = format!(r#"{{"properties":{{"p":{{"type":{kind},"x-mcp-header":"A"}}}}}}"#);
        assert!(problem(&schema).contains("not a string, an integer or a boolean"));
    }
}

#[test]
fn the_parameter_must_be_reached_through_properties_alone() {
    for place in [
        "@",
        r#"{"properties":{"p":{"items":@}}}"#,
        r#"{"properties":{"p":{"anyOf":[@]}}}"#,
        r#"{"then":{"properties":{"p":@}}}"#,
        r#"{"additionalProperties":@}"#,
        r#"{"$defs":{"default":@}}"#,
        r#"{"dependencies":{"enum":{"properties":{"p":@}}}}"#,
    ] {
        assert!(problem(&place.replace('@', ANNOTATED)).contains("`properties` alone"));
    }
}

#[test]
fn data_and_property_names_are_not_annotations() {
    for place in [
        r#"{"properties":{"p":{"default":@,"const":@,"enum":[@],"examples":[@]}}}"#,
        r#"{"properties":{"x-mcp-header":{}},"dependentRequired":{"x-mcp-header":["p"]}}"#,
    ] {
        assert_eq!(Mirror::find_all(json(&place.replace('@', ANNOTATED))), Ok(Vec::new()));
    }
}
