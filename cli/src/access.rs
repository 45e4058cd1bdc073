//! The options that say who may call over HTTP.

use mcpwire::auth::keys::Keys;
use mcpwire::auth::server::{Access, OAuthOptions, ResourceServer};
use mcpwire::service::Rate;
use mcpwire::{Error, Store};

use crate::keys;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct AccessOptions {
    /// Require an API key or an OAuth access token; keys,oauth takes either
    #[arg(
        long,
        value_name = "KIND",
        value_delimiter = ',',
        requires = "http",
        conflicts_with = "allow_anonymous"
    )]
    auth: Vec<Kind>,
    /// The authorization server whose tokens are taken
    #[arg(long, value_name = "URL", requires_all = ["auth", "resource"], required_if_eq("auth", "oauth"))]
    issuer: Option<String>,
    /// This endpoint's URL as clients know it, which tokens must be for
    #[arg(long, value_name = "URL", requires = "issuer")]
    resource: Option<String>,
    /// The audience of tokens, if the issuer does not use the resource's URL
    #[arg(long, value_name = "AUD", requires = "issuer")]
    audience: Option<String>,
    /// Take this client's tokens although they have no audience, as Cognito's machine tokens; may be repeated
    #[arg(long, value_name = "CLIENT_ID", requires = "issuer", value_delimiter = ',')]
    accept_client: Vec<String>,
    /// Take the tokens of this tenant of a multi-tenant issuer, or of any for *; may be repeated
    #[arg(long, value_name = "ID", requires = "issuer", value_delimiter = ',')]
    tenant: Vec<String>,
    /// Take scopes from these claims, such as scp,roles or realm_access.roles [default: scope, or else scp]
    #[arg(long, value_name = "CLAIM", requires = "issuer", value_delimiter = ',')]
    scope_claim: Vec<String>,
    /// Give whoever has a scope, role or group these scopes too, as in admin=write,read; may be repeated
    #[arg(long, value_name = "BROAD=SCOPES", requires = "issuer", value_parser = implication)]
    scope_implies: Vec<(String, String)>,
    /// What the issuer has in front of this server's scopes, such as api://ID/
    #[arg(long, value_name = "PREFIX", requires = "issuer")]
    scope_prefix: Option<String>,
    /// Tell clients to ask the issuer for this scope; may be repeated
    #[arg(long, value_name = "SCOPE", requires = "issuer")]
    advertise_scope: Vec<String>,
    /// Ask the issuer whether each token is still valid, as this client, with the secret in MCPWIRE_INTROSPECTION_SECRET
    #[arg(long, value_name = "CLIENT_ID", requires = "issuer")]
    introspect: Option<String>,
    /// Ask this tokeninfo endpoint about each token, as Google's opaque ones need
    #[arg(long, value_name = "URL", requires = "issuer", conflicts_with = "introspect")]
    token_info: Option<String>,
    /// Limit the requests of each key or user, such as 10/s or 600/min; a batch counts as its calls
    #[arg(long, value_name = "RATE", requires = "auth")]
    rate_limit: Option<Rate>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Kind {
    Keys,
    Oauth,
}

impl AccessOptions {
    pub(crate) fn is_open(&self) -> bool {
        self.auth.is_empty()
    }

    pub(crate) fn takes_tokens(&self) -> bool {
        self.auth.contains(&Kind::Oauth)
    }

    /// `None` if callers are not authenticated.
    pub(crate) async fn start(&self, store: &Store) -> mcpwire::Result<Option<Access>> {
        if self.auth.contains(&Kind::Keys) && !store.is_shared() {
            return Err(Error::new("--auth keys needs --store, with the place where the keys are kept"));
        }
        if self.issuer.is_some() && !self.takes_tokens() {
            return Err(Error::new("--issuer needs --auth oauth, or --auth keys,oauth"));
        }
        let mut access = self.rate_limit.into_iter().fold(Access::default().store(store), Access::rate_limit);
        if self.auth.contains(&Kind::Keys) {
            access = access.keys(Keys::new(store.clone())).await?;
        }
        if let (Some(issuer), Some(resource)) = (&self.issuer, &self.resource) {
            access = access.tokens(ResourceServer::start(self.oauth(issuer, resource)?).await?);
        }
        Ok((!self.is_open()).then_some(access))
    }

    /// Warns of a store that does not fit `--auth`, as when its path is mistyped or the option is forgotten.
    pub(crate) fn check_keys(&self, store: &Store) -> impl Future<Output = ()> + Send + use<> {
        let (store, is_open, takes_keys) = (store.clone(), self.is_open(), self.auth.contains(&Kind::Keys));
        async move {
            match keys::has_active(store).await {
                Some(false) if takes_keys => {
                    tracing::warn!(
                        "the store has no active key; check --store, or run `mcpwire keys create NAME`"
                    );
                }
                Some(true) if is_open => {
                    tracing::warn!("the store has keys, but without --auth keys no caller is asked for one");
                }
                _ => {}
            }
        }
    }

    fn oauth(&self, issuer: &str, resource: &str) -> mcpwire::Result<OAuthOptions> {
        let options = OAuthOptions::new(issuer, resource);
        let options = self.audience.as_deref().into_iter().fold(options, OAuthOptions::audience);
        let options = keys::scopes(&self.advertise_scope).fold(options, OAuthOptions::advertise_scope);
        let options =
            self.accept_client.iter().map(String::as_str).fold(options, OAuthOptions::accept_client);
        let options = self.tenant.iter().map(String::as_str).fold(options, OAuthOptions::tenant);
        let options = self.scope_claim.iter().map(String::as_str).fold(options, OAuthOptions::scope_claim);
        let options = self.scope_prefix.as_deref().into_iter().fold(options, OAuthOptions::scope_prefix);
        let options = self.token_info.as_deref().into_iter().fold(options, OAuthOptions::token_info);
        let options = self.scope_implies.iter().fold(options, |options, (broad, narrow)| {
            let narrow = keys::scopes(std::slice::from_ref(narrow));
            narrow.fold(options, |options, narrow| options.scope_implies(broad, narrow))
        });
        let Some(client_id) = &self.introspect else { return Ok(options) };
        match std::env::var(SECRET).as_deref().map(str::trim) {
            Ok("") | Err(_) => Err(Error::new(format!("--introspect needs the client's secret in {SECRET}"))),
            Ok(secret) => Ok(options.introspect(client_id, secret)),
        }
    }
}

/// The last `=` divides, since a group may have a name like `cn=admins`.
fn implication(text: &str) -> Result<(String, String), &'static str> {
    let pair =
        text.rsplit_once('=').filter(|(broad, narrow)| !broad.trim().is_empty() && !narrow.trim().is_empty());
    pair.map(|(broad, narrow)| (broad.into(), narrow.into()))
        .ok_or("give BROAD=SCOPES, such as admin=write,read")
}

const SECRET: &str = "MCPWIRE_INTROSPECTION_SECRET";
