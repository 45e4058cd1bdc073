//! JSON-RPC messages, generic over what they carry, and the payloads that many methods share.

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use super::object::object;

object! {
    /// A request with parameters of type `P`.
    pub struct JsonRpcRequest<P> {
        /// The version of JSON-RPC.
        pub jsonrpc: JsonRpcVersion,
        /// What the response will quote.
        pub id: RequestId,
        /// The method to run.
        pub method: String,
        /// Its parameters.
        pub params: Option<P>,
    }
}

object! {
    /// A notification with parameters of type `P`.
    pub struct JsonRpcNotification<P> {
        /// The version of JSON-RPC.
        pub jsonrpc: JsonRpcVersion,
        /// The kind of notification.
        pub method: String,
        /// Its parameters.
        pub params: Option<P>,
    }
}

object! {
    /// A response with a result of type `R`.
    pub struct JsonRpcResponse<R> {
        /// The version of JSON-RPC.
        pub jsonrpc: JsonRpcVersion,
        /// The request that this answers.
        pub id: RequestId,
        /// The result.
        pub result: R,
    }
}

object! {
    /// A response that reports a failure.
    pub struct JsonRpcErrorResponse {
        /// The version of JSON-RPC.
        pub jsonrpc: JsonRpcVersion,
        /// The request that this answers, if its id could be read.
        pub id: Option<RequestId>,
        /// The failure.
        pub error: JsonRpcError,
    }
}

object! {
    /// Why a request failed.
    pub struct JsonRpcError {
        /// The kind of failure.
        pub code: i64,
        /// A short explanation.
        pub message: String,
        /// Details, whose shape depends on the code.
        #[serde(default, deserialize_with = "super::member::nullable")]
        pub data: Option<Value>,
    }
}

/// The `jsonrpc` member, which has one valid value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum JsonRpcVersion {
    /// JSON-RPC 2.0.
    #[default]
    #[serde(rename = "2.0")]
    V2,
}

/// Tells a request from the others of the same sender. `1` and `"1"` differ.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a string or a number as an id or a progress token")]
pub enum RequestId {
    /// A number.
    Number(Number),
    /// A string.
    String(String),
}

object! {
    /// The parameters of a request or a notification that has none of its own.
    #[derive(Default)]
    pub struct RequestParams {
        ..meta,
    }
}

object! {
    /// The parameters of a request for a list.
    #[derive(Default)]
    pub struct PaginatedParams {
        /// The `next_cursor` of the page before. Absent for the first page.
        pub cursor: Option<String>,
        ..meta,
    }
}

object! {
    /// A result with no members of its own, such as the one that ends `subscriptions/listen`.
    #[derive(Default)]
    pub struct EmptyResult {
        ..result,
    }
}
