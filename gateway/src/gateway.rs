//! The gateway as a service, and its operation.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use mcpwire::auth::secrets::Secrets;
use mcpwire::{Method, RpcError, Store};
use mcpwire_service::sync::Mutex;
use mcpwire_service::{Call, Caller, Denial, Request, Sealer, Service};

use crate::catalogue::Router;
use crate::config::{Config, ConfigError, Way};
use crate::relay::{self, Refusal};
use crate::replicas::{Hooked, Replicas};
use crate::setup::{Lasting, Setup};
use crate::status::Status;
use crate::survey::{self, Audience, Survey};
use crate::upstreams::{Identity, Kind, Refresh};
use crate::{discover, health, listen};

/// A running gateway. A clone is a handle to the same one; when the last goes, its upstreams are stopped.
#[derive(Clone)]
pub struct Gateway {
    inner: Arc<Inner>,
    hook: Option<Arc<Hook>>,
    replicas: Option<Arc<Replicas>>,
}

type Hook = dyn Fn(&Request) -> Decision + Send + Sync;

/// What a [hook](Gateway::hook) makes of a request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Decision {
    /// Serve it as usual.
    Allow,
    /// Answer with this error.
    Refuse(RpcError),
    /// Serve it as if it named this tool, prompt or resource of the gateway's. That one's policy applies.
    Reroute(String),
}

struct Inner {
    router: Arc<Router>,
    lasting: Arc<Lasting>,
    reloading: Mutex<()>,
}

impl Gateway {
    /// Starts a gateway on the current tokio runtime. Shared servers start now, and the others when they are
    /// first listed or called.
    pub fn start(config: Config) -> Result<Self, ConfigError> {
        let lasting = Lasting::new();
        let router = Arc::new(Router::new(Setup::new(config, lasting.clone(), &[])?));
        lasting.background.spawn(maintain(router.clone(), lasting.clone()));
        Ok(Self {
            inner: Arc::new(Inner { router, lasting, reloading: Mutex::new(()) }),
            hook: None,
            replicas: None,
        })
    }

    /// Has `hook` look at every request first. It runs where the request was read, and must not block.
    #[must_use]
    pub fn hook(self, hook: impl Fn(&Request) -> Decision + Send + Sync + 'static) -> Self {
        Self { hook: Some(Arc::new(hook)), ..self }
    }

    /// Sets how approvals and upstreams' request state are sealed. Default: for an hour, with the key of
    /// the [store](Gateway::store), or else one that only this process has.
    #[must_use]
    pub fn sealer(self, sealer: Sealer) -> Self {
        self.inner.lasting.sealer.store(Arc::new(sealer));
        self
    }

    /// Makes this a replica of the other gateways that have `store`. Each opens what another has sealed, and
    /// passes a retry to the one that has its parked call or child process. Default: it stands alone.
    ///
    /// Legacy sessions are the endpoint's: give the store to its `HttpOptions` as well.
    #[must_use]
    pub fn store(self, store: Store) -> Self {
        let store = store.scoped("mcpwire-gateway");
        let sealer = store.sealer();
        _ = self.inner.lasting.store.set(store.clone());
        // The replica that a request came to has run the hook.
        let home = Self { inner: self.inner.clone(), hook: None, replicas: None };
        let serve = move |request: &Request, hooked| home.serve(request, hooked);
        let replicas = store.is_shared().then(|| Replicas::join(store, self.inner.lasting.replica, serve));
        Self { replicas, ..self }.sealer(sealer)
    }

    /// Sets where `${secret:NAME}` in a server's entry is looked up. It can be set once. Default: nowhere.
    #[must_use]
    pub fn secrets(self, secrets: Secrets) -> Self {
        _ = self.inner.lasting.secrets.set(secrets);
        self
    }

    /// Starts every server for the local user now, so that the first call finds them running.
    pub fn warm_up(&self) {
        self.inner.router.routes_of(Identity::local()).refresh(Refresh::Missing, |_| true);
    }

    /// Starts every server that `audience` may use, at once. The future waits for their lists, up to a minute, and
    /// says what is offered and what is wrong. It can be dropped.
    pub fn survey(&self, audience: Audience) -> impl Future<Output = Survey> + Send + use<> {
        survey::survey(self.inner.router.clone(), audience)
    }

    /// Whether the config has a server of this name. Give it to `HttpOptions::endpoints` to serve each server alone
    /// as well, at `/mcp/NAME`.
    pub fn has_server(&self, name: &str) -> bool {
        self.inner.router.has_server(name)
    }

    /// Switches to another config. A server whose entry is unchanged runs on, and the others finish their
    /// calls and jobs before they stop. If the config has a fault, nothing changes.
    pub fn reload(&self, config: Config) -> Result<(), ConfigError> {
        let Inner { router, lasting, reloading } = &*self.inner;
        let _one_at_a_time = reloading.lock();
        let before = router.setup();
        router.switch_to(Setup::new(config, lasting.clone(), &before.members)?);
        before.retire_in_favour_of(&router.setup());
        Ok(())
    }

