//! The settings of an OAuth client, and getting a first token by them.

use std::collections::BTreeMap;

use url::Url;

use super::browser::OFFLINE_ACCESS;
use super::discovery::{self, Demand, Discovered, Scopes};
use super::grant::Grant;
use super::identity::{Registration, SigningKey};
use super::web::Trust;
use super::{Browser, ClientIdentity, OAuth, OAuthError, TokenStore};

/// The settings of an [`OAuth`]. With neither a browser nor client credentials, it only uses and renews the
/// tokens in its store.
#[must_use]
pub struct OAuthBuilder {
    url: String,
    pub(super) store: TokenStore,
    flow: Option<Flow>,
    identity: Option<ClientIdentity>,
    issuer: Option<String>,
    metadata_document: Option<String>,
    name: String,
    scopes: Scopes,
    pub(super) has_exact_scopes: bool,
    parameters: BTreeMap<String, String>,
    omits_resource: bool,
    prompts_for_consent: bool,
    assumes_pkce: bool,
    is_multi_tenant: bool,
    private_addresses: bool,
}

enum Flow {
    Browser(Browser),
    ClientCredentials,
}

impl OAuthBuilder {
    pub(super) fn new(url: &str) -> Self {
        Self {
            url: url.into(),
            store: TokenStore::memory(),
            flow: None,
            identity: None,
            issuer: None,
            metadata_document: None,
            name: "mcpwire".into(),
            scopes: Scopes::new(),
            has_exact_scopes: false,
            parameters: BTreeMap::new(),
            omits_resource: false,
            prompts_for_consent: true,
            assumes_pkce: false,
            is_multi_tenant: false,
            private_addresses: false,
        }
    }

    /// Sets where the tokens are kept. Default: in memory.
    pub fn store(self, store: TokenStore) -> Self {
        Self { store, ..self }
    }

    /// Has a person sign in whenever the server wants a token, or more scopes.
    pub fn browser(self, browser: Browser) -> Self {
        Self { flow: Some(Flow::Browser(browser)), ..self }
    }

    /// Has the client act for itself, with no person. It needs an [`identity`](Self::identity).
    pub fn client_credentials(self) -> Self {
        Self { flow: Some(Flow::ClientCredentials), ..self }
    }

    /// Uses a client that is already registered. Name its [`issuer`](Self::issuer) too: otherwise it is bound
    /// to the one that the server names first. Default: the metadata document, or else dynamic registration.
    pub fn identity(self, identity: ClientIdentity) -> Self {
        Self { identity: Some(identity), ..self }
    }

    /// Signs in at this authorization server only. Default: the first that the server names.
    pub fn issuer(self, issuer: &str) -> Self {
        Self { issuer: Some(issuer.trim().into()), ..self }
    }

    /// Uses the https URL of a client ID metadata document as the client's id, where the issuer takes those.
    pub fn metadata_document(self, url: &str) -> Self {
        Self { metadata_document: Some(url.trim().into()), ..self }
    }

