//! A gateway with the server behind it three times: see [`UPSTREAMS`].

use std::rc::Rc;
use std::time::Duration;

use mcpwire::service::upstream::{Upstream, UpstreamOptions};
use mcpwire::service::{Request, Service};
use mcpwire::{Method, Revision, RpcError, stdio};
use mcpwire_gateway::{Config, Gateway};
use tokio::task::JoinHandle;

use super::policy::Policy;
use super::script::{FarTransport, Script};
use super::servers::server;
use super::site::Site;

/// The server speaks 2026-07-28, the newest legacy revision, and any revision over a stream or HTTP.
pub(super) const UPSTREAMS: [&str; 3] = ["new", "old", "far"];

pub(super) struct Fleet {
    pub(super) gateway: Gateway,
    far: Far,
}

enum Far {
    Stream { upstream: Upstream, server: JoinHandle<mcpwire::Result<()>> },
    Http { site: Rc<Site>, is_shared: bool, pinned: Option<Revision> },
}

impl Fleet {
    pub(super) async fn start(script: &Script<'_>) -> Self {
        let revision = script.far_revision;
        let far = if script.far_transport == FarTransport::Stream {
            let ((input, replies), (requests, output)) = (tokio::io::duplex(4096), tokio::io::duplex(4096));
            let server = tokio::spawn(server().serve_stream(requests, replies));
            let options = UpstreamOptions::default().revision(revision);
            Far::Stream { upstream: stdio::connect_stream(input, output, options).await.unwrap(), server }
        } else {
            Far::Http {
                site: Site::open(revision.is_legacy()),
                is_shared: script.far_transport == FarTransport::SharedHttp,
                // The gateway finds out the newest revision of each era by itself.
                pinned: (revision < Revision::LATEST_LEGACY).then_some(revision),
            }
        };
        Self { gateway: Gateway::start(far.config(script.policy)).unwrap(), far }
    }

    /// Replaces the connection to every upstream but one over HTTP.
    pub(super) fn reload(&self, policy: Policy) {
        self.gateway.reload(self.far.config(policy)).unwrap();
    }

    /// Says whether the far upstream has sessions to lose.
    pub(super) fn lose_far_sessions(&self) -> bool {
        let Far::Http { site, .. } = &self.far else { return false };
        site.lose_sessions();
        true
    }

    /// Says whether the far upstream comes back, which one on a stream does not.
    pub(super) async fn restart_far(&self, downtime: Duration, changes_era: bool) -> bool {
        match &self.far {
            Far::Stream { server, .. } => server.abort(),
            Far::Http { site, pinned, .. } => site.restart(downtime, changes_era && pinned.is_none()).await,
        }
        matches!(self.far, Far::Http { .. })
    }
}

impl Far {
    fn config(&self, policy: Policy) -> Config {
        let entry = match self {
            Self::Stream { .. } => String::new(),
            Self::Http { is_shared, pinned, .. } => {
                let pin = pinned.map(|revision| format!(r#""protocolVersion": "{}","#, revision.name()));
                let pin = pin.unwrap_or_default();
                format!(r#""far": {{{pin} "url": "http://localhost/mcp", "shared": {is_shared}}}"#)
            }
        };
        let text = format!(r#"{{"mcpServers": {{{entry}}}, "gateway": {{"policy": {}}}}}"#, policy.json());
        let behind = server();
        let old = move |request: &Request| match request.method() {
            Some(Method::Discover) if request.session().is_none() => {
                RpcError::method_not_found(request.view().method_name()).into()
            }
            _ => behind.call(request),
        };
        let config = Config::parse(&text).unwrap().with_service("new", server()).with_service("old", old);
        match self {
            Self::Stream { upstream, .. } => config.with_service("far", upstream.clone()),
            Self::Http { .. } => config,
        }
    }
}
