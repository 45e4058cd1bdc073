//! JSON-RPC errors, and the ones that MCP's rules call for.

use alloc::{boxed::Box, format, string::String, vec::Vec};
use core::fmt;

use super::Capability;
use crate::json::{Json, Text};
use crate::message::{Failure, Flaw};
use crate::scan::{Scanner, SyntaxError};
use crate::write::{self, Object};

/// The code of a JSON-RPC error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ErrorCode(pub i64);

impl ErrorCode {
    /// The message is not JSON.
    pub const PARSE: Self = Self(-32700);
    /// The message is not a request.
    pub const INVALID_REQUEST: Self = Self(-32600);
    /// The method is not offered.
    pub const METHOD_NOT_FOUND: Self = Self(-32601);
    /// The parameters are wrong, or name something unknown.
    pub const INVALID_PARAMS: Self = Self(-32602);
    /// The receiver failed.
    pub const INTERNAL: Self = Self(-32603);
    /// An HTTP header is missing or disagrees with the body.
    pub const HEADER_MISMATCH: Self = Self(-32020);
    /// The request needs a capability that the client did not declare.
    pub const MISSING_CAPABILITY: Self = Self(-32021);
    /// The receiver does not speak the request's revision.
    pub const UNSUPPORTED_VERSION: Self = Self(-32022);
    /// Before 2026-07-28: the resource does not exist.
    pub const LEGACY_RESOURCE_NOT_FOUND: Self = Self(-32002);
    /// In 2025-11-25: the user must visit a URL before the request is tried again.
    pub const LEGACY_URL_ELICITATION: Self = Self(-32042);

    /// The code that the `code` member of an error stands for.
    pub(crate) fn of_member(code: Option<Json<'_>>) -> Self {
        code.and_then(Json::as_integer).and_then(|code| code.try_into().ok()).map_or(Self::INTERNAL, Self)
    }
}

/// A JSON-RPC error that owns its parts.
#[derive(Clone, PartialEq, Eq)]
pub struct RpcError(Box<Parts>);

#[derive(Clone, PartialEq, Eq)]
struct Parts {
    code: ErrorCode,
    message: String,
    /// Valid JSON, or empty.
    data: Vec<u8>,
}

impl RpcError {
    /// An error without data.
    #[cold]
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self(Box::new(Parts { code, message: message.into(), data: Vec::new() }))
    }

    /// -32600.
    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INVALID_REQUEST, message)
    }

    /// -32602.
    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INVALID_PARAMS, message)
    }

    /// -32603.
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INTERNAL, message)
    }

    /// -32601.
    pub fn method_not_found(name: Text<'_>) -> Self {
        Self::new(ErrorCode::METHOD_NOT_FOUND, format!("Method not found: {}", Self::quote(&name.decode())))
    }

    /// -32602 with the URI as data, which a legacy client receives as -32002.
    pub fn resource_not_found(uri: &str) -> Self {
        Self::invalid_params(format!("Resource not found: {}", Self::quote(uri))).with_members(|data| {
            data.string("uri", uri);
        })
    }

    /// -32021, naming what the client would have to declare.
    pub fn missing_capability(needed: Capability) -> Self {
        let message = format!("This request needs the client capability {needed}");
        Self::new(ErrorCode::MISSING_CAPABILITY, message)
            .with_members(|data| needed.declare(&mut data.object("requiredCapabilities")))
    }

    /// -32022, listing the revisions that mcpwire speaks.
    pub fn unsupported_version(requested: &str) -> Self {
        let message = format!("Unsupported protocol version {}", Self::quote(requested));
        Self::new(ErrorCode::UNSUPPORTED_VERSION, message).with_members(|data| {
            write::supported_versions(data.key("supported"));
            data.string("requested", requested);
        })
    }

    /// -32600 for a message of more than `limit` bytes.
    pub fn too_large(limit: usize) -> Self {
        Self::invalid_request(format!("The message is larger than the limit of {limit} bytes (max_message)"))
    }

    /// Sets the `data` member.
    #[must_use]
    pub fn with_data(mut self, data: Json<'_>) -> Self {
        self.0.data = data.as_bytes().to_vec();
        self
    }

    /// Changes the code and keeps the rest.
    #[must_use]
    pub fn with_code(mut self, code: ErrorCode) -> Self {
        self.0.code = code;
        self
    }

    /// The code.
    pub fn code(&self) -> ErrorCode {
        self.0.code
    }

    /// The message.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The `data` member.
    pub fn data(&self) -> Option<Json<'_>> {
        Json::parse_with(&self.0.data, Scanner::default().max_depth(Scanner::DEEPEST)).ok()
    }

    /// Quotes a peer's text for a message: in quotes, with controls escaped, and cut at 120 characters.
    pub fn quote(text: &str) -> String {
        match text.char_indices().nth(120) {
            Some((cut, _)) => format!("{:?}...", &text[..cut]),
            None => format!("{text:?}"),
        }
    }

    fn with_members(mut self, fill: impl FnOnce(&mut Object<'_>)) -> Self {
        fill(&mut Object::new(&mut self.0.data));
        self
    }
}

impl From<SyntaxError> for RpcError {
    fn from(error: SyntaxError) -> Self {
        Self::new(ErrorCode::PARSE, format!("Parse error: {error}"))
    }
}

impl From<Flaw> for RpcError {
    fn from(flaw: Flaw) -> Self {
        Self::invalid_request(format!("Invalid request: {flaw}"))
    }
}

impl From<Failure<'_>> for RpcError {
    fn from(failure: Failure<'_>) -> Self {
        let error = Self::new(failure.code(), failure.message().decode());
        match failure.data() {
            Some(data) => error.with_data(data),
            None => error,
        }
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (error {})", self.message(), self.code())
    }
}

impl fmt::Debug for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RpcError")
            .field("code", &self.code().0)
            .field("message", &self.message())
            .field("data", &self.data())
            .finish()
    }
}

impl core::error::Error for RpcError {}
