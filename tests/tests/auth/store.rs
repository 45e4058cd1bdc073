//! The SQLite file.

use std::fs;

use mcpwire::service::store::Backend;
use mcpwire::service::store::StoreError;
use mcpwire::store::Sqlite;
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
