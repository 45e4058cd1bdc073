//! The MCP endpoint, as a tower service: what its requests share, and how it drains.

mod arrival;
mod post;
mod session;

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use http::{Request, Response};
use http_body::Body;
use mcpwire_service::driver::{Driver, Session, SessionKind, Sessions};
use mcpwire_service::{Limits, Service};

use super::budget::Budget;
use super::{HttpLimits, HttpOptions, ResponseBody, bearer};

/// An MCP endpoint, as a tower service that answers at whatever path it is mounted on.
///
/// If a layer in front has authenticated the caller, it can say who that is by putting a
/// [`Principal`](mcpwire_service::Principal) into the request's extensions.
#[derive(Clone, Debug)]
pub struct Endpoint(pub(super) Arc<Shared>);

#[derive(Debug)]
pub(super) struct Shared {
    pub(super) options: HttpOptions,
    stateless: Session,
    sessions: Arc<Sessions>,
    budget: Budget,
    draining: AtomicBool,
    metadata_paths: Vec<String>,
}

impl Endpoint {
    /// An endpoint for `service`.
    pub fn new(service: impl Service, limits: Limits, options: HttpOptions) -> Self {
        let (driver, HttpLimits { max_sessions, session_idle, .. }) =
            (Driver::new(service, limits), options.limits);
        Self(Arc::new(Shared {
            stateless: Session::new(driver.clone(), SessionKind::Shared),
            sessions: Sessions::new(driver, max_sessions, session_idle, options.store.clone()),
            budget: Budget::new(options.limits.max_buffered),
            draining: AtomicBool::new(false),
            metadata_paths: bearer::metadata_paths(&options),
            options,
        }))
    }

    /// The well-known paths at which the endpoint answers with its OAuth protected-resource metadata, if it
    /// has any. In a router, mount it at each of these as well.
    pub fn metadata_paths(&self) -> &[String] {
        &self.0.metadata_paths
    }

    /// Ends subscriptions, gives running calls `drain_at_shutdown` to finish, and fails the rest. Run it
    /// beside the graceful shutdown of a server that the endpoint is mounted in, which would otherwise
    /// wait for ever on the open streams.
    pub async fn drain(&self) {
        self.0.draining.store(true, Ordering::Release);
        let mut sessions = self.0.sessions.busy();
        sessions.push(self.0.stateless.clone());
        sessions.iter().for_each(Session::finish);
        let idle = async {
            for session in &sessions {
                session.idle().await;
            }
        };
        if tokio::time::timeout(self.0.limits().drain_at_shutdown, idle).await.is_err() {
            self.0.fail_all();
        }
        self.0.flush().await;
    }
}

impl<B: Body<Data: Send> + Send + 'static> tower_service::Service<Request<B>> for Endpoint {
    type Response = Response<ResponseBody>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let shared = self.0.clone();
        let arrival = shared.receive(request);
        Box::pin(async move {
            Ok(match arrival {
                Ok(arrival) => shared.respond(arrival).await,
                Err(response) => *response,
            })
        })
    }
}

impl Shared {
    #[inline]
    pub(super) fn limits(&self) -> &Limits {
        self.stateless.driver().limits()
    }

    pub(super) async fn flush(&self) {
        self.stateless.driver().wind_down().await;
        if let Some(authenticator) = &self.options.authenticator {
            authenticator.flush().await;
        }
    }

    #[inline]
    pub(super) fn has_metadata_at(&self, path: &str) -> bool {
        self.metadata_paths.iter().any(|known| known == path.trim_end_matches('/'))
    }

    /// Answers every unfinished call with an error.
    pub(super) fn fail_all(&self) {
        self.sessions.busy().iter().chain([&self.stateless]).for_each(Session::fail);
    }
}
