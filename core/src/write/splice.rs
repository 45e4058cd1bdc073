//! Replaces values in a message and keeps every other byte.

use alloc::vec::Vec;

use crate::json::Json;

/// Appends `source` with some of its values replaced. Each edit is a view into `source` and the valid
/// JSON to put in its place; the edits may come in any order.
///
/// ```
/// use mcpwire_core::{Frame, Message, write};
///
/// let frame = Frame::parse(br#"{"jsonrpc":"2.0", "method":"tools/call", "params":{"name":"a__b"}, "id":"x"}"#)?;
/// let Message::Request(request) = frame.view() else { panic!("not a request") };
/// let mut out = Vec::new();
/// write::splice(&mut out, frame.json(), &mut [(request.id().json(), b"1"), (request.subject().unwrap(), br#""b""#)]);
/// assert_eq!(out, br#"{"jsonrpc":"2.0", "method":"tools/call", "params":{"name":"b"}, "id":1}"#);
/// # Ok::<(), mcpwire_core::SyntaxError>(())
/// ```
///
/// # Panics
///
/// If a view is not part of `source`, or two of them overlap.
pub fn splice(out: &mut Vec<u8>, source: Json<'_>, edits: &mut [(Json<'_>, &[u8])]) {
    edits.sort_unstable_by_key(|(old, _)| old.as_bytes().as_ptr());
    let mut rest = source.as_bytes();
    out.reserve(rest.len());
    for (old, new) in edits {
        let old = old.as_bytes();
        let offset = old.as_ptr().addr().wrapping_sub(rest.as_ptr().addr());
        assert!(offset < rest.len() && old.len() <= rest.len() - offset, "an edit is outside the source");
        out.extend_from_slice(&rest[..offset]);
        out.extend_from_slice(new);
        rest = &rest[offset + old.len()..];
    }
    out.extend_from_slice(rest);
}
