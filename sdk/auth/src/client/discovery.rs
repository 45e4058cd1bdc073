//! From a server's refusal to its authorization server: RFC 9728, RFC 8414 and OpenID Connect Discovery.

use std::collections::BTreeSet;

use mcpwire_core::protocol::RpcError;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::{Position, Url};

use super::OAuthError;
use super::web::{Trust, place};
use crate::endpoints::{ANY_TENANT, differ_in_tenant, metadata_paths};

pub(super) type Scopes = BTreeSet<String>;

/// What a `WWW-Authenticate` header asks for.
#[derive(Default)]
pub(super) struct Demand {
    pub(super) scopes: Scopes,
    pub(super) lacks_scope: bool,
    metadata: Option<String>,
}

/// Where and how to get a token for a server.
pub(super) struct Discovered {
    /// As the server wrote it, since audiences compare as text.
    pub(super) resource: String,
    pub(super) default_scopes: Scopes,
    pub(super) issuer: Issuer,
    /// For the issuer's endpoints.
    pub(super) trust: Trust,
    /// Why no metadata was found, if the endpoints are only the default ones of 2025-03-26.
    guessed: Option<OAuthError>,
}

/// An authorization server's metadata.
#[derive(Deserialize)]
pub(super) struct Issuer {
    #[serde(rename = "issuer")]
    pub(super) name: String,
    /// The name in the metadata, if that has another tenant than the one by which the issuer was found.
    #[serde(skip)]
    tenant_name: Option<String>,
    pub(super) authorization_endpoint: Option<Url>,
    pub(super) token_endpoint: Url,
    pub(super) registration_endpoint: Option<Url>,
    pub(super) revocation_endpoint: Option<Url>,
    pub(super) scopes_supported: Option<Scopes>,
    pub(super) grant_types_supported: Option<Vec<String>>,
    pub(super) code_challenge_methods_supported: Option<Vec<String>>,
    pub(super) token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub(super) client_id_metadata_document_supported: Option<bool>,
    pub(super) authorization_response_iss_parameter_supported: Option<bool>,
}

#[derive(Deserialize)]
struct Resource {
    resource: String,
    authorization_servers: Option<Vec<String>>,
    scopes_supported: Option<Vec<String>>,
    /// Whether the server has no such document.
    #[serde(skip)]
    is_implied: bool,
}

impl Discovered {
    /// A failure at an endpoint that was only a guess most likely means that the server has no OAuth.
    pub(super) fn explain(&self, error: OAuthError) -> OAuthError {
        match &self.guessed {
            Some(missing) => OAuthError::Failed(format!("{missing}; at the default endpoints, {error}")),
            None => error,
        }
    }
}

impl Issuer {
    /// Whether `iss` in a browser's answer names this issuer.
    pub(super) fn answers_as(&self, iss: &str) -> bool {
        match &self.tenant_name {
            Some(name) => iss == name || name.contains(ANY_TENANT) && differ_in_tenant(name, iss),
            None => iss == self.name,
        }
    }

    /// What 2025-03-26 has a client assume of a server without metadata. That revision requires PKCE.
    fn by_default(origin: &str) -> Result<Self, OAuthError> {
        let metadata = serde_json::json!({
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none"],
        });
        serde_json::from_value(metadata).map_err(|_| not_a_url(origin))
    }
}

impl Demand {
    /// Reads the `Bearer` challenge among any others.
    pub(super) fn parse(header: Option<&str>) -> Self {
        let mut challenges =
            http_auth::ChallengeParser::new(header.unwrap_or_default()).map_while(Result::ok);
        let Some(bearer) = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))
        else {
            return Self::default();
        };
        let get = |wanted: &str| {
            let found = bearer.params.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| value.to_unescaped())
        };
        Self {
            scopes: split_scopes(get("scope")),
            lacks_scope: get("error").as_deref() == Some("insufficient_scope"),
            metadata: get("resource_metadata"),
        }
    }
}

