//! The file in which hosts list their MCP servers, with the gateway's own settings beside them.

mod bridge;
mod env_file;
mod exchange;
mod node;
mod overrides;
mod project;
mod restrictions;
mod rules;
mod server;
mod variables;
mod way;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jsonc_parser::{CollectOptions, ParseOptions};
use mcpwire::http::call::Credentials;
use mcpwire_service::Service;

use crate::policy::Policy;
pub use bridge::Bridge;
use node::{File, Node};
pub(crate) use overrides::Override;
pub(crate) use server::{Connection, ServerConfig};
pub(crate) use variables::CallerValue;
use way::Supplier;
pub use way::Target;
pub(crate) use way::Way;

/// A list of servers: `mcpServers` as Claude and Cursor write it, or `servers` as VS Code does.
///
/// A fault in one server's entry is reported only when that server is used. The gateway runs without a server that it
/// cannot tell how to reach, or whose entry has another host's restriction that it cannot enforce, and reports it as
/// down. Any other fault, such as one in a policy, keeps it from starting.
#[derive(Clone, Debug)]
pub struct Config {
    name: String,
    servers: Vec<(String, Result<ServerConfig, ConfigError>)>,
    settings: Result<Settings, ConfigError>,
}

/// What is wrong with a config file. The message names the place, and quotes no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub(crate) String);

/// The `gateway` member.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) policy: Policy,
    pub(crate) audit_log: Option<PathBuf>,
    pub(crate) audit_arguments: bool,
    pub(crate) idle: Duration,
    pub(crate) max_instances: usize,
    /// The one server that a request gets if it names none. Otherwise it gets all.
    pub(crate) default_endpoint: Option<String>,
}

