//! Input requests for the client of another revision.

use alloc::format;

use super::content;
use crate::json::Json;
use crate::protocol::{Method, Revision, RpcError};
use crate::write::Object;

/// Fills `object` with the parameters of an input request, from any revision, in the shape of `revision`.
/// `elicitation_id` is for a URL elicitation under 2025-11-25, which needs one that is unique.
///
/// Fails if `revision` has no way to ask the same thing.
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
            let message =
                format!("The form has a multiple-choice field, which protocol version {revision} lacks");
            return Err(RpcError::internal(message));
        }
        (Method::CreateMessage, Some(messages)) if before_2025_11 => {
            content::messages(object.copy_except(params, &["messages"]).key("messages"), messages, revision);
        }
        _ => _ = object.copy_except(params, &[]),
    }
    Ok(())
}

fn has_multiple_choice(schema: Json<'_>) -> bool {
    let mut fields = schema.get("properties").into_iter().flat_map(Json::members);
    fields.any(|field| field.value.get("type").is_some_and(|kind| kind.says("array")))
}
