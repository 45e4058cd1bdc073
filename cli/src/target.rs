//! TARGET: the server that a command speaks to, and the client for it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use mcpwire::client::{Cause, ClientBuilder, HttpTarget, Traffic};
use mcpwire::{Client, ClientError, Error, ErrorCode, Revision};
use mcpwire_gateway::{Config, Target as Way};

use crate::login::stored_tokens;
use crate::trace::Trace;

pub(crate) type Observer = Box<dyn Fn(&Traffic<'_>) + Send + Sync>;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Target")]
pub(crate) struct Target {
    /// The server's endpoint, for Streamable HTTP or HTTP+SSE
    #[arg(long, value_hint = clap::ValueHint::Url, conflicts_with_all = ["config", "command"])]
    url: Option<String>,
    /// Send this header to --url; may be repeated
    #[arg(short = 'H', long, value_name = "NAME: VALUE", requires = "url")]
    header: Vec<String>,
    /// A file that lists servers, as Claude, Cursor or VS Code write it
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    config: Option<PathBuf>,
    /// Which server of --config, if it has several
    #[arg(long, value_name = "NAME", requires = "config")]
    server: Option<String>,
    /// Speak this revision or fail, instead of the server's newest
    #[arg(long, value_name = "DATE", value_parser = revision)]
    revision: Option<Revision>,
    /// How long to wait for a reply; progress restarts the wait
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = duration)]
    pub(crate) timeout: Duration,
    /// Print all traffic on standard error, with secrets masked
    #[arg(long)]
    trace: bool,
    /// The program that serves on stdio, and its arguments
    #[arg(last = true)]
    command: Vec<OsString>,
}

impl Target {
    /// Connects, does `work`, and closes, also when the user interrupts: a child has a process group of its
    /// own, which the terminal's signal does not reach.
    pub(crate) async fn session<T>(
        &self,
        builder: ClientBuilder,
        observer: Option<Observer>,
        work: impl AsyncFnOnce(&Client) -> mcpwire::Result<T>,
    ) -> mcpwire::Result<T> {
        let mut interrupted = std::pin::pin!(mcpwire::service::driver::termination()?);
        let client = tokio::select! {
            client = self.connect(builder, observer) => client.map_err(|error| self.advise(error))?,
            () = &mut interrupted => return Err(Interrupted.into()),
        };
        let outcome = tokio::select! {
            outcome = work(&client) => outcome.map_err(|error| self.advise(error)),
            () = interrupted => Err(Interrupted.into()),
        };
        client.close().await;
        outcome
    }

    pub(crate) fn is_revision_fixed(&self) -> bool {
        self.revision.is_some()
    }

    async fn connect(&self, builder: ClientBuilder, observer: Option<Observer>) -> mcpwire::Result<Client> {
        let way = self.way()?;
        let mut builder = builder.timeout(self.timeout).handshake_timeout(self.timeout);
        if let Some(revision) = self.revision {
            builder = builder.revision(revision);
        }
        let trace = self.trace.then(|| self.trace(&way)).transpose()?;
        if trace.is_some() || observer.is_some() {
            builder = builder.observe(move |traffic| {
                trace.iter().for_each(|trace| trace.show(&traffic));
                observer.iter().for_each(|observer| observer(&traffic));
            });
        }
        Ok(match way {
            Way::Command(command) => builder.spawn(command).await?,
            Way::Url(target) => builder.connect(target).await?,
            _ => return Err(Error::new("this command cannot reach a server of that kind")),
        })
    }

    fn way(&self) -> mcpwire::Result<Way> {
        match (&self.url, &self.config, self.command.split_first()) {
            (Some(url), ..) => {
                let target = headers(&self.header)?
                    .into_iter()
                    .fold(HttpTarget::new(url.trim()), |target, (name, value)| target.header(name, value));
                Ok(Way::Url(target.or_credentials(stored_tokens)))
            }
            (_, Some(file), _) => self.configured(file),
            (.., Some((program, arguments))) => {
                let mut command = Command::new(program);
                command.args(arguments);
                Ok(Way::Command(command))
            }
            _ => Err(Error::new(
                "no server is given\nAdd --url URL, or --config FILE, or end with -- COMMAND, as in: -- mcpwire demo",
            )),
        }
    }

    fn configured(&self, file: &Path) -> mcpwire::Result<Way> {
        let config = Config::load(file)?.with_credentials(stored_tokens);
        let names: Vec<_> = config.names().collect();
        match (self.server.as_deref(), &names[..]) {
            (Some(name), _) | (None, &[name]) => Ok(config.target(name)?),
            (None, []) => Err(Error::new(format!("{} lists no server that is switched on", file.display()))),
            (None, _) => Err(Error::new(format!(
                "{} lists several servers\nChoose one with --server: {}",
                file.display(),
                names.join(", ")
            ))),
        }
    }

