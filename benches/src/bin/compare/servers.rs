//! mcpwire's server beside the peers' and the floor, on each transport.

use std::fs;

use anyhow::{Context, Result};
use mcpwire_benches::{
    drivers::{Answer, Era, Program, Workload, http, stdio},
    table::{Better, Table, Target},
};

use crate::{
    Args,
    Contender::{self, Floor, Flymcprust, Litemcp, Mcpwire, Rmcp, TowerMcp},
    Run,
};

/// The work that is written as a user writes it first, with a plain `fn` on both sides.
const DEFAULTS: [&str; 2] = ["plain", "readme"];

pub(crate) fn round_trip(run: &Run) -> Result<Vec<Table>> {
    let Args { cores, length, .. } = run.args;
    let mut table =
        table("Median µs for a call over stdio, one at a time", Better::Less, "stdio, round trip");
    for workload in run.workloads(|workload| ["small", "async", "plain", "readme"].contains(&&*workload.name))
    {
        run.heat(&mut table, workload, &entrants(run, workload, false)?, |(program, answer)| {
            Ok(stdio::Server::start(program, answer, workload, cores, length)?
                .round_trip(length)?
                .as_secs_f64()
                * 1e6)
        })?;
    }
    Ok(vec![table.aiming(|name| if DEFAULTS.contains(&name) { Target::lead(2.0) } else { Target::FEATURE })])
}

pub(crate) fn stdio(run: &Run) -> Result<Vec<Table>> {
    let Args { cores, length, in_flight, .. } = run.args;
    let mut table =
        table(&format!("Calls a second over stdio, {in_flight} in flight"), Better::More, "stdio");
    for workload in run.workloads(|_| true) {
        run.heat(&mut table, workload, &entrants(run, workload, false)?, |(program, answer)| {
            stdio::Server::start(program, answer, workload, cores, length)?.rate(in_flight.get(), length)
        })?;
    }
    Ok(vec![table.aiming(|name| {
        if name == "small" || DEFAULTS.contains(&name) { Target::lead(10.0) } else { Target::FEATURE }
    })])
}

pub(crate) fn http(run: &Run) -> Result<Vec<Table>> {
    let Args { cores, length, in_flight, .. } = run.args;
    let mut table =
        table(&format!("Calls a second over HTTP/1.1, {in_flight} connections"), Better::More, "HTTP");
    let load = |(program, answer): &Entrant, workload: &Workload| {
        http::Server::start(program, answer, workload, cores, length)?.load(in_flight.get(), length)
    };
    // The README's server has only stdio.
    for workload in run.workloads(|workload| workload.era == Era::Modern && workload.name != "readme") {
        run.heat(&mut table, workload, &entrants(run, workload, true)?, |entrant| {
            Ok(load(entrant, workload)?.rate)
        })?;
    }
    let mut cpu = self::table("The server's CPU µs for a small call", Better::Less, "HTTP, CPU");
    for workload in run.workloads(|workload| workload.name == "small") {
        run.heat(&mut cpu, workload, &entrants(run, workload, true)?, |entrant| {
            Ok(load(entrant, workload)?.cpu_micros)
        })?;
    }
    // mcpwire on some work, beside itself on the usual form of that work.
    let beside = |title: &str, column, names: [&str; 2]| {
        let mut table = Table::new(title, Better::More).with_floor(column);
        let server = (run.args.executables.bench_server()?, Answer::Result);
        for (name, usual) in names.into_iter().zip([Workload::small(), Workload::large()]) {
            for workload in run.workloads(|workload| workload.name == name) {
                let forms = [(Mcpwire.name(), workload), (column, &usual)];
                run.heat(&mut table, workload, &forms, |form| Ok(load(&server, form)?.rate))?;
            }
        }
        anyhow::Ok(table)
    };
    let title = "Calls a second to a plain `fn`, beside the same function marked `inline`";
    let plain = beside(title, "inline", ["plain", "large-plain"])?.ranked_as("HTTP, to `inline`");
    let title = "Calls a second in a 2025-11-25 session, beside the same calls in 2026-07-28";
    let legacy = beside(title, "2026-07-28", ["small-legacy", "large-legacy"])?;
    Ok(vec![
        table.aiming(|_| Target::FEATURE),
        cpu.aiming(|_| Target::lead(1.92)),
        plain.aiming(|_| Target { peer: None, floor: Some(0.9) }),
        legacy,
    ])
}

fn table(title: &str, better: Better, ranked_as: &str) -> Table {
    Table::new(title, better).with_floor(Floor.name()).ranked_as(ranked_as)
}

type Entrant = (Program, Answer);

fn entrants(run: &Run, workload: &Workload, is_http: bool) -> Result<Vec<(&'static str, Entrant)>> {
    let executables = &run.args.executables;
    let is_echo = workload.tool() == Some("echo");
    let peer = |path| anyhow::Ok((executables.peer(path)?.with(&workload.server_arguments), Answer::Result));
    let entrant = |contender: Contender| {
        let entrant = match contender {
            Mcpwire => executables.server(workload).map(|program| (program, Answer::Result)),
            Floor => floor(run, workload, is_http),
            Rmcp => peer("release/rmcp-server"),
            // Over HTTP it has room for 32 progress events, and drops the rest.
            Flymcprust if !is_http || workload.name != "progress" => peer("release/flymcprust-server"),
            TowerMcp if is_echo => peer("release/tower-mcp-server"),
            Litemcp if is_echo && is_http => peer("release/litemcp-server"),
            _ => return None,
        };
        Some(entrant.map(|entrant| (contender.name(), entrant)))
    };
    run.contenders(&[Mcpwire, Floor, Rmcp, Flymcprust, TowerMcp, Litemcp])
        .into_iter()
        .filter_map(entrant)
        .collect()
}

/// Sends the request back if that is as long as the reply, and otherwise replays mcpwire's reply.
fn floor(run: &Run, workload: &Workload, is_http: bool) -> Result<Entrant> {
    let Args { cores, length, ref executables, .. } = run.args;
    let floor = executables.peer("release/floor")?;
    if workload.is_symmetric() {
        return Ok((if is_http { floor } else { Program::installed("cat") }, Answer::Request));
    }
    let server = executables.server(workload)?;
    let reply = if is_http {
        http::Server::start(&server, &Answer::Result, workload, cores, length)
            .map(|server| server.response.body)
    } else {
        stdio::Server::start(&server, &Answer::Result, workload, cores, length).map(|server| server.reply)
    };
    let reply =
        reply.with_context(|| format!("recording mcpwire's reply to {} for the floor", workload.name))?;
    let file = run.scratch.path().join("replay");
    fs::write(&file, &reply)?;
    Ok((floor.with(["--replay".into(), file]), Answer::Replay(reply)))
}
