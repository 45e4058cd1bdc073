//! An HTTP server for one endpoint.

use std::collections::HashMap;
use std::convert::Infallible;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use http::header::{self, HeaderValue};
use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream, ToSocketAddrs};
use tokio::task::{self, AbortHandle, JoinSet};
use tokio::time::{Instant, MissedTickBehavior, timeout};

use super::endpoint::Shared;
use super::respond::Refusal;
use super::watch::{Activity, Counting, Watch};
use super::{Endpoint, ResponseBody};

/// A bound socket that serves an [`Endpoint`] over HTTP/1.1 and HTTP/2.
#[derive(Debug)]
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    endpoint: Endpoint,
}

/// What the error of [`Listener::bind`] holds if other machines could call, and nothing says who may.
#[derive(Debug)]
pub struct Unguarded(SocketAddr);

impl fmt::Display for Unguarded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} can be reached from other machines, and nothing authenticates callers: \
             bind to 127.0.0.1, set up authentication, or allow anonymous callers",
            self.0
        )
    }
}

impl std::error::Error for Unguarded {}

impl Listener {
    /// Binds to `address`. Beyond loopback, that needs [`authenticate`](crate::HttpOptions::authenticate)
    /// or [`allow_anonymous`](crate::HttpOptions::allow_anonymous).
    pub async fn bind(address: impl ToSocketAddrs, endpoint: Endpoint) -> io::Result<Self> {
        // Clients try both of `localhost`'s addresses, or only the IPv4 one.
        let address = tokio::net::lookup_host(address).await?.min_by_key(SocketAddr::is_ipv6);
        let address =
            address.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "the host has no address"))?;
        if !address.ip().to_canonical().is_loopback() && !endpoint.0.options.faces_network() {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, Unguarded(address)));
        }
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket
            .bind(address)
            .map_err(|error| io::Error::new(error.kind(), format!("cannot bind to {address}: {error}")))?;
        Ok(Self { address: socket.local_addr()?, socket: socket.listen(BACKLOG)?, endpoint })
    }

    /// The address that it is bound to, with the port that the system chose if that was 0.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// The endpoint's URL.
    pub fn url(&self) -> String {
        let options = &self.endpoint.0.options;
        format!("{}://{}{}", options.scheme(), self.address, options.endpoint_path())
    }

    /// Serves until `shutdown` is ready, then [drains](Endpoint::drain) and returns.
    pub async fn serve(self, shutdown: impl Future<Output = ()>) {
        let Self { socket, endpoint, .. } = self;
        let limits = endpoint.0.options.limits;
        let mut connections = Connections::new(endpoint.clone());
        let period = limits.header_timeout.min(limits.write_timeout) / 10;
        let mut inspection =
            tokio::time::interval(period.clamp(Duration::from_millis(10), Duration::from_secs(1)));
        inspection.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut shutdown = pin!(shutdown);
        loop {
            tokio::select! {
                () = &mut shutdown => break,
                Some(()) = connections.reap() => {}
                _ = inspection.tick() => connections.end_overdue(),
                accepted = socket.accept() => match accepted {
                    Ok((stream, _)) => connections.add(stream),
                    Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                    // Out of descriptors, most likely. Trying again at once would only spin.
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                },
            }
        }
        drop(socket);
        connections.close_all().await;
        // Requests that were still arriving during the drain have been counted since.
        endpoint.0.flush().await;
    }
}

struct Connections {
    endpoint: Endpoint,
    protocol: Arc<auto::Builder<TokioExecutor>>,
    tasks: JoinSet<()>,
    watches: HashMap<task::Id, (Watch, AbortHandle)>,
}

impl Connections {
    fn new(endpoint: Endpoint) -> Self {
        let mut protocol = auto::Builder::new(TokioExecutor::new());
        let streams = u32::try_from(endpoint.0.limits().max_in_flight).unwrap_or(u32::MAX);
        protocol.http2().max_concurrent_streams(streams);
        Self { endpoint, protocol: Arc::new(protocol), tasks: JoinSet::new(), watches: HashMap::new() }
    }

