//! Tool arguments that `x-mcp-header` repeats in `Mcp-Param-*` headers.

use alloc::string::{String, ToString};
use alloc::{borrow::Cow, format, vec::Vec};

use super::{RpcError, headers};
use crate::json::{Json, Kind};

/// One argument that a tool's schema asks to have repeated in a header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mirror {
    header: String,
    path: Vec<String>,
}

/// Why a tool's `x-mcp-header` annotations make its definition invalid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("x-mcp-header {name} {problem}")]
pub struct InvalidMirror {
    name: String,
    problem: &'static str,
}

impl Mirror {
    /// The mirrored arguments of a tool with this input schema.
    pub fn find_all(input_schema: Json<'_>) -> Result<Vec<Self>, InvalidMirror> {
        let mut found = Vec::new();
        collect(input_schema, &mut Some(Vec::new()), &mut found)?;
        found.sort_by(|left, right| left.header.cmp(&right.header));
        match found.windows(2).find(|pair| pair[0].header == pair[1].header) {
            Some(pair) => Err(InvalidMirror { name: pair[0].header.clone(), problem: "is used twice" }),
            None => Ok(found),
        }
    }

    /// The header's full name, in lower case.
    pub fn header(&self) -> &str {
        &self.header
    }

    /// The header's encoded value for a call, or `None` if the call gets no such header.
    pub fn value(&self, arguments: Json<'_>) -> Option<String> {
        let value = self.argument(arguments)?;
        Some(match (value.text(), value.as_integer()) {
            (Some(text), _) => headers::encode(&text.decode()).into_owned(),
            (_, Some(integer)) => integer.to_string(),
            _ => value.as_str().into(),
        })
    }

    /// Refuses with -32020 unless `header` says what the arguments do. Numbers compare by value.
    pub fn check(&self, arguments: Json<'_>, header: Option<&[u8]>) -> Result<(), RpcError> {
        let value = self.argument(arguments);
        if value.is_none() && header.is_none() {
            return Ok(());
        }
        headers::agree(&self.header, header, |header| {
            value.zip(headers::decode(header)).is_some_and(|(value, sent)| says(value, &sent))
        })
    }

    fn argument<'a>(&self, arguments: Json<'a>) -> Option<Json<'a>> {
        let value = self.path.iter().try_fold(arguments, |object, key| object.get(key))?;
        matches!(value.kind(), Kind::String | Kind::Number | Kind::Boolean).then_some(value)
    }
}

fn says(value: Json<'_>, sent: &str) -> bool {
    match (value.text(), value.as_integer()) {
        (Some(text), _) => text == sent,
        (_, Some(integer)) => Json::parse(sent.as_bytes()).ok().and_then(Json::as_integer) == Some(integer),
        _ => value.as_str() == sent,
    }
}

/// `path` is the chain of `properties` keys that leads to `schema`, if only such keys do.
fn collect<'a>(
    schema: Json<'a>,
    path: &mut Option<Vec<Cow<'a, str>>>,
    found: &mut Vec<Mirror>,
) -> Result<(), InvalidMirror> {
    for element in schema.elements() {
        collect(element, &mut None, found)?;
    }
    for member in schema.members() {
        match &*member.key.decode() {
            "x-mcp-header" => found.push(mirror(member.value, schema, path.as_deref())?),
            "properties" => {
                for property in member.value.members() {
                    path.iter_mut().for_each(|path| path.push(property.key.decode()));
                    collect(property.value, path, found)?;
                    path.as_mut().map(Vec::pop);
                }
            }
            "$defs" | "definitions" | "patternProperties" | "dependentSchemas" => {
                member.value.members().try_for_each(|named| collect(named.value, &mut None, found))?;
            }
            "const" | "default" | "enum" | "examples" => {}
            _ => collect(member.value, &mut None, found)?,
        }
    }
    Ok(())
}

fn mirror(name: Json<'_>, schema: Json<'_>, path: Option<&[Cow<'_, str>]>) -> Result<Mirror, InvalidMirror> {
    let invalid = |problem| InvalidMirror { name: RpcError::quote(name.as_str().trim_matches('"')), problem };
    let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    let name =
        name.text().map(|name| name.decode()).filter(|name| !name.is_empty() && name.bytes().all(is_token));
    let name = name.ok_or_else(|| invalid("is not a valid header name"))?;
    let path = path.filter(|path| !path.is_empty());
    let path =
        path.ok_or_else(|| invalid("is on a schema that is not reached through `properties` alone"))?;

    let is_primitive = |kind: Json<'_>| ["string", "integer", "boolean"].iter().any(|name| kind.says(name));
    let is_nullable_primitive = |kinds: Json<'_>| {
        kinds.elements().any(is_primitive)
            && kinds.elements().all(|kind| is_primitive(kind) || kind.says("null"))
    };
    if !schema.get("type").is_some_and(|kind| is_primitive(kind) || is_nullable_primitive(kind)) {
        return Err(invalid("is on a parameter that is not a string, an integer or a boolean"));
    }
    let header = format!("mcp-param-{}", name.to_ascii_lowercase());
    Ok(Mirror { header, path: path.iter().map(ToString::to_string).collect() })
}
