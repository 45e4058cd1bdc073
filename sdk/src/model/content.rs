//! Blocks of text, media and resources inside results and messages.

use std::fmt;

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::member::typed;
use super::object::object;
use super::{InvalidBase64, JsonObject, Resource, ResourceContents, base64};

/// One block of a tool's result or of a message.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Content {
    /// Text.
    Text(TextContent),
    /// A picture.
    Image(MediaContent),
    /// A sound.
    Audio(MediaContent),
    /// A resource that the client can go on to read.
    ResourceLink(Resource),
    /// A resource together with its contents.
    Resource(EmbeddedResource),
    /// A block of any other type: all of its members, `type` included.
    #[serde(untagged)]
    Other(JsonObject),
}

impl Content {
    /// A block of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(TextContent { text: text.into(), ..TextContent::default() })
    }

    /// A picture, from the raw bytes of its file.
    pub fn image(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Self::Image(MediaContent::encode(bytes.as_ref(), mime_type.into()))
    }

    /// A sound, from the raw bytes of its file.
    pub fn audio(bytes: impl AsRef<[u8]>, mime_type: impl Into<String>) -> Self {
        Self::Audio(MediaContent::encode(bytes.as_ref(), mime_type.into()))
    }

    /// A link to `resource`.
    pub fn link(mut resource: Resource) -> Self {
        // A listed resource may have a `type` of its own, which would repeat the block's tag.
        resource.extra.shift_remove("type");
        Self::ResourceLink(resource)
    }

    /// A block that carries a resource's contents.
    pub fn embed(resource: ResourceContents) -> Self {
        Self::Resource(EmbeddedResource { resource, ..EmbeddedResource::default() })
    }

    /// The text, if this is a [`Content::Text`].
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(block) => Some(&block.text),
            _ => None,
        }
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ContentVisitor)
    }
}

object! {
    /// A block of text.
    #[derive(Default)]
    pub struct TextContent {
        /// The text.
        pub text: String,
        ..annotated,
    }
}

object! {
    /// A picture or a sound.
    #[derive(Default)]
    pub struct MediaContent {
        /// The file, in base64.
        pub data: String,
        /// The file's media type, such as `image/png`.
        pub mime_type: String,
        ..annotated,
    }
}

impl MediaContent {
    /// Decodes the file.
    pub fn bytes(&self) -> Result<Vec<u8>, InvalidBase64> {
        base64::decode(&self.data)
    }

    fn encode(bytes: &[u8], mime_type: String) -> Self {
        Self { data: base64::encode(bytes), mime_type, ..Self::default() }
    }
}

object! {
    /// A block that carries a resource's contents.
    #[derive(Default)]
    pub struct EmbeddedResource {
        /// The contents.
        pub resource: ResourceContents,
        ..annotated,
    }
}

/// Joins the text blocks with line breaks.
pub(super) fn joined_text<'a>(blocks: impl Iterator<Item = &'a Content>) -> String {
    blocks.filter_map(Content::as_text).collect::<Vec<_>>().join("\n")
}

/// Reads each member once and moves it into place, wherever in the object the tag comes.
///
/// No member has a known type before the tag is seen: in an unknown block, `text` may be a list.
struct ContentVisitor;

/// Names the members of a plain text block, so that the commonest block needs no map.
#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "lowercase")]
enum Key {
    Type,
    Text,
    Other(String),
}

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a content block")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Content, A::Error> {
        let (mut tag, mut text, mut members) = (None::<String>, None, JsonObject::new());
        while let Some(key) = map.next_key()? {
            match key {
                Key::Type => tag = Some(map.next_value()?),
                Key::Text => text = Some(map.next_value()?),
                Key::Other(name) => drop(members.insert(name, map.next_value()?)),
            }
        }
        let tag = tag.ok_or_else(|| A::Error::missing_field("type"))?;
        match text {
            Some(Value::String(text)) if tag == "text" && members.is_empty() => return Ok(text.into()),
            Some(text) => drop(members.insert("text".into(), text)),
            None => {}
        }
        match tag.as_str() {
            "text" => typed(members).map(Content::Text),
            "image" => typed(members).map(Content::Image),
            "audio" => typed(members).map(Content::Audio),
            "resource_link" => typed(members).map(Content::ResourceLink),
            "resource" => typed(members).map(Content::Resource),
            _ => {
                members.shift_insert(0, "type".into(), tag.into());
                Ok(Content::Other(members))
            }
        }
    }
}
