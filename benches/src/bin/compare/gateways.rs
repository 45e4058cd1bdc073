//! `mcpwire gateway` beside nginx and mcp-proxy, in front of one mcpwire server.

use anyhow::{Context, Result};
use mcpwire_benches::{
    drivers::{
        Workload,
        gateway::{Gateway, Relay},
    },
    table::{Column, SUBJECT, Table},
};

use crate::{Args, Contender, name};

pub(crate) fn table(args: &Args, workload: Workload) -> Result<Table> {
    let (command, is_small) = (args.executables.command()?, workload == Workload::Small);
    let upstream = args.executables.bench_server()?;
    let mut entrants = vec![(SUBJECT, Relay::Mcpwire(command.clone(), 0), upstream.clone())];
    if args.includes(Contender::Floor) {
        entrants.push(("nginx", Relay::Nginx, upstream.clone()));
    }
    if args.includes(Contender::McpProxy) {
        entrants.push(("mcp-proxy", Relay::McpProxy(args.executables.mcp_proxy()?), upstream.clone()));
    }
    if is_small && args.contenders.is_empty() {
        // With its own four, the upstream lists 40 tools under each of its 50 names.
        let crowded = upstream.with(["--tools", "36"]);
        entrants.push(("mcpwire, 50 upstreams, 2,000 tools", Relay::Mcpwire(command.clone(), 49), crowded));
        entrants.push(("mcpwire, HTTP to stdio", Relay::McpwireToStdio(command.clone()), upstream.clone()));
        entrants.push(("no gateway", Relay::Direct, upstream));
    }

    let cost = |heading: &str| Column::Cost(heading.to_owned());
    let mut columns = vec![cost("CPU µs/call"), Column::Rate("Calls/s".to_owned())];
    columns.extend(
        is_small
            .then(|| ["p50", "p99"].map(|quantile| cost(&format!("{quantile} at {RATE}/s, µs"))))
            .into_iter()
            .flatten(),
    );
    let mut table =
        Table::new(format!("gateways {} ({} connections)", name(workload), args.in_flight), columns);
    for _ in 0..args.rounds.get() {
        for (name, relay, upstream) in &entrants {
            let gateway =
                Gateway::start(relay, upstream, workload, args.cores, 2 * args.length).context(*name)?;
            let load = gateway.server.load(args.in_flight.get(), args.length).context(*name)?;
            if !matches!(relay, Relay::Direct) {
                table.record(name, 0, load.cpu_micros);
                table.record(name, 1, load.rate);
            }
            if is_small {
                let [p50, p99] = gateway.server.latency(&command, RATE, args.length).context(*name)?;
                table.record(name, 2, p50);
                table.record(name, 3, p99);
            }
        }
    }
    Ok(table)
}

/// Calls a second, well below what any contender can do.
const RATE: u32 = 2000;