    fn trace(&self, way: &Way) -> mcpwire::Result<Trace> {
        let mut trace = Trace::new()?;
        headers(&self.header)?.into_iter().for_each(|(name, value)| trace.hide(name, value));
        let mut variables: Vec<_> = std::env::vars_os().collect();
        if let Way::Command(command) = way {
            variables
                .extend(command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into()))));
        }
        for (name, value) in variables {
            trace.hide(&name.to_string_lossy(), &value.to_string_lossy());
        }
        Ok(trace)
    }

    fn sends_authorization(&self) -> bool {
        headers(&self.header).iter().flatten().any(|(name, _)| name.eq_ignore_ascii_case("authorization"))
    }

    /// Adds the next step to an error of the client.
    fn advise(&self, error: Error) -> Error {
        let Some(failure) = error.downcast_ref::<ClientError>() else { return error };
        let step = match (failure, failure.link_cause()) {
            (_, Some(Cause::Unreachable(why))) if why.contains("certificate") => return error,
            (_, Some(Cause::Unreachable(_))) if self.url.is_some() => {
                "Check that the server is running, and that --url is its endpoint, such as http://127.0.0.1:8080/mcp"
            }
            (_, Some(Cause::Unreachable(_))) if self.config.is_some() => {
                "Check this server's \"command\" or \"url\" in the config file"
            }
            (_, Some(Cause::Unreachable(_))) => {
                "Check that the program is installed, and that each of its arguments is a word of its own after --"
            }
            (_, Some(Cause::Unauthorized { problem, .. })) if problem.contains("(allow_host)") => {
                "Use a host name that the server admits, or start the server with --allow-host"
            }
            (_, Some(Cause::Unauthorized { .. })) if self.config.is_some() => {
                "Check this server's \"headers\" in the config file"
            }
            (_, Some(Cause::Unauthorized { .. })) if self.sends_authorization() => {
                "Check that the key or token in --header is current, and has the scopes that the call needs"
            }
            (_, Some(Cause::Unauthorized { .. })) => {
                "If the server takes a key, pass it with --header 'Authorization: Bearer KEY'"
            }
            (_, Some(Cause::Status { retry_after: Some(wait), .. })) => &format!(
                "The server asks to be left alone for {}",
                humantime::format_duration(Duration::from_secs(wait.as_secs().max(1)))
            ),
            (_, Some(Cause::Status { status: 404 | 405, .. })) => {
                "Check the URL's path, which often is /mcp or /sse"
            }
            (_, Some(Cause::Timeout(_))) => "Allow more time with --timeout, or see the traffic with --trace",
            (_, Some(Cause::Exited { .. })) => {
                "Run the server's command by itself, to see that it starts and waits for input"
            }
            (ClientError::Rpc(refusal), _)
                if [ErrorCode::INVALID_PARAMS, ErrorCode::METHOD_NOT_FOUND].contains(&refusal.code()) =>
            {
                "See what the server offers with `mcpwire list`"
            }
            _ if self.trace => return error,
            _ => "See the traffic with --trace",
        };
        Error::new(format!("{error}\n{step}"))
    }
}

/// The names and values of `--header` options. The message quotes none, since it may hold a secret.
pub(crate) fn headers(given: &[String]) -> mcpwire::Result<Vec<(&str, &str)>> {
    let pairs = given.iter().map(|header| header.split_once([':', '=']));
    let pairs: Option<_> = pairs.map(|pair| pair.map(|(name, value)| (name.trim(), value.trim()))).collect();
    pairs.ok_or_else(|| Error::new("a --header has no value\nWrite it as --header 'NAME: VALUE'"))
}

/// The user pressed Ctrl-C, or the process was told to end.
#[derive(Debug)]
pub(crate) struct Interrupted;

impl std::fmt::Display for Interrupted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("interrupted")
    }
}

impl std::error::Error for Interrupted {}

/// Seconds, or a time with its unit.
pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = seconds.or_else(|| humantime::parse_duration(text).ok());
    time.filter(|time| (Duration::from_millis(1)..=Duration::from_secs(30 * 86_400)).contains(time))
        .ok_or("expected a time from 1ms to 30days, such as 500ms, 10s or 2m")
}

fn revision(name: &str) -> Result<Revision, String> {
    let known = || Revision::ALL.iter().map(|revision| revision.name()).collect::<Vec<_>>().join(", ");
    Revision::from_name(name).ok_or_else(|| format!("expected one of {}", known()))
}
