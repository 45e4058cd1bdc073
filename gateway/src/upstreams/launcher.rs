//! From a server's entry to a channel, with a backoff that all its instances share.

use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use mcpwire::{Method, Revision, http, stdio};
use mcpwire_service::sync::Mutex;
use mcpwire_service::upstream::{Cause, Upstream, UpstreamError, UpstreamOptions};
use mcpwire_service::{Call, Caller, Mask, Request, Service};
use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;

use super::backend::Backend;
use super::channel::{Channel, Peer};
use super::failure::{self, Failure, Seconds, Unavailable};
use super::instance::Instance;
use super::list::{Kind, List};
use super::personal::{Personal, Values};
use crate::config::Way;
use crate::extensions;

/// What the instances of one [`Server`](super::Server) have in common.
pub(super) struct Launcher {
    pub(super) backend: Arc<Backend>,
    /// Whether its connections use the credentials of [`Config::with_credentials`](crate::Config::with_credentials).
    has_login: bool,
    pub(super) role: Role,
    state: Mutex<State>,
    /// Until a start has succeeded, starts take turns: a broken server is tried once, not once a caller.
    trial: tokio::sync::Mutex<()>,
}

pub(super) enum Role {
    Usual,
    Personal(Arc<Personal>),
    /// It has no caller's credentials, and only finds out whether the program or the address is there.
    Probe,
}

#[derive(Default)]
struct State {
    first_tried: Option<Instant>,
    health: Health,
    last_failure: Option<Arc<Failure>>,
    last_lists: [Weak<List>; 4],
}

#[derive(Clone, Copy, Default)]
enum Health {
    #[default]
    Untried,
    Good,
    Failing(Backoff),
}

/// The wait before the next attempt, which doubles with each failure.
#[derive(Clone, Copy)]
pub(super) struct Backoff {
    delay: Duration,
    pub(super) until: Instant,
}

impl Backoff {
    pub(super) fn after(earlier: Option<Self>) -> Self {
        let delay =
            earlier.map_or(Duration::from_millis(100), |earlier| (earlier.delay * 2).min(LONGEST_BACKOFF));
        Self { delay, until: Instant::now() + delay }
    }
}

impl Launcher {
    pub(super) fn new(backend: Arc<Backend>, has_login: bool, role: Role) -> Self {
        Self { backend, has_login, role, state: Mutex::default(), trial: Default::default() }
    }

    #[inline]
    pub(super) fn personal(&self) -> Option<&Arc<Personal>> {
        match &self.role {
            Role::Personal(personal) => Some(personal),
            _ => None,
        }
    }

    /// Keeps `text` as the server's last error, and gives it as it may be logged.
    pub(super) fn note_error(&self, text: &str) -> String {
        let text = self.masked(text);
        self.meters.note_error(&text);
        text
    }

    /// `text` without the secrets that the server has been given.
    pub(super) fn masked(&self, text: &str) -> String {
        self.mask(self.personal().map(|personal| personal.last_values()).unwrap_or_default())().apply(text)
    }

    /// An exchanged token changes while a connection lasts, so its mask is made when it is needed.
    fn mask(&self, values: Values) -> impl Fn() -> Mask + Clone + use<> {
        let (backend, personal) = (self.backend.clone(), self.personal().cloned());
        move || match &personal {
            Some(personal) => personal.mask(&backend.connection.way, &values),
            None => backend.connection.way.mask(&values),
        }
    }

    pub(super) fn note_attempt(&self) {
        self.state.lock().first_tried.get_or_insert_with(Instant::now);
    }

    /// Forgets what earlier attempts showed, since the next has other credentials.
    pub(super) fn start_afresh(&self) {
        *self.state.lock() = State::default();
    }

    pub(super) fn is_untried(&self) -> bool {
        self.state.lock().first_tried.is_none()
    }

    pub(super) fn is_on_first_start(&self) -> bool {
        self.first_start_deadline().is_some_and(|deadline| Instant::now() < deadline)
    }

    pub(super) fn is_failing(&self) -> bool {
        matches!(self.state.lock().health, Health::Failing(_))
    }

    /// Until when a caller who has no list of this server yet should wait for one.
    pub(super) fn first_list_deadline(&self) -> Instant {
        let is_failing = self.is_failing();
        self.first_start_deadline()
            .unwrap_or_else(|| Instant::now() + if is_failing { Duration::ZERO } else { FIRST_LIST })
    }

