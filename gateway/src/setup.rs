//! One config, put to work. A reload makes a new one, which takes over the upstreams that it can keep.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use mcpwire::Store;
use mcpwire::auth::secrets::Secrets;
use mcpwire_service::sync::Mutex;
use mcpwire_service::{Sealer, unguessable};

use crate::audit::{Audit, AuditFile, Writer};
use crate::config::{Config, ConfigError, ServerConfig, Settings, Way};
use crate::links::Links;
use crate::metrics::{Meters, Metrics};
use crate::names::common_start;
use crate::policy::ServerPolicy;
use crate::upstreams::{Backend, Background, Capacity, Holds, Identity, Kind, Pool, Roster, Server};

pub(crate) struct Setup {
    pub(crate) settings: Settings,
    pub(crate) members: Vec<Member>,
    pub(crate) audit: Option<Audit>,
    pub(crate) lasting: Arc<Lasting>,
    reported: Mutex<BTreeSet<String>>,
    /// The warnings about the gateway's rules, which another server's lists may yet withdraw.
    unmatched: Mutex<Vec<String>>,
}

/// What outlasts reloads.
pub(crate) struct Lasting {
    /// Tells this gateway from its replicas.
    pub(crate) replica: u64,
    pub(crate) background: Background,
    pub(crate) metrics: Metrics,
    /// Calls that reach no server are counted here.
    pub(crate) unrouted: Arc<Meters>,
    pub(crate) holds: Arc<Holds>,
    pub(crate) links: Links,
    pub(crate) sealer: ArcSwap<Sealer>,
    pub(crate) secrets: Arc<OnceLock<Secrets>>,
    pub(crate) store: OnceLock<Store>,
    /// By a server's name, also while no config has it, since its children may still be running.
    limits: Mutex<HashMap<String, ServerLimits>>,
    /// It stays when a reload switches the log off, for the calls that have yet to end.
    audit_writer: Mutex<Option<Arc<Writer>>>,
}

/// What counts against `maxInstances` and `maxConcurrent`.
type ServerLimits = (Arc<Pool>, Arc<Capacity>);

/// One server of a setup.
pub(crate) struct Member {
    pub(crate) config: ServerConfig,
    pub(crate) policy: ServerPolicy,
    pub(crate) meters: Arc<Meters>,
    pub(crate) pool: Arc<Pool>,
    pub(crate) capacity: Arc<Capacity>,
    /// What all its tools' and prompts' public names begin with.
    name_start: String,
    pub(crate) roster: Arc<Roster>,
}

impl Setup {
    pub(crate) fn new(
        config: Config,
        lasting: Arc<Lasting>,
        earlier: &[Member],
    ) -> Result<Self, ConfigError> {
        let (settings, servers) = config.into_parts()?;
        let audit = lasting.open_audit(&settings)?;
        let members =
            servers.into_iter().map(|config| Member::new(config, &settings, &lasting, earlier)).collect();
        Ok(Self {
            settings,
            members,
            audit,
            lasting,
            reported: Mutex::default(),
            unmatched: Mutex::default(),
        })
    }

    /// Stops the servers that `next` has not taken over.
    pub(crate) fn retire_in_favour_of(&self, next: &Self) {
        let is_kept =
            |member: &&Member| next.members.iter().any(|kept| Arc::ptr_eq(&kept.roster, &member.roster));
        self.members.iter().filter(|member| !is_kept(member)).for_each(|member| member.roster.retire());
    }

    /// All that has been [reported](Setup::report).
    pub(crate) fn warnings(&self) -> Vec<String> {
        let unmatched = self.unmatched.lock().clone();
        self.reported.lock().iter().cloned().chain(unmatched).collect()
    }

    /// Replaces the warnings about the gateway's rules, and logs the new ones.
    pub(crate) fn report_unmatched(&self, warnings: Vec<String>) {
        let earlier = std::mem::replace(&mut *self.unmatched.lock(), warnings.clone());
        warnings
            .iter()
            .filter(|warning| !earlier.contains(warning))
            .for_each(|warning| tracing::warn!("{warning}"));
    }

