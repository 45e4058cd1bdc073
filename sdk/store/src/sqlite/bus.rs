//! The bus: a table that every process polls.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use mcpwire_service::store::{Feed, Stored, millis};
use rusqlite::{Connection, Result, TransactionBehavior, params};

use super::Sqlite;

pub(super) fn publish(connection: &mut Connection, messages: &[Bytes]) -> Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let now = SystemTime::now();
    transaction
        .prepare_cached(
            "DELETE FROM messages WHERE id < coalesce(
                 (SELECT id FROM messages WHERE sent > ? ORDER BY id LIMIT 1),
                 (SELECT max(id) + 1 FROM messages))",
        )?
        .execute([millis(now - KEPT_FOR)])?;
    for message in messages {
        transaction
            .prepare_cached("INSERT INTO messages (sent, message) VALUES (?, ?)")?
            .execute(params![millis(now), &message[..]])?;
    }
    transaction.commit()
}

pub(super) struct Messages {
    store: Sqlite,
    /// The id of the last message that was given out.
    last: i64,
    fetched: VecDeque<(i64, Vec<u8>)>,
}

impl Messages {
    pub(super) fn from_now(store: &Sqlite) -> Stored<'_, Box<dyn Feed>> {
        let owned = store.clone();
        store.run(&store.reader, move |connection| {
            let last =
                connection.query_row("SELECT coalesce(max(id), 0) FROM messages", [], |row| row.get(0))?;
            Ok(Box::new(Self { store: owned, last, fetched: VecDeque::new() }) as _)
        })
    }
}

impl Feed for Messages {
    fn next(&mut self) -> Stored<'_, Bytes> {
        Box::pin(async {
            loop {
                if let Some((id, message)) = self.fetched.pop_front() {
                    self.last += 1;
                    let missed = || self.store.file.unusable("messages were cleared before they were read");
                    return (id == self.last).then(|| message.into()).ok_or_else(missed);
                }
                let last = self.last;
                self.fetched =
                    self.store.run(&self.store.reader, move |connection| after(connection, last)).await?;
                if self.fetched.is_empty() {
                    tokio::time::sleep(POLL_EVERY).await;
                }
            }
        })
    }
}

fn after(connection: &Connection, last: i64) -> Result<VecDeque<(i64, Vec<u8>)>> {
    let mut query =
        connection.prepare_cached("SELECT id, message FROM messages WHERE id > ? ORDER BY id LIMIT 64")?;
    query.query_map([last], |row| row.try_into())?.collect()
}

const POLL_EVERY: Duration = Duration::from_millis(50);
const KEPT_FOR: Duration = Duration::from_secs(10);
