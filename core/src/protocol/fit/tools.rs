//! Tool definitions for the legacy revisions, whose schemas must describe objects.
//!
//! A structured result that is not an object is wrapped as `{"result": ...}`, whatever its tool. The output
//! schema is changed so that it holds for exactly what the client then gets, or else it is left out.

use alloc::vec::Vec;

use crate::json::{Json, Kind};
use crate::write::Object;

pub(super) const WRAPPER: &str = "result";

pub(super) fn definition(out: &mut Vec<u8>, tool: Json<'_>) {
    let mut object = Object::new(out);
    for member in tool.members() {
        let is_output = member.key == "outputSchema";
        if !is_output && member.key != "inputSchema" {
            object.member(member);
            continue;
        }
        match (is_output, admits_objects(member.value)) {
            (false, _) | (true, Admits::Only) => {
                object_schema(object.key_as_written(member.key), member.value)
            }
            (true, Admits::None) => wrapped_schema(object.key_as_written(member.key), member.value),
            (true, Admits::Some) => {}
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Admits {
    Only,
    Some,
    None,
}

fn admits_objects(schema: Json<'_>) -> Admits {
    let [kind, any_of, one_of] = schema.pick(["type", "anyOf", "oneOf"]);
    let of_type = |kind: Json<'_>| if kind.says("object") { Admits::Only } else { Admits::None };
    let union = |left, right| if left == right { left } else { Admits::Some };
    match (kind, any_of.or(one_of)) {
        (Some(kind), _) if kind.kind() == Kind::String => Some(of_type(kind)),
        (Some(kinds), _) => kinds.elements().map(of_type).reduce(union),
        (None, Some(branches)) => branches.elements().map(admits_objects).reduce(union),
        (None, None) => None,
    }
    .unwrap_or(Admits::Some)
}

/// The legacy revisions want `"type": "object"`, and an object for each property where `true` would do.
fn object_schema(out: &mut Vec<u8>, schema: Json<'_>) {
    let [kind, properties] = schema.pick(["type", "properties"]);
    let properties = properties.unwrap_or(Json::EMPTY_OBJECT);
    if kind.is_some_and(|kind| kind.says("object")) && properties.members().all(|one| one.value.is_object()) {
        return out.extend_from_slice(schema.as_bytes());
    }
    let mut object = Object::new(out);
    let mut fitted =
        object.string("type", "object").copy_except(schema, &["type", "properties"]).object("properties");
    for property in properties.members() {
        fitted.key_as_written(property.key).extend_from_slice(match property.value.as_bool() {
            Some(true) => b"{}",
            Some(false) => br#"{"not":{}}"#,
            None => property.value.as_bytes(),
        });
    }
}

fn wrapped_schema(out: &mut Vec<u8>, schema: Json<'_>) {
    let [dialect, id] = schema.pick(["$schema", "$id"]);
    let mut object = Object::new(out);
    if let Some(dialect) = dialect {
        object.json("$schema", dialect);
    }
    object.string("type", "object").raw("required", br#"["result"]"#);
    let mut properties = object.object("properties");
    match id {
        // References in a schema with an `$id` start from that schema, wherever it is put.
        Some(_) => _ = properties.json(WRAPPER, schema),
        None => move_references(properties.key(WRAPPER), schema.as_bytes()),
    }
}

/// Copies a schema, with its pointers from the root (`"$ref": "#/..."`) leading through the wrapper.
fn move_references(out: &mut Vec<u8>, schema: &[u8]) {
    const KEY: &[u8] = br#""$ref""#;
    let mut copied = 0;
    for at in memchr::memmem::find_iter(schema, KEY).filter(|&at| schema[at - 1] != b'\\') {
        let value =
            schema[at + KEY.len()..].trim_ascii_start().strip_prefix(b":").map(<[u8]>::trim_ascii_start);
        if let Some(pointer @ [b'/' | b'"' | b'\\', ..]) = value.and_then(|value| value.strip_prefix(b"\"#"))
        {
            let split = schema.len() - pointer.len();
            out.extend_from_slice(&schema[copied..split]);
            out.extend_from_slice(b"/properties/result");
            copied = split;
        }
    }
    out.extend_from_slice(&schema[copied..]);
}
