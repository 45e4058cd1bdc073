//! `mcpwire gateway` beside nginx and mcp-proxy, in front of one mcpwire server.

use anyhow::{Context, Result};
use mcpwire_benches::{
    drivers::gateway::{Gateway, Relay},
    table::{Better, SUBJECT, Table, Target},
};

use crate::{Args, Contender, Run, row};

const WORKLOADS: [&str; 10] = [
    "small",
    "code",
    "cjk",
    "escaped",
    "pretty",
    "meta-first",
    "floats",
    "nested",
    "image",
    "filesystem-read",
];

/// Calls a second, well below what any contender can do.
const RATE: u32 = 2000;

pub(crate) fn tables(run: &Run) -> Result<Vec<Table>> {
    let Args { cores, length, in_flight, rounds, ref executables, .. } = run.args;
    let command = executables.command()?;
    let title = format!("The gateway's CPU µs for a call, {in_flight} connections");
    let mut cpu = Table::new(title, Better::Less).with_floor("nginx").ranked_as("Gateway");
    let title = format!("Small calls in µs: latency at {RATE} a second, and CPU time at full load");
    let mut small = Table::new(title, Better::Unrelated);

    for workload in run.workloads(|workload| WORKLOADS.contains(&&*workload.name)) {
        let upstream = executables.bench_server()?.with(["--only-tools"]).with(&workload.server_arguments);
        let mut entrants = Vec::new();
        for contender in run.contenders(&[Contender::Mcpwire, Contender::Floor, Contender::McpProxy]) {
            let (name, relay) = match contender {
                Contender::Mcpwire => (SUBJECT, Relay::Mcpwire(command.clone(), 0)),
                Contender::Floor => ("nginx", Relay::Nginx),
                _ => (contender.name(), Relay::McpProxy(executables.peer("bin/mcp-proxy")?)),
            };
            entrants.push((name, relay, upstream.clone()));
        }
        let (is_small, competing) = (workload.name == "small", entrants.len());
        if is_small && run.args.contenders.is_empty() {
            // With its own ten, the upstream lists 40 tools under each of its 50 names.
            let crowded = upstream.with(["--tools", "30"]);
            entrants.push((
                "mcpwire, 50 upstreams, 2,000 tools",
                Relay::Mcpwire(command.clone(), 49),
                crowded,
            ));
            entrants.push((
                "mcpwire, HTTP to stdio",
                Relay::McpwireToStdio(command.clone()),
                upstream.clone(),
            ));
            entrants.push(("No gateway", Relay::Direct, upstream));
        }
        for _ in 0..rounds.get() {
            for (at, (name, relay, upstream)) in entrants.iter().enumerate() {
                let context = || format!("{name} on {}", workload.name);
                let gateway =
                    Gateway::start(relay, upstream, workload, cores, 2 * length).with_context(context)?;
                let cpu_micros =
                    gateway.server.load(in_flight.get(), length).with_context(context)?.cpu_micros;
                if at < competing {
                    cpu.record(&row(workload), name, cpu_micros);
                }
                if is_small {
                    let [p50, p99] = gateway.server.latency(&command, RATE, length).with_context(context)?;
                    small.record(name, "p50", p50);
                    small.record(name, "p99", p99);
                    if !matches!(relay, Relay::Direct) {
                        small.record(name, "CPU", cpu_micros);
                    }
                }
            }
        }
    }
    let as_nginx = Target { peer: None, floor: Some(1.0) };
    Ok(vec![cpu.aiming(|name| if name == "small" { as_nginx } else { Target::FEATURE }), small])
}
