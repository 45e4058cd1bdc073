//! The table of legacy sessions.

use std::time::Duration;

use http::HeaderValue;
use lru::LruCache;
use mcpwire_service::driver::Session;
use mcpwire_service::{Principal, unguessable};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::HttpLimits;

#[derive(Debug)]
pub(super) struct Sessions {
    /// Ordered by last use.
    table: Mutex<LruCache<SessionId, Entry>>,
    capacity: usize,
    idle: Duration,
}

#[derive(Debug)]
struct Entry {
    session: Session,
    /// The id of its principal, which stays the same when a token is refreshed.
    owner: Option<Box<str>>,
    used: Instant,
}

/// 128 random bits. Whoever knows them can act in the session, so they stay out of `Debug`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SessionId(u128);

impl SessionId {
    /// A value that this server never issued reads as an id that no session has.
    pub(super) fn parse(header: &[u8]) -> Self {
        Self(str::from_utf8(header).ok().and_then(|hex| u128::from_str_radix(hex, 16).ok()).unwrap_or(0))
    }

    pub(super) fn header(self) -> HeaderValue {
        HeaderValue::try_from(format!("{:032x}", self.0)).expect("hexadecimal digits are a header value")
    }
}

impl std::fmt::Debug for SessionId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SessionId")
    }
}

impl Sessions {
    pub(super) fn new(limits: &HttpLimits) -> Self {
        Self {
            table: Mutex::new(LruCache::unbounded()),
            capacity: limits.max_sessions.max(1),
            idle: limits.session_idle,
        }
    }

    /// Adds a session, and ends those that have expired or must make room.
    pub(super) fn open(&self, session: Session, owner: Option<Box<str>>) -> SessionId {
        let (mut table, now) = (self.table.lock(), Instant::now());
        let (mut ended, mut spared) = (Vec::new(), 0);
        while table
            .peek_lru()
            .is_some_and(|(_, oldest)| table.len() >= self.capacity || now - oldest.used >= self.idle)
        {
            let Some((id, oldest)) = table.pop_lru() else { break };
            // A session with an open call or stream is in use, however long ago its last request was.
            if spared < MOST_SPARED && oldest.session.is_busy() {
                spared += 1;
                table.push(id, Entry { used: now, ..oldest });
            } else {
                ended.push(oldest.session);
            }
        }
        let id = SessionId(u128::from_ne_bytes(unguessable()) | 1);
        table.push(id, Entry { session, owner, used: now });
        drop(table);
        ended.iter().for_each(Session::cancel);
        id
    }

    /// The session, if it exists and belongs to `principal`.
    pub(super) fn get(&self, id: SessionId, principal: Option<&Principal>) -> Option<Session> {
        let (mut table, now) = (self.table.lock(), Instant::now());
        let entry =
            table.get_mut(&id).filter(|entry| entry.owner.as_deref() == principal.map(Principal::id))?;
        if now - entry.used >= self.idle && !entry.session.is_busy() {
            drop(table);
            self.close(id);
            return None;
        }
        entry.used = now;
        Some(entry.session.clone())
    }

    pub(super) fn close(&self, id: SessionId) {
        let entry = self.table.lock().pop(&id);
        entry.inspect(|entry| entry.session.cancel());
    }

    /// The sessions that have a call or a stream open.
    pub(super) fn busy(&self) -> Vec<Session> {
        self.table
            .lock()
            .iter()
            .map(|(_, entry)| &entry.session)
            .filter(|session| session.is_busy())
            .cloned()
            .collect()
    }
}

/// Bounds the search for an idle session when nearly all are busy.
const MOST_SPARED: usize = 16_384;
