//! `mcpwire bench` beside wrk, each loading `mcpwire demo --http` from the other core.

use anyhow::Result;
use mcpwire_benches::{
    drivers::{Answer, Workload, http},
    table::{Column, SUBJECT, Table},
};

use crate::{Args, name};

pub(crate) fn table(args: &Args, workload: Workload) -> Result<Table> {
    let (demo, command) = (args.executables.demo()?, args.executables.command()?);
    let (connections, length) = (args.in_flight.get(), args.length);
    let title = format!("generators {} ({connections} connections)", name(workload));
    let mut table = Table::new(title, vec![Column::Rate("Calls/s".to_owned())]);
    let server = || http::Server::start(&demo, &Answer::Result, workload, args.cores, length);
    for _ in 0..args.rounds.get() {
        table.record(SUBJECT, 0, server()?.bench(&command, connections, length)?);
        table.record("wrk", 0, server()?.load(connections, length)?.rate);
    }
    Ok(table)
}
