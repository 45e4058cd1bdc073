//! What both HTTP transports do with a request: headers, credentials, redirects and refusals.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, Request, StatusCode, Uri};
use mcpwire_core::Json;
use mcpwire_core::protocol::{RpcError, headers};
use mcpwire_service::upstream::{Cause, LinkError, Wire};
use url::{Origin, Url};

use super::{Challenge, Credentials, Fetched, Fetcher, HttpTarget, is_loopback, transcript};

/// A server, with what only its own origin is to see.
pub(super) struct Remote {
    pub(super) home: Arc<Place>,
    secrets: HeaderMap,
    credentials: Option<Arc<dyn Credentials>>,
}

/// A URL that is ready for requests.
pub(super) struct Place {
    url: Url,
    origin: Origin,
    uri: Uri,
    fetcher: Fetcher,
}

/// A request that can be sent more than once.
pub(super) struct Draft {
    pub(super) method: Method,
    pub(super) headers: Vec<(HeaderName, HeaderValue)>,
    pub(super) body: Bytes,
    pub(super) session: Option<Session>,
    /// The call that waits for it.
    pub(super) call: Option<u64>,
}

/// A legacy session's id, which goes only to the origin that gave it out.
#[derive(Clone)]
pub(super) struct Session {
    id: HeaderValue,
    issuer: Arc<Place>,
}

