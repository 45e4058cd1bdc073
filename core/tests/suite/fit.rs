//! Results, errors and input requests, fitted to each revision.

use mcpwire_core::protocol::Revision::{self, *};
use mcpwire_core::protocol::{ErrorCode, Method, Mirror, RpcError, fit, meta};
use mcpwire_core::write::Object;
use mcpwire_core::{Json, Scanner};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::generate::{document, seeded};
use crate::oracles::{reference, writer::written};

const LEGACY: [Revision; 4] = [V2024_11_05, V2025_03_26, V2025_06_18, V2025_11_25];

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_result_of_any_shape_stays_json_and_keeps_what_is_not_the_protocols(
        (method, shape) in select(&[
            (Method::CallTool, r#""content":@,"structuredContent":@,"_meta":@"#),
            (Method::GetPrompt, r#""messages":[@,{"content":@}]"#),
            (Method::ListTools, r#""ttlMs":@,"tools":[@,{"inputSchema":@,"outputSchema":{"type":"array","items":@}}]"#),
        ][..]),
        value in document(),
        revision in select(Revision::ALL),
    ) {
        let source = format!(r#"{{{shape},"own":@}}"#).replace('@', &value);
        let fitted = written(|out| fit::result(out, Some(method), crate::json(&source), revision));
        prop_assert!(reference::value(fitted.as_bytes()).is_some(), "{fitted}");
        prop_assert_eq!(reference::get(&fitted, "own"), Some(value.trim()));
    }
}

fn result(method: Method, result: &Value, revision: Revision) -> Value {
    let fitted = written(|out| fit::result(out, Some(method), crate::json(&result.to_string()), revision));
    let keys = reference::members(&fitted).len();
    let fitted: Value = serde_json::from_str(&fitted).unwrap();
    assert_eq!(fitted.as_object().unwrap().len(), keys, "a key is repeated");
    fitted
}

fn tool(tool: Value, revision: Revision) -> Value {
    result(Method::ListTools, &json!({"tools": [tool]}), revision)["tools"][0].take()
}

fn input(method: Method, params: &Value, revision: Revision) -> Result<Value, RpcError> {
    let mut out = Vec::new();
    fit::input_request(&mut Object::new(&mut out), method, crate::json(&params.to_string()), revision, "e1")?;
    Ok(serde_json::from_slice(&out).unwrap())
}

#[test]
fn a_stateless_result_gains_the_members_that_it_lacks() {
    let cautious = json!({"resultType": "complete", "ttlMs": 0, "cacheScope": "private"});
    for lacking in [json!({}), json!({"resultType": null, "ttlMs": null, "cacheScope": null})] {
        assert_eq!(result(Method::ReadResource, &lacking, V2026_07_28), cautious);
    }
    assert_eq!(result(Method::CallTool, &json!({}), V2026_07_28), json!({"resultType": "complete"}));
    for whole in [
        json!({"resultType": "complete", "ttlMs": 5, "cacheScope": "public"}),
        json!({"resultType": "input_required", "requestState": "s"}),
    ] {
        assert_eq!(result(Method::ReadResource, &whole, V2026_07_28), whole);
    }
}

#[test]
fn a_legacy_result_loses_the_stateless_members() {
    let mut stateless = json!({"resultType": "complete", "ttlMs": 5, "cacheScope": "public", "_meta": {meta::SERVER_INFO: {}}});
    for revision in LEGACY {
        assert_eq!(result(Method::ListPrompts, &stateless, revision), json!({}));
    }
    stateless["_meta"]["own"] = json!(1);
    assert_eq!(result(Method::ListPrompts, &stateless, V2025_11_25), json!({"_meta": {"own": 1}}));
}

#[test]
fn content_that_a_revision_lacks_becomes_text() {
    let audio = json!({"type": "audio", "data": "AA==", "mimeType": "audio/wav"});
    let link = json!({"type": "resource_link", "name": "n", "uri": "file:///a"});
    for (block, since, mention) in [(audio, V2025_03_26, "audio/wav"), (link, V2025_06_18, "file:///a")] {
        for &revision in Revision::ALL {
            let call = result(Method::CallTool, &json!({"content": [block]}), revision);
            let prompt = result(Method::GetPrompt, &json!({"messages": [{"content": block}]}), revision);
            let fitted = &call["content"][0];
            assert_eq!(*fitted, prompt["messages"][0]["content"]);
            if revision >= since {
                assert_eq!(*fitted, block);
            } else {
                assert!(fitted["type"] == "text" && fitted["text"].as_str().unwrap().contains(mention));
            }
        }
    }
}

#[test]
fn output_that_is_no_object_is_wrapped_with_its_schema_for_legacy_clients() {
    let structured = |value, revision| {
        result(Method::CallTool, &json!({"structuredContent": value}), revision)["structuredContent"].take()
    };
    let list = json!({"outputSchema": {"type": "array"}});
    assert_eq!(
        (structured(json!([1]), V2026_07_28), tool(list.clone(), V2026_07_28)),
        (json!([1]), list.clone())
    );
    for revision in LEGACY {
        assert_eq!(structured(json!([1]), revision), json!({"result": [1]}));
        assert_eq!(structured(json!({"a": 1}), revision), json!({"a": 1}));
        assert_eq!(
            tool(list.clone(), revision)["outputSchema"],
            json!({"type": "object", "required": ["result"], "properties": {"result": {"type": "array"}}})
        );
    }
}

#[test]
fn an_output_schema_for_objects_and_other_values_is_left_out() {
    for schema in
        [json!({}), json!({"type": ["object", "null"]}), json!({"anyOf": [{"type": "object"}, true]})]
    {
        assert_eq!(tool(json!({"name": "t", "outputSchema": schema}), V2025_11_25), json!({"name": "t"}));
    }
}

#[test]
fn a_legacy_schema_has_an_object_for_each_property() {
    for key in ["inputSchema", "outputSchema"] {
        assert_eq!(
            tool(json!({key: {"type": ["object"], "properties": {"a": true, "b": false}}}), V2025_06_18)[key],
            json!({"type": "object", "properties": {"a": {}, "b": {"not": {}}}})
        );
    }
}

#[test]
fn wrapping_moves_the_references_to_the_root_and_nothing_else() {
    let wrapped = |keywords: &str| {
        let list = format!(r#"{{"tools":[{{"outputSchema":{{"type":"array",{keywords}}}}}]}}"#);
        let fitted =
            written(|out| fit::result(out, Some(Method::ListTools), crate::json(&list), V2025_11_25));
        serde_json::from_str::<Value>(&fitted).unwrap()["tools"][0]["outputSchema"]["properties"]["result"]
            .take()
    };
    let plain =
        |keywords: &str| serde_json::from_str::<Value>(&format!(r#"{{"type":"array",{keywords}}}"#)).unwrap();
    for moved in [
        r##""items":{"$ref" : "#@"}"##,
        r##""prefixItems":[{"$ref":"#@\/$defs\/a"}],"$defs":{"const":{"$dynamicRef":"#@/items"}}"##,
        r##""items":{"properties":{"default":{"\u0024ref":"\u0023@/items"}}}"##,
        r##""$id":"#anchor","items":{"$ref":"#@"}"##,
    ] {
        assert_eq!(wrapped(&moved.replace('@', "")), plain(&moved.replace('@', "/properties/result")));
    }
    for kept in [
        r##""items":{"$ref":"#\u0061nchor"},"contains":{"$ref":"other.json#/a"}"##,
        r##""items":{"const":{"$ref":"#/a"}},"default":[{"$ref":"#"}]"##,
        r##""items":{"$id":"urn:a","items":{"$ref":"#"}}"##,
        r##""$id":"urn:a","items":{"$ref":"#"}"##,
    ] {
        assert_eq!(wrapped(kept), plain(kept));
    }
}

#[test]
fn error_codes_are_those_of_the_receivers_era() {
    let code = |method, error, revision| fit::error(Some(method), error, revision).code().0;
    for &revision in Revision::ALL {
        let [missing, visit] = if revision.is_legacy() { [-32002, -32042] } else { [-32602, -32603] };
        assert_eq!(code(Method::ReadResource, RpcError::resource_not_found("a"), revision), missing);
        assert_eq!(code(Method::ReadResource, RpcError::new(ErrorCode(-32002), ""), revision), missing);
        assert_eq!(code(Method::ReadResource, RpcError::invalid_params(""), revision), -32602);
        assert_eq!(code(Method::CallTool, RpcError::resource_not_found("a"), revision), -32602);
        assert_eq!(code(Method::CallTool, RpcError::new(ErrorCode(-32042), ""), revision), visit);
    }
}

#[test]
fn only_a_legacy_url_elicitation_has_an_id() {
    let params = json!({"mode": "url", "elicitationId": "theirs"});
    assert_eq!(
        input(Method::Elicit, &params, V2025_11_25),
        Ok(json!({"mode": "url", "elicitationId": "e1"}))
    );
    assert_eq!(input(Method::Elicit, &params, V2026_07_28), Ok(json!({"mode": "url"})));
}

#[test]
fn titled_choices_become_named_ones_before_2025_11_25() {
    let form = |size| {
        let fields = json!({"name": {"type": "string"}, "size": size});
        json!({"message": "?", "requestedSchema": {"type": "object", "properties": fields, "required": ["size"]}})
    };
    let titled = form(json!({"type": "string", "oneOf": [{"const": "s", "title": "Small"}, {"const": "l"}]}));
    let named = form(json!({"type": "string", "enum": ["s", "l"], "enumNames": ["Small", "l"]}));
    let no_choice = form(json!({"type": "string", "oneOf": [{"const": "s"}, {"minLength": 2}]}));
    for &revision in Revision::ALL {
        assert_eq!(input(Method::Elicit, &no_choice, revision).as_ref(), Ok(&no_choice));
        let expected = if revision < V2025_11_25 { &named } else { &titled };
        assert_eq!(input(Method::Elicit, &titled, revision).as_ref(), Ok(expected));
        assert_eq!(input(Method::Elicit, &named, revision).as_ref(), Ok(&named));
    }
}

#[test]
fn multiple_choice_and_tool_use_cannot_be_asked_for_before_2025_11_25() {
    for (method, params) in [
        (Method::Elicit, json!({"requestedSchema": {"properties": {"a": {"type": "array"}}}})),
        (Method::CreateMessage, json!({"messages": [{"content": {"type": "tool_use"}}]})),
        (Method::CreateMessage, json!({"messages": [{"content": [{"type": "tool_result"}]}]})),
    ] {
        for &revision in Revision::ALL {
            assert_eq!(
                input(method, &params, revision).ok(),
                (revision >= V2025_11_25).then(|| params.clone())
            );
        }
    }
}

/// Repeating the other members for each block would let a small request grow without bound.
#[test]
fn a_message_of_several_blocks_becomes_several_that_repeat_only_the_role() {
    let [a, b] = ["a", "b"].map(|text| json!({"type": "text", "text": text}));
    let params = json!({"messages": [{"role": "assistant", "_meta": {}, "content": [a, b]}]});
    assert_eq!(
        input(Method::CreateMessage, &params, V2025_06_18).unwrap()["messages"],
        json!([{"role": "assistant", "_meta": {}, "content": a}, {"role": "assistant", "content": b}])
    );
}

#[test]
fn the_deepest_schemas_fit_on_a_threads_stack() {
    for (open, close, depth) in [
        (r#"{"type":"array","items":"#, "}", 1020),
        (r#"{"anyOf":["#, "]}", 510),
        (r#"{"type":"array","properties":{"a":"#, "}}", 510),
    ] {
        let schema = format!(r#"{}{{"type":"null"}}{}"#, open.repeat(depth), close.repeat(depth));
        let list = format!(r#"{{"tools":[{{"outputSchema":{schema}}}]}}"#);
        let scanner = Scanner::default().max_depth(Scanner::DEEPEST);
        let [schema, list] = [&schema, &list].map(|text| Json::parse_with(text.as_bytes(), scanner).unwrap());
        let fitted = written(|out| fit::result(out, Some(Method::ListTools), list, V2025_11_25));
        assert!(fitted.contains(r#""required":["result"]"#));
        assert_eq!(Mirror::find_all(schema), Ok(Vec::new()));
    }
}
