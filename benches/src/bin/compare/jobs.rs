//! Runs `bench-jobs`.

use std::time::Duration;

use anyhow::Result;
use mcpwire_benches::table::Table;

use crate::Run;

pub(crate) fn tables(run: &Run) -> Result<Vec<Table>> {
    // Each job is synced to disk, so filling the stores takes most of the time.
    let program = run.args.executables.product("bench-jobs")?.with([
        "--json",
        "--rounds",
        &run.args.rounds.to_string(),
    ]);
    Ok(serde_json::from_str(&program.output_within(run.args.cores.measured, Duration::from_secs(1800))?)?)
}
