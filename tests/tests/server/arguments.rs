//! Validating arguments, and reading them as hosts really send them.

use std::collections::BTreeMap;

use mcpwire::model::Tool;
use mcpwire::prelude::*;
use mcpwire_tests::messages::*;
use mcpwire_tests::peer::Peer;
use serde_json::{Value, json};

use crate::fixture::server;

/// Shows the arguments that were given.
#[tool(inline)]
#[expect(clippy::too_many_arguments)]
fn show(
    whole: Option<i64>,
    unsigned: Option<u64>,
    real: Option<f64>,
    flag: Option<bool>,
    owned: Option<String>,
    list: Option<Vec<u8>>,
    map: Option<BTreeMap<String, u8>>,
    #[schemars(range(min = 1, max = 5))] stars: Option<u8>,
    #[schemars(pattern("^[a-z]+$"), length(max = 4))] slug: Option<&str>,
) -> String {
    json!([whole, unsigned, real, flag, owned, list, map, stars, slug])
        .as_array()
        .into_iter()
        .flatten()
        .filter(|value| !value.is_null())
        .map(Value::to_string)
        .collect()
}

#[tool]
fn mirror(value: Value, _number: Option<u8>) -> String {
    value.to_string()
}

#[tokio::test]
async fn a_value_with_one_lossless_reading_gets_it() {
    let mut peer = peer();
    for (arguments, expected) in [
        (r#"{"whole":12.0}"#, "12"),
        (r#"{"whole":1.2e1}"#, "12"),
        (r#"{"whole":"-12"}"#, "-12"),
        (r#"{"whole":" 12 "}"#, "12"),
        (r#"{"whole":9007199254740993.0}"#, "9007199254740993"),
        (r#"{"real":"2.5"}"#, "2.5"),
        (r#"{"flag":"true"}"#, "true"),
        (r#"{"owned":12}"#, r#""12""#),
        (r#"{"list":"[1, \"2\"]"}"#, "[1,2]"),
        (r#"{"map":"{\"k\":3.0}"}"#, r#"{"k":3}"#),
        (r#"{"whole":null,"owned":null,"list":null,"stars":""}"#, ""),
    ] {
        assert_eq!(text(&peer.call("show", arguments).await), expected, "{arguments}");
    }
}

#[tokio::test]
async fn long_strings_keep_their_places_among_short_ones() {
    let mut peer = peer();
    for repeats in [60, 70, 71, 500] {
        let long = |seed: &str| format!("{seed}\"é\\\n\u{1}🌍").repeat(repeats);
        let value = json!(["", long("a"), "", { long("key"): long("b"), "empty": "" }, [long("c")], "end"]);
        let shown = peer.call("mirror", &json!({ "value": value }).to_string()).await;
        assert_eq!(serde_json::from_str::<Value>(text(&shown)).unwrap(), value, "{repeats}");
    }
}

#[tokio::test]
async fn a_value_that_is_valid_as_sent_stays() {
    let mut peer = peer();
    for (arguments, expected) in [
        (r#"{"owned":"[1]"}"#, r#""[1]""#),
        (r#"{"owned":"null","whole":"1"}"#, r#"1"null""#),
        (r#"{"owned":"","whole":"1"}"#, r#"1"""#),
        (r#"{"whole":-9223372036854775808}"#, "-9223372036854775808"),
        (r#"{"unsigned":18446744073709551615}"#, "18446744073709551615"),
        (r#"{"stars":5,"slug":"\u0061bc"}"#, r#"5"abc""#),
    ] {
        assert_eq!(text(&peer.call("show", arguments).await), expected, "{arguments}");
    }
}

#[tokio::test]
async fn a_bad_argument_is_a_tool_error_that_names_it() {
    let mut peer = peer();
    for (name, value, expected) in [
        ("whole", "0.5", "integer"),
        ("whole", r#""dozen""#, "integer"),
        ("whole", "true", "integer"),
        ("whole", "9223372036854775808", "integer"),
        ("whole", "1.00000000000000000001", "integer"),
        ("unsigned", "-3", "minimum"),
        ("unsigned", "18446744073709551617", "too large"),
        ("real", "1e999", "too large"),
        ("owned", "1.10", "string"),
        ("flag", "1", "boolean"),
        ("list", "[1,256]", "maximum"),
        ("stars", "0", "minimum"),
        ("stars", r#""6""#, "maximum"),
        ("slug", r#""A""#, "^[a-z]+$"),
        ("slug", r#""abcde""#, "4 characters"),
    ] {
        let reply = peer.call("show", format!(r#"{{"{name}":{value}}}"#)).await;
        assert!(
            tool_error(&reply).contains(name) && tool_error(&reply).contains(expected),
            "{value}: {reply}"
        );
    }
    for absent in ["{}", "null", r#"{"text":null}"#] {
        assert!(tool_error(&peer.call("echo", absent).await).contains(r#""text" is a required"#), "{absent}");
    }
}

#[tokio::test]
async fn a_float_that_its_field_cannot_hold_is_refused() {
    #[tool]
    fn narrow(ratio: f32) -> f32 {
        ratio
    }
    let mut peer = Peer::new(server().tool(narrow));
    assert_eq!(text(&peer.call("narrow", r#"{"ratio":0.1}"#).await), "0.1");
    assert!(tool_error(&peer.call("narrow", r#"{"ratio":1e300}"#).await).contains("ratio"));
}

#[tokio::test]
async fn a_variant_is_not_chosen_by_its_index() {
    #[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
    #[serde(tag = "type")]
    enum Action {
        Delete,
        Keep,
    }
    #[tool]
    fn act(action: Action) -> String {
        format!("{action:?}")
    }
    let mut peer = Peer::new(server().tool(act));
    assert_eq!(text(&peer.call("act", r#"{"action":{"type":"Keep"}}"#).await), "Keep");
    assert!(tool_error(&peer.call("act", r#"{"action":{"type":0}}"#).await).contains("action"));
}

#[tokio::test]
async fn a_repeated_key_is_refused_at_any_depth() {
    let many: String = (0..40).map(|key| format!(r#""k{key}":0,"#)).collect();
    let mut peer = peer();
    for arguments in [
        r#"{"value":1,"value":2}"#,
        r#"{"value":1,"v\u0061lue":1}"#,
        r#"{"value":[{"a":1,"b":2,"a":3}]}"#,
        r#"{"value":1,"number":null,"number":2}"#,
        &format!(r#"{{"value":{{{many}"k7":0}}}}"#),
    ] {
        assert!(tool_error(&peer.call("mirror", arguments).await).contains("twice"), "{arguments}");
    }
}

#[tokio::test]
async fn a_lone_surrogate_reads_as_the_replacement_character() {
    let mut peer = peer();
    for (sent, expected) in [
        (r"a\ud83e", "a\u{fffd}"),
        (r"\udd80b", "\u{fffd}b"),
        (r"\ud83eabcdefgh", "\u{fffd}abcdefgh"),
        (r"\ud83e\u0041", "\u{fffd}A"),
        (r"\ud83e\ue000", "\u{fffd}\u{e000}"),
        (r"\ud83e\ud83e\udd80", "\u{fffd}🦀"),
        (r"\u0000", "\0"),
    ] {
        assert_eq!(text(&peer.call("echo", format!(r#"{{"text":"{sent}"}}"#)).await), expected, "{sent}");
    }
}

#[tokio::test]
async fn nesting_is_served_up_to_512_levels() {
    let mut peer = peer();
    for (open, close) in [("[", "]"), (r#"{"k":"#, "}")] {
        // The envelope, the parameters and the arguments are three levels.
        let nested = |levels: usize| open.repeat(levels - 3) + "0" + &close.repeat(levels - 3);
        for number in ["1", r#""1""#] {
            let reply =
                peer.call("mirror", format!(r#"{{"number":{number},"value":{}}}"#, nested(512))).await;
            assert_eq!(text(&reply), nested(512));
        }
        assert!(
            tool_error(&peer.call("echo", format!(r#"{{"text":{}}}"#, nested(512))).await).contains("string")
        );
        assert_error(&peer.call("mirror", format!(r#"{{"value":{}}}"#, nested(513))).await, -32700, "");
    }
}

#[tokio::test]
async fn readings_follow_references_and_branches_of_a_supplied_schema() {
    let schema = json!({"type": "object", "$defs": {"n": {"type": "integer"}}, "properties": {
        "linked": {"$ref": "#/$defs/n"},
        "either": {"anyOf": [{"type": "integer"}, {"type": "string"}]},
        "nullable": {"type": ["integer", "null"]},
    }});
    let supplied =
        ToolDef::new(Tool::new("supplied", schema), async |_, arguments: Value| arguments.to_string());
    let reply = Peer::new(server().tool(supplied))
        .call("supplied", r#"{"linked":"1","either":"2","nullable":null}"#)
        .await;
    assert_eq!(text(&reply), r#"{"linked":1,"either":"2","nullable":null}"#);
}

fn peer() -> Peer {
    Peer::new(server().tool(show).tool(mirror))
}
