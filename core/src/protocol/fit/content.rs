//! Content for the revisions that lack its type.

use alloc::{format, vec::Vec};

use crate::json::{Json, Kind};
use crate::protocol::Revision;
use crate::write::{self, Object};

/// Appends a content block. One of a type that `revision` lacks becomes a text that says what it was.
pub(super) fn block(out: &mut Vec<u8>, block: Json<'_>, revision: Revision) {
    let [kind, name, uri, mime_type] = block.pick(["type", "name", "uri", "mimeType"]);
    let is = |name| kind.is_some_and(|kind| kind.says(name));
    let said = |member: Option<Json<'_>>| member.and_then(Json::text).map(|text| text.decode().into_owned());
    let said = |member| said(member).unwrap_or_default();
    let stand_in = if is("audio") && revision < Revision::V2025_03_26 {
        format!("[Audio ({}) left out: protocol version {revision} has no audio]", said(mime_type))
    } else if is("resource_link") && revision < Revision::V2025_06_18 {
        format!("Resource {}: {}", said(name), said(uri))
    } else {
        return out.extend_from_slice(block.as_bytes());
    };
    Object::new(out).string("type", "text").string("text", &stand_in);
}

/// Appends the messages of a prompt or of a sampling request, with one block in each.
pub(super) fn messages(out: &mut Vec<u8>, messages: Json<'_>, revision: Revision) {
    let single = messages.elements().flat_map(|message| {
        let content = message.get("content").unwrap_or(Json::EMPTY_OBJECT);
        let lone = (content.kind() != Kind::Array).then_some(content);
        lone.into_iter().chain(content.elements()).map(move |content| (message, content))
    });
    write::array(out, single, |out, (message, content)| {
        block(Object::new(out).copy_except(message, &["content"]).key("content"), content, revision);
    });
}
