//! One server's entry.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mcpwire::{Limits, Revision};
use mcpwire_service::Service;

use super::node::Node;
use super::overrides::{self, Override};
use super::way::{InProcess, Way};
use super::{ConfigError, restrictions, rules};
use crate::policy::Policy;

/// All that decides whether a running upstream can be kept across a reload.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Connection {
    pub(crate) name: String,
    pub(crate) way: Way,
    pub(crate) shared: bool,
    pub(crate) roots: bool,
    pub(crate) revision: Option<Revision>,
    /// `timeoutSeconds`: how long the server may take to answer a call.
    pub(crate) timeout: Option<Duration>,
    /// `shareLogin`: callers other than the local user may act with the supplied credentials.
    pub(crate) share_login: bool,
    pub(crate) limits: Limits,
}

#[derive(Clone, Debug)]
pub(crate) struct ServerConfig {
    pub(crate) connection: Connection,
    pub(crate) prefix: String,
    pub(crate) policy: Policy,
    pub(crate) max_concurrent: Option<usize>,
    pub(crate) overrides: BTreeMap<String, Override>,
    pub(crate) passes_unknown_methods: bool,
}

impl ServerConfig {
    pub(super) fn in_process(name: &str, service: Arc<dyn Service>) -> Self {
        let mut server = Self::new(name, Way::InProcess(InProcess(service)));
        server.connection.shared = true;
        server
    }

    /// `None` if the server is switched off.
    pub(super) fn read(name: &str, entry: &Node<'_>) -> Result<Option<Self>, ConfigError> {
        let flag = |key| entry.get(key)?.map(|flag| flag.boolean()).transpose();
        if flag("disabled")? == Some(true)
            || flag("enabled")? == Some(false)
            || flag("isActive")? == Some(false)
        {
            return Ok(None);
        }
        entry.refuse_slips(OURS, &["deny", "ask", "allow", "validate"], "\"policy\"")?;

        let mut server = Self::new(name, Way::read(entry).unwrap_or_else(Way::Unresolved));
        server.policy =
            entry.get("policy")?.map(|policy| rules::policy(&policy)).transpose()?.unwrap_or_default();
        for (key, value) in entry.members()? {
            match key {
                "prefix" => server.prefix = value.text()?,
                "shared" => server.connection.shared = value.boolean()?,
                "roots" => server.connection.roots = value.boolean()?,
                "shareLogin" => server.connection.share_login = value.boolean()?,
                "timeoutSeconds" => server.connection.timeout = Some(value.seconds()?),
                "maxConcurrent" => server.max_concurrent = Some(value.count()?),
                "overrides" => server.overrides = overrides::read(&value)?,
                "passUnknownMethods" => server.passes_unknown_methods = value.boolean()?,
                "protocolVersion" => {
                    let known =
                        Revision::ALL.iter().map(|revision| revision.name()).collect::<Vec<_>>().join(", ");
                    let revision = Revision::from_name(&value.text()?);
                    server.connection.revision =
                        Some(revision.ok_or_else(|| value.error(&format!("expected one of {known}")))?);
                }
                _ => {}
            }
        }
        match restrictions::of_entry(entry, &mut server.policy) {
            Ok(()) => {}
            Err(error) if restrictions::may_be_for_all(entry) => return Err(error),
            // The server must not run without a restriction of its entry, but the others can.
            Err(error) => server.connection.way = Way::Unresolved(error),
        }
        server.connection.check_credentials(entry)?;
        Ok(Some(server))
    }

    pub(super) fn new(name: &str, way: Way) -> Self {
        let connection = Connection {
            name: name.into(),
            way,
            shared: false,
            roots: false,
            revision: None,
            timeout: None,
            share_login: false,
            limits: Limits::default(),
        };
        Self {
            connection,
            prefix: name.into(),
            policy: Policy::default(),
            max_concurrent: None,
            overrides: BTreeMap::new(),
            passes_unknown_methods: false,
        }
    }
}

impl Connection {
    /// Refuses an entry that asks for each caller's own credentials, and could not send them.
    fn check_credentials(&self, entry: &Node<'_>) -> Result<(), ConfigError> {
        let variables = entry.get("env")?.and_then(|env| env.members().ok()).unwrap_or_default();
        if let Some((_, value)) = variables.iter().find(|(_, value)| self.shared && value.names_caller()) {
            return Err(value.error(
                r#"a "shared" server is one process for all callers, so it cannot have the value of one"#,
            ));
        }
        match (&self.way, entry.get("tokenExchange")?) {
            (Way::Child(_), Some(exchange)) => Err(exchange.error(r#"this needs a server with a "url""#)),
            (Way::Url(address), Some(exchange)) if address.has_authorization() => {
                Err(exchange.error("give either this or an Authorization header"))
            }
            _ => Ok(()),
        }
    }
}

const OURS: &[&str] = &[
    "policy",
    "prefix",
    "shared",
    "shareLogin",
    "roots",
    "maxConcurrent",
    "timeoutSeconds",
    "protocolVersion",
    "overrides",
    "passUnknownMethods",
    "tokenExchange",
];
