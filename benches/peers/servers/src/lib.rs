//! What the peers' servers share. Each runs on a single-threaded runtime while it is pinned to one core,
//! and installs no logger.

use std::{error::Error, io, net::SocketAddr};

use hyper::{
    Request, Response,
    body::{Body, Incoming},
    server::conn::http1,
    service::Service,
};
use hyper_util::rt::TokioIo;
use mcpwire_benches::command_line::ServerArgs;
use tokio::{
    net::TcpListener,
    runtime::{Builder, Runtime},
};

/// The arguments of `echo`.
#[derive(Debug, schemars::JsonSchema, serde::Deserialize)]
pub struct Echo {
    /// The text to return.
    pub text: String,
}

/// One thread, or with `--blocking` a worker for each core.
pub fn runtime(args: &ServerArgs) -> io::Result<Runtime> {
    let mut builder = if args.blocking { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    builder.enable_all().build()
}

/// Serves HTTP/1.1 straight on hyper, with `TCP_NODELAY`.
pub async fn serve_http<S, B>(address: SocketAddr, service: S) -> anyhow::Result<()>
where
    S: Service<Request<Incoming>, Response = Response<B>, Future: Send> + Clone + Send + 'static,
    S::Error: Into<Box<dyn Error + Send + Sync>>,
    B: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
{
    let listener = TcpListener::bind(address).await?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
    }
}
