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
        // Further blocks get only the role. A copy of the rest for each would grow with the square.
        let role = match message.get("role").is_some_and(|role| role.says("assistant")) {
            true => "assistant",
            false => "user",
        };
        blocks(message)
            .enumerate()
            .map(move |(index, content)| ((index == 0).then_some(message), role, content))
    });
    write::array(out, single, |out, (whole, role, content)| {
        let mut object = Object::new(out);
        match whole {
            Some(message) => object.copy_except(message, &["content"]),
            None => object.string("role", role),
        };
        block(object.key("content"), content, revision);
    });
}

/// The content of a message, which is one block or an array of them.
pub(super) fn blocks(message: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    let content = message.get("content").unwrap_or(Json::EMPTY_OBJECT);
    (content.kind() != Kind::Array).then_some(content).into_iter().chain(content.elements())
}
