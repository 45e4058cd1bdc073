//! Where a JSON Schema holds other schemas.

use crate::json::{Json, Member};

/// The schemas directly under one keyword. An unknown keyword counts, since a `$ref` may point into it.
pub(super) fn subschemas(keyword: Member<'_>) -> impl Iterator<Item = Json<'_>> {
    let is_among = |names: &[&str]| names.iter().any(|name| keyword.key == *name);
    let (named, direct) = match keyword.value {
        _ if is_among(DATA) => (None, None),
        map if is_among(BY_NAME) => (Some(map), None),
        value => (None, Some(value)),
    };
    let named = named.into_iter().flat_map(Json::members).map(|member| member.value);
    named
        .chain(direct.into_iter().flat_map(|value| value.elements().chain([value])))
        .filter(|one| one.is_object())
}

/// Keywords whose values may look like schemas and are not.
const DATA: &[&str] = &["const", "default", "dependentRequired", "enum", "examples"];
/// Keywords whose keys are names of the author's choosing, not keywords.
const BY_NAME: &[&str] =
    &["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"];
