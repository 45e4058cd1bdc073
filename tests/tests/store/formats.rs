//! Stores as each format left them. These files are never written again: a new format adds its own.

use mcpwire::Store;
use mcpwire::auth::keys::Keys;
use mcpwire::auth::server::Access;
use mcpwire::service::Authenticate;
use mcpwire::service::store::{KeyRecord, millis};

use crate::{put, value};

/// The first key of each file.
const KEY: &str = "mcpw_f7e0fde68089_db147b8c3a7d0ab5b2c0ec73df7f69a39a244da56c23405df85ae3f24d79b457";

#[tokio::test]
async fn a_sqlite_file_of_format_1_is_read_whole_and_takes_records() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    std::fs::write(&path, include_bytes!("formats/format-1.db")).unwrap();
    let store = mcpwire::store::open(&path).await.unwrap();
    assert!(store.commit(vec![put("new", "1")]).await.unwrap());
    let again = mcpwire::store::open(&path).await.unwrap();
    assert_eq!(value(&again, "new").await.unwrap(), "1");
    assert_has_the_keys(again).await;
}

async fn assert_has_the_keys(store: Store) {
    let describe = |key: &KeyRecord| {
        let times =
            [Some(key.created), key.expires, key.revoked, key.usage.last].map(|time| time.map_or(0, millis));
        let (rate, uses) = (key.rate.map(|rate| rate.to_string()), [key.usage.total, key.usage.on_last_day]);
        format!(
            "{} {} {:?} {} {times:?} {uses:?}",
            key.prefix,
            key.name,
            key.scopes,
            rate.unwrap_or("-".into())
        )
    };
    let keys = Keys::new(store);
    assert_eq!(
        keys.list().await.unwrap().iter().map(describe).collect::<Vec<_>>(),
        [
            r#"mcpw_f7e0fde68089 ada ["notes:read", "notes:write"] 600/min [1798886810189, 32472144000000, 0, 1798886811367] [3, 3]"#,
            "mcpw_5e36d632e67e bob [] - [1798886810216, 0, 1798886810245, 0] [0, 0]",
            "mcpw_b87130216ade bob [] - [1798886810269, 0, 0, 0] [0, 0]",
        ]
    );
    let access = Access::default().keys(keys).await.unwrap();
    assert_eq!(access.authenticate(KEY).verdict().await.unwrap().id(), "key:ada:mcpw_f7e0fde68089");
}
