//! Input requests for the client of another revision.

use alloc::format;
use alloc::vec::Vec;

use super::content;
use crate::json::Json;
use crate::protocol::{Method, Revision, RpcError};
use crate::write::{self, Object};

/// Fills `object` with the parameters of an input request, from any revision, in the shape of `revision`.
/// `elicitation_id` is for a URL elicitation under 2025-11-25, which needs one that is unique.
///
/// Fails if `revision` has no way to ask the same thing. Whether the client offers that kind of input at all
/// is for [`Capability`](crate::protocol::Capability) to say.
pub fn input_request(
    object: &mut Object<'_>,
    method: Method,
    params: Json<'_>,
    revision: Revision,
    elicitation_id: &str,
) -> Result<(), RpcError> {
    let [mode, schema, messages] = params.pick(["mode", "requestedSchema", "messages"]);
    let before_2025_11 = revision < Revision::V2025_11_25;
    let form =
        schema.zip(schema.and_then(|schema| schema.get("properties")).filter(|fields| fields.is_object()));
    match (method, form, messages) {
        (Method::Elicit, ..) if mode.is_some_and(|mode| mode.says("url")) => {
            object.copy_except(params, &["elicitationId"]);
            if revision.is_legacy() {
                object.string("elicitationId", elicitation_id);
            }
        }
        (Method::Elicit, Some((schema, fields)), _) if before_2025_11 => {
            if has_multiple_choice(fields) {
                return Err(lacks(revision, "The form has a multiple-choice field"));
            }
            let mut form = object.copy_except(params, &["requestedSchema"]).object("requestedSchema");
            let mut fitted = form.copy_except(schema, &["properties"]).object("properties");
            for field in fields.members() {
                with_named_choices(fitted.key_as_written(field.key), field.value);
            }
        }
        (Method::CreateMessage, _, Some(messages)) if before_2025_11 && has_tool_use(messages) => {
            return Err(lacks(revision, "The messages have tool use"));
        }
        (Method::CreateMessage, _, Some(messages)) if before_2025_11 => {
            content::messages(object.copy_except(params, &["messages"]).key("messages"), messages, revision);
        }
        _ => _ = object.copy_except(params, &[]),
    }
    Ok(())
}

fn lacks(revision: Revision, what: &str) -> RpcError {
    RpcError::internal(format!("{what}, which protocol version {revision} lacks"))
}

fn has_tool_use(messages: Json<'_>) -> bool {
    let mut kinds = messages.elements().flat_map(content::blocks).filter_map(|block| block.get("type"));
    kinds.any(|kind| kind.says("tool_use") || kind.says("tool_result"))
}

fn has_multiple_choice(fields: Json<'_>) -> bool {
    fields.members().any(|field| field.value.get("type").is_some_and(|kind| kind.says("array")))
}

/// Respells titled choices as `enum` and `enumNames`. A client that knows no `oneOf` would ask for free text.
fn with_named_choices(out: &mut Vec<u8>, field: Json<'_>) {
    let copy = |out: &mut Vec<u8>, json: Json<'_>| out.extend_from_slice(json.as_bytes());
    let titled = field.get("oneOf").and_then(|choices| {
        let pairs = choices.elements().map(|choice| choice.pick(["const", "title"]));
        pairs.map(|[value, title]| value.zip(title.or(value))).collect::<Option<Vec<_>>>()
    });
    let Some(titled) = titled.filter(|titled| !titled.is_empty()) else { return copy(out, field) };
    let mut object = Object::new(out);
    object.copy_except(field, &["oneOf", "enum", "enumNames"]);
    write::array(object.key("enum"), titled.iter().map(|&(value, _)| value), copy);
    write::array(object.key("enumNames"), titled.iter().map(|&(_, title)| title), copy);
}
