//! The SQLite file.

use std::fs;
use std::time::{Duration, UNIX_EPOCH};

use mcpwire::auth::keys::Grant;
use mcpwire::service::store::{Backend, Usage};
use mcpwire::store::{Sqlite, StoreError};
use rusqlite::Connection;

use crate::fixture::Vault;

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_it_and_the_key_is_not_in_it() {
    use std::os::unix::fs::PermissionsExt;
    let vault = Vault::new().await;
    let key = vault.key("ada", &[]).await;
    let touched = vault.folder.path().join("touched.db");
    fs::write(&touched, "").unwrap();
    fs::set_permissions(&touched, fs::Permissions::from_mode(0o644)).unwrap();
    let _open = Sqlite::open(&touched).unwrap();
    let files: Vec<_> = fs::read_dir(vault.folder.path()).unwrap().map(|file| file.unwrap().path()).collect();
    assert_eq!(files.len(), 6, "two stores, each with its log and index: {files:?}");
    for file in files {
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
        assert!(!String::from_utf8_lossy(&fs::read(&file).unwrap()).contains(&key[18..]));
    }
}

#[test]
fn a_newer_format_or_another_kind_of_file_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let [newer, foreign, notes] =
        ["made/newer.db", "foreign.db", "notes.txt"].map(|name| folder.path().join(name));
    drop(Sqlite::open(&newer).unwrap());
    Connection::open(&newer).unwrap().pragma_update(None, "user_version", 99).unwrap();
    Connection::open(&foreign).unwrap().execute_batch("CREATE TABLE notes (text)").unwrap();
    fs::write(&notes, "Not a database. ".repeat(20)).unwrap();
    for (path, words) in [(newer, "has format 99"), (foreign, "another program"), (notes, "not a database")] {
        let state = || (fs::read(&path).unwrap(), fs::metadata(&path).unwrap().permissions());
        let before = state();
        let error = Sqlite::open(&path).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
        assert!(state() == before, "{path:?}");
    }
    assert!(Sqlite::open(folder.path()).unwrap_err().to_string().contains("not a file"));
}

#[tokio::test]
async fn an_open_store_that_is_upgraded_by_another_process_is_no_longer_used() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("keys.db");
    let store = Sqlite::open(&path).unwrap();
    Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    assert!(matches!(store.keys_version().await, Err(StoreError::NewerFormat { found: 99, .. })));
}

#[tokio::test]
async fn a_record_comes_back_whole_and_its_daily_count_starts_again() {
    let vault = Vault::new().await;
    let day = |number: u64| UNIX_EPOCH + Duration::from_secs(number * 86_400);
    let grant = Grant {
        scopes: vec!["a".into(), "b:c".into()],
        expires: Some(day(90_000)),
        rate: "5/min".parse().ok(),
    };
    let prefix = vault.granted("ada", grant.clone()).await[..17].to_owned();
    let store = Sqlite::open(vault.folder.path().join("keys.db")).unwrap();
    let version = store.keys_version().await.unwrap();
    for (uses, at) in [(1, day(10)), (2, day(11)), (4, day(11)), (8, day(10))] {
        store.count_uses(vec![(prefix.clone(), uses)], at).await.unwrap();
    }
    let record = store.keys().await.unwrap().remove(0);
    assert_eq!((record.scopes, record.expires, record.rate), (grant.scopes, grant.expires, grant.rate));
    assert_eq!(record.usage, Usage { total: 15, on_last_day: 6, last: Some(day(11)) });
    assert_eq!((record.usage.today(), store.keys_version().await.unwrap()), (0, version));
}