impl Remote {
    pub(super) fn new(target: &HttpTarget) -> Result<Self, LinkError> {
        let unusable = |why: String| LinkError::from(Cause::Unreachable(why));
        let url = Url::parse(&target.url).map_err(|error| {
            unusable(format!("the URL is not valid ({error}); it should look like https://example.com/mcp"))
        })?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(unusable("the URL holds a user name; send an Authorization header instead".into()));
        }
        let mut secrets = HeaderMap::new();
        for (name, value) in &target.headers {
            let name = HeaderName::try_from(name.trim()).map_err(|_| {
                unusable("a header's name is empty, or holds a space, a colon or the like".into())
            })?;
            // Saved configurations often repeat what the transport sets, and a second value would break it.
            if RESERVED.contains(&name.as_str()) {
                tracing::debug!(%name, "left out a header that is the transport's to set");
                continue;
            }
            let value = secret(value.trim());
            let value =
                value.ok_or_else(|| unusable(format!("the header {name} holds a control character")))?;
            secrets.try_append(name, value).map_err(|_| unusable("there are too many headers".into()))?;
        }
        let home = Place::new(Fetcher::new(&url)?, url)?;
        Ok(Self { home, secrets, credentials: target.credentials.clone() })
    }

    /// Sends `draft` to `place`, and again after a redirect or when the credentials say so. Returns the
    /// response with the place that gave it.
    pub(super) async fn send(
        &self,
        wire: &Wire,
        place: &Arc<Place>,
        draft: &Draft,
    ) -> Result<(Fetched, Arc<Place>), LinkError> {
        let (mut place, mut redirects, mut refusals) = (place.clone(), 0, 0);
        loop {
            let at_home = place.shares_origin(&self.home);
            let token = match self.credentials.as_ref().filter(|_| at_home) {
                Some(credentials) => credentials.token().await.map_err(no_token)?,
                None => None,
            };
            let request = self.request(&place, draft, at_home, token.as_deref())?;
            transcript::request(wire, &place.url, &request);
            let response = place.fetcher.fetch(request).await?;
            transcript::response(wire, &response);
            match response.status().as_u16() {
                307 | 308 => place = place.redirected(response, &mut redirects)?,
                301..=303 if draft.method == Method::GET => {
                    place = place.redirected(response, &mut redirects)?
                }
                401 | 403 => {
                    let _pause = wire.pause(draft.call);
                    Box::pin(self.refused(response, at_home, token.as_deref(), refusals)).await?;
                    refusals += 1;
                }
                _ => return Ok((response, place)),
            }
        }
    }

    fn request(
        &self,
        place: &Place,
        draft: &Draft,
        at_home: bool,
        token: Option<&str>,
    ) -> Result<Request<Bytes>, LinkError> {
        let mut request = Request::new(draft.body.clone());
        *request.method_mut() = draft.method.clone();
        *request.uri_mut() = place.uri.clone();
        let all = request.headers_mut();
        all.try_reserve(draft.headers.len() + self.secrets.len() + 6)
            .map_err(|_| Cause::Unreachable("the request has too many headers".into()))?;
        for (name, value) in draft
            .headers
            .iter()
            .map(|(name, value)| (name, value))
            .chain(self.secrets.iter().filter(|_| at_home))
        {
            all.append(name, value.clone());
        }
        all.entry(header::USER_AGENT).or_insert(const { HeaderValue::from_static(USER_AGENT) });
        if let Some(session) = draft.session.as_ref().filter(|session| place.shares_origin(&session.issuer)) {
            all.insert(const { HeaderName::from_static(headers::SESSION_ID) }, session.id.clone());
        }
        if let Some(token) = token {
            let bearer =
                secret(&format!("Bearer {token}")).ok_or_else(|| no_token("it holds a control character"))?;
            all.insert(header::AUTHORIZATION, bearer);
        }
        Ok(request)
    }

    /// Returns `Ok` if the request is to be sent again.
    async fn refused(
        &self,
        mut response: Fetched,
        at_home: bool,
        token: Option<&str>,
        attempt: usize,
    ) -> Result<(), LinkError> {
        let challenges = response.headers().get_all(header::WWW_AUTHENTICATE).iter();
        let challenges: Vec<_> = challenges.filter_map(|value| value.to_str().ok()).collect();
        let challenge = (!challenges.is_empty()).then(|| challenges.join(", "));
        let (status, body) = (response.status().as_u16(), error_body(&mut response).await);
        let forbidden = || format!("access is forbidden{}", excerpt(&body));
        let problem = match &self.credentials {
            _ if !at_home => "it redirected to another origin, to which credentials are not sent".into(),
            Some(_) if attempt == MAX_REFUSALS => format!("it refused {} tokens in a row", attempt + 1),
            Some(credentials) => {
                let www_authenticate = challenge.as_deref();
                match credentials.refused(Challenge { status, www_authenticate, token, attempt }).await {
                    Ok(true) => return Ok(()),
                    Ok(false) if status == 403 => forbidden(),
                    Ok(false) => "it refused the credentials".into(),
                    Err(error) => format!("no token could be obtained: {error}"),
                }
            }
            None if status == 403 => forbidden(),
            None if self.secrets.contains_key(header::AUTHORIZATION) => "it refused the credentials".into(),
            None if self.secrets.is_empty() => "it needs credentials, and none were given".into(),
            None => "it needs credentials, and the headers that were given did not do".into(),
        };
        Err(Cause::Unauthorized { status, challenge, problem }.into())
    }
}

impl Place {
    fn new(fetcher: Fetcher, url: Url) -> Result<Arc<Self>, LinkError> {
        Ok(Arc::new(Self { uri: fetcher.uri(&url)?, origin: url.origin(), url, fetcher }))
    }

    #[inline]
    pub(super) fn shares_origin(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.origin == other.origin
    }

    /// The place that a reference in one of this place's responses leads to.
    pub(super) fn join(&self, reference: &[u8]) -> Result<Arc<Self>, LinkError> {
        let refuse =
            |why: &str| LinkError::from(Cause::Protocol(format!("the server pointed to {why}"))).unsent();
        let url = str::from_utf8(reference).ok().and_then(|reference| self.url.join(reference).ok());
        let url = url.ok_or_else(|| refuse("something that is not a URL"))?;
        if url.origin() == self.origin {
            Self::new(self.fetcher.clone(), url)
        } else if self.url.scheme() == "https" && url.scheme() != "https" {
            Err(refuse("a URL without TLS"))
        } else if is_loopback(&url) && !is_loopback(&self.url) {
            Err(refuse("this machine"))
        } else {
            Self::new(Fetcher::new(&url)?, url)
        }
    }

