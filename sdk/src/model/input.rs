//! A server asking for input before it can finish a request.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::object::object;
use super::{CreateMessageParams, ElicitParams, JsonObject, RequestParams};

object! {
    /// The result of a request that the client has to send again, with answers.
    pub struct InputRequiredResult {
        /// The questions, under keys that the server chose.
        pub input_requests: Option<BTreeMap<String, InputRequest>>,
        /// Opaque text that the client sends back with the retry.
        pub request_state: Option<String>,
        ..result,
    }
}

/// Sets `resultType`, without which the result would be taken as complete.
impl Default for InputRequiredResult {
    fn default() -> Self {
        Self {
            input_requests: None,
            request_state: None,
            result_type: Some("input_required".into()),
            meta: None,
            extra: JsonObject::new(),
        }
    }
}

/// One question from a server to a client.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "method")]
#[non_exhaustive]
pub enum InputRequest {
    /// Answered with an [`ElicitResult`](super::ElicitResult).
    #[serde(rename = "elicitation/create")]
    Elicit {
        /// What to ask the person.
        params: ElicitParams,
        /// Members that have no field of their own.
        #[serde(flatten)]
        extra: JsonObject,
    },
    /// Answered with a [`CreateMessageResult`](super::CreateMessageResult).
    #[serde(rename = "sampling/createMessage")]
    CreateMessage {
        /// What to ask the model.
        params: Box<CreateMessageParams>,
        /// Members that have no field of their own.
        #[serde(flatten)]
        extra: JsonObject,
    },
    /// Answered with a [`ListRootsResult`](super::ListRootsResult).
    #[serde(rename = "roots/list")]
    ListRoots {
        /// Metadata, if any.
        #[serde(skip_serializing_if = "Option::is_none")]
        params: Option<RequestParams>,
        /// Members that have no field of their own.
        #[serde(flatten)]
        extra: JsonObject,
    },
}

impl InputRequest {
    /// Asks for the client's roots.
    pub fn list_roots() -> Self {
        Self::ListRoots { params: None, extra: JsonObject::new() }
    }
}

impl From<ElicitParams> for InputRequest {
    fn from(params: ElicitParams) -> Self {
        Self::Elicit { params, extra: JsonObject::new() }
    }
}

impl From<CreateMessageParams> for InputRequest {
    fn from(params: CreateMessageParams) -> Self {
        Self::CreateMessage { params: Box::new(params), extra: JsonObject::new() }
    }
}
