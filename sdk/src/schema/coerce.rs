//! Reads arguments as hosts really send them: `"12"` for an integer, JSON text for an array or an object,
//! `null` for an option that is not set.
//!
//! A value changes only if the schema cannot accept its type at that place, so a valid one never does.

use std::borrow::Cow;
use std::collections::HashSet;

use jsonschema::Draft;
use mcpwire_core::write::{self, Object};
use mcpwire_core::{Json, Kind};
use serde_json::Value;

/// Appends `arguments`, with each value of a wrong type replaced by its one reading of a right type.
pub(super) fn coerce(out: &mut Vec<u8>, arguments: Json<'_>, schema: &Value) {
    let draft = Draft::default().detect(schema);
    Walk { root: schema, draft, path: Vec::new() }.value(out, arguments, Types::ALL);
}

struct Walk<'s> {
    root: &'s Value,
    /// A keyword that the schema's draft lacks or overrides refuses nothing.
    draft: Draft,
    path: Vec<Step>,
}

enum Step {
    Member(String),
    Element(usize),
}

impl Walk<'_> {
    fn value(&mut self, out: &mut Vec<u8>, value: Json<'_>, allowed: Types) {
        let wrong = !allowed.has(value.kind());
        if let Some(text) = value.text().filter(|_| wrong).map(|text| text.decode()) {
            let reading = Json::parse(text.as_bytes()).ok().filter(|reading| allowed.has(reading.kind()));
            if let Some(reading) = reading {
                return self.value(out, reading, allowed);
            }
        }
        match value.kind() {
            // Of a fraction, the host may already have dropped digits that mattered as text, as in "1.10".
            Kind::Number
                if wrong && allowed.has(Kind::String) && !value.as_str().contains(['.', 'e', 'E']) =>
            {
                write::string(out, value.as_str());
            }
            Kind::Object if !wrong && self.path.len() < DEEPEST => {
                let (mut object, mut ambiguous) = (Object::new(out), None);
                for member in value.members() {
                    let allowed = self.enter(Step::Member(member.key.decode().into_owned()));
                    // Dropping one of two members with the same name would keep them from being refused.
                    if !is_unset(member.value, allowed)
                        || *ambiguous.get_or_insert_with(|| repeats_a_name(value))
                    {
                        self.value(object.key_as_written(member.key), member.value, allowed);
                    }
                    self.path.pop();
                }
            }
            Kind::Array if !wrong && self.path.len() < DEEPEST => {
                write::array(out, value.elements().enumerate(), |out, (index, element)| {
                    let allowed = self.enter(Step::Element(index));
                    self.value(out, element, allowed);
                    self.path.pop();
                });
            }
            _ => out.extend_from_slice(value.as_bytes()),
        }
    }

    fn enter(&mut self, step: Step) -> Types {
        self.path.push(step);
        self.allowed(self.root, &self.path, &mut { EFFORT })
    }

    /// The types that `schema` may accept at `path`. Where that is hard to tell, the answer is all of them.
    fn allowed(&self, schema: &Value, path: &[Step], effort: &mut usize) -> Types {
        let (Some(keywords), Some(left)) = (schema.as_object(), effort.checked_sub(1)) else {
            return if schema == false { Types::NONE } else { Types::ALL };
        };
        *effort = left;
        if self.stands_apart(schema) {
            return Types::ALL;
        }
        if let Some(reference) = keywords.get("$ref").filter(|_| self.draft <= Draft::Draft7) {
            return self.referred(reference, path, effort);
        }
        let own = Types::declared_by(schema, self.draft);
        let mut types = match path.split_first() {
            None => own,
            Some((step, rest)) if own.has(step.container()) => step
                .schema_in(schema, self.draft)
                .map_or(Types::ALL, |child| self.allowed(child, rest, effort)),
            Some(_) => Types::NONE,
        };
        for (keyword, operand) in keywords {
            let branches =
                operand.as_array().into_iter().flatten().map(|branch| self.allowed(branch, path, effort).0);
            types.0 &= match keyword.as_str() {
                "anyOf" | "oneOf" => branches.fold(0, |any, branch| any | branch),
                "allOf" => branches.fold(Types::ALL.0, |all, branch| all & branch),
                "$ref" => self.referred(operand, path, effort).0,
                _ => continue,
            };
        }
        types
    }

    fn referred(&self, reference: &Value, path: &[Step], effort: &mut usize) -> Types {
        self.target(reference).map_or(Types::ALL, |target| self.allowed(target, path, effort))
    }

    fn target(&self, reference: &Value) -> Option<&Value> {
        let pointer: Cow<'_, str> =
            percent_encoding::percent_decode_str(reference.as_str()?).decode_utf8().ok()?;
        let pointer = pointer.strip_prefix('#')?;
        let mut on_the_way =
            pointer.match_indices('/').filter_map(|(end, _)| self.root.pointer(&pointer[..end]));
        self.root.pointer(pointer).filter(|_| !on_the_way.any(|outer| self.stands_apart(outer)))
    }

    /// Whether a subschema has a draft of its own, or its own base for references.
    fn stands_apart(&self, schema: &Value) -> bool {
        let id = schema[if self.draft == Draft::Draft4 { "id" } else { "$id" }].as_str();
        !std::ptr::eq(schema, self.root)
            && (id.is_some_and(|id| !id.starts_with('#')) || self.draft.detect(schema) != self.draft)
    }
}

