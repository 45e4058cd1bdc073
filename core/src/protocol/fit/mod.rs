//! Fitting a message from one revision to another.
//!
//! Only the protocol's own fields change, and whatever the receiver's schema forbids. All other values
//! are copied byte for byte.

mod content;
mod input;
mod tools;

use alloc::vec::Vec;

use super::{ErrorCode, Method, Revision, RpcError, meta};
use crate::json::Json;
use crate::write::{self, Object};
pub use input::input_request;

/// Appends the result of `method`, from any revision, in the shape of `revision`.
pub fn result(out: &mut Vec<u8>, method: Option<Method>, result: Json<'_>, revision: Revision) {
    if !result.is_object() {
        return out.extend_from_slice(result.as_bytes());
    }
    out.reserve(result.as_bytes().len() + 64);
    match revision.is_legacy() {
        true => legacy_result(&mut Object::new(out), method, result, revision),
        false => stateless_result(&mut Object::new(out), method, result),
    }
}

/// An error that answers `method`, with the code that `revision` has for it.
pub fn error(method: Option<Method>, error: RpcError, revision: Revision) -> RpcError {
    let names_uri = || error.data().is_some_and(|data| data.get("uri").is_some());
    match (error.code(), revision.is_legacy()) {
        (ErrorCode::INVALID_PARAMS, true) if method == Some(Method::ReadResource) && names_uri() => {
            error.with_code(ErrorCode::LEGACY_RESOURCE_NOT_FOUND)
        }
        (ErrorCode::LEGACY_RESOURCE_NOT_FOUND, false) => error.with_code(ErrorCode::INVALID_PARAMS),
        (ErrorCode::LEGACY_URL_ELICITATION, false) => error.with_code(ErrorCode::INTERNAL),
        _ => error,
    }
}

/// Adds `_meta` without the reserved `keys`, unless nothing else is in it.
pub fn meta_without(object: &mut Object<'_>, meta: Json<'_>, keys: &[&str]) {
    if meta.members().any(|member| !keys.iter().any(|key| member.key == *key)) {
        object.object("_meta").copy_except(meta, keys);
    }
}

fn stateless_result(object: &mut Object<'_>, method: Option<Method>, result: Json<'_>) {
    let (mut kind, mut has_ttl, mut has_scope) = (None, false, false);
    for member in result.members() {
        let is_ours = || ["resultType", "ttlMs", "cacheScope"].iter().any(|key| member.key == *key);
        if member.value.non_null().is_none() && is_ours() {
            continue;
        }
        kind = kind.or((member.key == "resultType").then_some(member.value));
        has_ttl |= member.key == "ttlMs";
        has_scope |= member.key == "cacheScope";
        object.member(member);
    }
    if kind.is_none() {
        object.string("resultType", "complete");
    }
    if method.is_some_and(Method::is_cacheable) && kind.is_none_or(|kind| kind.says("complete")) {
        if !has_ttl {
            object.integer("ttlMs", 0);
        }
        if !has_scope {
            object.string("cacheScope", "private");
        }
    }
}

fn legacy_result(object: &mut Object<'_>, method: Option<Method>, result: Json<'_>, revision: Revision) {
    for member in result.members() {
        let (key, value) = (member.key, member.value);
        match (&*key.decode(), method) {
            ("resultType", _) => {}
            ("ttlMs" | "cacheScope", Some(method)) if method.is_cacheable() => {}
            ("_meta", _) => meta_without(object, value, &[meta::SERVER_INFO]),
            ("content", Some(Method::CallTool)) if revision < Revision::V2025_06_18 => {
                write::array(object.key_as_written(key), value.elements(), |out, block| {
                    content::block(out, block, revision);
                });
            }
            ("structuredContent", Some(Method::CallTool)) if !value.is_object() => {
                Object::new(object.key_as_written(key)).json(tools::WRAPPER, value);
            }
            ("messages", Some(Method::GetPrompt)) if revision < Revision::V2025_06_18 => {
                content::messages(object.key_as_written(key), value, revision);
            }
            ("tools", Some(Method::ListTools)) => {
                write::array(object.key_as_written(key), value.elements(), tools::definition);
            }
            _ => _ = object.member(member),
        }
    }
}
