//! What is written parses, says what was meant, and differs from its source only where it was edited.

use mcpwire_core::protocol::{ErrorCode, RpcError};
use mcpwire_core::write::{self, Object};
use mcpwire_core::{Id, Json};
use serde_json::{Value, json};

use super::reference;

/// `text` is escaped as serde_json does it, and survives as a key, a value, a method, an id and a message.
pub fn check_text(text: &str) {
    let quoted = written(|out| write::string(out, text));
    // The accepted difference: serde_json leaves the two line separators as they are.
    let expected = json!(text).to_string().replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029");
    assert_eq!(quoted, expected);

    let parsed = |message: String| serde_json::from_str::<Value>(&message).unwrap();
    let request = written(|out| {
        write::request(out, |id| write::string(id, text), text, |params| _ = params.string("text", text));
    });
    assert_eq!(
        parsed(request),
        json!({"jsonrpc": "2.0", "id": text, "method": text, "params": {"text": text}})
    );
    let keyed = written(|out| _ = Object::new(out).integer(text, 1));
    assert_eq!(reference::members(&keyed), [(text.to_owned(), "1")]);

    let id = Id::new(Json::parse(quoted.as_bytes()).unwrap());
    let error = written(|out| write::error(out, id, &RpcError::new(ErrorCode(-1), text)));
    assert_eq!(parsed(error), json!({"jsonrpc": "2.0", "id": text, "error": {"code": -1, "message": text}}));
}

/// Copying `json` member by member, or onto one line, keeps every value.
pub fn check_copies(json: Json<'_>) {
    let line = written(|out| write::one_line(out, json.as_bytes()));
    assert_eq!(reference::value(line.as_bytes()), Some(&*json.as_str().replace(['\r', '\n'], "")));

    let copy = written(|out| _ = Object::new(out).copy_except(json, &["id"]));
    let mut kept = reference::members(json.as_str());
    kept.retain(|(key, _)| key != "id");
    assert!(reference::value(copy.as_bytes()).is_some(), "{copy}");
    assert_eq!(reference::members(&copy), kept);
}

/// Replaces by `new` the children of `source` that the bits of `chosen` pick, and expects exactly that.
pub fn check_splice(source: Json<'_>, chosen: u64, new: Json<'_>) {
    let is_chosen = |index: usize| chosen.rotate_right(index as u32) & 1 == 1;
    let children = source.elements().chain(source.members().map(|member| member.value));
    let mut edits: Vec<_> = children
        .enumerate()
        .filter(|&(index, _)| is_chosen(index))
        .map(|(_, old)| (old, new.as_bytes()))
        .collect();
    edits.reverse();
    let spliced = written(|out| write::splice(out, source, &mut edits));

    let source = source.as_str();
    let mut children = reference::elements(source);
    children.extend(reference::members(source).into_iter().map(|(_, value)| value));
    let mut expected = source.to_owned();
    for (_, old) in children.iter().enumerate().rev().filter(|&(index, _)| is_chosen(index)) {
        let start = old.as_ptr().addr() - source.as_ptr().addr();
        expected.replace_range(start..start + old.len(), new.as_str());
    }
    assert_eq!(reference::value(spliced.as_bytes()), Some(&*expected));
}

/// What `write` appends to a buffer, whose earlier content it must leave alone.
pub fn written(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut out = b"earlier".to_vec();
    write(&mut out);
    String::from_utf8(out).unwrap().strip_prefix("earlier").expect("the earlier content").to_owned()
}
