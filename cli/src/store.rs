//! The place that `--store` names.

use std::path::Path;

use mcpwire::Store;

pub(crate) async fn open(place: &Path) -> mcpwire::Result<Store> {
    // No shell expands the tilde in `--store=~/keys.db`, or in a host's config file.
    let in_home = place.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    Ok(mcpwire::store::open(in_home.as_deref().unwrap_or(place)).await?)
}
