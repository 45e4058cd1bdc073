//! Tool definitions for the legacy revisions, whose schemas must describe objects.
//!
//! A structured result that is not an object is wrapped as `{"result": ...}`, whatever its tool. The output
//! schema is changed so that it holds for exactly what the client then gets, or else it is left out.

use alloc::{format, vec, vec::Vec};

use crate::json::{Json, Kind};
use crate::protocol::schema::subschemas;
use crate::write::{self, Object};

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
    let mut object = Object::new(out);
    if let Some(dialect) = schema.get("$schema") {
        object.json("$schema", dialect);
    }
    object.string("type", "object").raw("required", br#"["result"]"#);
    let moved = moved_references(schema);
    let mut edits: Vec<_> = moved.iter().map(|(old, new)| (*old, &new[..])).collect();
    write::splice(object.object("properties").key(WRAPPER), schema, &mut edits);
}

/// Finds each pointer from the root (`"$ref": "#/..."`), and makes one that leads through the wrapper.
fn moved_references(root: Json<'_>) -> Vec<(Json<'_>, Vec<u8>)> {
    let (mut pending, mut moved) = (vec![root], Vec::new());
    while let Some(schema) = pending.pop() {
        if is_own_root(schema) {
            continue;
        }
        for member in schema.members() {
            if (member.key == "$ref" || member.key == "$dynamicRef")
                && let Some(target) = member.value.text()
                && let Some(pointer) = target.decode().strip_prefix('#')
                && (pointer.is_empty() || pointer.starts_with('/'))
            {
                let mut new = Vec::new();
                write::string(&mut new, &format!("#/properties/{WRAPPER}{pointer}"));
                moved.push((member.value, new));
            }
            pending.extend(subschemas(member));
        }
    }
    moved
}

/// References in a schema with an `$id` start from that schema, wherever it is put. In draft 7, an `$id`
/// that is only a fragment is a mere anchor.
fn is_own_root(schema: Json<'_>) -> bool {
    schema.get("$id").and_then(Json::text).and_then(|id| id.chars().next()).is_some_and(|first| first != '#')
}
