//! State that outlives a process, and that several processes may share.

use std::fmt;
use std::pin::Pin;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::Rate;

/// Where that state is kept. Each operation is atomic, also between processes.
pub trait Store: Send + Sync + 'static {
    /// Adds a key. `false` if one that is not revoked has its name.
    fn add_key(&self, key: KeyRecord) -> Stored<'_, bool>;

    /// Revokes the key with this name. `false` if there is none, or only revoked ones.
    fn revoke_key(&self, name: String, at: SystemTime) -> Stored<'_, bool>;

    /// All keys, the oldest first.
    fn keys(&self) -> Stored<'_, Vec<KeyRecord>>;

    /// A number that changes when a key is added or revoked. Servers ask several times a second.
    fn keys_version(&self) -> Stored<'_, u64>;

    /// Counts requests made at about `at`, for the keys with these prefixes.
    fn count_uses(&self, uses: Vec<(String, u64)>, at: SystemTime) -> Stored<'_, ()>;
}

/// The outcome of an operation on a [`Store`].
pub type Stored<'a, T> = Pin<Box<dyn Future<Output = Result<T, StoreError>> + Send + 'a>>;

/// Why a store could not be opened or asked.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// A later release wrote it. It was left as it is.
    #[error("the store {place} has format {found}, and this mcpwire reads up to {known}: upgrade mcpwire")]
    NewerFormat {
        /// Where the store is.
        place: String,
        /// Its format.
        found: u32,
        /// The newest format that this release knows.
        known: u32,
    },
    /// Anything else.
    #[error("the store {place} cannot be used: {reason}")]
    Unusable {
        /// Where the store is.
        place: String,
        /// What went wrong.
        reason: String,
    },
}

/// All that is kept of an API key. Times are kept to the millisecond.
#[derive(Clone, PartialEq, Eq)]
pub struct KeyRecord {
    /// What its owner calls it.
    pub name: String,
    /// The start of the key, which is no secret and which no other key has.
    pub prefix: String,
    /// The SHA-256 of the key.
    pub hash: [u8; 32],
    /// What it was granted.
    pub scopes: Vec<String>,
    /// Its own rate limit.
    pub rate: Option<Rate>,
    /// When it was made.
    pub created: SystemTime,
    /// When it stops working.
    pub expires: Option<SystemTime>,
    /// When it was revoked.
    pub revoked: Option<SystemTime>,
    /// How much it has been used.
    pub usage: Usage,
}

/// Leaves the hash out.
impl fmt::Debug for KeyRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyRecord")
            .field("name", &self.name)
            .field("prefix", &self.prefix)
            .finish_non_exhaustive()
    }
}

/// The requests that a key was let in for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// All of them.
    pub total: u64,
    /// Those on the day of the last one, in UTC.
    pub on_last_day: u64,
    /// The time of the last one.
    pub last: Option<SystemTime>,
}

impl Usage {
    /// Those of today, in UTC.
    pub fn today(&self) -> u64 {
        let day = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() / 86_400;
        if self.last.map(day) == Some(day(SystemTime::now())) { self.on_last_day } else { 0 }
    }
}