    /// `list`, or an equal one that another instance has, so that equal lists are held once.
    pub(super) fn intern(&self, kind: Kind, list: List) -> Arc<List> {
        let last = self.state.lock().last_lists[kind as usize].upgrade();
        let list = last.filter(|last| **last == list).unwrap_or_else(|| Arc::new(list));
        self.state.lock().last_lists[kind as usize] = Arc::downgrade(&list);
        list
    }

    /// Whether the last failure is one that all callers would meet.
    pub(super) fn is_server_at_fault(&self) -> bool {
        self.state.lock().last_failure.as_ref().is_some_and(|failure| match failure.kind {
            failure::Kind::Absent => true,
            failure::Kind::Unprepared => false,
            _ => self.personal().is_none(),
        })
    }

    /// Whether the server has turned one caller's credentials away. More tries might lock that caller's account.
    pub(super) fn is_refused(&self) -> bool {
        let is_refused = |failure: &Arc<Failure>| failure.kind == failure::Kind::Refused;
        self.personal().is_some() && self.state.lock().last_failure.as_ref().is_some_and(is_refused)
    }

    /// What to tell a caller while the next attempt waits `until` then.
    pub(super) fn obstacle(&self, until: Instant) -> Unavailable {
        let wait = Seconds(until.saturating_duration_since(Instant::now()).as_secs() + 1);
        match self.state.lock().last_failure.as_deref() {
            Some(Failure { summary: Some(why), is_transient: true, .. }) => {
                Unavailable::Delayed(why.clone(), wait)
            }
            Some(Failure { summary: Some(why), .. }) => Unavailable::Broken(why.clone()),
            _ => Unavailable::Down(wait),
        }
    }

    /// Makes one attempt for `instance`, unless a recent one failed. The error says when to try again.
    ///
    /// `tasks` stays busy until a child has been reaped, also if this future is dropped.
    pub(super) async fn launch(
        &self,
        instance: &Arc<Instance>,
        tasks: &TaskTracker,
    ) -> Result<Channel, Instant> {
        let mut turn = Some(self.trial.lock().await);
        let health = self.state.lock().health;
        match health {
            Health::Failing(backoff) if Instant::now() < backoff.until => return Err(backoff.until),
            Health::Good => turn = None,
            _ => {}
        }
        let failure = match self.connect(instance, instance.is_stateless(), tasks.clone()).await {
            Ok(peer) => {
                self.succeed();
                return Ok(Channel::new(peer, self.connection.timeout));
            }
            Err(failure) if matches!(self.role, Role::Probe) && failure.kind != failure::Kind::Absent => {
                *self.probed.lock() = Some(failure.detail);
                self.succeed();
                return Err(Instant::now());
            }
            Err(failure) => failure,
        };
        // Starts that ran side by side and failed together count as one failure.
        let mut backoff = Backoff::after(match (health, &turn) {
            (Health::Failing(earlier), Some(_)) => Some(earlier),
            _ => None,
        });
        backoff.until =
            backoff.until.max(Instant::now() + failure.retry_after.unwrap_or_default().min(LONGEST_PAUSE));
        self.fail(self.interpreted(failure, backoff), backoff);
        Err(backoff.until)
    }

    /// A second connection to a URL, in whichever era, which changes nothing here.
    pub(super) async fn try_connection(&self, instance: &Arc<Instance>) -> Option<Upstream> {
        match self.connect(instance, false, TaskTracker::new()).await {
            Ok(Peer::Upstream(upstream)) => Some(upstream),
            _ => None,
        }
    }

    fn succeed(&self) {
        self.note_success();
        let mut state = self.state.lock();
        (state.health, state.last_failure) = (Health::Good, None);
    }

    /// A child that exits as it starts may do better next time, but not after several tries.
    fn interpreted(&self, failure: Failure, backoff: Backoff) -> Failure {
        let (has_twin, is_hopeless) =
            (self.is_running() && self.personal().is_none(), backoff.delay >= HOPELESS);
        let why = match failure.kind == failure::Kind::Exited && failure.is_transient {
            true if has_twin => {
                r#"exits when it is started a second time, so its entry may need "shared": true"#
            }
            true if is_hopeless => "exits whenever it is started, and the gateway's log says why",
            _ => return failure,
        };
        Failure { summary: Some(why.into()), is_transient: !is_hopeless, ..failure }
    }

