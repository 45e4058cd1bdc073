//! Content blocks as text for a person.

use console::style;
use indicatif::DecimalBytes;
use mcpwire::model::{Content, MediaContent, ResourceContents};

use crate::terminal::{block, line};

pub(super) fn show(content: &Content) -> String {
    match content {
        Content::Text(text) => lines(&text.text),
        Content::Image(image) => media("image", image),
        Content::Audio(audio) => media("audio", audio),
        Content::ResourceLink(link) => label(&format!("link {}: {}", link.uri, link.name)),
        Content::Resource(embedded) => labelled(&embedded.resource),
        other => block(&serde_json::to_string(other).unwrap_or_default()),
    }
}

/// A resource under its URI.
pub(super) fn labelled(contents: &ResourceContents) -> String {
    match &contents.text {
        Some(text) => format!("{}\n{}", label(&contents.uri), lines(text)),
        None => {
            let (uri, kind) = (&contents.uri, contents.mime_type.as_deref().unwrap_or("binary"));
            label(&format!("{uri}: {kind}, {}", size(contents.bytes().map(|bytes| bytes.len()).ok())))
        }
    }
}

/// Text without its last line break, which printing adds.
pub(super) fn lines(text: &str) -> String {
    let mut text = block(text);
    text.truncate(text.strip_suffix('\n').unwrap_or(&text).len());
    text
}

fn media(kind: &str, media: &MediaContent) -> String {
    label(&format!("{kind}: {}, {}", media.mime_type, size(media.bytes().map(|bytes| bytes.len()).ok())))
}

fn size(bytes: Option<usize>) -> String {
    bytes.map_or("not valid Base64".into(), |bytes| DecimalBytes(bytes as u64).to_string())
}

fn label(text: &str) -> String {
    style(format!("[{}]", line(text))).dim().to_string()
}