    /// Logs `warning` once, and has it among those of the [status](Gateway::status) until the config is replaced.
    pub fn warn(&self, warning: &str) {
        self.inner.router.setup().report(warning.into());
    }

    /// Whether [`Gateway::readiness`] finds nothing wrong.
    pub fn is_ready(&self) -> bool {
        self.readiness().is_ok()
    }

    /// Says why the gateway should get no traffic: a server that has been started has not yet answered, failed
    /// or had its 10 s, no server is usable, the store is out of reach, the audit log cannot be written, or shutdown
    /// has begun.
    pub fn readiness(&self) -> Result<(), String> {
        health::readiness(&self.inner.router.setup())
    }

    /// Each server's state, last error, instances and counts, as JSON.
    pub fn status(&self) -> String {
        health::status(&self.inner.router.setup())
    }

    /// The metrics, in the OpenMetrics text format that Prometheus reads.
    pub fn metrics(&self) -> String {
        self.inner.lasting.metrics.encode()
    }

    /// Stops the upstreams, and waits until every child process has ended and the audit log is written.
    pub async fn shutdown(&self) {
        self.inner.lasting.background.stop().await;
        self.flush_audit_log().await;
    }

    #[inline]
    fn serve(&self, request: &Request, hooked: Hooked) -> Call {
        let router = &self.inner.router;
        match request.method() {
            method if is_relayed(method) => {
                let pass_on = |replicas: &Arc<Replicas>| {
                    request.params().request_state()?;
                    replicas.pass_on(
                        relay::home(request, &self.inner.lasting.sealer.load()),
                        request,
                        &hooked,
                    )
                };
                self.replicas
                    .as_ref()
                    .and_then(pass_on)
                    .unwrap_or_else(|| relay::relay(router, request, hooked))
            }
            Some(Method::Complete) => relay::complete(router.clone(), request.clone()),
            Some(method) if method.is_about_task() => {
                relay::task(router.clone(), self.replicas.clone(), request.clone())
            }
            Some(Method::Discover) => discover::discover(router.clone(), request),
            Some(Method::Listen) => listen::listen(router.clone(), request),
            method => match Kind::ALL.into_iter().find(|kind| Some(kind.list_method()) == method) {
                Some(kind) => router.list(kind, request),
                None => RpcError::method_not_found(request.view().method_name()).into(),
            },
        }
    }

    async fn flush_audit_log(&self) {
        if let Some(writer) = self.inner.lasting.audit_writer() {
            writer.flush().await;
        }
    }
}

impl Service for Gateway {
    fn call(&self, request: &Request) -> Call {
        let Some(hook) = &self.hook else { return self.serve(request, Hooked::default()) };
        let inspected = |rerouted| self.serve(request, Hooked { was_inspected: true, rerouted });
        let refusal = match catch_unwind(AssertUnwindSafe(|| hook(request))) {
            Ok(Decision::Allow) => return inspected(None),
            Ok(Decision::Reroute(key)) => return inspected(Some(key)),
            Ok(Decision::Refuse(error)) => Refusal::error(Status::Denied, "the hook refused it", error),
            Err(_) => {
                Refusal::error(Status::Panicked, "the hook panicked", RpcError::internal("The hook panicked"))
            }
        };
        match is_relayed(request.method()) {
            true => relay::refuse(&self.inner.router, request, refusal),
            false => Call::ready(refusal.outcome),
        }
    }

    fn denied(&self, denial: &Denial, caller: &Caller, skipped: u64) {
        self.inner.router.setup().audit.as_ref().inspect(|audit| audit.denied(denial, caller, skipped));
    }

    fn wind_down(&self) -> Pin<Box<dyn Future<Output = ()> + Send + '_>> {
        Box::pin(async {
            for member in &self.inner.router.setup().members {
                if let Way::InProcess(service) = &member.config.connection.way {
                    service.0.wind_down().await;
                }
            }
            self.flush_audit_log().await;
        })
    }
}

/// Whether a request takes the path of a call, on which it is counted and audited even if it is refused.
#[inline]
fn is_relayed(method: Option<Method>) -> bool {
    method.is_none_or(Method::has_subject)
}

/// Holds the audit log to its deadline each second, and forgets departed callers each minute.
async fn maintain(router: Arc<Router>, lasting: Arc<Lasting>) {
    loop {
        for _ in 0..60 {
            tokio::time::sleep(Duration::from_secs(1)).await;
            lasting.audit_writer().inspect(|writer| writer.enforce_deadline());
        }
        router.tidy();
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.lasting.background.begin_stopping();
    }
}

impl std::fmt::Debug for Gateway {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Gateway").field("ready", &self.is_ready()).finish_non_exhaustive()
    }
}