    /// Logs a warning once, however many callers' catalogues give cause for it.
    pub(crate) fn report(&self, warning: String) {
        let mut reported = self.reported.lock();
        let is_new = reported.len() < MOST_REPORTS && reported.insert(warning.clone());
        drop(reported);
        if is_new {
            tracing::warn!("{warning}");
        }
    }
}

impl Lasting {
    pub(crate) fn new() -> Arc<Self> {
        let (background, metrics) = (Background::new(), Metrics::default());
        Arc::new(Self {
            replica: u64::from_ne_bytes(unguessable()) | 1,
            holds: Holds::new(background.clone()),
            unrouted: metrics.of(""),
            background,
            metrics,
            links: Links::default(),
            sealer: ArcSwap::default(),
            secrets: Arc::default(),
            store: OnceLock::new(),
            limits: Mutex::default(),
            audit_writer: Mutex::default(),
        })
    }

    pub(crate) fn audit_writer(&self) -> Option<Arc<Writer>> {
        self.audit_writer.lock().clone()
    }

    fn open_audit(&self, settings: &Settings) -> Result<Option<Audit>, ConfigError> {
        let Some(path) = &settings.audit_log else { return Ok(None) };
        let audit = AuditFile::open(path)
            .and_then(|file| Audit::new(file, settings.audit_arguments, self.audit_writer()))
            .map_err(|error| ConfigError(format!("auditLog {}: {error}", path.display())))?;
        *self.audit_writer.lock() = Some(audit.writer.clone());
        Ok(Some(audit))
    }
}

impl Drop for Lasting {
    fn drop(&mut self) {
        self.limits.get_mut().values().for_each(|(pool, _)| pool.clear());
    }
}

impl Member {
    fn new(config: ServerConfig, settings: &Settings, lasting: &Lasting, earlier: &[Self]) -> Self {
        let (connection, name) = (&config.connection, &config.connection.name);
        let (pool, capacity) = lasting.limits.lock().entry(name.clone()).or_default().clone();
        let meters = lasting.metrics.of(name);
        let kept = earlier.iter().find(|member| member.config.connection == *connection);
        let roster = kept.map(|kept| kept.roster.clone()).unwrap_or_else(|| {
            let counted_in = (meters.clone(), pool.clone());
            Roster::new(Backend::new(
                connection.clone(),
                &lasting.background,
                counted_in,
                lasting.secrets.clone(),
            ))
        });
        let name_start = common_start(&config.prefix);
        let policy = ServerPolicy::new(&settings.policy, &config.policy, name, &name_start);
        pool.set_max_instances(settings.max_instances);
        roster.set_idle_limit(settings.idle);
        // Starting one that is unresolved logs why it is down.
        if connection.shared || matches!(connection.way, Way::Unresolved(_)) {
            roster.start();
        }
        Self { config, policy, meters, pool, capacity, name_start, roster }
    }

    pub(crate) fn name(&self) -> &str {
        &self.config.connection.name
    }

    /// The server as `identity` reaches it, unless it is shut out.
    pub(crate) fn server_for(&self, identity: &Identity) -> Option<Arc<Server>> {
        let is_shut_out = match identity.is_anyone() {
            true => self.policy.shuts_out_everyone(),
            false => self.policy.shuts_out(identity.principal()),
        };
        (!is_shut_out).then(|| self.roster.server_for(identity))?
    }

    /// Whether each caller has credentials of its own for it.
    pub(crate) fn is_personal(&self) -> bool {
        self.config.connection.way.is_personal()
    }

    /// Whether `key` could be the public name or the URI of something of this server's.
    #[inline]
    pub(crate) fn may_have(&self, kind: Kind, key: &str) -> bool {
        !kind.is_prefixed() || key.starts_with(&self.name_start)
    }

    /// Whether it runs beside this gateway, where no other replica can reach it.
    pub(crate) fn is_local(&self) -> bool {
        !matches!(self.config.connection.way, Way::Url(_))
    }
}

const MOST_REPORTS: usize = 10_000;