/// Finds the authorization server of `server`: `wanted`, or else the first that it names.
pub(super) async fn discover(
    server: &Url,
    demand: &Demand,
    wanted: Option<&str>,
    multi_tenant: bool,
    trust: Trust,
) -> Result<Discovered, OAuthError> {
    let (resource, trust) = resource(server, demand, trust).await?;
    if !covers(&resource.resource, server) {
        let (named, server) = (quoted(&resource.resource), place(server));
        return Err(OAuthError::Untrusted(format!(
            "{server} asks for a token for another resource, {named}"
        )));
    }
    let names = resource.authorization_servers.unwrap_or_default();
    let same = |name: &str, wanted: &str| name.trim_end_matches('/') == wanted.trim_end_matches('/');
    let Some(name) = names.iter().find(|name| wanted.is_none_or(|wanted| same(name, wanted))) else {
        return Err(OAuthError::Untrusted(match (names.first(), wanted) {
            (Some(other), Some(wanted)) => {
                format!("the server's issuer is {}, and the client's is {}", quoted(other), quoted(wanted))
            }
            _ => format!("{} names no authorization server", place(server)),
        }));
    };
    let ((issuer, trust), guessed) = match issuer(name, multi_tenant, trust).await {
        Err(missing @ OAuthError::Failed(_)) if resource.is_implied => {
            ((Issuer::by_default(name)?, trust), Some(missing))
        }
        found => (found?, None),
    };
    let default_scopes = split_scopes(resource.scopes_supported.unwrap_or_default());
    Ok(Discovered { resource: resource.resource, default_scopes, issuer, trust, guessed })
}

/// Whether the server's refusal or its metadata speaks of OAuth, or that cannot be found out now. Only the server's
/// own origin is asked, which is the user's choice wherever it is.
pub(super) async fn may_offer_sign_in(server: &Url, demand: &Demand) -> bool {
    if demand.metadata.is_some() || demand.lacks_scope || !demand.scopes.is_empty() {
        return true;
    }
    match resource(server, demand, Trust::of(server, true)).await {
        Ok((resource, trust)) if resource.is_implied => {
            let found = issuer(&server.origin().ascii_serialization(), false, trust).await;
            !matches!(found, Err(OAuthError::Failed(_)))
        }
        Ok(_) | Err(OAuthError::Unavailable(_)) => true,
        Err(_) => false,
    }
}

/// Whether `server` is the resource, or lies below it.
pub(super) fn covers(resource: &str, server: &Url) -> bool {
    Url::parse(resource).is_ok_and(|resource| {
        let rest = server.path().strip_prefix(resource.path().trim_end_matches('/'));
        resource.origin() == server.origin()
            && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            && resource.query().is_none_or(|query| server.query() == Some(query))
    })
}

/// A server's URL without a query or a final slash.
pub(super) fn canonical(server: &Url) -> &str {
    server[..Position::AfterPath].trim_end_matches('/')
}

/// A URL that a server wrote, as a message may show it.
fn quoted(url: &str) -> String {
    RpcError::quote(&mcpwire_service::redact(url))
}

/// Each text may hold several scopes. What OAuth does not allow in a scope is left out.
pub(super) fn split_scopes(texts: impl IntoIterator<Item = String>) -> Scopes {
    let all = texts.into_iter().collect::<Vec<_>>().join(" ");
    let valid = all.split_whitespace().filter(|scope| scope.bytes().all(|byte| byte.is_ascii_graphic()));
    valid.map(str::to_owned).collect()
}

/// The value of a `scope` parameter, if there is to be one.
pub(super) fn join_scopes(scopes: &Scopes) -> Option<String> {
    (!scopes.is_empty()).then(|| scopes.iter().map(String::as_str).collect::<Vec<_>>().join(" "))
}

