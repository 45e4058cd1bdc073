//! The `mcpwire` command: a call and a list from start to end, and its load generator beside wrk.

use anyhow::Result;
use mcpwire_benches::{
    drivers::{Answer, command, http},
    table::{Better, SUBJECT, Table},
};

use crate::{Args, Contender, Run};

const WORKLOADS: [&str; 9] =
    ["small", "large", "code", "cjk", "floats", "nested", "list", "everything-list", "filesystem-tree"];

pub(crate) fn tables(run: &Run) -> Result<Vec<Table>> {
    let Args { cores, length, in_flight, ref executables, .. } = run.args;
    let mcpwire = executables.command()?;
    let contenders = run.contenders(&[Contender::Mcpwire, Contender::Floor]);
    let entrants = |floor| -> Vec<_> {
        contenders
            .iter()
            .map(|&each| if each == Contender::Floor { (floor, true) } else { (SUBJECT, false) })
            .collect()
    };

    let title = "Median ms from the start of `mcpwire call` or `mcpwire list` to its end";
    let mut once = Table::new(title, Better::Less).with_floor("floor").ranked_as("Command");
    for workload in run.workloads(|workload| WORKLOADS.contains(&&*workload.name)) {
        let server = executables.server(workload)?;
        run.heat(&mut once, workload, &entrants("floor"), |&is_floor| {
            let time = if is_floor {
                command::floor(&server, workload, cores.measured, length / 2)
            } else {
                command::mcpwire(&mcpwire, &server, workload, cores.measured, length / 2)
            };
            Ok(time?.as_secs_f64() * 1e3)
        })?;
    }

    let title = format!("Calls a second that `mcpwire bench` and wrk make, {in_flight} connections");
    let mut load = Table::new(title, Better::More).with_floor("wrk").ranked_as("`mcpwire bench`");
    for workload in run.workloads(|workload| ["small", "code"].contains(&&*workload.name)) {
        run.heat(&mut load, workload, &entrants("wrk"), |&is_wrk| {
            let server = http::Server::start(&executables.demo()?, &Answer::Result, workload, cores, length)?;
            if is_wrk {
                Ok(server.load(in_flight.get(), length)?.rate)
            } else {
                server.bench(&mcpwire, in_flight.get(), length)
            }
        })?;
    }
    Ok(vec![once, load])
}
