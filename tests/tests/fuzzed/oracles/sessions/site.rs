//! The server as an HTTP upstream, on pipes in memory. It can lose its sessions, and restart.

use std::cell::RefCell;
use std::convert::Infallible;
use std::io;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use mcpwire::Limits;
use mcpwire::http::{Endpoint, HttpOptions};
use tokio::io::{DuplexStream, duplex};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tower_service::Service as _;

use super::servers::server;
use crate::messages::MODERN;

pub(super) struct Site {
    endpoint: Arc<Mutex<Endpoint>>,
    process: RefCell<Process>,
}

struct Process {
    is_legacy: bool,
    listens_from: Instant,
    connections: JoinSet<()>,
}

impl Site {
    /// It gets all the connections of this thread's HTTP clients.
    pub(super) fn open(is_legacy: bool) -> Rc<Self> {
        let process = Process { is_legacy, listens_from: Instant::now(), connections: JoinSet::new() };
        let site = Rc::new(Self { endpoint: Arc::new(Mutex::new(endpoint())), process: process.into() });
        let listener = Rc::downgrade(&site);
        mcpwire_http::call::test_util::dial_with(move || {
            let accepted = listener.upgrade().and_then(|site| site.accept());
            accepted.ok_or(io::ErrorKind::ConnectionRefused.into())
        });
        site
    }

    /// Connections stay open, and the calls on them run on.
    pub(super) fn lose_sessions(&self) {
        let _forgotten = std::mem::replace(&mut *self.endpoint.lock().unwrap(), endpoint());
    }

    pub(super) async fn restart(&self, downtime: Duration, changes_era: bool) {
        self.lose_sessions();
        let is_legacy = self.process.borrow().is_legacy != changes_era;
        let next =
            Process { is_legacy, listens_from: Instant::now() + downtime, connections: JoinSet::new() };
        self.process.replace(next).connections.shutdown().await;
    }

    fn accept(&self) -> Option<DuplexStream> {
        let mut process = self.process.borrow_mut();
        if Instant::now() < process.listens_from {
            return None;
        }
        let (endpoint, is_legacy) = (self.endpoint.clone(), process.is_legacy);
        let respond = move |request: http::Request<_>| {
            let is_modern = request.headers().get("mcp-protocol-version").is_some_and(|said| said == MODERN);
            let response = (!is_legacy || !is_modern).then(|| endpoint.lock().unwrap().call(request));
            async move {
                let Some(response) = response else { return Ok(no_session().map(Either::Right)) };
                Ok::<_, Infallible>(response.await?.map(Either::Left))
            }
        };
        let (near, far) = duplex(4096);
        let connection = http1::Builder::new().serve_connection(TokioIo::new(far), service_fn(respond));
        process.connections.spawn(async { _ = connection.await });
        Some(near)
    }
}

fn endpoint() -> Endpoint {
    Endpoint::new(server(), Limits::default(), HttpOptions::default())
}

/// What a legacy server says to a request of 2026-07-28.
fn no_session() -> http::Response<Full<Bytes>> {
    let body = r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"There is no session"}}"#;
    http::Response::builder()
        .status(400)
        .header("content-type", "application/json")
        .body(body.into())
        .unwrap()
}
