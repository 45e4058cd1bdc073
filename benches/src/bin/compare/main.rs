//! Compares mcpwire with its peers and the transports' floors, and writes the performance page.

mod auth;
mod clients;
mod command;
mod contenders;
mod gateways;
mod isolation;
mod jobs;
mod nginx;
mod parsers;
mod scaling;
mod servers;
mod setting;
mod sharing;

use std::{
    num::NonZero,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use contenders::{Contender, Executables, in_repository};
use mcpwire_benches::{
    drivers::{Cores, Workload, reference},
    inputs,
    report::{self, Section},
    table::{Table, label},
};
use tempfile::TempDir;

/// Prints Markdown tables of each contender's median run, and writes them into the performance page. Beside a
/// figure stands how many times better mcpwire did.
#[derive(Debug, Parser)]
#[command(after_help = "Example:\n  benches/run stdio -w small -c mcpwire,rmcp --seconds 0.5")]
struct Args {
    /// Only these suites. The page keeps the sections of the others.
    #[arg(value_delimiter = ',')]
    suites: Vec<Suite>,
    /// Only these rows, and leave the page as it is.
    #[arg(short, long, value_delimiter = ',')]
    workloads: Vec<String>,
    /// Only these of the whole processes, and leave the page as it is.
    #[arg(short, long, value_delimiter = ',')]
    contenders: Vec<Contender>,
    /// The length of each run.
    #[arg(short = 's', long = "seconds", value_name = "SECONDS", default_value = "0.25", value_parser = seconds)]
    length: Duration,
    /// Runs of each contender, taken in turns, each in a new process.
    #[arg(short, long, default_value = "9")]
    rounds: NonZero<usize>,
    /// Calls in flight, or wrk's connections.
    #[arg(long, default_value = "64")]
    in_flight: NonZero<usize>,
    /// The page to write. Its figures and charts go into a folder of the same name.
    #[arg(long, value_name = "FILE", default_value_os_t = in_repository("docs/performance.md"))]
    page: PathBuf,
    #[command(flatten)]
    cores: Cores,
    #[command(flatten)]
    executables: Executables,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, ValueEnum)]
enum Suite {
    /// Validating and viewing a message, on each back end
    Parsers,
    /// The same with every library built for this CPU
    ParsersNative,
    /// stdio, one call at a time
    RoundTrip,
    /// stdio, many calls in flight
    Stdio,
    /// HTTP/1.1 under wrk
    Http,
    /// A ping and a small call beside a handler that blocks
    Isolation,
    /// HTTP/1.1 under wrk: anonymous, with an API key, and with a JWT
    Auth,
    /// Clients calling mcpwire's server
    Clients,
    /// `mcpwire gateway` beside nginx, a bare relay and mcp-proxy
    Gateways,
    /// nginx with mcpwire's module, beside plain nginx and an njs script
    Nginx,
    /// HTTP/2 beside HTTP/1.1, two threads beside one, and a bystander beside an abusive key
    Sharing,
    /// `mcpwire call` and `mcpwire list` from start to end, and `mcpwire bench` beside wrk
    Command,
    /// mcpwire's CPU time and memory at a size and at ten times it, and its memory when idle
    Scaling,
    /// Starting and polling jobs on each store
    Jobs,
}

impl Suite {
    fn tables(self, run: &Run) -> Result<Vec<Table>> {
        match self {
            Self::Parsers => parsers::tables(run),
            Self::ParsersNative => parsers::native_tables(run),
            Self::RoundTrip => servers::round_trip(run),
            Self::Stdio => servers::stdio(run),
            Self::Http => servers::http(run),
            Self::Auth => auth::tables(run),
            Self::Clients => clients::tables(run),
            Self::Gateways => gateways::tables(run),
            Self::Sharing => sharing::tables(run),
            Self::Nginx => nginx::tables(run),
            Self::Command => command::tables(run),
            // They have none of the workloads.
            Self::Isolation | Self::Scaling | Self::Jobs if !run.args.workloads.is_empty() => Ok(Vec::new()),
            Self::Isolation => isolation::tables(run),
            Self::Scaling => scaling::tables(run),
            Self::Jobs => jobs::tables(run),
        }
    }

    fn charted(self) -> Option<&'static str> {
        match self {
            Self::Parsers => Some("rows"),
            Self::Stdio | Self::Http | Self::Gateways => Some("small"),
            _ => None,
        }
    }
}

