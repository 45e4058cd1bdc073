//! mcpwire's client beside rmcp's, each calling mcpwire's server and decoding into its own typed model.

use anyhow::Result;
use mcpwire_benches::{
    drivers::client::{Job, Transport},
    table::{Better, Table, Target},
};

use crate::{Args, Contender, Run};

/// A client spells its requests its own way, so the inputs that differ only in that are left out.
const WORKLOADS: [&str; 11] = [
    "small",
    "large",
    "rows",
    "code",
    "cjk",
    "floats",
    "nested",
    "everything-list",
    "everything-weather",
    "filesystem-read",
    "filesystem-tree",
];

/// Those with schemas or structured content, which mcpwire decodes only when they are read.
const WITH_TREES: [&str; 3] = ["rows", "floats", "everything-list"];

pub(crate) fn tables(run: &Run) -> Result<Vec<Table>> {
    let Args { cores, length, in_flight, ref executables, .. } = run.args;
    let client = |contender: Contender| {
        let program = match contender {
            Contender::Mcpwire => executables.product("bench-client"),
            _ => executables.peer("release/rmcp-client"),
        };
        Ok((contender.name(), program?))
    };
    let clients = run
        .contenders(&[Contender::Mcpwire, Contender::Rmcp])
        .into_iter()
        .map(client)
        .collect::<Result<Vec<_>>>()?;
    let table = |(transport, name, reads): (_, _, bool)| {
        let title = format!("The client's CPU µs for a call over {name}, {in_flight} in flight");
        let mut table = Table::new(title, Better::Less).ranked_as(&format!("Client, {name}"));
        let names: &[_] = if reads { &WITH_TREES } else { &WORKLOADS };
        for workload in run.workloads(|workload| names.contains(&&*workload.name)) {
            let job = Job {
                server: &executables.server(workload)?,
                transport,
                workload,
                in_flight: in_flight.get(),
                reads,
                cores,
            };
            run.heat(&mut table, workload, &clients, |client| job.cpu_micros(client, length))?;
        }
        let has_higher_aim =
            |work: &str| name == "stdio" && ["everything-list", "floats", "code"].contains(&work);
        Ok(if reads {
            table
        } else {
            table.aiming(|work| Target::lead(if has_higher_aim(work) { 3.0 } else { 2.0 }))
        })
    };
    let reading = (Transport::Stdio, "stdio, with every tree built", true);
    [(Transport::Stdio, "stdio", false), (Transport::Http, "HTTP", false), reading]
        .into_iter()
        .map(table)
        .collect()
}
