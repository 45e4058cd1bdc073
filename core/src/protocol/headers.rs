//! The HTTP headers that repeat parts of a 2026-07-28 request, and how their values are encoded.

use alloc::{borrow::Cow, format, string::String};

use super::{ErrorCode, RpcError};
use crate::json::{Json, Text};
use crate::message::Request;

/// The header with the revision.
pub const PROTOCOL_VERSION: &str = "mcp-protocol-version";
/// The header with the method.
pub const METHOD: &str = "mcp-method";
/// The header with the name of the tool or prompt, the URI of the resource, or the id of the task.
pub const NAME: &str = "mcp-name";
/// The header with a legacy session's id.
pub const SESSION_ID: &str = "mcp-session-id";

/// The values of the headers that every 2026-07-28 request carries.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mirrored<'a> {
    /// [`PROTOCOL_VERSION`].
    pub version: Option<&'a [u8]>,
    /// [`METHOD`].
    pub method: Option<&'a [u8]>,
    /// [`NAME`].
    pub name: Option<&'a [u8]>,
}

impl Mirrored<'_> {
    /// Refuses with -32020 if a header is missing or disagrees with the body. What the body itself lacks
    /// is left for [`Connection::admit`](super::Connection::admit) and the handler to refuse.
    #[inline]
    pub fn check(self, request: Request<'_>) -> Result<(), RpcError> {
        if let Some(version) = request.params().meta().protocol_version().and_then(Json::text) {
            agree("MCP-Protocol-Version", self.version, |header| same(version, header))?;
        }
        agree("Mcp-Method", self.method, |header| same(request.method_name(), header))?;
        match request.routing_name() {
            Some(name) => {
                agree("Mcp-Name", self.name, |header| decode(header).is_some_and(|sent| name == &*sent))
            }
            None => Ok(()),
        }
    }
}

/// Makes any text fit for `Mcp-Name` or `Mcp-Param-*`: as it is where that is safe, else in base64.
pub fn encode(value: &str) -> Cow<'_, str> {
    let printable = value.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    // The two markers may overlap, as in `=?base64?=`, and a peer may still take that for base64.
    let looks_encoded = value.starts_with(PREFIX) && value.ends_with(SUFFIX);
    if printable && value.trim_ascii().len() == value.len() && !looks_encoded {
        return Cow::Borrowed(value);
    }
    Cow::Owned(format!("{PREFIX}{}{SUFFIX}", base64_simd::STANDARD.encode_to_string(value)))
}

/// The text that a header value stands for. `None` if it has a forbidden byte or broken base64.
#[inline]
pub fn decode(header: &[u8]) -> Option<Cow<'_, str>> {
    match encoded_part(header) {
        Some(encoded) => {
            String::from_utf8(base64_simd::STANDARD.decode_to_vec(encoded).ok()?).ok().map(Cow::Owned)
        }
        None => plain(header).map(Cow::Borrowed),
    }
}

#[inline]
pub(super) fn agree(
    name: &str,
    header: Option<&[u8]>,
    matches: impl FnOnce(&[u8]) -> bool,
) -> Result<(), RpcError> {
    match header {
        Some(header) if matches(header) => Ok(()),
        Some(_) => Err(mismatch(name, "does not match the body")),
        None => Err(mismatch(name, "is missing")),
    }
}

#[cold]
pub(super) fn mismatch(name: &str, problem: &str) -> RpcError {
    RpcError::new(ErrorCode::HEADER_MISMATCH, format!("Header mismatch: {name} {problem}"))
}

#[inline]
fn same(text: Text<'_>, header: &[u8]) -> bool {
    plain(header).is_some_and(|header| text == header)
}

#[inline]
fn plain(header: &[u8]) -> Option<&str> {
    str::from_utf8(header).ok().filter(|text| text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\t')))
}

#[inline]
fn encoded_part(header: &[u8]) -> Option<&[u8]> {
    header.strip_prefix(PREFIX.as_bytes())?.strip_suffix(SUFFIX.as_bytes())
}

const PREFIX: &str = "=?base64?";
const SUFFIX: &str = "?=";
