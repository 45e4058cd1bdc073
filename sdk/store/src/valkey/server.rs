//! The connection: where the server is, whether it holds a format that is known, and how long to wait for it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mcpwire_service::store::{StoreError, Stored};
use mcpwire_service::sync::Mutex;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, Client, ConnectionAddr, InfoDict, IntoConnectionInfo, RedisResult};
use tokio::sync::OnceCell;

use crate::unusable;

pub(super) type Connection = MultiplexedConnection;

pub(super) struct Server {
    pub(super) client: Client,
    /// The address, without the password.
    place: String,
    /// It is replaced by an empty cell when the connection in it fails.
    connection: Mutex<Arc<OnceCell<Connection>>>,
}

impl Server {
    pub(super) fn at(url: &str) -> Result<Self, StoreError> {
        // The URL is not quoted, since it may hold a password.
        let more = if url.contains('@') { ", and percent-encode any /, ? or # in a password" } else { "" };
        let invalid = |error| {
            unusable("at that URL", format!("{error}; write redis://HOST:PORT or a file's path{more}"))
        };
        let info = url.trim().into_connection_info().map_err(invalid)?;
        if matches!(info.addr(), ConnectionAddr::TcpTls { .. }) {
            // The client takes the process's provider, and panics if that is not settled.
            #[allow(deprecated, reason = "it is the provider that the HTTP transport uses")]
            let _already_chosen = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
        }
        let place = format!("{} (database {})", info.addr(), info.redis_settings().db());
        let client = Client::open(info.set_tcp_settings(TcpSettings::default().set_nodelay(true)));
        Ok(Self { client: client.map_err(invalid)?, place, connection: Mutex::default() })
    }

    /// Nothing is sent twice: after a lost connection, a write may have been made.
    pub(super) fn run<'a, T, F>(&'a self, work: impl FnOnce(Connection) -> F + Send + 'a) -> Stored<'a, T>
    where
        F: Future<Output = RedisResult<T>> + Send,
    {
        Box::pin(async move {
            let cell = self.connection.lock().clone();
            let attempt = async { Ok(work(cell.get_or_try_init(|| self.connect()).await?.clone()).await) };
            let outcome = self.in_time(attempt).await.flatten();
            // A refusal for want of memory says nothing against the connection. After any other, the server
            // may have been replaced or demoted.
            if !matches!(&outcome, Ok(done) if done.as_ref().err().is_none_or(|error| error.code() == Some("OOM")))
            {
                let mut current = self.connection.lock();
                if Arc::ptr_eq(&current, &cell) {
                    // `cell` keeps the old connection until the lock is released.
                    *current = Arc::default();
                }
            }
            outcome?.map_err(|error| self.unusable(error))
        })
    }

    pub(super) fn disconnect(&self) {
        let _old = std::mem::take(&mut *self.connection.lock());
    }

    pub(super) async fn in_time<T>(&self, work: impl Future<Output = T>) -> Result<T, StoreError> {
        tokio::time::timeout(TIMEOUT, work).await.map_err(|_| self.unusable("it does not answer"))
    }

    pub(super) fn unusable(&self, reason: impl ToString) -> StoreError {
        unusable(&self.place, reason)
    }

    async fn connect(&self) -> Result<Connection, StoreError> {
        let settings = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let connecting = self.client.get_multiplexed_async_connection_with_config(&settings);
        let mut connection = connecting.await.map_err(|error| self.unusable(error))?;
        let format = redis::cmd("EVAL").arg(STAMP).arg(0).arg(FORMAT).query_async(&mut connection).await;
        match format.map_err(|error| self.unusable(error))? {
            found if found > FORMAT => {
                Err(StoreError::NewerFormat { place: self.place.clone(), found, known: FORMAT })
            }
            _ => Ok(connection),
        }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.place)
    }
}

/// The server's own settings decide whether it keeps what it has acknowledged.
pub(super) async fn warn_of_losses(mut connection: Connection) -> RedisResult<()> {
    // An ACL may forbid this command, and nothing else needs it.
    let Ok(info) = redis::cmd("INFO").query_async::<InfoDict>(&mut connection).await else { return Ok(()) };
    if info.get("aof_enabled") == Some(0) {
        tracing::warn!("the store loses keys, revocations and jobs if it restarts: give it appendonly yes");
    }
    if info.get::<String>("maxmemory_policy").is_some_and(|policy| policy != "noeviction") {
        tracing::warn!("the store drops records when it is full: give it maxmemory-policy noeviction");
    }
    Ok(())
}

const FORMAT: u32 = 1;
/// It writes only to a new store, so that a full one can be read.
const STAMP: &str = "return redis.call('GET', 'mcpwire:format') or (redis.call('SET', 'mcpwire:format', ARGV[1]) and ARGV[1])";
const TIMEOUT: Duration = Duration::from_secs(3);
