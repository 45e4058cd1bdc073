//! Input requests for the client of another revision.

use alloc::format;

use super::content;
use crate::json::Json;
use crate::protocol::{Method, Revision, RpcError};
use crate::write::Object;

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
    match (method, messages) {
        (Method::Elicit, _) if mode.is_some_and(|mode| mode.says("url")) => {
            object.copy_except(params, &["elicitationId"]);
            if revision.is_legacy() {
                object.string("elicitationId", elicitation_id);
            }
        }
        (Method::Elicit, _) if before_2025_11 && schema.is_some_and(has_multiple_choice) => {
            return Err(lacks(revision, "The form has a multiple-choice field"));
        }
        (Method::CreateMessage, Some(messages)) if before_2025_11 && has_tool_use(messages) => {
            return Err(lacks(revision, "The messages have tool use"));
        }
        (Method::CreateMessage, Some(messages)) if before_2025_11 => {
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

fn has_multiple_choice(schema: Json<'_>) -> bool {
    let mut fields = schema.get("properties").into_iter().flat_map(Json::members);
    fields.any(|field| field.value.get("type").is_some_and(|kind| kind.says("array")))
}
