//! Listing and reading resources.

use std::borrow::Cow;

use serde_json::Number;

use super::object::object;
use super::{InvalidBase64, base64};

object! {
    /// Something that a client can read from a server.
    #[derive(Default)]
    pub struct Resource {
        /// What to pass to `resources/read`.
        pub uri: String,
        ..named,
        /// The media type of the contents.
        pub mime_type: Option<String>,
        /// The length of the contents in bytes, before any base64.
        pub size: Option<Number>,
        ..icons,
        ..annotated,
    }
}

impl Resource {
    /// The resource at `uri`.
    pub fn new(uri: impl Into<String>, name: impl Into<String>) -> Self {
        Self { uri: uri.into(), name: name.into(), ..Self::default() }
    }
}

object! {
    /// A family of resources whose URIs follow a pattern.
    #[derive(Default)]
    pub struct ResourceTemplate {
        /// The pattern, in the syntax of RFC 6570.
        pub uri_template: String,
        ..named,
        /// The media type, if the whole family shares one.
        pub mime_type: Option<String>,
        ..icons,
        ..annotated,
    }
}

impl ResourceTemplate {
    /// The resources that match `uri_template`.
    pub fn new(uri_template: impl Into<String>, name: impl Into<String>) -> Self {
        Self { uri_template: uri_template.into(), name: name.into(), ..Self::default() }
    }
}

object! {
    /// What a resource holds: either text or binary data.
    #[derive(Default)]
    pub struct ResourceContents {
        /// The resource that this came from.
        pub uri: String,
        /// The media type.
        pub mime_type: Option<String>,
        /// The contents, if they are text.
        pub text: Option<String>,
        /// The contents in base64, if they are binary.
        pub blob: Option<String>,
        ..meta,
    }
}

impl ResourceContents {
    /// Contents that are text.
    pub fn text(uri: impl Into<String>, text: impl Into<String>) -> Self {
        Self { uri: uri.into(), text: Some(text.into()), ..Self::default() }
    }

    /// Binary contents, from raw bytes.
    pub fn blob(uri: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        Self { uri: uri.into(), blob: Some(base64::encode(bytes.as_ref())), ..Self::default() }
    }

    /// Sets the media type.
    #[must_use]
    pub fn with_mime_type(self, mime_type: impl Into<String>) -> Self {
        Self { mime_type: Some(mime_type.into()), ..self }
    }

    /// The decoded blob, or else the text as UTF-8. Empty if there is neither.
    pub fn bytes(&self) -> Result<Cow<'_, [u8]>, InvalidBase64> {
        match &self.blob {
            Some(blob) => base64::decode(blob).map(Cow::Owned),
            None => Ok(Cow::Borrowed(self.text.as_deref().unwrap_or_default().as_bytes())),
        }
    }
}

object! {
    /// The result of `resources/list`.
    #[derive(Default)]
    pub struct ListResourcesResult {
        /// The resources on this page.
        pub resources: Vec<Resource>,
        ..page,
    }
}

object! {
    /// The result of `resources/templates/list`.
    #[derive(Default)]
    pub struct ListResourceTemplatesResult {
        /// The templates on this page.
        pub resource_templates: Vec<ResourceTemplate>,
        ..page,
    }
}

object! {
    /// The parameters of `resources/read`.
    #[derive(Default)]
    pub struct ReadResourceParams {
        /// The resource to read.
        pub uri: String,
        ..retryable,
    }
}

object! {
    /// The result of `resources/read`.
    #[derive(Default)]
    pub struct ReadResourceResult {
        /// The contents of the resource, or of its parts if it is something like a folder.
        pub contents: Vec<ResourceContents>,
        ..cacheable,
    }
}

impl ReadResourceResult {
    /// The contents that are text, joined with line breaks.
    ///
    /// ```
    /// use mcpwire::model::{ReadResourceResult, ResourceContents};
    ///
    /// let mut result = ReadResourceResult::default();
    /// result.contents = ["one", "two"].map(|text| ResourceContents::text("notes://a", text)).into();
    /// assert_eq!(result.text(), "one\ntwo");
    /// ```
    pub fn text(&self) -> String {
        self.contents.iter().filter_map(|part| part.text.as_deref()).collect::<Vec<_>>().join("\n")
    }
}
