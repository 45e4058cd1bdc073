//! How a server is reached: as a child process, at a URL, or in this process.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use mcpwire::auth::client::TokenExchange;
use mcpwire::http::call::{Credentials, HttpTarget};
use mcpwire_service::{Mask, Service};

use super::exchange::Exchange;
use super::node::Node;
use super::variables::{CallerValue, Template, from_home};
use super::{ConfigError, env_file};

/// How to reach a server.
#[non_exhaustive]
pub enum Target {
    /// Run this. Its environment is only what any program needs, and the entry's `env`.
    Command(Command),
    /// Connect to this.
    Url(HttpTarget),
}

#[derive(Clone, PartialEq)]
pub(crate) enum Way {
    Child(Program),
    Url(Address),
    InProcess(InProcess),
    /// The entry does not say, as when a variable in it is not set, or it has a restriction that cannot be enforced.
    Unresolved(ConfigError),
}

#[derive(Clone, PartialEq)]
pub(crate) struct Address {
    url: String,
    headers: Pairs,
    sse: bool,
    pub(super) supplier: Option<Supplier>,
    exchange: Option<Exchange>,
}

/// Makes the credentials for a URL.
#[derive(Clone)]
pub(super) struct Supplier(pub(super) Arc<Supply>);

type Supply = dyn Fn(&str) -> Option<Arc<dyn Credentials>> + Send + Sync;

#[derive(Clone, PartialEq)]
pub(crate) struct Program {
    path: PathBuf,
    arguments: Vec<OsString>,
    environment: Pairs,
    folder: Option<PathBuf>,
    /// It gets all the gateway's variables but mcpwire's own.
    inherits_all: bool,
}

#[derive(Clone)]
pub(crate) struct InProcess(pub(crate) Arc<dyn Service>);

type Pairs = Vec<(String, Template)>;

/// The values of one caller. A header or a variable that needs another is left out.
pub(crate) type CallerValues<'a> = &'a [(CallerValue, String)];

