//! From what a handler returns to the bytes of its result.

mod prompt;
mod resource;
mod tool;

use std::borrow::Cow;
use std::time::Duration;

use mcpwire_core::protocol::{Revision, meta};
use mcpwire_core::write::Object;
use mcpwire_service::Encoded;

use super::Setup;
use crate::encode;
use crate::model::{Annotations, CacheScope, Content, JsonObject, ResourceContents};
pub use prompt::PromptOutput;
pub use resource::ResourceOutput;
pub(super) use tool::tool_error;
pub use tool::{Structured, ToolOutput};

/// Cuts a text to its first `max_chars` characters, at the end of a line if one is near, and adds a
/// sentence that tells the model so. A text that fits is returned as it is.
///
/// ```
/// let cut = mcpwire::truncate("one\ntwo\nthree\nfour", 14);
/// assert_eq!(cut, "one\ntwo\nthree\n[Cut short: this is the first 13 of 18 characters. Ask for less to see the rest.]");
/// ```
pub fn truncate<'a>(text: impl Into<Cow<'a, str>>, max_chars: usize) -> Cow<'a, str> {
    let text = text.into();
    let Some((limit, _)) = text.char_indices().nth(max_chars) else { return text };
    let kept =
        &text[..text[..limit].rfind('\n').filter(|line_end| *line_end >= limit - limit / 5).unwrap_or(limit)];
    let (shown, all) = (kept.chars().count(), text.chars().count());
    format!(
        "{kept}\n[Cut short: this is the first {shown} of {all} characters. Ask for less to see the rest.]"
    )
    .into()
}

/// How long, and by whom, a result may be cached.
#[derive(Clone, Copy, Default)]
pub(super) struct Caching {
    pub(super) ttl: Duration,
    pub(super) scope: CacheScope,
}

impl Caching {
    /// A result that depends on its caller is private, whatever the setting.
    pub(super) fn write(self, result: &mut Object<'_>, revision: Revision, depends_on_caller: bool) {
        if !revision.is_legacy() {
            let is_public = self.scope == CacheScope::Public && !depends_on_caller;
            result.integer("ttlMs", self.ttl.as_millis().min(LARGEST_SAFE_INTEGER) as u64);
            result.string("cacheScope", if is_public { "public" } else { "private" });
        }
    }
}

/// A complete result: what `members` writes, which takes about `size` bytes, and the protocol's own fields.
#[inline]
pub(super) fn complete(
    setup: &Setup,
    revision: Revision,
    size: usize,
    meta: Option<&JsonObject>,
    members: impl FnOnce(&mut Object<'_>),
) -> Encoded {
    let mut out = Vec::with_capacity(size + size / 8 + setup.signature.len() + 192);
    let mut result = Object::new(&mut out);
    members(&mut result);
    if !revision.is_legacy() {
        sign(result.raw_members(br#""resultType":"complete""#), setup, meta);
    } else if let Some(meta) = meta {
        encode::model(result.key("_meta"), meta);
    }
    drop(result);
    Encoded::from(out).on_one_line()
}

/// Adds `_meta`, with the server's name and version beside what the handler put there.
#[inline]
pub(super) fn sign(result: &mut Object<'_>, setup: &Setup, meta: Option<&JsonObject>) {
    let mut object = result.object("_meta");
    if let Some(meta) = meta {
        members(&mut object, meta, &[meta::SERVER_INFO]);
    }
    object.raw(meta::SERVER_INFO, &setup.signature);
}

fn members(object: &mut Object<'_>, members: &JsonObject, except: &[&str]) {
    for (key, value) in members.iter().filter(|(key, _)| !except.contains(&key.as_str())) {
        encode::model(object.key(key), value);
    }
}

/// Appends a content block. Its bulk goes through the vectorised writer instead of serde's byte by byte one.
pub(super) fn content(out: &mut Vec<u8>, content: &Content) {
    let (kind, media) = match content {
        Content::Image(media) => ("image", media),
        Content::Audio(media) => ("audio", media),
        Content::Text(text) => {
            let mut block = Object::new(out);
            block.string("type", "text").string("text", &text.text);
            return trimmings(&mut block, &text.annotations, &text.meta, &text.extra);
        }
        Content::Resource(embedded) => {
            let mut block = Object::new(out);
            resource_contents(block.string("type", "resource").key("resource"), &embedded.resource);
            return trimmings(&mut block, &embedded.annotations, &embedded.meta, &embedded.extra);
        }
        other => return encode::model(out, other),
    };
    let mut block = Object::new(out);
    block.string("type", kind).string("mimeType", &media.mime_type).string("data", &media.data);
    trimmings(&mut block, &media.annotations, &media.meta, &media.extra);
}

fn resource_contents(out: &mut Vec<u8>, contents: &ResourceContents) {
    let mut object = Object::new(out);
    object.string("uri", &contents.uri);
    if let Some(mime_type) = &contents.mime_type {
        object.string("mimeType", mime_type);
    }
    match &contents.blob {
        Some(blob) => object.string("blob", blob),
        None => object.string("text", contents.text.as_deref().unwrap_or_default()),
    };
    trimmings(&mut object, &None, &contents.meta, &contents.extra);
}

fn trimmings(
    object: &mut Object<'_>,
    annotations: &Option<Annotations>,
    meta: &Option<JsonObject>,
    extra: &JsonObject,
) {
    if let Some(annotations) = annotations {
        encode::model(object.key("annotations"), annotations);
    }
    if let Some(meta) = meta {
        encode::model(object.key("_meta"), meta);
    }
    members(object, extra, &[]);
}

/// About how many bytes a block takes.
fn size(content: &Content) -> usize {
    64 + match content {
        Content::Text(text) => text.text.len(),
        Content::Image(media) | Content::Audio(media) => media.data.len(),
        _ => 0,
    }
}

/// Implements an output trait for `Result`, so that every kind of handler can use `?`.
macro_rules! fallible {
    ($output:ident { $($more:item)* }) => {
        impl<T: $output, E: Into<Box<dyn std::error::Error + Send + Sync>>> $output for std::result::Result<T, E> {
            $($more)*

            #[inline]
            fn reply(self, run: Run<'_>) -> Result<Reply> {
                self.map_err(crate::Error::boxed)?.reply(run)
            }
        }
    };
}
use fallible;

/// Implements an output trait for some types, from an expression for the reply.
macro_rules! replies {
    ($output:ident for $($type:ty),+ => |$value:pat_param, $run:ident| $reply:expr) => {$(
        impl $output for $type {
            #[inline]
            fn reply(self, $run: Run<'_>) -> Result<Reply> {
                let $value = self;
                $reply
            }
        }
    )+};
}
use replies;

const LARGEST_SAFE_INTEGER: u128 = (1 << 53) - 1;