async fn resource(server: &Url, demand: &Demand, trust: Trust) -> Result<(Resource, Trust), OAuthError> {
    if let Some(named) = &demand.metadata {
        let url = server.join(named).map_err(|_| not_a_url(named))?;
        let answer = trust.get(&url).await?;
        return Ok((answer.json()?, answer.trust));
    }
    let root = "/.well-known/oauth-protected-resource";
    let found =
        first(server, vec![format!("{root}{}", server.path().trim_end_matches('/')), root.into()], trust);
    // Under 2025-03-26 there is no such document, and the server's origin is its own issuer.
    Ok(found.await?.unwrap_or_else(|_| {
        let authorization_servers = Some(vec![server.origin().ascii_serialization()]);
        (
            Resource {
                resource: canonical(server).into(),
                authorization_servers,
                scopes_supported: None,
                is_implied: true,
            },
            trust,
        )
    }))
}

pub(super) async fn issuer(
    name: &str,
    multi_tenant: bool,
    trust: Trust,
) -> Result<(Issuer, Trust), OAuthError> {
    let url = Url::parse(name).map_err(|_| not_a_url(name))?;
    let (mut issuer, trust): (Issuer, _) = first(&url, metadata_paths(&url), trust)
        .await?
        .map_err(|why| OAuthError::Failed(format!("{} offers no OAuth sign-in: {why}", place(&url))))?;
    // A bare origin is the same URL with and without its slash, and has its metadata in the same place.
    let bare = |name: &'_ str| name.strip_suffix('/').unwrap_or(name).to_owned();
    if issuer.name == name || url.path() == "/" && bare(&issuer.name) == bare(name) {
        return Ok((issuer, trust));
    }
    let is_tenant = differ_in_tenant(&issuer.name, name) && bare(&issuer.name) != bare(name);
    if is_tenant && multi_tenant {
        issuer.tenant_name = Some(std::mem::replace(&mut issuer.name, name.into()));
        return Ok((issuer, trust));
    }
    let hint =
        if is_tenant { "; if that is one of its tenants, as with Entra ID, use --multi-tenant" } else { "" };
    let (name, claimed) = (quoted(name), quoted(&issuer.name));
    Err(OAuthError::Untrusted(format!("the metadata of the issuer {name} is that of {claimed}{hint}")))
}

/// The first document at one of the paths. The inner error is that the origin answers, and has none.
async fn first<T: DeserializeOwned>(
    origin: &Url,
    mut paths: Vec<String>,
    trust: Trust,
) -> Result<Result<(T, Trust), String>, OAuthError> {
    paths.dedup();
    let (mut url, mut misses) = (origin.clone(), Vec::new());
    url.set_query(None);
    for path in paths {
        url.set_path(&path);
        let answer = trust.get(&url).await?;
        match answer.json() {
            Ok(document) => return Ok(Ok((document, answer.trust))),
            Err(error @ OAuthError::Unavailable(_)) => return Err(error),
            Err(error) => misses.push(error.to_string()),
        }
    }
    Ok(Err(misses.join("; ")))
}

fn not_a_url(text: &str) -> OAuthError {
    OAuthError::Failed(format!("the server pointed to {}, which is not a URL", quoted(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_covers_only_what_lies_below_it() {
        let server = Url::parse("https://a.example/team/mcp?key=1").unwrap();
        for resource in ["https://a.example", "HTTPS://A.example:443/team/", "https://a.example/team/mcp"] {
            assert!(covers(resource, &server), "{resource}");
        }
        for resource in
            ["https://a.example/te", "https://b.example", "http://a.example", "https://a.example?k", ""]
        {
            assert!(!covers(resource, &server), "{resource}");
        }
    }

    #[test]
    fn the_bearer_challenge_is_found_among_others() {
        let header = r#"Basic realm="a, scope=x", bearer Error=insufficient_scope, scope="b  a""#;
        let demand = Demand::parse(Some(header));
        assert_eq!((demand.lacks_scope, join_scopes(&demand.scopes).as_deref()), (true, Some("a b")));
    }
}
