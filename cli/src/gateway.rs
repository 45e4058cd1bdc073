//! `mcpwire gateway`.

use std::path::{Path, PathBuf};

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use mcpwire::{Error, Store};
use mcpwire_gateway::{Config, ConfigError, Gateway};

use crate::serving::{Serving, host_and_port};

const NAME: &str = "mcpwire-gateway";

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// The file that lists the servers, as Claude, Cursor or VS Code write it; SIGHUP reads it again
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    #[command(flatten)]
    serving: Serving,
    /// Serve /metrics, /healthz and /readyz on this address, to anyone who can reach it
    #[arg(long, value_name = "HOST:PORT")]
    admin: Option<String>,
    /// Export a span for each request over OTLP/HTTP, to OTEL_EXPORTER_OTLP_ENDPOINT
    #[cfg(feature = "otel")]
    #[arg(long)]
    otel: bool,
}

pub(crate) async fn run(arguments: Arguments) -> mcpwire::Result<()> {
    let (config, store) = (load(&arguments.config)?, arguments.serving.open_store().await?);
    let gateway = Gateway::start(config)?.store(store.clone());
    let served = serve(arguments, &gateway, &store).await;
    gateway.shutdown().await;
    served
}

fn load(path: &Path) -> Result<Config, ConfigError> {
    Ok(Config::load(path)?.with_credentials(crate::login::stored_tokens))
}

async fn serve(arguments: Arguments, gateway: &Gateway, store: &Store) -> mcpwire::Result<()> {
    let Arguments { config, serving, admin, .. } = arguments;
    #[cfg(unix)]
    reload_at_hangup(config, gateway.clone())?;
    #[cfg(not(unix))]
    drop(config);
    if serving.is_for_local_user() {
        gateway.warm_up();
    }
    if let Some(address) = admin {
        serve_admin(&address, gateway.clone()).await?;
    }
    #[cfg(feature = "otel")]
    if arguments.otel {
        let telemetry = crate::telemetry::Telemetry::start()?;
        let served = serving.serve(NAME, telemetry.around(gateway.clone()), store).await;
        telemetry.finish().await;
        return served;
    }
    serving.serve(NAME, gateway.clone(), store).await
}

#[cfg(unix)]
fn reload_at_hangup(config: PathBuf, gateway: Gateway) -> std::io::Result<()> {
    let mut hangups = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?;
    tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            match load(&config).and_then(|config| gateway.reload(config)) {
                Ok(()) => eprintln!("Reloaded {}", config.display()),
                Err(error) => eprintln!("Kept the old config: {error}"),
            }
        }
    });
    Ok(())
}

async fn serve_admin(address: &str, gateway: Gateway) -> mcpwire::Result<()> {
    let measured = gateway.clone();
    let metrics = async move || {
        (
            [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
            measured.metrics(),
        )
    };
    let readiness = async move || match gateway.is_ready() {
        true => (StatusCode::OK, "ready\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
    };
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness));
    let listener = tokio::net::TcpListener::bind(host_and_port(address)).await;
    let listener = listener.map_err(|error| Error::new(format!("--admin {address:?}: {error}")))?;
    eprintln!("Metrics at http://{}/metrics", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