fn main() -> Result<()> {
    let run = Run::new(Args::parse())?;
    let args = &run.args;
    // Read before this process is confined to one core.
    let setting = (args.workloads.is_empty() && args.contenders.is_empty())
        .then(|| setting::describe(args))
        .transpose()?;
    args.cores.pin_driver()?;

    let mut measured = Vec::new();
    for &suite in if args.suites.is_empty() { Suite::value_variants() } else { &args.suites } {
        let (name, start) = (name(suite), Instant::now());
        let mut tables = suite.tables(&run).with_context(|| format!("the suite {name} failed"))?;
        tables.retain(|table| !table.rows.is_empty());
        eprintln!("{name} took {:.0?}", start.elapsed());
        tables.iter().for_each(|table| println!("{table}"));
        measured.extend(tables.iter().cloned());
        // At once, so that a later suite's failure loses nothing.
        if let Some(setting) = &setting {
            let setting = setting.clone() + &setting::runs(args, suite);
            let charted = suite.charted().map(str::to_owned);
            report::publish(&args.page, &name, Section { setting, charted, tables })?;
        }
    }
    ensure!(!measured.is_empty(), "none of those contenders runs those workloads in those suites");
    print!("{}", report::ranking(&measured));
    Ok(())
}

/// What the suites share.
struct Run {
    args: Args,
    workloads: Vec<Workload>,
    /// The reference servers' replies as they came.
    replies: TempDir,
    /// The files that servers are given.
    scratch: TempDir,
}

impl Run {
    fn new(args: Args) -> Result<Self> {
        let (replies, scratch, mut workloads) =
            (tempfile::tempdir()?, tempfile::tempdir()?, Workload::built_in());
        let unknown = |workloads: &[Workload]| {
            args.workloads.iter().find(|&name| workloads.iter().all(|each| each.name != *name))
        };
        if args.workloads.is_empty() || unknown(&workloads).is_some() {
            reference::record(&args.executables.reference, replies.path(), args.cores.other)?;
            for reply in inputs::replies(replies.path())? {
                workloads.push(Workload::recorded(&reply, scratch.path())?);
            }
        }
        if let Some(name) = unknown(&workloads) {
            let names: Vec<_> = workloads.iter().map(|workload| workload.name.as_str()).collect();
            anyhow::bail!("there is no workload {name}. The workloads are: {}", names.join(", "));
        }
        workloads.retain(|workload| args.workloads.is_empty() || args.workloads.contains(&workload.name));
        Ok(Self { args, workloads, replies, scratch })
    }

    /// The selected workloads that a suite runs.
    fn workloads(&self, runs: impl Fn(&Workload) -> bool) -> impl Iterator<Item = &Workload> {
        self.workloads.iter().filter(move |workload| runs(workload))
    }

    /// The selected ones of these contenders.
    fn contenders(&self, all: &[Contender]) -> Vec<Contender> {
        let selected = &self.args.contenders;
        all.iter().copied().filter(|each| selected.is_empty() || selected.contains(each)).collect()
    }

    /// Fills one row. The entrants take turns, so that a slow spell of the machine falls on all.
    fn heat<E>(
        &self,
        table: &mut Table,
        workload: &Workload,
        entrants: &[(&str, E)],
        mut measure: impl FnMut(&E) -> Result<f64>,
    ) -> Result<()> {
        let row = row(workload);
        for _ in 0..self.args.rounds.get() {
            for (name, entrant) in entrants {
                table.record(
                    &row,
                    name,
                    measure(entrant).with_context(|| format!("{name} on {}", workload.name))?,
                );
            }
        }
        Ok(())
    }
}

fn row(workload: &Workload) -> String {
    label(&workload.name, workload.size())
}

/// A value as it is spelled on the command line.
fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

/// Capped so that the fastest contender cannot use up the nine-digit ids.
fn seconds(text: &str) -> Result<Duration> {
    let seconds: f64 = text.parse()?;
    ensure!((0.01..=60.0).contains(&seconds), "expected 0.01 to 60");
    Ok(Duration::from_secs_f64(seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_page_has_a_place_for_every_suite() {
        let page = std::fs::read_to_string(in_repository("docs/performance.md")).unwrap();
        for &suite in Suite::value_variants() {
            assert!(page.contains(&format!("<!-- begin {} -->", name(suite))), "{suite:?}");
        }
    }
}
