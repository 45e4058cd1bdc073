//! Opens connections to one origin: directly or through a proxy, with TLS or without.

use std::error::Error;
use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use mcpwire_service::upstream::{Cause, LinkError};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{CertificateError, ClientConfig, RootCertStore, crypto};
use tower_service::Service;
use url::Url;

use super::connection::Socket;
use super::reach::{Reach, Resolver, is_loopback};

type Failure = Box<dyn Error + Send + Sync>;

pub(super) struct Connector {
    origin: Uri,
    /// The name that the certificate must have, if the origin is https.
    tls_name: Option<ServerName<'static>>,
    proxy: Option<Intercept>,
    reach: Reach,
}

impl Connector {
    pub(super) fn new(url: &Url, reach: Reach) -> Result<Self, LinkError> {
        let unusable = |why: String| LinkError::from(Cause::Unreachable(why)).permanent();
        let host = match (url.scheme(), url.host_str()) {
            ("http" | "https", Some(host)) => host.trim_matches(['[', ']']),
            _ => return Err(unusable("the URL must start with http:// or https://".into())),
        };
        if let Ok(address) = host.parse() {
            reach.require(address).map_err(|error| unusable(error.to_string()))?;
        }
        let bad_host = || unusable(format!("{host:?} is not a valid host name"));
        let origin: Uri = url.origin().ascii_serialization().parse().map_err(|_| bad_host())?;
        let tls_name = (url.scheme() == "https").then(|| ServerName::try_from(host.to_owned()));
        // A proxy's own loopback is never the one that is meant.
        let proxy = Matcher::from_env().intercept(&origin).filter(|_| !is_loopback(url));
        if proxy.as_ref().is_some_and(|proxy| proxy.uri().scheme_str() != Some("http")) {
            return Err(unusable(
                "the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY must be an http:// one".into(),
            ));
        }
        Ok(Self { origin, tls_name: tls_name.transpose().map_err(|_| bad_host())?, proxy, reach })
    }

    /// Whether requests go to a proxy as they are, with their whole URL.
    pub(super) fn is_forwarded(&self) -> bool {
        self.proxy.is_some() && self.tls_name.is_none() && self.reach == Reach::Any
    }

    /// The `Proxy-Authorization` of such requests.
    pub(super) fn forwarding_authorization(&self) -> Option<&HeaderValue> {
        self.proxy.as_ref().filter(|_| self.is_forwarded())?.basic_auth()
    }

    pub(super) async fn connect(&self) -> Result<Box<dyn Socket>, LinkError> {
        let (reason, is_permanent) = match tokio::time::timeout(CONNECT_TIMEOUT, self.open()).await {
            Ok(Ok(socket)) => return Ok(socket),
            Ok(Err(error)) => match bad_certificate(&error) {
                Some(fault) => (super::explain(&*error) + remedy(fault), true),
                None => (super::explain(&*error), false),
            },
            Err(_) => (format!("no connection within {CONNECT_TIMEOUT:?}"), false),
        };
        let way = self.proxy.as_ref().map(|proxy| format!(" through the proxy {}", proxy.uri()));
        // With its slash, the origin would read as a URL that has lost its path.
        let origin = self.origin.to_string();
        let (origin, way) = (origin.trim_end_matches('/'), way.unwrap_or_default());
        let error = LinkError::from(Cause::Unreachable(format!("cannot connect to {origin}{way}: {reason}")));
        Err(if is_permanent { error.permanent() } else { error })
    }

    async fn open(&self) -> Result<Box<dyn Socket>, Failure> {
        #[cfg(feature = "test-util")]
        if let Some(dialled) = super::test_util::dial() {
            return Ok(dialled?);
        }
        // The proxy is the user's own choice, wherever it is.
        let reach = if self.proxy.is_some() { Reach::Any } else { self.reach };
        let mut tcp = HttpConnector::new_with_resolver(Resolver(reach));
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(Duration::from_secs(60)));
        let stream = match &self.proxy {
            None => dial(tcp, &self.origin).await?,
            Some(proxy) if self.is_forwarded() => dial(tcp, proxy.uri()).await?,
            Some(proxy) => {
                let tunnel = Tunnel::new(proxy.uri().clone(), tcp);
                let tunnel = proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
                dial(tunnel, &self.tunnel_end().await?).await?
            }
        };
        Ok(match &self.tls_name {
            Some(name) => Box::new(tls().await?.connect(name.clone(), stream.into_inner()).await?),
            None => Box::new(stream.into_inner()),
        })
    }

    /// A proxy would look the name up again, so where the reach is limited it is given a checked address.
    async fn tunnel_end(&self) -> Result<Uri, Failure> {
        if self.reach == Reach::Any {
            return Ok(self.origin.clone());
        }
        let port = self.origin.port_u16().unwrap_or(if self.tls_name.is_some() { 443 } else { 80 });
        let addresses = self.reach.resolve(self.origin.host().unwrap_or_default(), port).await?;
        Ok(addresses.first().ok_or("the name has no address")?.to_string().parse()?)
    }
}

async fn dial<S: Service<Uri, Error: Into<Failure>>>(
    mut service: S,
    to: &Uri,
) -> Result<S::Response, Failure> {
    poll_fn(|cx| service.poll_ready(cx)).await.map_err(Into::into)?;
    service.call(to.clone()).await.map_err(Into::into)
}

fn bad_certificate(error: &Failure) -> Option<&CertificateError> {
    match error.downcast_ref::<std::io::Error>()?.get_ref()?.downcast_ref()? {
        tokio_rustls::rustls::Error::InvalidCertificate(fault) => Some(fault),
        _ => None,
    }
}

fn remedy(fault: &CertificateError) -> &'static str {
    match fault {
        CertificateError::UnknownIssuer => {
            "; to trust its issuer, set SSL_CERT_FILE to the issuer's certificate"
        }
        // rustls has no variant for this, though it is what `openssl req -x509` makes by default.
        CertificateError::Other(other) if other.to_string().contains("CaUsedAsEndEntity") => {
            "; the server's certificate is marked as a CA's, so make it again with basicConstraints=CA:FALSE"
        }
        _ => "",
    }
}

/// The system's roots are read once, at the first https connection.
async fn tls() -> Result<&'static TlsConnector, Failure> {
    static TLS: OnceLock<TlsConnector> = OnceLock::new();
    if let Some(tls) = TLS.get() {
        return Ok(tls);
    }
    let mut roots = RootCertStore::empty();
    let loaded = tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await?;
    roots.add_parsable_certificates(loaded.certs);
    if roots.is_empty() {
        let why = loaded.errors.first().map(|error| format!(" ({error})")).unwrap_or_default();
        return Err(format!("there are no root certificates{why}; install them, or set SSL_CERT_FILE").into());
    }
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds without CMake or NASM")]
    let mut config = ClientConfig::builder_with_provider(Arc::new(crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(TLS.get_or_init(|| Arc::new(config).into()))
}

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