impl Step {
    fn container(&self) -> Kind {
        if matches!(self, Self::Member(_)) { Kind::Object } else { Kind::Array }
    }

    fn schema_in<'s>(&self, schema: &'s Value, draft: Draft) -> Option<&'s Value> {
        match self {
            Self::Member(name) => schema["properties"].get(name).or_else(|| {
                schema.get("additionalProperties").filter(|_| schema.get("patternProperties").is_none())
            }),
            Self::Element(index) => {
                let by_position = if draft >= Draft::Draft202012 { "prefixItems" } else { "items" };
                schema[by_position].get(index).or(schema.get("items"))
            }
        }
    }
}

/// Hosts send `null`, and forms an empty text, for what the user left out.
fn is_unset(value: Json<'_>, allowed: Types) -> bool {
    let refused = match value.as_bytes() {
        b"null" => !allowed.has(Kind::Null),
        b"\"\"" => allowed.0 & Types::EMPTY_TEXT == 0,
        _ => false,
    };
    refused && allowed != Types::NONE
}

fn repeats_a_name(object: Json<'_>) -> bool {
    let mut seen = HashSet::new();
    !object.members().all(|member| seen.insert(member.key.decode()))
}

/// A set of [`Kind`]s, and whether the empty text is among the values.
#[derive(Clone, Copy, PartialEq)]
struct Types(u8);

impl Types {
    const NONE: Self = Self(0);
    const ALL: Self = Self(u8::MAX);
    const EMPTY_TEXT: u8 = 1 << 7;

    fn has(self, kind: Kind) -> bool {
        self.0 & 1 << kind as u8 != 0
    }

    fn declared_by(schema: &Value, draft: Draft) -> Self {
        let named = |name: &Value| match name.as_str() {
            Some("null") => Kind::Null,
            Some("boolean") => Kind::Boolean,
            Some("string") => Kind::String,
            Some("array") => Kind::Array,
            Some("object") => Kind::Object,
            _ => Kind::Number,
        };
        let of = |value: &Value| match value {
            Value::Null => Kind::Null,
            Value::Bool(_) => Kind::Boolean,
            Value::String(_) => Kind::String,
            Value::Array(_) => Kind::Array,
            Value::Object(_) => Kind::Object,
            Value::Number(_) => Kind::Number,
        };
        let union = |values: &[Value], kind: fn(&Value) -> Kind| {
            Self(values.iter().fold(0, |set, one| set | 1 << kind(one) as u8))
        };
        let constant = schema.get("const").filter(|_| draft != Draft::Draft4);
        let kinds = match (schema.get("type"), schema.get("enum"), constant) {
            (Some(Value::Array(names)), ..) => union(names, named),
            (Some(name), ..) => union(std::slice::from_ref(name), named),
            (_, Some(Value::Array(values)), _) => union(values, of),
            (_, _, Some(value)) => union(std::slice::from_ref(value), of),
            _ => Self::ALL,
        };
        let takes_empty_text = kinds.has(Kind::String)
            && schema["enum"].as_array().is_none_or(|values| values.iter().any(|value| value == ""))
            && constant.is_none_or(|value| value == "");
        Self(kinds.0 | if takes_empty_text { Self::EMPTY_TEXT } else { 0 })
    }
}

/// Each level reads the text below it once more, so deeper values are left as they are.
const DEEPEST: usize = 32;
/// How many subschemas are looked at for one value. References can make them endless.
const EFFORT: usize = 256;