    /// Sets the name under which the client registers itself. Default: `mcpwire`.
    pub fn name(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Asks for a scope, or several with spaces between, besides those that the server asks for.
    pub fn scope(mut self, scope: &str) -> Self {
        self.scopes.extend(discovery::split_scopes([scope.to_owned()]));
        self
    }

    /// Asks for the [given scopes](Self::scope) and no others: not the server's, not earlier ones, and not
    /// `offline_access`.
    pub fn exact_scopes(self) -> Self {
        Self { has_exact_scopes: true, ..self }
    }

    /// Adds a parameter to the authorization request, or to the token request under client credentials: Auth0's
    /// `audience`, say, or Google's `access_type`. A `prompt` or a `resource` replaces the client's own.
    pub fn parameter(mut self, name: &str, value: &str) -> Self {
        self.parameters.insert(name.trim().into(), value.into());
        self
    }

    /// Leaves out the `resource` parameter, which Entra ID refuses. The scopes then decide whom the token is for,
    /// and the server chooses those unless they are [exact](Self::exact_scopes).
    pub fn omit_resource(self) -> Self {
        Self { omits_resource: true, ..self }
    }

    /// Leaves out `prompt=consent`, which otherwise goes with `offline_access`. It fails where only an
    /// administrator may consent.
    pub fn omit_consent_prompt(self) -> Self {
        Self { prompts_for_consent: false, ..self }
    }

    /// Signs in although the issuer's metadata lists no PKCE methods, as with Entra ID and Cognito. S256 is still
    /// sent.
    pub fn assume_pkce(self) -> Self {
        Self { assumes_pkce: true, ..self }
    }

    /// Lets the issuer's metadata name another tenant, which is the first segment of its path. Entra ID's does
    /// under `common`, `organizations` or a domain's name.
    pub fn multi_tenant(self) -> Self {
        Self { is_multi_tenant: true, ..self }
    }

    /// Lets a remote server lead to private addresses, as on an intranet. It still takes https.
    pub fn allow_private_addresses(self) -> Self {
        Self { private_addresses: true, ..self }
    }

    /// Checks the settings. Nothing is read or sent yet.
    pub fn build(self) -> Result<OAuth, OAuthError> {
        let refuse = |why: &str| Err(OAuthError::Settings(why.into()));
        let is_plain = |url: &Url| url.username().is_empty() && url.password().is_none();
        let server = Url::parse(&self.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let Some(server) = server.filter(is_plain) else {
            return refuse("the server's URL should look like https://example.com/mcp");
        };
        let is_document = |url: Url| url.scheme() == "https" && url.path() != "/";
        if self.metadata_document.as_deref().is_some_and(|url| !Url::parse(url).is_ok_and(is_document)) {
            return refuse(
                "a client metadata document's URL should look like https://example.com/client.json",
            );
        }
        if let Some(name) =
            self.parameters.keys().find(|name| name.is_empty() || RESERVED.contains(&name.as_str()))
        {
            return refuse(&format!(
                "the parameter {name:?} cannot be given, since the client sets it itself"
            ));
        }
        Ok(OAuth::new(server, self))
    }

    pub(super) fn key(&self) -> Option<&SigningKey> {
        self.identity.as_ref()?.key.as_deref()
    }

    /// Gets a grant by the flow that was chosen. It keeps the scopes of the one `before`.
    pub(super) async fn obtain(
        &self,
        server: &Url,
        demand: &Demand,
        before: Option<&Grant>,
    ) -> Result<Grant, OAuthError> {
        let Some(flow) = &self.flow else {
            if before.is_none() && !discovery::may_offer_sign_in(server, demand).await {
                return Err(OAuthError::KeyNeeded);
            }
            let scopes = demand.scopes.iter().filter(|_| demand.lacks_scope).cloned().collect();
            return Err(OAuthError::SignInNeeded { url: discovery::canonical(server).into(), scopes });
        };
        let same_client =
            |old: &&Grant| self.identity.as_ref().is_some_and(|own| own.id == old.client.client_id);
        let issuer = self.issuer.as_deref().or(before.filter(same_client).map(|old| &*old.issuer));
        let trust = Trust::of(server, self.private_addresses);
        let found = discovery::discover(server, demand, issuer, self.is_multi_tenant, trust).await?;
        let scopes = self.scopes_for(&found, demand, before);
        let known = self.identity.as_ref().map(|identity| identity.at(Some(&found.issuer)));

        let (mut grant, form) = match flow {
            Flow::ClientCredentials => {
                let missing = || OAuthError::Settings("client credentials need a client's id".into());
                let mut grant = self.grant(server, &found, known.ok_or_else(missing)?, scopes);
                grant.client_credentials = true;
                let form = grant.renewal().unwrap_or_default();
                (grant, form)
            }
            Flow::Browser(browser) => {
                let visit = browser.prepare(&found, self.assumes_pkce).await?;
                let takes_documents = found.issuer.client_id_metadata_document_supported == Some(true);
                let client = match (known, &self.metadata_document) {
                    (Some(client), _) => client,
                    (None, Some(url)) if takes_documents => ClientIdentity::public(url).at(None),
                    // Each time anew: an issuer that has forgotten a client tells only the browser.
                    _ => Registration::dynamic(&found, &self.name, &visit.redirect, &scopes)
                        .await
                        .map_err(|error| found.explain(error))?,
                };
                let grant = self.grant(server, &found, client, scopes);
                let form = visit.authorize(&grant, self.prompts_for_consent).await?;
                (grant, form)
            }
        };
        grant.redeem(form, self.key(), found.trust).await?;
        Ok(grant)
    }

    fn scopes_for(&self, found: &Discovered, demand: &Demand, before: Option<&Grant>) -> Scopes {
        if self.has_exact_scopes {
            return self.scopes.clone();
        }
        let wanted = if demand.scopes.is_empty() { &found.default_scopes } else { &demand.scopes };
        let mut scopes = wanted | &self.scopes;
        scopes.extend(
            before.iter().filter(|old| old.issuer == found.issuer.name).flat_map(|old| old.scopes.clone()),
        );
        let is_offered = found.issuer.scopes_supported.iter().any(|all| all.contains(OFFLINE_ACCESS));
        // Alone, it would take the place of the issuer's default scopes.
        if matches!(self.flow, Some(Flow::Browser(_))) && is_offered && !scopes.is_empty() {
            scopes.insert(OFFLINE_ACCESS.into());
        }
        scopes
    }

    /// One that has no tokens yet, with the settings that its renewal will need.
    fn grant(&self, server: &Url, found: &Discovered, client: Registration, scopes: Scopes) -> Grant {
        let mut grant = Grant::new(server, found, client, scopes);
        grant.private_addresses = self.private_addresses;
        grant.omit_resource = self.omits_resource;
        grant.parameters = self.parameters.clone();
        grant
    }
}

/// Leaves out the URL, which may hold a key.
impl std::fmt::Debug for OAuthBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("OAuthBuilder").field("store", &self.store).finish_non_exhaustive()
    }
}

const RESERVED: &[&str] = &[
    "client_assertion",
    "client_assertion_type",
    "client_id",
    "client_secret",
    "code_challenge",
    "code_challenge_method",
    "grant_type",
    "redirect_uri",
    "response_type",
    "scope",
    "state",
];
