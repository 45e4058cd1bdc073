//! Who sent a request, as far as the transport knows.

use std::{fmt, pin::Pin, sync::Arc};

/// What a transport knows about the sender of a request.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Caller {
    /// Who authenticated, if anyone did.
    pub principal: Option<Principal>,
    /// The headers, if the request came over HTTP.
    pub headers: Option<Arc<dyn Headers>>,
    /// The sender takes one reply and no stream, so progress and log messages are not to be made.
    pub reply_only: bool,
    /// The endpoint is open to a network, so a sender without a principal may be anyone.
    pub remote: bool,
}

/// Leaves the headers out: they hold credentials.
impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Caller").field("principal", &self.principal).finish_non_exhaustive()
    }
}

/// The headers of an HTTP request.
pub trait Headers: Send + Sync {
    /// The first value of the header `name`, in any case.
    fn get(&self, name: &str) -> Option<&[u8]>;
}

/// An authenticated identity. It is cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Principal(Arc<Identity>);

#[derive(Debug, PartialEq, Eq, Hash)]
struct Identity {
    id: String,
    scopes: Vec<String>,
}

impl Principal {
    /// A principal with its scopes. Sessions and request state belong to `id`, so it must be unique.
    pub fn new<S: Into<String>>(id: impl Into<String>, scopes: impl IntoIterator<Item = S>) -> Self {
        Self(Arc::new(Identity { id: id.into(), scopes: scopes.into_iter().map(Into::into).collect() }))
    }

    /// The unique name.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// What the principal was granted.
    pub fn scopes(&self) -> &[String] {
        &self.0.scopes
    }

    /// Whether the principal was granted `scope`.
    pub fn has_scope(&self, scope: &str) -> bool {
        self.0.scopes.iter().any(|granted| granted == scope)
    }
}

/// Tells who sent an HTTP request. A closure from the bearer token to an optional principal is one.
pub trait Authenticate: Send + Sync + 'static {
    /// Checks the token of a request's `Authorization: Bearer` header.
    fn authenticate<'a>(&'a self, token: &'a str) -> Authentication<'a>;
}

/// The answer of an [`Authenticate`], once it is known.
pub type Authentication<'a> = Pin<Box<dyn Future<Output = Result<Principal, Denial>> + Send + 'a>>;

impl<F: Fn(&str) -> Option<Principal> + Send + Sync + 'static> Authenticate for F {
    fn authenticate<'a>(&'a self, token: &'a str) -> Authentication<'a> {
        Box::pin(std::future::ready(self(token).ok_or(Denial::InvalidToken)))
    }
}

/// Why a request was not let in.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Denial {
    /// The token is unknown, expired or revoked.
    InvalidToken,
    /// Whoever knows the tokens could not be asked.
    Unavailable,
}
