//! Why there is no token.

use mcpwire_core::protocol::RpcError;

/// Why signing in, or renewing a token, failed. No message holds a token or a secret.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OAuthError {
    /// Only a person can get the token that the server wants, and there is no browser to ask one in.
    #[error("the server needs credentials; to sign in, run {}", login_command(.url, .scopes))]
    SignInNeeded {
        /// The server, without its query.
        url: String,
        /// The scopes that the present token lacks.
        scopes: Vec<String>,
    },
    /// The server wants credentials and has no OAuth metadata, so it most likely takes an API key.
    #[error(
        r#"the server advertises no OAuth sign-in; send its key in the header "Authorization: Bearer KEY""#
    )]
    KeyNeeded,
    /// What the client was given cannot be used.
    #[error("{0}")]
    Settings(String),
    /// A server pointed to a place that is not allowed, or gave an answer that must not be trusted.
    #[error("{0}")]
    Untrusted(String),
    /// No answer came, or the server is failing or busy. Waiting can help.
    #[error("{0}")]
    Unavailable(String),
    /// The answer makes no sense.
    #[error("{0}")]
    Failed(String),
    /// The authorization server, or the person, said no.
    #[error("the authorization server refused: {}{}", RpcError::quote(.code), detail(.description))]
    Refused {
        /// OAuth's error code, such as `access_denied`.
        code: String,
        /// The server's own words.
        description: Option<String>,
    },
    /// The token file cannot be read or written.
    #[error("{0}")]
    Store(String),
}

/// The scopes are the server's text, and the command may be pasted into a shell.
fn login_command(url: &str, scopes: &[String]) -> String {
    let scopes = scopes.iter().flat_map(|scope| ["--scope", scope]);
    shlex::try_join(["mcpwire", "login", "--url", url].into_iter().chain(scopes))
        .unwrap_or_else(|_| "mcpwire login".into())
}

fn detail(description: &Option<String>) -> String {
    description.as_ref().map(|text| format!(" ({})", RpcError::quote(text))).unwrap_or_default()
}
