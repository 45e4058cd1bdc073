//! How to speak to an upstream.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mcpwire_core::Json;
use mcpwire_core::protocol::{Method, Revision};

use super::{LinkError, Traffic};
use crate::{Call, Encoded, Limits, Mask};

/// The settings of an [`Upstream`](super::Upstream). The defaults suit one that many callers share.
#[derive(Clone)]
pub struct UpstreamOptions {
    pub(super) name: Option<Arc<str>>,
    pub(super) limits: Limits,
    pub(super) client_info: Bytes,
    pub(super) capabilities: Encoded,
    pub(super) extensions: Option<Encoded>,
    pub(super) roots: bool,
    pub(super) revision: Option<Revision>,
    pub(super) probe: bool,
    pub(super) probe_timeout: Duration,
    pub(super) handshake_timeout: Duration,
    pub(super) host: Option<Arc<dyn Host>>,
    pub(super) observer: Option<Arc<Observer>>,
    pub(super) on_stderr: Option<Arc<OnStderr>>,
    pub(super) on_failure: Option<Arc<OnFailure>>,
    pub(super) task_guard: Option<Arc<TaskGuard>>,
    mask: Option<Arc<dyn Fn() -> Mask + Send + Sync>>,
}

type TaskGuard = dyn Fn() -> Box<dyn Send> + Send + Sync;

type OnStderr = dyn Fn(&str) + Send + Sync;

type OnFailure = dyn Fn(&LinkError) + Send + Sync;

type Observer = dyn Fn(Traffic<'_>) + Send + Sync;

/// The only user of an upstream, to whom everything that the server says belongs.
pub trait Host: Send + Sync + 'static {
    /// Answers a legacy server's request for elicitation, sampling or roots. It must not block.
    fn answer(&self, method: Method, params: Json<'_>) -> Call;

    /// Takes the parameters of a log message, of any level. It must not block.
    fn log(&self, params: Json<'_>);
}

impl UpstreamOptions {
    /// Sets the name under which the server's failures and misbehaviour are logged. Default: none.
    #[must_use]
    pub fn name(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Sets the limits on what the server can make this process hold.
    #[must_use]
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Sets the `clientInfo` object of the handshake, and of requests whose caller gives none. Default:
    /// mcpwire's own name and version.
    #[must_use]
    pub fn client_info(self, info: Json<'_>) -> Self {
        Self { client_info: Bytes::copy_from_slice(info.as_bytes()), ..self }
    }

    /// Sets the capabilities of the handshake, which for a legacy server stand for every caller. Default:
    /// sampling and both kinds of elicitation, with what a caller lacks refused when it is asked for.
    #[must_use]
    pub fn capabilities(self, capabilities: Json<'_>) -> Self {
        Self { capabilities: capabilities.as_bytes().to_vec().into(), ..self }
    }

    /// Sets the `extensions` among those capabilities, and among those of a list request that declares none.
    /// Default: none.
    #[must_use]
    pub fn extensions(self, extensions: Json<'_>) -> Self {
        Self { extensions: Some(extensions.as_bytes().to_vec().into()), ..self }
    }

    /// Declares roots, and lets the server ask callers for theirs. Default: neither, since some servers
    /// replace the directories that their operator allowed with a caller's roots.
    #[must_use]
    pub fn roots(self, roots: bool) -> Self {
        Self { roots, ..self }
    }

    /// Speaks this revision or fails. Default: the newest that the server speaks.
    #[must_use]
    pub fn revision(self, revision: Revision) -> Self {
        Self { revision: Some(revision), ..self }
    }

    /// Starts with `initialize`, for a server that is known to be legacy. Default: `server/discover` first.
    #[must_use]
    pub fn without_probe(self) -> Self {
        Self { probe: false, ..self }
    }

    /// Whether connecting starts with `server/discover` and may fall back to `initialize`.
    pub fn probes(&self) -> bool {
        self.probe && self.revision.is_none()
    }

    /// Sets how long a server may ignore `server/discover` before `initialize` is tried as well.
    /// Default: 3 s.
    #[must_use]
    pub fn probe_timeout(self, probe_timeout: Duration) -> Self {
        Self { probe_timeout, ..self }
    }

    /// Sets the wait for each step of the handshake, and for the requests that keep up a legacy session.
    /// Default: 60 s.
    #[must_use]
    pub fn handshake_timeout(self, handshake_timeout: Duration) -> Self {
        Self { handshake_timeout, ..self }
    }

    /// Hands log messages and a legacy server's requests to `host`. Default: they go to the one call that
    /// they can be tied to, or are refused.
    #[must_use]
    pub fn host(self, host: Arc<dyn Host>) -> Self {
        Self { host: Some(host), ..self }
    }

    /// Has each of the connection's tasks hold a value from `guard` until it ends. With that, an owner can
    /// wait for a child to be reaped even after giving up in the middle of connecting.
    #[must_use]
    pub fn task_guard<G: Send + 'static>(self, guard: impl Fn() -> G + Send + Sync + 'static) -> Self {
        Self { task_guard: Some(Arc::new(move || Box::new(guard()))), ..self }
    }

    /// Shows `observer` all traffic. It must not block.
    #[must_use]
    pub fn observe(self, observer: impl Fn(Traffic<'_>) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Arc::new(observer)), ..self }
    }

    /// Passes each line of a child's standard error to `callback`, which must not block. A line has up to 2048 bytes,
    /// and may hold control characters. Default: it is logged at the debug level.
    #[must_use]
    pub fn on_stderr(self, callback: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_stderr: Some(Arc::new(callback)), ..self }
    }

    /// Shows `callback` each failure of the link that ends a [`Call`], whose own error has only a summary. It must
    /// not block.
    #[must_use]
    pub fn on_failure(self, callback: impl Fn(&LinkError) + Send + Sync + 'static) -> Self {
        Self { on_failure: Some(Arc::new(callback)), ..self }
    }

    /// Keeps the secrets that `mask` names, each time it is asked, out of what is logged of the server's words.
    #[must_use]
    pub fn mask(self, mask: impl Fn() -> Mask + Send + Sync + 'static) -> Self {
        Self { mask: Some(Arc::new(mask)), ..self }
    }

    pub(super) fn masked(&self, text: &str) -> String {
        self.mask.as_ref().map_or_else(|| text.into(), |mask| mask().apply(text))
    }
}

impl Default for UpstreamOptions {
    fn default() -> Self {
        let client_info = concat!(r#"{"name":"mcpwire","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);
        Self {
            name: None,
            limits: Limits::default(),
            client_info: client_info.into(),
            capabilities: Bytes::from(r#"{"elicitation":{"form":{},"url":{}},"sampling":{}}"#).into(),
            extensions: None,
            roots: false,
            revision: None,
            probe: true,
            probe_timeout: Duration::from_secs(3),
            handshake_timeout: Duration::from_secs(60),
            host: None,
            observer: None,
            on_stderr: None,
            on_failure: None,
            task_guard: None,
            mask: None,
        }
    }
}

impl fmt::Debug for UpstreamOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UpstreamOptions")
            .field("revision", &self.revision)
            .field("roots", &self.roots)
            .finish_non_exhaustive()
    }
}