    #[cold]
    fn redirected(&self, response: Fetched, count: &mut usize) -> Result<Arc<Self>, LinkError> {
        *count += 1;
        let next = match response.headers().get(header::LOCATION) {
            Some(location) if *count <= MAX_REDIRECTS => self.join(location.as_bytes()),
            Some(_) => {
                Err(Cause::Unreachable(format!("the server redirected more than {MAX_REDIRECTS} times"))
                    .into())
            }
            None => Err(status_error(&response, b"")),
        };
        response.discard();
        next
    }
}

impl Draft {
    /// `accept` is the `Accept` header.
    pub(super) fn new(method: Method, accept: HeaderValue) -> Self {
        let mut headers = Vec::with_capacity(6);
        headers.push((header::ACCEPT, accept));
        Self { method, headers, body: Bytes::new(), session: None, call: None }
    }

    #[inline]
    pub(super) fn post(body: Bytes, call: Option<u64>) -> Self {
        let accept = const { HeaderValue::from_static("application/json, text/event-stream") };
        let mut draft = Self { body, call, ..Self::new(Method::POST, accept) };
        draft.headers.push((header::CONTENT_TYPE, const { HeaderValue::from_static("application/json") }));
        draft
    }

    pub(super) fn get() -> Self {
        Self::new(Method::GET, const { HeaderValue::from_static("text/event-stream") })
    }
}

impl Session {
    pub(super) fn of(response: &Fetched, issuer: Arc<Place>) -> Option<Self> {
        let mut id = HeaderValue::from_bytes(response.headers().get(headers::SESSION_ID)?.as_bytes()).ok()?;
        id.set_sensitive(true);
        Some(Self { id, issuer })
    }
}

/// The body of an error, if it is short and comes promptly.
pub(super) async fn error_body(response: &mut Fetched) -> Bytes {
    let body = tokio::time::timeout(Duration::from_secs(5), response.bytes(1 << 20)).await;
    body.ok().and_then(Result::ok).unwrap_or_default()
}

#[cold]
pub(super) fn status_error(response: &Fetched, body: &[u8]) -> LinkError {
    let text = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
    let status: StatusCode = response.status();
    let more = match text(header::LOCATION).filter(|_| status.is_redirection()) {
        Some(location) => {
            format!(": use {}", RpcError::quote(location.split('?').next().unwrap_or(location)))
        }
        None => excerpt(body),
    };
    Cause::Status {
        status: status.as_u16(),
        detail: format!("{}{more}", status.canonical_reason().unwrap_or("(unknown)")),
        retry_after: text(header::RETRY_AFTER)
            .and_then(|seconds| seconds.parse().ok())
            .map(Duration::from_secs),
    }
    .into()
}

/// The message of a JSON-RPC error, or else the start of the body.
fn excerpt(body: &[u8]) -> String {
    let message = Json::parse(body).ok().and_then(|json| json.get("error")?.get("message")?.text());
    let text = message.map_or_else(|| String::from_utf8_lossy(body.trim_ascii()), |message| message.decode());
    if text.is_empty() { String::new() } else { format!(": {}", RpcError::quote(&text)) }
}

fn secret(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn no_token(error: impl std::fmt::Display) -> LinkError {
    Cause::Unreachable(format!("no token could be obtained: {error}")).into()
}

const USER_AGENT: &str = concat!("mcpwire/", env!("CARGO_PKG_VERSION"));
const RESERVED: &[&str] = &[
    "accept",
    "accept-encoding",
    "connection",
    "content-length",
    "content-type",
    "transfer-encoding",
    headers::METHOD,
    headers::NAME,
    headers::PROTOCOL_VERSION,
    headers::SESSION_ID,
];
const MAX_REDIRECTS: usize = 5;
const MAX_REFUSALS: usize = 3;
