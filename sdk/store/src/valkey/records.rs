//! Records. Each is a string at `mcpwire:record:KEY`: its version and its expiry (0 for none) as 8 bytes each,
//! and then its value.

use std::sync::LazyLock;

use bytes::{Buf, Bytes};
use mcpwire_service::store::{Change, Expected, Record, from_millis, millis};
use redis::{RedisResult, Script};

use super::server::Connection;

pub(super) async fn read(mut connection: Connection, keys: Vec<String>) -> RedisResult<Vec<Option<Record>>> {
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let names: Vec<_> = keys.iter().map(|key| name(key)).collect();
    let found: Vec<Option<Bytes>> = redis::cmd("MGET").arg(names).query_async(&mut connection).await?;
    let record = |mut value: Bytes| {
        let header = value.try_get_u64().and_then(|version| Ok((version, value.try_get_i64()?)));
        let (version, expires) = header.map_err(std::io::Error::from)?;
        Ok(Record { value, version, expires: (expires > 0).then(|| from_millis(expires)) })
    };
    found.into_iter().map(|value| value.map(record).transpose()).collect()
}

pub(super) async fn commit(mut connection: Connection, changes: Vec<Change>) -> RedisResult<bool> {
    let mut call = COMMIT.prepare_invoke();
    for Change { key, expected, record, .. } in changes {
        call.key(name(&key));
        match expected {
            Expected::Anything => call.arg("*"),
            Expected::Nothing => call.arg(""),
            Expected::Version(version) => call.arg(&version.to_be_bytes()),
        };
        match record {
            Some(Record { value, version, expires }) => {
                let expires = expires.map_or(0, |time| millis(time).max(1));
                call.arg([&version.to_be_bytes(), &expires.to_be_bytes(), &value[..]].concat()).arg(expires)
            }
            None => call.arg("").arg(0),
        };
    }
    call.invoke_async(&mut connection).await
}

fn name(key: &str) -> String {
    format!("mcpwire:record:{key}")
}

/// Three arguments for each key: the version that is expected, the new string, and its expiry.
static COMMIT: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "for index, key in ipairs(KEYS) do
             local expected = ARGV[3 * index - 2]
             if expected ~= '*' and redis.call('GETRANGE', key, 0, 7) ~= expected then return 0 end
         end
         for index, key in ipairs(KEYS) do
             local record, expires = ARGV[3 * index - 1], ARGV[3 * index]
             if record == '' then redis.call('DEL', key)
             elseif expires == '0' then redis.call('SET', key, record)
             else redis.call('SET', key, record, 'PXAT', expires) end
         end
         return 1",
    )
});
