//! Where a server is, and what to tell it.

use std::fmt;
use std::sync::Arc;

use super::Credentials;

/// A server's URL, with the headers and credentials for it. A URL alone converts into one.
#[derive(Clone)]
pub struct HttpTarget {
    pub(super) url: String,
    pub(super) headers: Vec<(String, String)>,
    pub(super) credentials: Option<Arc<dyn Credentials>>,
    pub(super) old_sse: bool,
}

impl HttpTarget {
    /// The server at `url`. The URL and the headers are checked when connecting.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), headers: Vec::new(), credentials: None, old_sse: false }
    }

    /// Adds a header to every request. It counts as a secret: it goes to no other origin, and transcripts
    /// mask it.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Adds a fixed bearer token to every request.
    #[must_use]
    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", format!("Bearer {}", token.trim()))
    }

    /// Takes the bearer token of each request from `credentials`. Default: none.
    #[must_use]
    pub fn credentials(self, credentials: Arc<dyn Credentials>) -> Self {
        Self { credentials: Some(credentials), ..self }
    }

    /// Takes the bearer tokens from what `supply` makes for the URL, unless the target has credentials or an
    /// `Authorization` header of its own.
    #[must_use]
    pub fn or_credentials(self, supply: impl FnOnce(&str) -> Option<Arc<dyn Credentials>>) -> Self {
        let has_header =
            self.headers.iter().any(|(name, _)| name.trim().eq_ignore_ascii_case("authorization"));
        match has_header || self.credentials.is_some() {
            true => self,
            false => Self { credentials: supply(&self.url), ..self },
        }
    }

    /// Speaks the deprecated HTTP+SSE transport from the start. Default: Streamable HTTP first.
    #[must_use]
    pub fn deprecated_sse(self) -> Self {
        Self { old_sse: true, ..self }
    }
}

impl From<&str> for HttpTarget {
    fn from(url: &str) -> Self {
        Self::new(url)
    }
}

impl From<&String> for HttpTarget {
    fn from(url: &String) -> Self {
        Self::new(url)
    }
}

impl From<String> for HttpTarget {
    fn from(url: String) -> Self {
        Self::new(url)
    }
}

/// Leaves the URL and the headers' values out: either may hold a key.
impl fmt::Debug for HttpTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.headers.iter().map(|(name, _)| name).collect();
        f.debug_struct("HttpTarget").field("headers", &names).finish_non_exhaustive()
    }
}
