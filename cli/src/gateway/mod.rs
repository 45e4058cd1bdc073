//! `mcpwire gateway`.

mod check;
mod source;

use std::process::ExitCode;

use mcpwire::{Error, Store};
use mcpwire_gateway::{Audience, Config, Gateway};
use tokio::task::JoinSet;

use crate::secrets::{KeyOption, NO_KEY};
use crate::serving::Serving;
use source::Source;

pub(crate) const EXAMPLES: &str = "Examples:
  mcpwire gateway --config mcp.json
  mcpwire gateway --config mcp.json --http 127.0.0.1:8080 --admin 127.0.0.1:9090
  mcpwire gateway --config mcp.json --check --as alice --store team.db
  mcpwire gateway --url https://example.com/mcp
  mcpwire gateway --http 8080 -- npx -y @modelcontextprotocol/server-memory";

const NAME: &str = "mcpwire-gateway";

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    check: check::Check,
    /// Serve /status, /metrics, /healthz and /readyz on this address, to anyone who can reach it
    #[arg(long, value_name = "HOST:PORT")]
    admin: Option<String>,
    /// Export a span for each request over OTLP/HTTP, to OTEL_EXPORTER_OTLP_ENDPOINT
    #[cfg(feature = "otel")]
    #[arg(long)]
    otel: bool,
    #[command(flatten)]
    secrets_key: KeyOption,
    #[command(flatten)]
    serving: Serving,
}

impl Arguments {
    pub(crate) fn only_checks(&self) -> bool {
        self.check.is_wanted
    }
}

pub(crate) async fn run(arguments: Arguments) -> mcpwire::Result<ExitCode> {
    let Arguments { source, serving, check, .. } = &arguments;
    serving.check_limits()?;
    let config = source.load(serving.limits(), serving.is_for_local_user())?;
    let store = serving.open_store().await?;
    let secrets = arguments.secrets_key.open(&store).await?;
    if config.uses_secrets() && (!check.is_wanted || check.has_caller()) {
        if !store.is_shared() {
            return Err(Error::new(
                "the config has ${secret:…}, so give --store, with the place where secrets are kept",
            ));
        } else if secrets.is_none() {
            return Err(Error::new(NO_KEY));
        }
    }
    let exchanging: Vec<_> = config.exchanging_tokens().map(String::from).collect();
    if !check.is_wanted {
        warn_of_exchanges(&config, serving.takes_tokens());
    }
    let gateway = secrets.into_iter().fold(Gateway::start(config)?.store(store.clone()), Gateway::secrets);
    let outcome = match check.is_wanted {
        true => check.run(&gateway, &store, serving, &exchanging).await,
        false => serve(arguments, &gateway, &store).await.map(|()| ExitCode::SUCCESS),
    };
    gateway.shutdown().await;
    outcome
}

fn warn_of_exchanges(config: &Config, takes_tokens: bool) {
    for name in config.exchanging_tokens().filter(|_| !takes_tokens) {
        tracing::warn!("{}", nothing_to_exchange(name));
    }
}

fn nothing_to_exchange(server: &str) -> String {
    format!(
        "server {server:?} has \"tokenExchange\", but no caller has a token to exchange without --auth oauth"
    )
}

/// Who will be calling.
fn audience(serving: &Serving) -> Audience {
    match (serving.is_for_local_user(), serving.authenticates()) {
        (true, _) => Audience::Local,
        (_, true) => Audience::Authenticated,
        _ => Audience::Anonymous,
    }
}

async fn serve(arguments: Arguments, gateway: &Gateway, store: &Store) -> mcpwire::Result<()> {
    let Arguments { source, serving, admin, .. } = arguments;
    let supervisor = serving.supervise()?;
    #[cfg(unix)]
    reload_at_hangup(source, &serving, gateway.clone())?;
    #[cfg(not(unix))]
    drop(source);
    // It ends with this function, since a shutdown would have it find every server down.
    let mut starting = JoinSet::new();
    starting.spawn(start_servers(gateway, audience(&serving)));
    if let Some(address) = admin {
        crate::admin::serve(&address, gateway.clone(), &supervisor).await?;
    }
    let named = gateway.clone();
    let serving = serving.with_endpoints(move |name| named.has_server(name));
    #[cfg(feature = "otel")]
    if arguments.otel {
        let telemetry = crate::telemetry::Telemetry::start()?;
        let served = serving.serve(NAME, telemetry.around(gateway.clone()), store, &supervisor).await;
        telemetry.finish().await;
        return served;
    }
    serving.serve(NAME, gateway.clone(), store, &supervisor).await
}

/// A server that cannot start is then in the log before its first caller comes.
fn start_servers(gateway: &Gateway, audience: Audience) -> impl Future<Output = ()> + Send + use<> {
    let survey = gateway.survey(audience);
    async move {
        if let Some(why) = survey.await.why_empty() {
            tracing::warn!("callers are offered nothing: {why}");
        }
    }
}

#[cfg(unix)]
fn reload_at_hangup(source: Source, serving: &Serving, gateway: Gateway) -> std::io::Result<()> {
    let mut hangups = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?;
    let Some(file) = source.file().map(std::path::Path::to_owned) else { return Ok(()) };
    let (limits, audience, takes_tokens) = (serving.limits(), audience(serving), serving.takes_tokens());
    let load = move || source.load(limits, false).inspect(|config| warn_of_exchanges(config, takes_tokens));
    let reload = move || match load().and_then(|config| Ok(gateway.reload(config)?)) {
        Ok(()) => {
            tokio::spawn(start_servers(&gateway, audience));
            crate::log::note(format_args!("Reloaded {}", file.display()));
        }
        Err(error) => {
            gateway.warn("a reload has failed, so the config in use is older than its file");
            crate::log::note(format_args!(
                "Kept the old config: {}",
                crate::terminal::block(&error.to_string())
            ));
        }
    };
    tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            // It reads and opens files.
            _ = tokio::task::spawn_blocking(reload.clone()).await;
        }
    });
    Ok(())
}
