//! A gateway inside an axum application, with a hook that reads each call in place.
//!
//! The arguments are a config file and the address to serve at.

use axum::Router;
use axum::routing::get;
use mcpwire::http::{Endpoint, HttpOptions};
use mcpwire::service::Request;
use mcpwire::{Error, Limits, RpcError};
use mcpwire_gateway::{Config, Decision, Gateway};

/// Sends an old name to its successor, and refuses any text argument that leaves its folder.
fn guard(request: &Request) -> Decision {
    let params = request.params();
    let mut texts =
        params.arguments().into_iter().flat_map(|all| all.members()).filter_map(|one| one.value.text());
    if texts.any(|text| text.decode().contains("../")) {
        return Decision::Refuse(RpcError::invalid_params("Paths may not contain ../"));
    }
    match params.name() {
        Some(name) if name == "say" => Decision::Reroute("demo__echo".into()),
        _ => Decision::Allow,
    }
}

#[tokio::main]
async fn main() -> mcpwire::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let config = arguments.next().ok_or_else(|| Error::new("Usage: guarded CONFIG [HOST:PORT]"))?;
    let gateway = Gateway::start(Config::load(config)?)?.hook(guard);
    let endpoint = Endpoint::new(gateway.clone(), Limits::default(), HttpOptions::default());
    let measured = gateway.clone();
    let app = Router::new()
        .route("/metrics", get(async move || measured.metrics()))
        .route_service("/mcp", endpoint.clone());

    let termination = mcpwire::service::driver::termination()?;
    let listener =
        tokio::net::TcpListener::bind(arguments.next().unwrap_or_else(|| "127.0.0.1:8080".into())).await?;
    eprintln!("Serving http://{}/mcp", listener.local_addr()?);
    let shutdown = async move {
        termination.await;
        endpoint.drain().await;
    };
    axum::serve(listener, app).with_graceful_shutdown(shutdown).await?;
    gateway.shutdown().await;
    Ok(())
}
