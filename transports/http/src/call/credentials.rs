//! The seam for whoever obtains tokens.

use std::error::Error;
use std::fmt;
use std::pin::Pin;

/// Supplies bearer tokens for one server. Only that server's own origin sees them, or is listened to.
///
/// A call's timeout is paused during [`Credentials::refused`], which may wait for a person. Many requests
/// may be refused at once, and [`Challenge::token`] tells which refusals a newer token has made stale.
pub trait Credentials: Send + Sync + 'static {
    /// The token for the next request, if there is one.
    fn token(&self) -> CredentialsFuture<'_, Option<String>>;

    /// Is told of a 401 or a 403, and says whether to send the request again. One request is sent again
    /// three times at most.
    fn refused<'a>(&'a self, challenge: Challenge<'a>) -> CredentialsFuture<'a, bool>;
}

/// The answer of [`Credentials`], once it is known. An error's text becomes part of the call's error.
pub type CredentialsFuture<'a, T> =
    Pin<Box<dyn Future<Output = Result<T, Box<dyn Error + Send + Sync>>> + Send + 'a>>;

/// A refusal of access.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Challenge<'a> {
    /// 401 or 403.
    pub status: u16,
    /// The `WWW-Authenticate` headers, joined by commas.
    pub www_authenticate: Option<&'a str>,
    /// The token that the request carried.
    pub token: Option<&'a str>,
    /// How often this request was refused before.
    pub attempt: usize,
}

/// Leaves the token out.
impl fmt::Debug for Challenge<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Challenge")
            .field("status", &self.status)
            .field("www_authenticate", &self.www_authenticate)
            .finish_non_exhaustive()
    }
}
