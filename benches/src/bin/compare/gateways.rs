//! `mcpwire gateway` beside nginx, a bare relay and mcp-proxy, in front of one mcpwire server.

use anyhow::{Context, Result};
use mcpwire_benches::{
    drivers::{
        Workload,
        gateway::{Features, Gateway, Relay},
    },
    table::{Better, SUBJECT, Table, Target},
};

use crate::{Args, Contender, Run, row};

const WORKLOADS: [&str; 12] = [
    "small",
    "large",
    "code",
    "cjk",
    "escaped",
    "pretty",
    "meta-first",
    "floats",
    "nested",
    "blob",
    "image",
    "filesystem-read",
];

/// Calls a second, well below what any contender can do.
const RATE: u32 = 2000;

/// At most 1.1 of nginx's CPU time for a small call, and 1.3 for anything else.
const SMALL: Target = Target { peer: None, floor: Some(0.91) };
const OTHER: Target = Target { peer: None, floor: Some(0.77) };

pub(crate) fn tables(run: &Run) -> Result<Vec<Table>> {
    let (small, large) = (by_feature(run, "small")?, by_feature(run, "large")?);
    Ok(vec![by_workload(run)?, small, large, personal(run)?, latency(run)?])
}

fn by_workload(run: &Run) -> Result<Table> {
    let title = format!("The gateway's CPU µs for a call, {} connections", run.args.in_flight);
    let mut table = Table::new(title, Better::Less).with_floor("nginx").ranked_as("Gateway");
    for workload in run.workloads(|workload| WORKLOADS.contains(&&*workload.name)) {
        let entrants = entrants(run)?;
        run.heat(&mut table, workload, &entrants, |relay| cpu_micros(run, relay, workload))?;
    }
    Ok(table.aiming(|name| if name == "small" { SMALL } else { OTHER }))
}

/// `size` is the workload `small` or `large`.
fn by_feature(run: &Run, size: &str) -> Result<Table> {
    let title = format!("The gateway's CPU µs for a `{size}` call, with one feature switched on");
    let mut table =
        Table::new(title, Better::Less).with_floor("nginx").ranked_as(&format!("Gateway, `{size}`"));
    let legacy = &*format!("{size}-legacy");
    let (command, plain) = (run.args.executables.command()?, Features::default());
    let legacy_upstream = Features { legacy_upstream: true, ..plain };
    for (label, name, features) in [
        ("a key with a policy and metrics", size, Features { guarded: true, ..plain }),
        ("the audit log", size, Features { audited: true, ..plain }),
        ("a legacy caller", legacy, plain),
        ("a legacy upstream", size, legacy_upstream),
        ("legacy on both sides", legacy, legacy_upstream),
        ("50 upstreams with 2000 tools", size, Features { others: 49, ..plain }),
        ("a child as the upstream", size, Features { child: true, ..plain }),
    ] {
        let entrants = [
            (SUBJECT, Relay::Mcpwire(command.clone(), features)),
            ("nginx", Relay::Nginx { logs: features.audited }),
        ];
        for workload in run.workloads(|workload| workload.name == name) {
            for (column, relay) in entrants.iter().cycle().take(2 * run.args.rounds.get()) {
                let figure =
                    cpu_micros(run, relay, workload).with_context(|| format!("{column} with {label}"))?;
                table.record(label, column, figure);
            }
        }
    }
    Ok(table.aiming(|_| OTHER))
}

/// The target is at most 1.1 of the call without them.
fn personal(run: &Run) -> Result<Table> {
    let title = "The gateway's CPU µs with a `where` rule and the caller's own secret, beside a key and a policy alone";
    let mut table =
        Table::new(title, Better::Less).with_floor("without them").ranked_as("Gateway, `where` and a secret");
    let (command, guarded) =
        (run.args.executables.command()?, Features { guarded: true, ..Features::default() });
    let entrants = [
        (SUBJECT, Relay::Mcpwire(command.clone(), Features { personal: true, ..guarded })),
        ("without them", Relay::Mcpwire(command, guarded)),
    ];
    for workload in
        run.workloads(|workload| ["small", "large"].contains(&&*workload.name)).map(Workload::saving)
    {
        run.heat(&mut table, &workload, &entrants, |relay| cpu_micros(run, relay, &workload))?;
    }
    Ok(table.aiming(|_| SMALL))
}

fn latency(run: &Run) -> Result<Table> {
    let Args { length, rounds, ref executables, .. } = run.args;
    let mut table =
        Table::new(format!("The latency of small calls in µs, at {RATE} a second"), Better::Unrelated);
    let mut entrants = entrants(run)?;
    // It knows only tool calls, and `mcpwire bench` first asks what the server is.
    entrants.retain(|(_, relay)| !matches!(relay, Relay::Bare(_)));
    entrants.push(("No gateway", Relay::Direct));
    for workload in run.workloads(|workload| workload.name == "small" && run.args.contenders.is_empty()) {
        for (name, relay) in entrants.iter().cycle().take(entrants.len() * rounds.get()) {
            let context = || format!("{name} on {}", row(workload));
            let gateway = start(run, relay, workload).with_context(context)?;
            let [p50, p99] =
                gateway.server.latency(&executables.command()?, RATE, length).with_context(context)?;
            table.record(name, "p50", p50);
            table.record(name, "p99", p99);
        }
    }
    Ok(table)
}

fn entrants(run: &Run) -> Result<Vec<(&'static str, Relay)>> {
    let (executables, mut entrants) = (&run.args.executables, Vec::new());
    for contender in run.contenders(&[Contender::Mcpwire, Contender::Floor, Contender::McpProxy]) {
        match contender {
            Contender::Mcpwire => {
                entrants.push((SUBJECT, Relay::Mcpwire(executables.command()?, Features::default())));
            }
            Contender::Floor => entrants.extend([
                ("nginx", Relay::Nginx { logs: false }),
                ("mcpwire-core in a bare relay", Relay::Bare(executables.peer("release/bare-relay")?)),
            ]),
            _ => entrants.push((contender.name(), Relay::McpProxy(executables.peer("bin/mcp-proxy")?))),
        }
    }
    Ok(entrants)
}

fn cpu_micros(run: &Run, relay: &Relay, workload: &Workload) -> Result<f64> {
    Ok(start(run, relay, workload)?.server.load(run.args.in_flight.get(), run.args.length)?.cpu_micros)
}

pub(crate) fn start(run: &Run, relay: &Relay, workload: &Workload) -> Result<Gateway> {
    let mut upstream =
        run.args.executables.bench_server()?.with(["--only-tools"]).with(&workload.server_arguments);
    if let Relay::Mcpwire(_, Features { others: 1.., .. }) = relay {
        // With its own eleven, the upstream lists 40 tools under each of its 50 names.
        upstream = upstream.with(["--tools", "29"]);
    }
    Gateway::start(relay, &upstream, workload, run.args.cores, 2 * run.args.length)
}
