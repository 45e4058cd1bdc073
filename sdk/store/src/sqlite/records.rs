//! The table of records.

use std::time::SystemTime;

use mcpwire_service::store::{Change, Expected, Record, from_millis, millis};
use rusqlite::{Connection, OptionalExtension, Result, TransactionBehavior, params};

pub(super) fn read(connection: &mut Connection, keys: &[String]) -> Result<Vec<Option<Record>>> {
    let (snapshot, now) = (connection.transaction()?, millis(SystemTime::now()));
    let mut query = snapshot.prepare_cached(
        "SELECT value, version, expires FROM records WHERE key = ? AND (expires IS NULL OR expires > ?)",
    )?;
    let record = |key| {
        query.query_row(params![key, now], |row| {
            let (value, version, expires) = <(Vec<u8>, i64, Option<i64>)>::try_from(row)?;
            Ok(Record {
                value: value.into(),
                version: version.cast_unsigned(),
                expires: expires.map(from_millis),
            })
        })
    };
    keys.iter().map(record).map(Result::optional).collect()
}

pub(super) fn commit(connection: &mut Connection, changes: &[Change]) -> Result<bool> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let now = millis(SystemTime::now());
    for change in changes.iter().filter(|change| change.expected != Expected::Anything) {
        let found = transaction
            .prepare_cached("SELECT version FROM records WHERE key = ? AND (expires IS NULL OR expires > ?)")?
            .query_row(params![change.key, now], |row| row.get(0).map(i64::cast_unsigned));
        if !change.expected.is_met_by(found.optional()?) {
            return Ok(false);
        }
    }
    for Change { key, record, .. } in changes {
        match record {
            Some(Record { value, version, expires }) => transaction
                .prepare_cached("REPLACE INTO records VALUES (?, ?, ?, ?)")?
                .execute(params![key, version.cast_signed(), expires.map(millis), &value[..]])?,
            None => transaction.prepare_cached("DELETE FROM records WHERE key = ?")?.execute([key])?,
        };
    }
    // Each commit clears more than it can add, and never so much that it takes long.
    transaction
        .prepare_cached(
            "DELETE FROM records WHERE rowid IN (SELECT rowid FROM records WHERE expires <= ? LIMIT ?)",
        )?
        .execute([now, changes.len() as i64 + CLEARED])?;
    transaction.commit().map(|()| true)
}

const CLEARED: i64 = 32;