    fn add(&mut self, socket: TcpStream) {
        let excess = (self.tasks.len() + 1).saturating_sub(self.endpoint.0.options.limits.max_connections);
        if excess > MOST_TURNED_AWAY {
            return;
        }
        _ = socket.set_nodelay(true);
        let activity = Arc::<Activity>::default();
        let socket = Counting { socket, activity: activity.clone() };
        let connection = Connection {
            shared: self.endpoint.0.clone(),
            protocol: self.protocol.clone(),
            activity: activity.clone(),
            turn_away: excess > 0,
        };
        let watch = Watch::new(activity);
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.endpoint.0.options.tls {
            // The handshake counts as idle time, so `header_timeout` bounds it.
            let handshake = tls.0.accept(socket);
            let task = self.tasks.spawn(async move {
                match handshake.await {
                    Ok(socket) => connection.serve(socket).await,
                    Err(error) => tracing::debug!(%error, "a TLS handshake failed"),
                }
            });
            self.watches.insert(task.id(), (watch, task));
            return;
        }
        let task = self.tasks.spawn(connection.serve(socket));
        self.watches.insert(task.id(), (watch, task));
    }

    /// Waits for a connection to end. `None` if there is none.
    async fn reap(&mut self) -> Option<()> {
        let ended = self.tasks.join_next_with_id().await?;
        self.watches.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
        Some(())
    }

    fn end_overdue(&mut self) {
        let (now, limits) = (Instant::now(), &self.endpoint.0.options.limits);
        for (watch, task) in self.watches.values_mut() {
            if watch.is_overdue(now, limits) {
                task.abort();
            }
            watch.probe();
        }
        self.watches.shrink_to(2 * self.watches.len());
    }

    async fn close_all(mut self) {
        self.watches.values().for_each(|(watch, _)| watch.activity.close());
        // A request whose body is still on its way is no call yet, so draining does not wait for it.
        let endpoint = self.endpoint.clone();
        let drained = async {
            endpoint.drain().await;
            self.idle().await;
        };
        if timeout(endpoint.0.limits().drain_at_shutdown, drained).await.is_err() {
            endpoint.0.fail_all();
            _ = timeout(LAST_WRITES, self.idle()).await;
        }
        self.reap_for(Duration::from_millis(100)).await;
    }

    /// Waits until nothing is being answered. A connection that never completed a request would not end.
    async fn idle(&mut self) {
        while !self.watches.values().all(|(watch, _)| watch.is_idle()) {
            self.reap_for(Duration::from_millis(10)).await;
        }
    }

    async fn reap_for(&mut self, patience: Duration) {
        _ = timeout(patience, async { while self.reap().await.is_some() {} }).await;
    }
}

struct Connection {
    shared: Arc<Shared>,
    protocol: Arc<auto::Builder<TokioExecutor>>,
    activity: Arc<Activity>,
    turn_away: bool,
}

impl Connection {
    /// Makes no lasting clone of `activity`, whose references the [`Watch`] counts.
    async fn serve(self, socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let Self { shared, protocol, activity, turn_away } = &self;
        let service = hyper::service::service_fn(|request| {
            respond(shared.clone(), activity.begin_request(), request, *turn_away)
        });
        let (mut connection, mut told) =
            (pin!(protocol.serve_connection(TokioIo::new(socket), service)), false);
        let served = poll_fn(|cx| {
            if activity.is_closing(cx) && !told {
                told = true;
                connection.as_mut().graceful_shutdown();
            }
            connection.as_mut().poll(cx)
        });
        if let Err(error) = served.await {
            tracing::debug!(%error, "a connection failed");
        }
    }
}

#[inline]
fn respond(
    shared: Arc<Shared>,
    activity: Arc<Activity>,
    request: Request<Incoming>,
    turn_away: bool,
) -> impl Future<Output = Result<Response<ResponseBody>, Infallible>> {
    let (asked, path) = (request.uri().path(), shared.options.endpoint_path());
    let arrival = if turn_away {
        activity.close();
        let refusal = Refusal::busy("The server has too many connections (max_connections)");
        Err(Box::new(refusal.with(header::CONNECTION, HeaderValue::from_static("close")).into()))
    } else if asked.trim_end_matches('/') == path.trim_end_matches('/') || shared.has_metadata_at(asked) {
        shared.receive(request)
    } else {
        Err(Box::new(Refusal::new(StatusCode::NOT_FOUND, format!("The MCP endpoint is at {path}")).into()))
    };
    async move {
        let mut response = match arrival {
            Ok(arrival) => shared.respond(arrival).await,
            Err(response) => *response,
        };
        response.body_mut().activity = Some(activity);
        Ok(response)
    }
}

const BACKLOG: u32 = 4096;
/// How many connections past the limit are kept long enough to be told so. Further ones are closed.
const MOST_TURNED_AWAY: usize = 256;
const LAST_WRITES: Duration = Duration::from_secs(1);
