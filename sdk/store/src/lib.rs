//! State that outlives an mcpwire process: the [`Store`] in a SQLite file.

#![forbid(unsafe_code)]

mod sqlite;

pub use mcpwire_service::store::{KeyRecord, Store, StoreError, Stored, Usage};
pub use sqlite::SqliteStore;