impl Way {
    pub(super) fn read(entry: &Node<'_>) -> Result<Self, ConfigError> {
        let first = |keys: &[&str]| keys.iter().find_map(|key| entry.get(key).transpose()).transpose();
        let kind = first(&["type", "transport", "transportType"])?
            .and_then(|kind| kind.text().ok())
            .unwrap_or_default();
        let kind = kind.to_lowercase();
        match (entry.get("command")?, first(URLS)?) {
            (Some(command), Some(_)) if kind.is_empty() && command.text().as_deref() != Ok("") => {
                Err(entry.error(r#"give either "command" or "url", or say which with "type""#))
            }
            (Some(command), url) if url.is_none() || kind == "stdio" => {
                Program::read(entry, &command, environment(entry)?).map(Self::Child)
            }
            (_, Some(node)) => {
                // Here `env` only serves the URL and the headers, so what they do not use need not resolve.
                if let Some(helper) = entry.get("headersHelper")? {
                    return Err(helper.error(r#"mcpwire runs no such command; put the values in "headers""#));
                }
                let own = environment(entry).unwrap_or_default();
                let address = Address::new(&node.text_in(&own)?, pairs(entry.get("headers")?, &own)?);
                let address = address.ok_or_else(|| node.error(NOT_A_URL))?;
                let exchange = entry.get("tokenExchange")?.map(|node| Exchange::read(&node)).transpose()?;
                Ok(Self::Url(Address { sse: kind == "sse", exchange, ..address }))
            }
            _ => Err(entry.error(r#"a server needs a "command" or a "url""#)),
        }
    }

    /// Whether `entry` names a command or a URL, as a server's does.
    pub(super) fn is_given(entry: &Node<'_>) -> bool {
        entry.has_any(&["command"]) || entry.has_any(URLS)
    }

    /// What has to be filled in for each caller.
    pub(crate) fn caller_values(&self) -> impl Iterator<Item = &CallerValue> {
        let pairs = match self {
            Self::Child(program) => &program.environment[..],
            Self::Url(address) => &address.headers,
            _ => &[],
        };
        pairs.iter().flat_map(|(_, template)| template.caller_values())
    }

    /// The secrets that the server is given: a caller's, the headers, and the variables that are named like one.
    pub(crate) fn mask(&self, values: CallerValues<'_>) -> Mask {
        let mut mask = Mask::default();
        values
            .iter()
            .filter(|(kind, _)| *kind != CallerValue::Id)
            .for_each(|(_, value)| mask.add_secret(value));
        let (pairs, are_all_secret) = match self {
            Self::Child(program) => (&program.environment[..], false),
            Self::Url(address) => (&address.headers[..], true),
            _ => (&[][..], false),
        };
        let secrets = pairs.iter().filter(|(name, _)| are_all_secret || Mask::is_secret_name(name));
        secrets
            .filter_map(|(_, value)| value.fill(|_| None))
            .for_each(|value| mask.add_credential(value.trim()));
        mask
    }

    /// Whether each caller has credentials of its own for the server.
    pub(crate) fn is_personal(&self) -> bool {
        self.caller_values().next().is_some() || self.exchange().is_some()
    }

    #[inline]
    pub(crate) fn exchange(&self) -> Option<&TokenExchange> {
        let Self::Url(address) = self else { return None };
        Some(&address.exchange.as_ref()?.client)
    }
}

impl Address {
    pub(super) fn new(url: &str, headers: Pairs) -> Option<Self> {
        let url = url.trim().to_owned();
        let has_scheme = ["http://", "https://"].iter().any(|scheme| url.to_lowercase().starts_with(scheme));
        has_scheme.then_some(Self { url, headers, sse: false, supplier: None, exchange: None })
    }

    /// The target with only the entry's own headers.
    pub(crate) fn target(&self, values: CallerValues<'_>) -> HttpTarget {
        let target = filled(&self.headers, values)
            .fold(HttpTarget::new(&self.url), |target, (name, value)| target.header(name, value));
        if self.sse { target.deprecated_sse() } else { target }
    }

    /// `target` with the credentials that [`Config::with_credentials`](super::Config::with_credentials) supplies.
    pub(crate) fn with_login(&self, target: HttpTarget) -> HttpTarget {
        target.or_credentials(|url| self.supplier.as_ref()?.0(url))
    }

    /// Whether [`Address::with_login`] may add anything.
    pub(crate) fn has_login(&self) -> bool {
        self.supplier.is_some() && self.exchange.is_none() && !self.has_authorization()
    }

    pub(super) fn has_authorization(&self) -> bool {
        self.headers.iter().any(|(name, _)| name.trim().eq_ignore_ascii_case("authorization"))
    }
}

impl Program {
    /// A program as the user typed it, to run in the user's environment.
    pub(super) fn typed(path: OsString, arguments: Vec<OsString>) -> Self {
        Self { path: path.into(), arguments, environment: Vec::new(), folder: None, inherits_all: true }
    }

    /// The child sees only the variables that any program needs, and those of its entry.
    pub(crate) fn command(&self, values: CallerValues<'_>) -> Command {
        let is_inherited = |(name, value): &(OsString, OsString)| {
            let name = name.to_string_lossy().to_ascii_uppercase();
            // The address of a proxy may hold a password.
            let is_open_proxy = PROXIES.contains(&&*name) && !value.to_string_lossy().contains('@');
            let is_basic = INHERITED.contains(&&*name) || CERTIFICATES.contains(&&*name) || is_open_proxy;
            is_basic || self.inherits_all && !name.starts_with("MCPWIRE_")
        };
        let mut command = Command::new(&self.path);
        command.args(&self.arguments).env_clear().envs(std::env::vars_os().filter(is_inherited));
        command.envs(filled(&self.environment, values));
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        command
    }

    fn read(entry: &Node<'_>, command: &Node<'_>, environment: Pairs) -> Result<Self, ConfigError> {
        let texts = |list: &Node<'_>| {
            list.elements().iter().map(|one| one.text_in(&environment)).collect::<Result<Vec<_>, _>>()
        };
        let arguments = entry.get("args")?.map(|list| texts(&list)).transpose()?.unwrap_or_default();
        let mut words = texts(command)?;
        if let Some(program) = words.first_mut() {
            *program = from_home(program.trim().to_owned());
        }
        // Cursor takes a whole command line here.
        if let ([line], [], false) = (&words[..], &arguments[..], command.is_array())
            && line.contains(' ')
            && !Path::new(line).exists()
        {
            words = shlex::split(line).ok_or_else(|| command.error("a quote is not closed"))?;
        }
        let mut words = words.into_iter().chain(arguments).map(from_home);
        let path = words
            .next()
            .filter(|path| !path.is_empty())
            .ok_or_else(|| command.error("the command is empty"))?;

        let folder = entry.get("cwd")?.map(|folder| folder.path()).transpose()?;
        // VS Code runs a workspace's servers in that workspace.
        let folder =
            folder.or_else(|| entry.file.folder.ends_with(".vscode").then(|| entry.file.workspace()));
        let arguments = words.map(OsString::from).collect();
        Ok(Self { path: path.into(), arguments, environment, folder, inherits_all: false })
    }
}

/// A value of `env` can name a variable of `envFile`, or another of `env` that names none of these itself.
fn environment(entry: &Node<'_>) -> Result<Pairs, ConfigError> {
    let from_file = entry.get("envFile")?.map(|file| env_file::read(&file)).transpose()?;
    let mut all: Pairs = from_file.into_iter().flatten().map(|(name, value)| (name, value.into())).collect();
    let written = entry.get("env")?.map(|env| env.members()).transpose()?.unwrap_or_default();
    let plain =
        written.iter().filter_map(|(name, value)| Some(((*name).to_owned(), value.template(&all).ok()?)));
    let known: Pairs = all.iter().cloned().chain(plain).collect();
    for (name, value) in &written {
        let value = value.template(&all).or_else(|_| value.template(&known))?;
        all.push(((*name).to_owned(), value.under_home()));
    }
    Ok(all)
}

fn pairs(object: Option<Node<'_>>, own: &[(String, Template)]) -> Result<Pairs, ConfigError> {
    let members = object.map(|object| object.members()).transpose()?.unwrap_or_default();
    members.into_iter().map(|(name, value)| Ok((name.to_owned(), value.template(own)?))).collect()
}

fn filled<'a>(pairs: &'a Pairs, values: CallerValues<'a>) -> impl Iterator<Item = (&'a String, String)> {
    let value_of =
        move |wanted: &CallerValue| Some(values.iter().find(|(value, _)| value == wanted)?.1.as_str());
    pairs.iter().filter_map(move |(name, template)| Some((name, template.fill(value_of)?)))
}

/// Leaves out the arguments, variables, headers and URL, any of which may hold a secret.
impl fmt::Debug for Way {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Child(program) => write!(f, "Child({:?})", program.path),
            Self::Url(_) => f.write_str("Url"),
            Self::InProcess(_) => f.write_str("InProcess"),
            Self::Unresolved(error) => write!(f, "Unresolved({error})"),
        }
    }
}

/// Leaves out what may hold a secret.
impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command(command) => write!(f, "Command({:?})", command.get_program()),
            Self::Url(target) => target.fmt(f),
        }
    }
}

/// Each reload brings a new function, which is no reason to connect again.
impl PartialEq for Supplier {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl PartialEq for InProcess {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

const URLS: &[&str] = &["url", "serverUrl", "httpUrl"];
pub(super) const NOT_A_URL: &str = "expected a URL that starts with http:// or https://";

/// Without these, `npx` and `uvx` fail in a company's network.
const PROXIES: &[&str] = &["ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"];
const CERTIFICATES: &[&str] = &["NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR", "SSL_CERT_FILE"];

#[cfg(not(windows))]
const INHERITED: &[&str] =
    &["HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"];
#[cfg(windows)]
const INHERITED: &[&str] = &[
    "APPDATA",
    "COMSPEC",
    "HOMEDRIVE",
    "HOMEPATH",
    "LOCALAPPDATA",
    "PATH",
    "PATHEXT",
    "PROGRAMFILES",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "TMP",
    "USERNAME",
    "USERPROFILE",
];
