//! Where tokens are kept: in memory, or in a file that several processes share.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use etcetera::BaseStrategy;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::Instant;
use url::Url;

use super::grant::Grant;
use super::{OAuthError, web};

/// Keeps tokens, one set for each issuer and resource. A clone is a handle to the same ones.
#[derive(Clone)]
pub struct TokenStore(Place);

#[derive(Clone)]
enum Place {
    Memory(Arc<Mutex<Vec<Grant>>>),
    File(Arc<Path>),
}

/// The store's grants, which nobody else can change meanwhile.
pub(super) struct Locked {
    pub(super) grants: Vec<Grant>,
    guard: Guard,
}

enum Guard {
    Memory(OwnedMutexGuard<Vec<Grant>>),
    File(Arc<Path>, File),
}

#[derive(Serialize, Deserialize)]
struct Contents<G> {
    version: u64,
    grants: G,
}

/// What every format has.
#[derive(Deserialize)]
struct Head {
    version: u64,
}

impl TokenStore {
    /// A store that ends with the process.
    pub fn memory() -> Self {
        Self(Place::Memory(Arc::default()))
    }

    /// A file that only its owner can read. It and its folder are made when the first token comes.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self(Place::File(path.into().into()))
    }

    /// The file that `mcpwire login` writes: `$MCPWIRE_TOKENS`, or else `mcpwire/tokens.json` in the user's
    /// data folder.
    pub fn of_user() -> Result<Self, OAuthError> {
        if let Some(path) = std::env::var_os("MCPWIRE_TOKENS").filter(|path| !path.is_empty()) {
            return Ok(Self::file(path));
        }
        let folders = etcetera::choose_base_strategy()
            .map_err(|_| OAuthError::Store("there is no home folder; set MCPWIRE_TOKENS to a file".into()))?;
        Ok(Self::file(folders.data_dir().join("mcpwire").join("tokens.json")))
    }

    /// The file, if it is one.
    pub fn path(&self) -> Option<&Path> {
        if let Place::File(path) = &self.0 { Some(path) } else { None }
    }

    /// A file is replaced whole, so reading it needs no lock.
    pub(super) async fn find(&self, server: &Url) -> Result<Option<Grant>, OAuthError> {
        let grants = match &self.0 {
            Place::Memory(grants) => grants.lock().await.clone(),
            Place::File(path) => on_disk(path, read).await?,
        };
        Ok(grants.into_iter().find(|grant| grant.serves(server)))
    }

    /// Puts `fresh` in the place of the grant that `server` had, and of that for its issuer and resource.
    pub(super) async fn put(&self, server: &Url, mut fresh: Grant) -> Result<(), OAuthError> {
        let mut locked = self.lock().await?;
        locked.grants.retain_mut(|old| {
            if (&old.issuer, &old.resource) == (&fresh.issuer, &fresh.resource) {
                fresh.servers.append(&mut old.servers);
            } else if old.serves(server) {
                old.servers.remove(super::discovery::canonical(server));
            }
            !old.servers.is_empty()
        });
        locked.grants.push(fresh);
        locked.save().await
    }

    pub(super) async fn lock(&self) -> Result<Locked, OAuthError> {
        let path = match &self.0 {
            Place::File(path) => path,
            Place::Memory(grants) => {
                let guard = grants.clone().lock_owned().await;
                return Ok(Locked { grants: guard.clone(), guard: Guard::Memory(guard) });
            }
        };
        let (lock, deadline) = (on_disk(path, open_lock).await?, Instant::now() + LONGEST_WAIT);
        // A blocking wait could be neither cancelled nor limited.
        loop {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(unusable(
                        path,
                        &format_args!("another process locked it for {LONGEST_WAIT:?}"),
                    ));
                }
                Err(TryLockError::Error(error)) => return Err(unusable(path, &error)),
            }
        }
        Ok(Locked { grants: on_disk(path, read).await?, guard: Guard::File(path.clone(), lock) })
    }
}

impl Locked {
    pub(super) async fn save(self) -> Result<(), OAuthError> {
        match self.guard {
            Guard::Memory(mut kept) => *kept = self.grants,
            Guard::File(path, lock) => {
                on_disk(&path, move |path| write(path, &self.grants).and_then(|()| lock.unlock())).await?;
            }
        }
        Ok(())
    }
}

async fn on_disk<T: Send + 'static>(
    path: &Arc<Path>,
    job: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T, OAuthError> {
    let named = path.clone();
    // Replacing a symbolic link would leave its target with a refresh token that is spent.
    let done =
        tokio::task::spawn_blocking(move || job(fs::canonicalize(&named).as_deref().unwrap_or(&named)));
    done.await.unwrap_or_else(|error| Err(error.into())).map_err(|error| unusable(path, &error))
}

fn read(path: &Path) -> io::Result<Vec<Grant>> {
    let text = match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        text => text?,
    };
    let text = text.trim_start_matches('\u{feff}').trim_end();
    if text.is_empty() {
        return Ok(Vec::new());
    }
    // The parser's own message could quote a token.
    let damaged = |error: serde_json::Error| {
        io::Error::other(format!("it is damaged at line {}; remove it and sign in again", error.line()))
    };
    let Head { version } = serde_json::from_str(text).map_err(damaged)?;
    if version != VERSION {
        return Err(io::Error::other(format!(
            "it has format {version}, and this mcpwire knows only {VERSION}"
        )));
    }
    serde_json::from_str(text).map(|contents: Contents<_>| contents.grants).map_err(damaged)
}

fn write(path: &Path, grants: &[Grant]) -> io::Result<()> {
    // A temporary file is its owner's alone from the start.
    let mut file = tempfile::NamedTempFile::new_in(folder_of(path))?;
    file.write_all(&serde_json::to_vec_pretty(&Contents { version: VERSION, grants })?)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

/// The lock is a file of its own, since the tokens' file is a new one after each write.
fn open_lock(path: &Path) -> io::Result<File> {
    let (mut folder, mut file) = (fs::DirBuilder::new(), File::options());
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        folder.mode(0o700);
        file.mode(0o600);
    }
    folder.recursive(true).create(folder_of(path))?;
    file.create(true).write(true).truncate(false).open(path.with_added_extension("lock"))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn unusable(path: &Path, why: &dyn std::fmt::Display) -> OAuthError {
    OAuthError::Store(format!("cannot use the token file {}: {why}", path.display()))
}

/// Leaves the tokens out.
impl std::fmt::Debug for TokenStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TokenStore").field("path", &self.path()).finish_non_exhaustive()
    }
}

const VERSION: u64 = 1;
/// The lock is held for one request to an issuer at most.
const LONGEST_WAIT: Duration = web::TIMEOUT.saturating_mul(2);