impl Config {
    /// Reads a file. It may have comments, trailing commas, a byte-order mark and unknown keys, and its
    /// strings may name environment variables as `${VAR}`, `${env:VAR}` or `${VAR:-default}`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let unreadable = |why: &dyn std::fmt::Display| ConfigError(format!("{}: {why}", path.display()));
        let text = read_text(path).map_err(|error| unreadable(&error))?;
        let folder = std::path::absolute(path).map_err(|error| unreadable(&error))?.with_file_name("");
        let is_geminis = folder.ends_with(".gemini") || path.ends_with("gemini-extension.json");
        Self::read(&File { name: &path.display().to_string(), text: &text, folder, is_geminis })
    }

    /// Reads the text of a file, with paths relative to the current directory.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let text = text.trim_start_matches('\u{feff}');
        Self::read(&File { name: "config", text, folder: ".".into(), is_geminis: false })
    }

    /// Adds a service in this process as a server that all callers share.
    #[must_use]
    pub fn with_service(mut self, name: &str, service: impl Service) -> Self {
        self.servers.retain(|(other, _)| other != name);
        self.servers.push((name.to_owned(), Ok(ServerConfig::in_process(name, Arc::new(service)))));
        self
    }

    /// Has `supply` make the credentials for each server with a URL, unless its entry has an
    /// `Authorization` header. They serve only the local user, unless the entry has `shareLogin`.
    #[must_use]
    pub fn with_credentials(
        mut self,
        supply: impl Fn(&str) -> Option<Arc<dyn Credentials>> + Send + Sync + 'static,
    ) -> Self {
        let supplier = Supplier(Arc::new(supply));
        for server in self.servers.iter_mut().filter_map(|(_, server)| server.as_mut().ok()) {
            if let Way::Url(address) = &mut server.connection.way {
                address.supplier = Some(supplier.clone());
            }
        }
        self
    }

    /// Sets the limits on the connections to the servers that the config has so far, such as the size of one message.
    #[must_use]
    pub fn with_limits(mut self, limits: mcpwire::Limits) -> Self {
        for server in self.servers.iter_mut().filter_map(|(_, server)| server.as_mut().ok()) {
            server.connection.limits = limits;
        }
        self
    }

    /// The names of the servers, in the file's order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.servers.iter().map(|(name, _)| name.as_str())
    }

    /// Whether an entry has `${secret:NAME}`, for which a gateway needs its [secrets](crate::Gateway::secrets).
    pub fn uses_secrets(&self) -> bool {
        let ways = self.servers.iter().filter_map(|(_, server)| Some(&server.as_ref().ok()?.connection.way));
        ways.flat_map(Way::caller_values).any(|value| *value != CallerValue::Id)
    }

    /// The names of the servers with `tokenExchange`, which only a caller with an OAuth token can use.
    pub fn exchanging_tokens(&self) -> impl Iterator<Item = &str> {
        let servers = self.servers.iter().filter_map(|(_, server)| Some(&server.as_ref().ok()?.connection));
        servers.filter(|server| server.way.exchange().is_some()).map(|server| server.name.as_str())
    }

    /// How to reach one server.
    pub fn target(&self, name: &str) -> Result<Target, ConfigError> {
        let unknown = || {
            let names: Vec<_> = self.names().collect();
            ConfigError(format!("{}: no server {name:?} is switched on; these are: {names:?}", self.name))
        };
        let (_, server) = self.servers.iter().find(|(other, _)| other == name).ok_or_else(unknown)?;
        match &server.as_ref().map_err(Clone::clone)?.connection.way {
            way if way.is_personal() => Err(ConfigError(format!(
                "the server {name:?} takes each caller's own credentials, which only the gateway fills in"
            ))),
            Way::Child(program) => Ok(Target::Command(program.command(&[]))),
            Way::Url(address) => Ok(Target::Url(address.with_login(address.target(&[])))),
            Way::Unresolved(error) => Err(error.clone()),
            Way::InProcess(_) => Err(ConfigError(format!("the server {name:?} runs in this process"))),
        }
    }

    /// The settings and the servers that are switched on, or the first fault among them.
    pub(crate) fn into_parts(self) -> Result<(Settings, Vec<ServerConfig>), ConfigError> {
        let servers: Result<Vec<_>, _> = self.servers.into_iter().map(|(_, server)| server).collect();
        Ok((self.settings?, servers?))
    }

    fn read(file: &File<'_>) -> Result<Self, ConfigError> {
        // A missing comma between two arguments or patterns is more likely a slip than a style, and
        // JSON5's escapes would read the path `C:\Users` as `C:Users`.
        let syntax = ParseOptions {
            allow_missing_commas: false,
            allow_extended_string_escapes: false,
            ..ParseOptions::default()
        };
        let parsed =
            jsonc_parser::parse_to_ast(file.text, &CollectOptions::default(), &syntax).map_err(|error| {
                let problem = error.kind().to_string();
                let hint = if problem.contains("escape") { r"; write each \ of a path as \\" } else { "" };
                file.error(error.range().start, &format!("{problem}{hint}"))
            })?;
        let value = parsed.value.ok_or_else(|| file.error(0, "the file is empty"))?;
        let root = Node::root(file, &value);

        let project = project::current(&root)?;
        let read = |(name, entry): (&str, Node<'_>)| {
            Some((name.to_owned(), ServerConfig::read(name, &entry).transpose()?))
        };
        let entries = entries(&root, project.as_ref())?;
        let placed = entries.iter().try_for_each(|(name, entry)| Settings::refuse_within(name, entry));
        let mut servers: Vec<_> = entries.into_iter().filter_map(read).collect();
        let names: Vec<_> = servers.iter().map(|(name, _)| name.clone()).collect();
        let mut switched_off = restrictions::switched_off(&root, &names)?;
        // A project's other lists are about the servers of its `.mcp.json`, which is another file.
        for name in project
            .map(|project| project.get("disabledMcpServers"))
            .transpose()?
            .flatten()
            .iter()
            .flat_map(Node::elements)
        {
            switched_off.push(name.text()?);
        }
        servers.retain(|(name, _)| !switched_off.contains(name));
        let settings = placed.and_then(|()| Settings::read(&root)).and_then(|mut settings| {
            restrictions::of_file(&root, &names, &mut settings.policy)?;
            Ok(settings)
        });
        Ok(Self { name: file.name.to_owned(), servers, settings })
    }
}