    fn fail(&self, failure: Failure, backoff: Backoff) {
        let (failure, mut state) = (Arc::new(failure), self.state.lock());
        state.health = Health::Failing(backoff);
        let earlier = state.last_failure.replace(failure.clone());
        drop(state);
        if failure.kind != failure::Kind::Unprepared {
            self.meters.failures.fetch_add(1, Relaxed);
            self.note_failure();
        }
        if earlier.is_none_or(|earlier| {
            earlier.detail != failure.detail || backoff.delay == LONGEST_BACKOFF && failure.is_transient
        }) {
            // What one caller lacks must not hide a fault of the server's.
            if failure.kind != failure::Kind::Unprepared || self.meters.last_error().is_none() {
                self.meters.note_error(&failure.detail);
            }
            let principal =
                self.personal().and_then(|personal| personal.owner.principal()).map(tracing::field::debug);
            tracing::warn!(server = ?self.name(), principal, error = ?failure.detail, "cannot start");
        }
    }

    /// Callers share an instance that `is_stateless`, so it must not fall back to a session.
    async fn connect(
        &self,
        instance: &Arc<Instance>,
        is_stateless: bool,
        tasks: TaskTracker,
    ) -> Result<Peer, Failure> {
        let (way, personal) = (&self.connection.way, self.personal());
        let (mut values, mut delegation) = (Values::new(), None);
        if let Some(personal) = personal {
            values = personal.values(self).await?;
            if way.exchange().is_some() {
                delegation = Some(personal.delegation().await?);
            }
            if self.is_child() {
                self.pool.place(instance, &personal.owner).await.map_err(Failure::crowded)?;
            }
        }
        self.meters.starts.fetch_add(1, Relaxed);
        let options = self.options(is_stateless, &values, tasks);
        let connected = match way {
            Way::Child(program) => {
                stdio::connect_child(program.command(&values), options).await.map(Peer::Upstream)
            }
            Way::Url(address) => {
                let target = match delegation {
                    Some(delegation) => address.target(&values).credentials(delegation),
                    None if self.has_login => address.with_login(address.target(&values)),
                    None => address.target(&values),
                };
                http::call::connect(target, options).await.map(Peer::Upstream)
            }
            Way::InProcess(service) => discover(&service.0, &instance.caller).await,
            Way::Unresolved(why) => return Err(Failure::unresolved(why)),
        };
        connected
            .map_err(Failure::from)
            .map_err(|failure| Failure { detail: self.mask(values)().apply(&failure.detail), ..failure })
    }

    fn options(&self, is_stateless: bool, values: &Values, tasks: TaskTracker) -> UpstreamOptions {
        let (backend, mask, meters) = (self.backend.clone(), self.mask(values.clone()), self.meters.clone());
        let declared = self
            .personal()
            .and_then(|personal| personal.extensions.clone())
            .unwrap_or_else(extensions::usual);
        let options = UpstreamOptions::default()
            .name(&self.connection.name)
            .limits(self.connection.limits)
            .roots(self.connection.roots)
            .mask(mask.clone())
            .on_stderr(move |line| backend.log_stderr(|| mask().apply(line)))
            .on_failure(move |error| {
                // The server's words may quote the call, and `/status` has no authentication.
                if let Cause::Unauthorized { status, .. } = error.cause() {
                    meters.note_error(&format!("the server refused a request's credentials (HTTP {status})"));
                }
            })
            .task_guard(move || tasks.token());
        let options = declared.json().into_iter().fold(options, UpstreamOptions::extensions);
        let revision = self.connection.revision.or(is_stateless.then_some(Revision::LATEST));
        revision.into_iter().fold(options, UpstreamOptions::revision)
    }

    fn first_start_deadline(&self) -> Option<Instant> {
        let state = self.state.lock();
        state.first_tried.filter(|_| matches!(state.health, Health::Untried)).map(|tried| tried + FIRST_LIST)
    }
}

impl Deref for Launcher {
    type Target = Backend;

    #[inline]
    fn deref(&self) -> &Backend {
        &self.backend
    }
}

async fn discover(service: &Arc<dyn Service>, caller: &Caller) -> Result<Peer, UpstreamError> {
    let frame = Request::new(Method::Discover.name(), |_| {})?.frame().clone();
    let request = Request::from_frame(frame, caller.clone())?;
    let discovered = timeout(LONGEST_DISCOVERY, Call::guarded(|| service.call(&request)).outcome());
    let discovery = discovered.await.map_err(|_| Cause::Timeout("server/discover"))?;
    Ok(Peer::Service(service.clone(), caller.clone(), discovery.ok().map(|reply| reply.result().clone())))
}

const FIRST_LIST: Duration = Duration::from_secs(10);
const LONGEST_DISCOVERY: Duration = Duration::from_secs(60);
pub(super) const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// The backoff after the fourth failure in a row.
const HOPELESS: Duration = Duration::from_millis(800);
/// Bounds a server's `Retry-After`.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
