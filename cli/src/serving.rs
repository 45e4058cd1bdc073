//! The options of the commands that serve, and running a service by them.

use std::path::PathBuf;

use mcpwire::http::{Endpoint, HttpOptions, Listener, Tls, Unguarded};
use mcpwire::service::Service;
use mcpwire::{Error, Limits, Store};

use crate::access::AccessOptions;
use crate::limits::LimitOptions;
use crate::log;
use crate::supervisor::Supervisor;

#[derive(Debug, clap::Args)]
pub(crate) struct Serving {
    /// Serve Streamable HTTP at /mcp on this address, instead of stdio
    #[arg(long, value_name = "HOST:PORT")]
    http: Option<String>,
    /// Let anyone who can reach the address call, also from other machines
    #[arg(long, requires = "http")]
    allow_anonymous: bool,
    /// Admit the web pages of this origin; may be repeated
    #[arg(long, value_name = "ORIGIN", requires = "http")]
    allow_origin: Vec<String>,
    /// Admit requests for this host name, as behind a proxy; may be repeated
    #[arg(long, value_name = "HOST", requires = "http")]
    allow_host: Vec<String>,
    /// Serve HTTPS with the certificate chain in this PEM file; SIGHUP reads it again
    #[arg(long, value_name = "FILE", requires_all = ["http", "tls_key"])]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in a PEM file
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Keep keys, rate limits and sessions in a SQLite file or at redis://HOST:PORT, where replicas share them
    #[arg(long, value_name = "PLACE", env = "MCPWIRE_STORE", hide_env_values = true)]
    store: Option<PathBuf>,
    #[command(flatten)]
    access: AccessOptions,
    #[command(flatten)]
    limits: LimitOptions,
    /// What the command itself adds to these.
    #[arg(skip)]
    base: HttpOptions,
}

impl Serving {
    pub(crate) async fn open_store(&self) -> mcpwire::Result<Store> {
        match &self.store {
            Some(place) => crate::store::open(place).await,
            None => Ok(Store::memory()),
        }
    }

    pub(crate) fn limits(&self) -> Limits {
        self.limits.general()
    }

    /// Refuses limits that contradict each other.
    pub(crate) fn check_limits(&self) -> mcpwire::Result<()> {
        if self.http.is_some() { self.limits.http().map(drop) } else { Ok(()) }
    }

    pub(crate) fn supervise(&self) -> std::io::Result<Supervisor> {
        Supervisor::start(self.limits().drain_at_shutdown)
    }

    pub(crate) async fn serve(
        self,
        name: &str,
        service: impl Service,
        store: &Store,
        supervisor: &Supervisor,
    ) -> mcpwire::Result<()> {
        let (limits, shutdown) = (self.limits(), supervisor.stopping());
        let Some(address) = &self.http else {
            return Ok(mcpwire::stdio::serve_stdio(service, limits, shutdown).await?);
        };
        raise_descriptor_limit();
        let endpoint = Endpoint::new(service, limits, self.http_options(name, store).await?);
        let listener =
            Listener::bind(host_and_port(address), endpoint).await.map_err(|error| match error.kind() {
                std::io::ErrorKind::InvalidInput => {
                    Error::new(format!("--http {address:?} is not HOST:PORT, such as 127.0.0.1:8080"))
                }
                _ if error.get_ref().is_some_and(|cause| cause.is::<Unguarded>()) => {
                    Error::new(format!("{error} (--auth, --allow-anonymous)"))
                }
                _ => error.into(),
            })?;
        log::note(format_args!("Serving {}", listener.url()));
        tokio::spawn(self.access.check_keys(store));
        listener.serve(shutdown).await;
        Ok(())
    }

    /// Also serves at `/mcp/NAME`, for each name that `exists`.
    pub(crate) fn with_endpoints(self, exists: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self { base: self.base.endpoints(exists), ..self }
    }

    pub(crate) fn authenticates(&self) -> bool {
        !self.access.is_open()
    }

    /// Whether a caller may have an OAuth token.
    pub(crate) fn takes_tokens(&self) -> bool {
        self.access.takes_tokens()
    }

    /// Whether nobody but this machine's user can be calling.
    pub(crate) fn is_for_local_user(&self) -> bool {
        !self.allow_anonymous && self.allow_host.is_empty() && self.access.is_open()
    }

    async fn http_options(&self, name: &str, store: &Store) -> mcpwire::Result<HttpOptions> {
        let mut options = self.base.clone().limits(self.limits.http()?).store(store.scoped(name));
        if let (Some(chain), Some(key)) = (&self.tls_cert, &self.tls_key) {
            let tls = Tls::from_pem_files(chain, key)?;
            #[cfg(unix)]
            reload_at_hangup(tls.clone())?;
            options = options.tls(tls);
        }
        let options = self.access.start(store).await?.into_iter().fold(options, HttpOptions::authenticate);
        let options = if self.allow_anonymous { options.allow_anonymous() } else { options };
        let options = self.allow_origin.iter().fold(options, |options, origin| options.allow_origin(origin));
        Ok(self.allow_host.iter().fold(options, |options, host| options.allow_host(host)))
    }
}

#[cfg(unix)]
fn reload_at_hangup(tls: Tls) -> std::io::Result<()> {
    let mut hangups = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?;
    let reload = move || match tls.reload() {
        Ok(()) => log::note("Reloaded the certificate"),
        Err(error) => {
            log::note(format_args!("Kept the old certificate: {}", crate::terminal::line(&error.to_string())))
        }
    };
    tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            _ = tokio::task::spawn_blocking(reload.clone()).await;
        }
    });
    Ok(())
}

/// People also type a bare port, or the URL that their client will use.
pub(crate) fn host_and_port(address: &str) -> String {
    let address = address
        .trim()
        .trim_start_matches("http://")
        .trim_start_matches("https://")
        .trim_end_matches('/')
        .trim_end_matches("/mcp");
    match address.trim_start_matches(':').parse::<u16>() {
        Ok(port) => format!("127.0.0.1:{port}"),
        Err(_) => address.to_owned(),
    }
}

/// The usual soft limit of 1,024 descriptors is far below the limit on connections.
fn raise_descriptor_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, getrlimit, setrlimit};
        let mut limit = getrlimit(Resource::Nofile);
        limit.current = limit.current.max(Some(limit.maximum.unwrap_or(u64::MAX).min(65_536)));
        _ = setrlimit(Resource::Nofile, limit);
    }
}
