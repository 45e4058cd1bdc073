//! Descriptions and hints that many kinds of message carry.

use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::object::object;

object! {
    /// An image for a user interface.
    #[derive(Default)]
    pub struct Icon {
        /// An HTTP(S) URL or a `data:` URI.
        pub src: String,
        /// The image's media type, for when its source does not tell.
        pub mime_type: Option<String>,
        /// The sizes that it suits, such as `48x48` or `any`.
        pub sizes: Option<Vec<String>>,
        /// The background that it is drawn for: `light` or `dark`.
        pub theme: Option<String>,
    }
}

impl Icon {
    /// The icon found at `src`.
    pub fn new(src: impl Into<String>) -> Self {
        Self { src: src.into(), ..Self::default() }
    }
}

object! {
    /// What a client or a server says about itself.
    #[derive(Default)]
    pub struct Implementation {
        ..named,
        /// The version of the program, not of the protocol.
        pub version: String,
        /// The program's home page.
        pub website_url: Option<String>,
        ..icons,
    }
}

impl Implementation {
    /// A program with this name and version.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self { name: name.into(), version: version.into(), ..Self::default() }
    }
}

object! {
    /// Hints on how a client might use a resource or a piece of content.
    #[derive(Default)]
    pub struct Annotations {
        /// Whom it is meant for.
        pub audience: Option<Vec<Role>>,
        /// From 0 (can be dropped) to 1 (needed).
        pub priority: Option<Number>,
        /// When it last changed, in ISO 8601.
        pub last_modified: Option<String>,
    }
}

/// A side of a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The person.
    User,
    /// The model.
    Assistant,
}

/// Who may be served a cached result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CacheScope {
    /// Any caller.
    Public,
    /// Only callers with the same authorization as the one that fetched it.
    #[default]
    Private,
}