/// The entries of all the file's lists. One of the current project's takes the place of the user's of that name.
fn entries<'a>(root: &Node<'a>, project: Option<&Node<'a>>) -> Result<Vec<(&'a str, Node<'a>)>, ConfigError> {
    // `at` takes any other value for one without the key.
    root.members()?;
    let lists: Vec<_> =
        LISTS.iter().filter_map(|path| root.at(path).transpose()).collect::<Result<_, _>>()?;
    let mut entries: Vec<(&str, _)> = Vec::new();
    for (name, entry) in lists.iter().map(Node::members).collect::<Result<Vec<_>, _>>()?.into_iter().flatten()
    {
        if entries.iter().any(|(other, _)| *other == name) {
            return Err(entry.error("this server is listed twice"));
        }
        entries.push((name, entry));
    }
    let local = project.map(|project| project.get("mcpServers")).transpose()?.flatten();
    for (name, entry) in local.as_ref().map(Node::members).transpose()?.into_iter().flatten() {
        entries.retain(|(other, _)| *other != name);
        entries.push((name, entry));
    }
    match project::with_servers(root)? {
        folders if entries.is_empty() && !folders.is_empty() => Err(root
            .error(&format!("the file's servers belong to other folders; run this in one of {folders:?}"))),
        _ if lists.is_empty() && local.is_none() => {
            Err(root.error(r#"expected a member "mcpServers" or "servers" that lists the servers"#))
        }
        _ => Ok(entries),
    }
}

fn read_text(path: &Path) -> std::io::Result<String> {
    // Windows PowerShell's `>` writes UTF-16.
    match encoding_rs::UTF_8.decode(&std::fs::read(path)?) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(std::io::Error::other("the file is not UTF-8; save it as UTF-8")),
    }
}

/// A list with no servers.
impl Default for Config {
    fn default() -> Self {
        Self { name: "config".into(), servers: Vec::new(), settings: Ok(Settings::default()) }
    }
}

impl Settings {
    fn read(root: &Node<'_>) -> Result<Self, ConfigError> {
        root.refuse_slips(&["gateway"], &["policy", "deny", "ask", "allow", "auditLog"], "\"gateway\"")?;
        let mut settings = Self::default();
        let Some(gateway) = root.get("gateway")? else { return Ok(settings) };
        for (key, value) in gateway.members()? {
            match key {
                "policy" => settings.policy = rules::policy(&value)?,
                "auditLog" => settings.audit_log = Some(value.path()?),
                "auditArguments" => settings.audit_arguments = value.boolean()?,
                "idleSeconds" => settings.idle = value.seconds()?,
                "maxInstances" => settings.max_instances = value.count()?,
                _ => return Err(value.unknown(SETTINGS)),
            }
        }
        Ok(settings)
    }

    /// One misplaced brace makes the settings a server or a part of one, which would leave the gateway without its
    /// policy. A server may be called `gateway` all the same.
    fn refuse_within(name: &str, entry: &Node<'_>) -> Result<(), ConfigError> {
        let misplaced = |node: &Node<'_>| {
            Err(node.error(r#"the gateway's settings belong in "gateway", beside the list of servers"#))
        };
        let has_only_settings =
            entry.members().is_ok_and(|members| members.iter().all(|(key, _)| SETTINGS.contains(key)));
        let is_no_server = has_only_settings || name == "gateway" && !Way::is_given(entry);
        if is_no_server && entry.has_any(SETTINGS) || entry.has_any(&["auditLog"]) {
            return misplaced(entry);
        }
        match entry.get("gateway") {
            Ok(Some(inner)) if inner.has_any(SETTINGS) => misplaced(&inner),
            _ => Ok(()),
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            policy: Policy::default(),
            audit_log: None,
            audit_arguments: false,
            idle: Duration::from_secs(1800),
            max_instances: 32,
            default_endpoint: None,
        }
    }
}

const SETTINGS: &[&str] = &["policy", "auditLog", "auditArguments", "idleSeconds", "maxInstances"];

/// Where hosts list their servers. The last three are VS Code's settings and workspace files.
const LISTS: &[&[&str]] =
    &[&["mcpServers"], &["servers"], &["mcp", "servers"], &["mcp.servers"], &["settings", "mcp", "servers"]];
