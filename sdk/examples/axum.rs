//! An MCP endpoint among the routes of an axum application. The argument is the address to serve at.

use axum::Router;
use axum::routing::get;
use mcpwire::prelude::*;

/// Says which program made this request.
#[tool(read_only, inline)]
fn user_agent(context: &Context) -> &str {
    context.header("user-agent").unwrap_or("unknown")
}

#[tokio::main]
async fn main() -> mcpwire::Result<()> {
    let endpoint = Server::new("mounted", "1.0.0").tool(user_agent).into_endpoint()?;
    let app = Router::new().route("/health", get(async || "ok")).route_service("/mcp", endpoint.clone());

    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:8080".into());
    let termination = mcpwire::service::driver::termination()?;
    let listener = tokio::net::TcpListener::bind(address).await?;
    eprintln!("Serving http://{}/mcp", listener.local_addr()?);
    // Draining ends the subscriptions, on which axum's graceful shutdown would wait for ever.
    let shutdown = async move {
        termination.await;
        endpoint.drain().await;
    };
    Ok(axum::serve(listener, app).with_graceful_shutdown(shutdown).await?)
}
